"""Says what would settle an inconclusive gate, in the unit that counts and with what that is likely to cost."""

from dataclasses import replace
from statistics import fmean

from ...common.formatting import format_duration, format_number, plural
from ...evidence.verdicts import Decision
from ...scenarios.formats.profile import Gate
from .gate_evidence import GateEvidence
from .gates import decide
from .scorecard import Check


def with_advice(check: Check, gate: Gate, evidence: GateEvidence, alpha: float) -> Check:
    if check.decision is not Decision.INCONCLUSIVE or check.advice or check.missing:
        return check
    evidence = evidence.within(gate.slice)
    ways = [_more_trials(check, evidence), _more_scenarios(check, evidence)]
    if evidence.about == "requests" and not evidence.exact and not evidence.recorded:
        ways.append(_about_the_suite(gate, evidence, alpha))
    return check.model_copy(update={"advice": "; ".join(filter(None, ways)) or None})


def _more_trials(check: Check, evidence: GateEvidence) -> str | None:
    if not check.more_trials:
        return None
    if not check.is_estimated:
        return "more trials of each scenario may settle it, which `run --until-decided` plays"
    sides = 2 if check.is_paired and evidence.baseline_is_live else 1
    cost = _likely_cost(sides * check.more_trials * len(evidence.trials), evidence)
    return f"about {plural(check.more_trials, 'more trial')} of each scenario would settle it ({cost})"


def _more_scenarios(check: Check, evidence: GateEvidence) -> str | None:
    if not check.runs_needed:
        return None
    if evidence.recorded:
        return f"about {plural(check.runs_needed, 'transcript')} would settle it"
    have = evidence.tally.scenarios
    # An estimate for one trial of each can come out under what there is, where several trials widen the interval.
    needed = max(check.runs_needed, have + 1)
    cost = _likely_cost((2 if check.is_paired else 1) * (needed - have), evidence)
    return f"about {plural(needed, 'scenario')} would settle it, where there are {have:,} ({cost})"


def _about_the_suite(gate: Gate, evidence: GateEvidence, alpha: float) -> str | None:
    """Says how the gate would go if it asked only about these scenarios."""
    on_the_suite = replace(evidence, about="suite", baseline_is_live=True)
    check = decide(gate, on_the_suite, alpha)
    lead = "if only these scenarios matter, set `about: suite`, and"
    if check.decision is not Decision.INCONCLUSIVE:
        return f"{lead} these runs {check.decision} it"
    trials = _more_trials(check, on_the_suite)
    return trials and f"{lead} {trials}"


def _likely_cost(runs: int, evidence: GateEvidence) -> str:
    """Words what so many more runs would take, going by the candidate's runs so far."""
    tally, parts = evidence.tally, [plural(runs, "more run")]
    if tokens := tally.total("tokens_per_run"):
        parts.append(f"{round(runs * tokens / tally.runs):,} tokens")
    if (cost := tally.total("cost_per_run")) and not tally.unpriced:
        parts.append(f"cost {format_number(runs * cost / tally.runs, 3, commas=True)}")
    if tally.seconds:
        parts.append(f"{format_duration(runs * fmean(tally.seconds))} one at a time")
    return ", ".join(parts)
