"""A scorecard as Markdown, for a pull request."""

import re
from collections.abc import Iterator

from ...evaluators.release.scorecard import Scorecard
from ...evidence.verdicts import Decision

SYMBOLS = {Decision.PASS: "✅", Decision.FAIL: "❌", Decision.INCONCLUSIVE: "❔"}


def markdown(scorecard: Scorecard) -> Iterator[str]:
    yield f"## {SYMBOLS[scorecard.decision]} Seatrial: {scorecard.decision}\n\n"
    against = f" against {_plain(scorecard.baseline)}" if scorecard.baseline else ""
    yield f"{_plain(scorecard.agent)}, in {_plain(scorecard.evaluation)} ({scorecard.mode}){against}. "
    yield f"{scorecard.question}\n\n"
    yield f"{_plain(scorecard.provenance)}\n\n" if scorecard.uploaded_by else ""
    yield "| | Gate | Level | Needs | Got | Runs |\n| --- | --- | --- | --- | --- | --- |\n"
    for check in scorecard.gates:
        cells = map(_plain, (check.name, check.level, check.needs, check.told, ", ".join(check.runs)))
        yield f"| {SYMBOLS[check.decision]} | {' | '.join(cells)} |\n"
    for title, lines in (
        ("Broken", tuple(map(str, scorecard.broken))),
        ("Flaky, which blocks nothing", tuple(map(str, scorecard.flaky))),
        ("Passed in the baseline, and fail now", scorecard.unexplained_failures),
        ("Exceptions", scorecard.exceptions),
        ("This does not show", scorecard.does_not_show),
    ):
        yield f"\n**{title}**\n\n" + "".join(f"- {_plain(line)}\n" for line in lines) if lines else ""
    yield f"\n<sub>{scorecard.decided}; {_plain(', '.join(f'{k} {v}' for k, v in scorecard.versions.items()))}</sub>\n"


def _plain(text: str) -> str:
    """Escapes text so that it can form no link, image, tag, mention or new table cell."""
    return (
        re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))
        .replace("@", "@\u200b")
        .replace("://", ":\u200b//")
    )
