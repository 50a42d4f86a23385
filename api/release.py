"""Profiles, comparisons, and a scorecard's other forms."""

import re
from collections.abc import Iterator
from pathlib import Path

from seatrial.api.evaluation import Evaluation
from seatrial.api.junit import TestCase
from seatrial.evaluators import comparison
from seatrial.evaluators.gates import is_metric, needs, runs_needed
from seatrial.evaluators.metrics import NAMES, RATES, at_level
from seatrial.evaluators.release import SIGNALS
from seatrial.evaluators.scorecard import Scorecard
from seatrial.evidence.verdicts import Decision, Level
from seatrial.gateway.declared import unknown
from seatrial.scenarios.files import BadInput, locate, read_document, validate
from seatrial.scenarios.profile import Profile

SYMBOLS = {Decision.PASS: "✅", Decision.FAIL: "❌", Decision.INCONCLUSIVE: "❔"}


def load_profile(path: Path) -> Profile:
    document = read_document(path)
    profile = validate(Profile, document.value, [document])
    for i, gate in enumerate(profile.gates):
        paired = gate.no_worse_than_baseline_by is not None or gate.safety
        if not (gate.metric in RATES if paired else is_metric(gate.metric)):
            problem = unknown("rate" if paired else "metric", gate.metric, RATES if paired else NAMES)
            raise BadInput(f"{locate([document], ['gates', i, 'metric'])}: {problem}")
    titles = [*(gate.title for gate in profile.gates), *SIGNALS[1:]]
    for i, exception in enumerate(profile.exceptions):
        if exception.gate not in titles:
            raise BadInput(
                f"{locate([document], ['exceptions', i, 'gate'])}: {unknown('gate', exception.gate, titles)}"
            )
    return profile


def evidence_needed(profile: Profile) -> Iterator[str]:
    for gate in profile.gates:
        n = runs_needed(gate, profile.alpha_of(gate))
        if n or gate.min_runs:
            yield f"{gate.title} ({needs(gate)}) needs {max(n or 0, gate.min_runs):,} independent runs, if none fails"
        elif gate.is_rate:
            yield f"{gate.title} ({needs(gate)}) can be shown by no sample; only a scripted suite can pass it"


def compare(
    baseline: Evaluation, candidate: Evaluation, level: str, margin: float, alpha: float
) -> comparison.Comparison:
    if not (0 <= margin <= 1 and 0 < alpha < 1):
        raise BadInput("the margin and alpha lie between 0 and 1")
    if level not in ("run", *Level):
        raise BadInput(unknown("level", level, ("run", *Level)))
    if problem := baseline.plan.incomparable(candidate.plan, same_suite=False):
        raise BadInput(f"{baseline.id} {problem}")
    good = RATES["success_rate"] if level == "run" else at_level(Level(level))
    before, after = (side.store.results(side.id, by_scenario=True) for side in (baseline, candidate))
    result = comparison.compare(before, after, good, margin, alpha)
    cautions = {
        f"no scenario on both sides was judged at the {level} level; try --level run": not result.pairs,
        "the suites differ, so a gate would refuse this baseline": baseline.plan.suite != candidate.plan.suite,
    }
    broken = [
        f"{side.id} has runs that errored or were not judged" for side in (baseline, candidate) if side.tally.blind
    ]
    warnings = (*result.warnings, *broken, *(caution for caution, holds in cautions.items() if holds))
    return result.model_copy(update={"warnings": warnings})


def gates_as_cases(scorecard: Scorecard) -> Iterator[TestCase]:
    for check in scorecard.gates:
        blocking = "failure" if check.decision is Decision.FAIL else "error"
        yield TestCase(
            check.name,
            "skipped" if check.waived else blocking if check.blocks else None,
            [check.told, *check.runs],
        )


def markdown(scorecard: Scorecard) -> Iterator[str]:
    yield f"## {SYMBOLS[scorecard.decision]} Seatrial: {scorecard.decision}\n\n"
    against = f" against {_plain(scorecard.baseline)}" if scorecard.baseline else ""
    yield f"{_plain(scorecard.agent)}, in {_plain(scorecard.evaluation)} ({scorecard.mode}){against}\n\n"
    yield "| | Gate | Level | Needs | Got | Runs |\n| --- | --- | --- | --- | --- | --- |\n"
    for check in scorecard.gates:
        cells = map(_plain, (check.name, check.level, check.needs, check.told, ", ".join(check.runs)))
        yield f"| {SYMBOLS[check.decision]} | {' | '.join(cells)} |\n"
    for title, lines in (("Exceptions", scorecard.exceptions), ("This does not show", scorecard.does_not_show)):
        yield f"\n**{title}**\n\n" + "".join(f"- {_plain(line)}\n" for line in lines) if lines else ""
    yield f"\n<sub>{scorecard.decided}; {_plain(', '.join(f'{k} {v}' for k, v in scorecard.versions.items()))}</sub>\n"


def _plain(text: str) -> str:
    """No link, image, tag, mention or new cell."""
    return (
        re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))
        .replace("@", "@\u200b")
        .replace("://", ":\u200b//")
    )
