"""Gives the evaluations of `run --until-decided` their stopping rule, or refuses before anything is paid for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...activities.plan import EvaluationTemplate, Plan, StoppingRule
from ...activities.release import refusal_of_baseline
from ...common.errors import BadInput
from ...evidence.store.evaluations import Store
from ...scenarios.formats.config import load_config
from ...scenarios.formats.profile import Profile
from ..release.profiles import profile_at
from .transfer import evaluation_or_file

FEWEST_RUNS_ALLOWED, ROUNDS_ALLOWED = 1000, 10
"""Unless `--max-runs` is given, each side may make this many runs or this many rounds, whichever is more."""


class DecidedBy(NamedTuple):
    """The options that name the gate which ends a run."""

    profile: Path | None
    baseline: str | None


def with_stopping_rule(
    store: Store, templates: Sequence[EvaluationTemplate], given: DecidedBy, max_runs: int | None
) -> list[EvaluationTemplate]:
    return under_rule(templates, _rule(store, templates[-1].plan, given, baseline_is_live=len(templates) > 1), max_runs)


def under_rule(
    templates: Sequence[EvaluationTemplate], rule: StoppingRule, max_runs: int | None
) -> list[EvaluationTemplate]:
    first_runs, scenarios = templates[-1].plan.runs, len(templates[-1].scenarios)
    max_runs = max_runs or load_config(Path.cwd()).defaults.max_runs
    cap = max_runs or max(FEWEST_RUNS_ALLOWED, ROUNDS_ALLOWED * scenarios, first_runs)
    ruled = []
    for template in templates:
        caps = template.plan.caps.model_copy(update={"runs": cap})
        plan = template.plan.model_copy(update={"until_decided": rule, "caps": caps})
        ruled.append(template.model_copy(update={"plan": plan, "shuffled": True}))
    return ruled


def _rule(store: Store, plan: Plan, given: DecidedBy, *, baseline_is_live: bool) -> StoppingRule:
    if plan.sweep or plan.replay or plan.debug:
        raise BadInput("--until-decided plays fresh trials, so it goes with none of --sweep, --replay and --debug")
    if baseline_is_live and given.baseline:
        raise BadInput("with two agents the first is the baseline, so leave out --baseline")
    has_baseline = baseline_is_live or given.baseline is not None
    if not (given.profile or has_baseline):
        raise BadInput("--until-decided needs a gate: give --baseline, a second --agent, or --profile")

    profile = _decidable_profile(given, has_baseline=has_baseline)
    if given.baseline is None:
        return StoppingRule(profile=profile, baseline_is_live=baseline_is_live)

    baseline = evaluation_or_file(store, given.baseline).id
    refusal = refusal_of_baseline(store, baseline, plan, profile)
    if refusal:
        raise BadInput(f"the baseline {baseline} {refusal}")
    return StoppingRule(profile=profile, baseline=baseline)


def _decidable_profile(given: DecidedBy, *, has_baseline: bool) -> Profile:
    """Returns the profile, unless no number of trials could decide it."""
    profile = profile_at(given.profile)
    if profile.about != "suite":
        raise BadInput(
            f"{given.profile} is about requests like these, which takes more scenarios and not more trials; "
            "for --until-decided, set `about: suite` in it"
        )
    paired = [gate for gate in profile.gates if gate.is_paired and (gate.on_missing or profile.on_missing) == "block"]
    if paired and not has_baseline:
        raise BadInput(f"the gate on {paired[0].metric} needs a baseline: give --baseline, or a second --agent")
    return profile
