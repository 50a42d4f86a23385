"""Loads and validates gate profiles, and says how many runs their gates need."""

import time
from collections.abc import Iterator
from pathlib import Path

from ...common.declared import unknown_name
from ...common.errors import BadInput
from ...common.files import Place, locate, read_document, validate
from ...common.formatting import format_duration
from ...evaluators.release.decision import SIGNALS
from ...evaluators.release.definitions import NAMES, RATES
from ...evaluators.release.gates import is_metric, needs, runs_needed
from ...evaluators.release.waivers import is_too_long
from ...scenarios.formats.profile import LONGEST_WAIVER, Profile


def load_profile(path: Path) -> Profile:
    document = read_document(path)
    profile = validate(Profile, document.value, [document])
    for place, problem in problems_in(profile):
        raise BadInput(f"{locate([document], place)}: {problem}")
    return profile.model_copy(update={"name": profile.name or path.name})


def problems_in(profile: Profile) -> Iterator[tuple[Place, str]]:
    """Yields each name in a profile that is no metric or gate, and each waiver that is too long, with its place."""
    for i, gate in enumerate(profile.gates):
        paired = gate.no_worse_than_baseline_by is not None or gate.safety
        if not (gate.metric in RATES if paired else is_metric(gate.metric)):
            problem = unknown_name("rate" if paired else "metric", gate.metric, RATES if paired else NAMES)
            yield ["gates", i, "metric"], problem
    titles = [*(gate.title for gate in profile.gates), *SIGNALS[1:]]
    for i, exception in enumerate(profile.exceptions):
        if exception.gate not in titles:
            yield ["exceptions", i, "gate"], unknown_name("gate", exception.gate, titles)
    for key, waivers in (("exceptions", profile.exceptions), ("quarantine", profile.quarantine)):
        for i, waiver in enumerate(waivers):
            if is_too_long(waiver, time.time()):
                yield [key, i, "expires"], f"a waiver may end at most {format_duration(LONGEST_WAIVER)} from today"


def evidence_needed(profile: Profile) -> Iterator[str]:
    for gate in profile.gates:
        n = runs_needed(gate, profile.alpha_of(gate))
        if n or gate.min_runs:
            yield f"{gate.title} ({needs(gate)}) needs {max(n or 0, gate.min_runs):,} independent runs, if none fails"
        elif gate.is_rate:
            yield f"{gate.title} ({needs(gate)}) can be shown by no sample; only a scripted suite can pass it"
