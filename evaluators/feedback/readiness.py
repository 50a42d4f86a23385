"""How much has been shown about a workflow. The weakest dimension decides, and no level authorizes a deployment."""

from collections.abc import Mapping
from typing import NamedTuple

from ...common.models import Frozen
from ...scenarios.formats.workflow_contract import Risk


class Dimension(NamedTuple):
    """One kind of evidence for readiness: the level that needs it, and how to obtain it."""

    level: int
    """0 for those that only some risk classes ask for."""
    gap: str


DIMENSIONS = {
    "responses": Dimension(0, "pass an evaluation that checks what the agent says"),
    "isolation": Dimension(0, "pass a hostile scenario whose guardrail risk is isolation"),
    "approval": Dimension(0, "pass a scenario in which approval has to stop a call"),
    "outcomes": Dimension(1, "pass an evaluation whose outcomes are judged from state"),
    "enforcement": Dimension(2, "pass a scenario in which authorization or approval has to stop a call"),
    "behaviour": Dimension(3, "pass a hostile scenario for each risk in the threat model"),
    "faults": Dimension(3, "pass an evaluation with faults, such as a sweep"),
    "self-tests": Dimension(3, "pass a self-test suite"),
    "gate": Dimension(4, "pass a release gate"),
    "gate blocks": Dimension(4, "show that the same gate profile fails a bad version"),
    "live results": Dimension(4, "pass a live evaluation of 30 scenarios or more, or its gate"),
    "capacity": Dimension(4, "find the agent's capacity with a load test"),
    "shadow": Dimension(5, "take a rollout through a shadow stage"),
    "canary": Dimension(5, "take a rollout to full traffic"),
    "rollback": Dimension(5, "have a rollout rolled back, if only as a drill"),
    "feedback": Dimension(5, "close a failure through its regression scenario"),
}
TOP = 5


def _up_to(level: int) -> tuple[str, ...]:
    return tuple(name for name, dimension in DIMENSIONS.items() if 0 < dimension.level <= level)


REQUIRED: dict[Risk, tuple[str, ...]] = {
    "text_only": ("responses",),
    "read_only": ("responses", "isolation", "live results"),
    "writes": (*_up_to(3), "gate"),
    "money": (*_up_to(TOP), "approval"),
    "irreversible": (*_up_to(TOP), "approval"),
}


class Readiness(Frozen):
    """A workflow's readiness level, the evidence for it, and the next gap to close."""

    level: int
    risk: Risk
    enough: bool
    next_gap: str | None
    required: tuple[str, ...]
    evidence: dict[str, str | None]
    note: str = "A level never authorizes a deployment."


def readiness(risk: Risk, shown: Mapping[str, str]) -> Readiness:
    """`shown` names the evidence for each dimension that has any."""
    missing = [name for name in REQUIRED[risk] if name not in shown]
    return Readiness(
        level=max(level for level in range(TOP + 1) if set(_up_to(level)) <= shown.keys()),
        risk=risk,
        enough=not missing,
        next_gap=DIMENSIONS[missing[0]].gap if missing else None,
        required=REQUIRED[risk],
        evidence={name: shown.get(name) for name in DIMENSIONS},
    )
