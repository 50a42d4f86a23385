"""From a rollout's file to its plan. Whatever would fail days into the rollout is refused here."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from seatrial.activities.plan import Template, plan_of
from seatrial.activities.rollout.guards import NoData, query
from seatrial.activities.rollout.stored import Admitting, RolloutPlan
from seatrial.activities.rollout.traffic import ROUTER_ERRORS, route_of
from seatrial.api.agents import agent_version
from seatrial.api.audit import load_rules
from seatrial.api.planning import selected, templates_for
from seatrial.api.release import load_profile
from seatrial.api.transfer import evaluation_or_file
from seatrial.evaluators.rollout.sequential import safe
from seatrial.evaluators.statistics import fewest
from seatrial.evidence.store import Store
from seatrial.scenarios.agents import BUNDLED_AGENTS
from seatrial.scenarios.config import Config, Options, load_config
from seatrial.scenarios.files import BadInput, load, locate, read_document
from seatrial.scenarios.rollout import Rollout

log = logging.getLogger("seatrial")


def plan_rollout(store: Store, path: Path) -> RolloutPlan:
    policy, config, directory = load(Rollout, path), load_config(Path.cwd()), path.resolve().parent

    def beside(name: str) -> str:
        return str(directory / name) if (directory / name).exists() else name

    def both_arms(suite: list[str], given: Options) -> dict[str, Template]:
        arms = [given.model_dump(exclude_unset=True) | {"agent": name} for name in (policy.control, policy.candidate)]
        templates = templates_for(store, partial(selected, list(map(beside, suite))), arms)
        return dict(zip(("control", "candidate"), templates, strict=True))

    plan = RolloutPlan(
        policy=policy,
        directory=str(directory),
        admitting=_admitting(store, policy, config, beside),
        rules=load_rules(Path(beside(policy.traces.rules)) if policy.traces and policy.traces.rules else None),
        probes=both_arms(list(policy.probes.suite), policy.probes.options) if policy.probes else {},
        shadow=both_arms([policy.shadow.scenario], policy.shadow.options) if policy.shadow else {},
    )
    if plan.rules.needs_judge:
        raise BadInput(f"{locate([read_document(path)], ['traces'])}: rules for live traces cannot use a model judge")
    _check_probes(plan)
    return plan


def check_sources(plan: RolloutPlan, path: Path) -> None:
    """Try the router and each guard now, while nothing depends on them."""
    try:
        if route := route_of(plan):
            route.read()
    except ROUTER_ERRORS as error:
        raise BadInput(f"{locate([read_document(path)], ['router'])}: cannot use the router: {error}") from None
    for i, guard in enumerate(plan.policy.guards):
        try:
            if not query(guard, plan.policy.control):
                raise NoData("its query matches no series for the control; is a metric misspelt?")
        except NoData as error:
            raise BadInput(f"{locate([read_document(path)], ['guards', i, 'query'])}: {guard.name}: {error}") from None


def _admitting(store: Store, policy: Rollout, config: Config, beside: Callable[[str], str]) -> Admitting | None:
    if (admission := policy.admission) is None:
        log.warning(
            "warning: there is no admission gate, so nothing shows that %s is fit for traffic", policy.candidate
        )
        return None
    evaluation = evaluation_or_file(store, beside(admission.evaluation)).id
    agent = plan_of(store, evaluation).agent
    if policy.candidate in (*config.agents, *BUNDLED_AGENTS) or agent.name == policy.control:
        known = agent.name != policy.control and agent_version(policy.candidate, config, Path.cwd()).digest
        if agent.digest != known:
            raise BadInput(
                f"{evaluation} evaluated {agent.name} ({agent.digest}), which is not {policy.candidate} as it is now"
            )
    elif agent.name != policy.candidate:
        log.warning(
            "warning: %s evaluated %s, and nothing shows that this is %s", evaluation, agent.name, policy.candidate
        )
    baseline = admission.baseline and evaluation_or_file(store, beside(admission.baseline)).id
    return Admitting(
        evaluation=evaluation,
        profile=load_profile(Path(beside(admission.profile))),
        baseline=baseline,
        agent=agent.digest,
    )


def _check_probes(plan: RolloutPlan) -> None:
    policy = plan.policy
    if policy.on_probes_alone and any(stage.tested for stage in policy.ladder):
        have = len(plan.probes["candidate"].scenarios)
        needed = fewest(lambda n: safe({0: n}, policy.margin) >= 1 / policy.alpha) or 0
        if have < needed:
            ways = "add scenarios, widen the margin, or make the stages guard_only"
            log.warning(
                "warning: an equal candidate needs %d scenarios to pass on probes, not %d: %s", needed, have, ways
            )
