"""How redaction grows with the number of secrets, and what it costs to refuse a transcript that is past the limit."""

import json
import time
import timeit

from measure import fresh_project, report, timed

from kit.large_logs import FORMATS, write_log
from kit.project import COMMAND
from seatrial.evidence.secrets.keys import Keys
from seatrial.evidence.secrets.redaction import Redactor

MB = 2**20


def redaction():
    def seconds(count):
        """Each value is protected, and then stands in a field, in one long text, and cut short."""
        values = [f"customer-{number:06}@shop.example" for number in range(count)]
        rows = [{"email": value, "note": f"wrote to {value[:18]}…"} for value in values]
        document = json.dumps({"rows": rows, "all": ", ".join(values)}, ensure_ascii=False)

        def redact():
            redactor = Redactor(Keys("k"))
            redactor.protect(values)
            assert "customer-" not in redactor.json(document)

        return min(timeit.repeat(redact, timer=time.process_time, number=1, repeat=3))

    few, many = seconds(500), seconds(5000)
    report("500 to 5,000 personal values, redacted", f"{few:.2f} s to {many:.2f} s", many / few, at_most=12)


def too_large():
    """Each is compared with the audit of a transcript of 1 MB in the same layout."""
    for kind in FORMATS:
        with fresh_project() as project:
            small = timed(COMMAND, "audit", write_log(project.path, kind, MB), codes=(0, 1, 3))
            large = timed(COMMAND, "audit", write_log(project.path, kind, 560 * MB), codes=(2,))
        seconds = f"{small.seconds:.1f} s to {large.seconds:.1f} s"
        report(f"Refusing 560 MB as {kind}: time", seconds, large.seconds / small.seconds, at_most=10)
        memory = f"{small.megabytes:.0f} MB to {large.megabytes:.0f} MB"
        report(f"Refusing 560 MB as {kind}: peak memory", memory, large.megabytes / small.megabytes, at_most=1.5)
