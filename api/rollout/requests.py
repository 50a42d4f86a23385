"""A rollout as it is sent to the service. It names no code to run, no file to write and no address to call."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError

from ...activities.rollout.stored import RolloutPlan
from ...common.errors import BadInput
from ...common.inputs.declared import Declared, unknown_name
from ...common.inputs.documents import Locator, Place
from ...evidence.store.evaluations import Store
from ...scenarios.formats.config import load_config
from ...scenarios.formats.production.projects import RolloutPart, parts_of, with_parts
from ...scenarios.formats.production.rollout import RolloutPolicy, RolloutSettings
from ...scenarios.formats.profile import Profile
from ...scenarios.formats.rules import Rules
from ...scenarios.references import pattern_problems
from ..release.profiles import problems_in
from ..run.planning import runnable
from .files import in_request, with_definitions
from .planning import AdmissionSources, plan_policy

S = TypeVar("S", bound=RolloutSettings)

HARMLESS_ROUTERS = ({"ofrep"}, {"external"})
"""These are served from the project's own store, and may be spelled out."""
HARMLESS_OPTIONS = {"trials", "seed", "tags", "exclude", "limit", "concurrency"}
"""The others choose models, and what may be spent on them with the service's keys."""


class RolloutRequest(Declared):
    """A rollout's file, with the contents of the files that it refers to."""

    model_config = ConfigDict(defer_build=False)

    rollout: dict[str, Any]
    """As `seatrial schema rollout` describes it. Its router, guards and webhook are names."""
    profile: Profile | None = None
    """The contents of `admission.profile`."""
    rules: Rules | None = None
    """The contents of `traces.rules`."""
    replace: bool = False
    take_over: bool = False
    """Whether the control is to get the traffic although another version has it. This takes an operator."""
    by: str = ""


def plan_request(store: Store, request: RolloutRequest) -> RolloutPlan:
    policy = read_sent(RolloutPolicy, request.rollout, store.project)
    admission, profile = policy.admission, request.profile
    if bool(admission) != bool(profile):
        raise BadInput("profile: send the contents of a profile if the rollout has `admission`, and only then")
    check_sent(policy, profile, request.rules, store.project)
    sources = AdmissionSources(admission.evaluation, profile, admission.baseline) if admission and profile else None
    return plan_policy(store, policy, Path.cwd(), sources, request.rules or Rules(), in_request)


def read_sent(kind: type[S], written: dict[str, Any], project: str) -> S:
    """Reads a rollout's keys, with the router, guards and webhook that the project has under the names in them."""
    for part in filter(is_spelled_out, parts_of(written)):
        raise BadInput(f"{in_request(part.place)}: {name_it_instead(part)}")
    try:
        return kind.model_validate(with_definitions(written, project, in_request))
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadInput(f"{in_request(('rollout', *problem['loc']))}: {problem['msg']}") from None


def check_sent(policy: RolloutPolicy, profile: Profile | None, rules: Rules | None, project: str) -> None:
    for place, refusal in _refusals(policy, profile, rules, project):
        raise BadInput(f"{in_request(place)}: {refusal}")


def as_sent(settings: RolloutSettings, parts: Sequence[RolloutPart], where: Locator) -> dict[str, Any]:
    """Returns a rollout's keys for a request, with the names that the file has in place of their stand-ins."""
    for part in filter(is_spelled_out, parts):
        raise BadInput(f"{where(part.place)}: {name_it_instead(part)}")
    written = settings.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return with_parts(written, {part.place: part.name for part in parts if part.name})


def is_spelled_out(part: RolloutPart) -> bool:
    harmless = part.kind == "routers" and isinstance(part.value, dict) and set(part.value) in HARMLESS_ROUTERS
    return not (part.name or harmless)


def name_it_instead(part: RolloutPart) -> str:
    return f"the service takes no file or address from a request; name one of your project's {part.kind} instead"


def _refusals(
    policy: RolloutPolicy, profile: Profile | None, rules: Rules | None, project: str
) -> Iterator[tuple[Place, str]]:
    if bool(policy.traces and policy.traces.rules) != bool(rules):
        yield ["rules"], "send the contents of the rules if the rollout has `traces.rules`, and only then"
    if profile:
        for place, problem in problems_in(profile):
            yield ["profile", *place], problem
    if rules:
        for mistake in pattern_problems(rules):
            yield ["rules", *mistake.place], mistake.message
        if rules.checks:
            yield ["rules", "checks"], "the service runs no code that a request names, so it takes no checks in Python"
    if policy.traces and policy.traces.models:
        for option in sorted(policy.traces.models.model_fields_set - {"sample"}):
            yield ["traces", "models", option], "only the service's own `defaults` can set this"
    yield from _refusals_of_runs(policy, project)


def _refusals_of_runs(policy: RolloutPolicy, project: str) -> Iterator[tuple[Place, str]]:
    """Probes and shadow runs may name only the project's own suites and agents."""
    config = load_config(Path.cwd())
    agents, suites = runnable(config, project)
    versions = () if config.of_project(project).versions else (policy.control, policy.candidate)
    for key, runs in (("probes", policy.probes), ("shadow", policy.shadow)):
        if runs:
            for name in runs.suite:
                if name not in suites:
                    yield [key], unknown_name("suite", name, suites)
            for name in versions:
                if name not in agents:
                    yield [key], unknown_name("agent", name, agents)
            for option in runs.options.model_fields_set - HARMLESS_OPTIONS:
                yield [key, "options", option], "only the service's own `defaults` can set this"
