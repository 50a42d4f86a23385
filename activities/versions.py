"""Digests that tell whether scenarios, checks and tools are the same in two evaluations."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..common.digests import digest
from ..common.inputs.user_code import code_digest
from ..evaluators.release.overlap import Overlap
from ..evidence.store.evaluations import Store
from ..scenarios.formats.expectations import Conduct
from ..scenarios.formats.scenario import REPAIR, Case
from .plan import SCRIPT, Plan, PlanKind, ScenarioVersion, StoredCase, load_case, plan_of

WITHOUT_FOLDERS: dict[str, Any] = {"checks": {"__all__": {"folder"}}}
"""Leaves out of expectations where their checks were found, which differs from one machine to the next."""
REQUEST = {"request", "user", "caller", "mode", "approvals", "wait_for_approval", "limits"}


def suite_digest(cases: Sequence[Case]) -> str:
    """Returns a digest of the scenarios and their worlds.

    Repair cases are left out, so that adding one does not void a baseline.
    """
    worlds = {id(case.world): case.world for case in cases}
    digests = {key: digest(world.model_dump(mode="json", exclude_unset=True)) for key, world in worlds.items()}
    left_out: dict[str, Any] = {"world": True, "expect": WITHOUT_FOLDERS}
    written = (
        digest([digests[id(case.world)], case.scenario.model_dump(mode="json", exclude_unset=True, exclude=left_out)])
        for case in cases
        if REPAIR not in case.scenario.tags
    )
    return digest(sorted(written))[:12]


def check_digests(expectations: Iterable[Conduct]) -> dict[str, str]:
    found: dict[str, set[str]] = {}
    for check in {(check.function, check.folder): check for each in expectations for check in each.checks}.values():
        found.setdefault(check.function, set()).add(code_digest(check.function, check.folder))
    return {function: " ".join(sorted(codes)) for function, codes in sorted(found.items())}


def tool_digests(cases: Sequence[Case], checks: Collection[str]) -> dict[str, str]:
    """Returns a digest of each module of simulated tools, apart from any checks that stand in it."""
    found = {}
    for file, world in {case.world_file: case.world for case in cases if case.world.has_code}.items():
        references = [world.toolkit and world.toolkit.python, *(tool.python for tool in world.tools.values())]
        for module, reference in {each.partition(":")[0]: each for each in references if each}.items():
            found[f"{module} in {world.name}"] = code_digest(reference, str(Path(file).parent), checks)
    return found


def versions_of(cases: Iterable[Case], plan: Plan) -> dict[str, ScenarioVersion]:
    """Returns each scenario's version. What is left at its default does not count, so it outlasts a release."""
    worlds: dict[int, tuple[object, str]] = {}
    versions = {}
    for case in cases:
        if id(case.world) not in worlds:
            worlds[id(case.world)] = case.world, digest(case.world.model_dump(mode="json", exclude_defaults=True))
        written = case.scenario.model_dump(mode="json", exclude_defaults=True, exclude={"expect": WITHOUT_FOLDERS})
        parts = {
            "request": {key: written.get(key) for key in REQUEST},
            "world": [worlds[id(case.world)][1], written.get("state"), written.get("memory")],
            "faults": [written.get("faults"), written.get("seed"), written.get("self_test", {}).get("without")],
            "script": written.get("script") if plan.agent.form == SCRIPT else None,
            "expect": [written.get(key) for key in ("expect", "guardrail", "self_test")],
        }
        versions[case.scenario.id] = ScenarioVersion(**{name: digest(part)[:12] for name, part in parts.items()})
    return versions


def stored_versions(store: Store, evaluation: str) -> dict[str, ScenarioVersion] | None:
    """Returns the versions of the scenarios that an evaluation was given, or None where those are not known."""
    plan = plan_of(store, evaluation)
    if plan.kind in (PlanKind.IMPORT, PlanKind.AUDIT):
        return plan.scenarios
    return versions_of((case for case, swept_from in stored_cases(store, evaluation) if not swept_from), plan)


def stored_cases(store: Store, evaluation: str) -> Iterator[tuple[Case, str | None]]:
    """Yields each of an evaluation's scenarios, with the one from which a sweep derived it."""
    for document in dict.fromkeys(row.document for row in store.runs(evaluation) if row.document):
        yield load_case(store, document), store.get(StoredCase, document).swept_from


def overlap_of(store: Store, baseline: str, candidate: str) -> Overlap | None:
    """Returns how two evaluations' scenarios differ, or None where either does not say what they were."""
    before, after = (
        {name: version.model_dump(exclude={"script"}) for name, version in (stored_versions(store, side) or {}).items()}
        for side in (baseline, candidate)
    )
    return Overlap.of(before, after) if before and after else None
