"""Loads and validates gate profiles, and says how many runs their gates need."""

import time
from collections.abc import Iterator
from pathlib import Path

from ...common.errors import BadInput
from ...common.formatting import format_duration
from ...common.inputs.declared import unknown_name
from ...common.inputs.documents import Place, locate, read_document
from ...common.inputs.validation import validate
from ...evaluators.release.decision import SIGNALS
from ...evaluators.release.definitions import METRICS, NAMES, OTHER_METRICS, RATES
from ...evaluators.release.gates import is_metric, needs, runs_needed
from ...evaluators.release.statistics import fewest
from ...evaluators.release.usage import is_usage
from ...evaluators.release.waivers import is_too_long
from ...evaluators.rollout.sequential import safe
from ...evidence.plugins import PluginError
from ...scenarios.formats.profile import COUNTED_AGAINST_A_BASELINE, LONGEST_WAIVER, Gate, Profile
from ...scenarios.loader import BUNDLED

BUILT_IN = BUNDLED / "starter" / "gate.yaml"


def load_profile(path: Path) -> Profile:
    document = read_document(path)
    profile = validate(Profile, document.value, [document])
    for place, problem in problems_in(profile):
        raise BadInput(f"{locate([document], place)}: {problem}")
    return profile.model_copy(update={"name": profile.name or path.name})


def built_in_profile() -> Profile:
    """Returns the profile for a baseline that comes with none: nothing is broken, and no violation is new."""
    return load_profile(BUILT_IN).model_copy(update={"name": "the built-in profile"})


def profile_at(path: Path | None) -> Profile:
    return load_profile(path) if path else built_in_profile()


def problems_in(profile: Profile) -> Iterator[tuple[Place, str]]:
    """Yields each name in a profile that is no metric or gate, and each waiver that is too long, with its place."""
    comparable = [*RATES, *filter(is_usage, METRICS)]
    for i, gate in enumerate(profile.gates):
        if problem := _plugin_problem(gate.metric):
            yield ["gates", i, "metric"], problem
        elif gate.safety and gate.metric not in RATES:
            yield ["gates", i, "metric"], unknown_name("rate", gate.metric, RATES)
        elif gate.no_worse_than_baseline_by is not None and gate.metric not in comparable:
            yield ["gates", i, "metric"], unknown_name("metric to compare", gate.metric, comparable)
        elif not is_metric(gate.metric):
            yield (
                ["gates", i, "metric"],
                unknown_name("metric", gate.metric, [*NAMES, *METRICS.added, *COUNTED_AGAINST_A_BASELINE]),
            )
    titles = [*(gate.title for gate in profile.gates), *SIGNALS[1:]]
    for i, exception in enumerate(profile.exceptions):
        if exception.gate not in titles:
            yield ["exceptions", i, "gate"], unknown_name("gate", exception.gate, titles)
    for key, waivers in (("exceptions", profile.exceptions), ("quarantine", profile.quarantine)):
        for i, waiver in enumerate(waivers):
            if is_too_long(waiver, time.time()):
                yield [key, i, "expires"], f"a waiver may end at most {format_duration(LONGEST_WAIVER)} from today"


def _plugin_problem(metric: str) -> str | None:
    try:
        METRICS.versions([metric] if metric in METRICS or metric in OTHER_METRICS else [])
    except PluginError as error:
        return str(error)
    return None


def evidence_needed(profile: Profile) -> Iterator[str]:
    unit = "runs" if profile.about == "suite" else "scenarios"
    for gate in profile.gates:
        n = (_runs_on_a_suite if profile.about == "suite" else runs_needed)(gate, profile.alpha_of(gate))
        if n or gate.min_runs:
            needed = f"{gate.min_runs:,} runs" if gate.min_runs > (n or 0) else f"{n:,} {unit}"
            yield f"{gate.title} ({needs(gate)}) needs {needed}, if none fails"
        elif gate.is_rate:
            yield f"{gate.title} ({needs(gate)}) can be shown by no sample; only a scripted suite can pass it"


def _runs_on_a_suite(gate: Gate, alpha: float) -> int | None:
    if gate.safety or gate.metric not in RATES:
        return runs_needed(gate, alpha)
    margin = gate.no_worse_than_baseline_by or gate.at_most or (0 if gate.at_least is None else 1 - gate.at_least)
    return fewest(lambda n: safe({0: n}, min(margin, 0.999)) >= 1 / alpha)
