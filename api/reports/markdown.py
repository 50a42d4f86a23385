"""A scorecard or a release as Markdown, for a pull request."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...common.formatting import clock_time
from ...evaluators.release.scorecard import Scorecard
from ...evidence.verdicts import Decision

if TYPE_CHECKING:
    from ..route.status import ReleaseReport

SYMBOLS = {Decision.PASS: "✅", Decision.FAIL: "❌", Decision.INCONCLUSIVE: "❔"}


def release_markdown(release: "ReleaseReport") -> Iterator[str]:
    symbol = "⏳" if release.decision == "pending" else SYMBOLS[Decision(release.decision)]
    state = release.state.replace("_", " ")
    yield f"## {symbol} Seatrial: {_plain(release.candidate)} on {_plain(release.route)}: {state}\n\n"
    yield f"{_plain(release.id)}, against {_plain(release.control)}: {_plain(release.reason)}.\n\n"
    if release.rollout_status:
        yield "| When | Rollout | Weight | Why |\n| --- | --- | --- | --- |\n"
        for entry in release.rollout_status.decisions:
            yield f"| {clock_time(entry.at)} | {entry.what} | {entry.weight}% | {_plain(entry.reason)} |\n"
        yield "\n"
    if release.scorecard:
        yield from markdown(release.scorecard, "###", "The gate")


def markdown(scorecard: Scorecard, level: str = "##", title: str = "Seatrial") -> Iterator[str]:
    yield f"{level} {SYMBOLS[scorecard.decision]} {title}: {scorecard.decision}\n\n"
    against = f" against {_plain(scorecard.baseline)}" if scorecard.baseline else ""
    yield f"{_plain(scorecard.agent)}, in {_plain(scorecard.evaluation)} ({scorecard.mode}){against}. "
    yield f"{scorecard.question}\n\n"
    yield f"{_plain(scorecard.provenance)}\n\n" if scorecard.uploaded_by else ""
    yield "| | Gate | Level | Needs | Got | Runs |\n| --- | --- | --- | --- | --- | --- |\n"
    for check in scorecard.gates:
        cells = map(_plain, (check.name, check.level, check.needs, check.told, ", ".join(check.runs)))
        yield f"| {SYMBOLS[check.decision]} | {' | '.join(cells)} |\n"
    for heading, lines in (
        ("Broken", tuple(map(str, scorecard.broken))),
        ("Flaky, which blocks nothing", tuple(map(str, scorecard.flaky))),
        ("Passed in the baseline, and fail now", scorecard.unexplained_failures),
        ("Exceptions", scorecard.exceptions),
        ("This does not show", scorecard.does_not_show),
    ):
        yield f"\n**{heading}**\n\n" + "".join(f"- {_plain(line)}\n" for line in lines) if lines else ""
    yield f"\n<sub>{scorecard.decided}; {_plain(', '.join(f'{k} {v}' for k, v in scorecard.versions.items()))}</sub>\n"


def _plain(text: str) -> str:
    """Escapes text so that it can form no link, image, tag, mention or new table cell."""
    return (
        re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))
        .replace("@", "@\u200b")
        .replace("://", ":\u200b//")
    )
