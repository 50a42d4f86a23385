"""An evaluation as a flat table, with a row for each run."""

import csv
import io
import re
from collections.abc import Iterable, Iterator

from ...activities.plan import Plan
from ...evidence.findings import Level
from ...evidence.verdicts import RunResult, Verdict

FlatRow = dict[str, str | int | float | bool | None]
FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
"""Where a spreadsheet could begin a formula: at a cell's start, or after what it may take for a separator."""


def flat_row(run: RunResult, plan: Plan) -> FlatRow:
    return {
        "run": run.id,
        "evaluation": run.id.rpartition("/")[0],
        "agent": plan.agent.name,
        "mode": plan.mode.value,
        "scenario": run.scenario,
        "trial": run.trial,
        "tags": " ".join(run.tags),
        "verdict": run.verdict.value,
        "findings": " ".join(dict.fromkeys(finding.code.value for finding in run.failures)),
        "reason": next((finding.message for finding in run.failures), ""),
        **{f"{level}_verdict": run.levels.get(level, Verdict.NOT_EXERCISED).value for level in Level},
        "ending": run.ending.value if run.ending else None,
        "faulted": run.resilience.faulted,
        "recovered": run.resilience.recovered,
        "calls": len(run.calls),
        "tokens": run.tokens,
        "cost": run.cost,
        "seconds": run.seconds,
    }


def as_csv(rows: Iterable[FlatRow]) -> Iterator[str]:
    """Yields the lines of a CSV file, in which an apostrophe keeps any text from being read as a formula."""
    for number, row in enumerate(rows):
        cells = [FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row.values()]
        csv.writer(lines := io.StringIO()).writerows([cells] if number else [row, cells])
        yield lines.getvalue()
