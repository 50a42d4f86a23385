"""From a rollout's file to its plan. Whatever would fail days into the rollout is refused here."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...activities.plan import EvaluationTemplate, plan_of
from ...activities.rollout.stored import AdmissionEvidence, RolloutPlan, StoredRollout
from ...common.errors import BadInput
from ...common.inputs.documents import Locator
from ...evaluators.release.statistics import fewest
from ...evaluators.rollout.sequential import safe
from ...evidence.store.evaluations import Store
from ...scenarios.formats.config import Config, load_config
from ...scenarios.formats.production.rollout import Probes, RolloutPolicy, RolloutSettings, Shadow
from ...scenarios.formats.profile import Profile
from ...scenarios.formats.rules import Rules
from ...scenarios.loader import load_rules
from ..release.profiles import load_profile
from ..run.agents import agent_version
from ..run.planning import runnable, templates_for, with_deployed
from ..run.selection import selected
from ..run.transfer import evaluation_or_file
from .files import in_file, load_policy
from .trace_models import plan_sample, uncalibrated


class AdmissionSources(NamedTuple):
    """The ids of the evaluation and the baseline that a rollout's `admission` names, and its profile."""

    evaluation: str
    profile: Profile
    baseline: str | None


def plan_rollout(store: Store, path: Path) -> RolloutPlan:
    policy, directory = load_policy(path, store.project), path.resolve().parent
    sources = admission_sources(policy, directory, lambda name: evaluation_or_file(store, name).id)
    return plan_policy(store, policy, directory, sources, rules_of(policy, directory) or Rules(), in_file(path))


def admission_sources(policy: RolloutPolicy, directory: Path, id_of: Callable[[str], str]) -> AdmissionSources | None:
    if (admission := policy.admission) is None:
        return None
    profile = load_profile(Path(beside(directory, admission.profile)))
    baseline = admission.baseline and id_of(beside(directory, admission.baseline))
    return AdmissionSources(id_of(beside(directory, admission.evaluation)), profile, baseline)


def rules_of(policy: RolloutSettings, directory: Path) -> Rules | None:
    return load_rules(Path(beside(directory, policy.traces.rules))) if policy.traces and policy.traces.rules else None


def beside(directory: Path, name: str) -> str:
    return str(directory / name) if (directory / name).exists() else name


def plan_policy(
    store: Store, policy: RolloutPolicy, directory: Path, sources: AdmissionSources | None, rules: Rules, where: Locator
) -> RolloutPlan:
    def both_arms(runs: Probes | Shadow | None) -> dict[str, EvaluationTemplate]:
        if runs is None:
            return {}
        arms = [runs.options.model_dump(exclude_unset=True) | {"agent": n} for n in (policy.control, policy.candidate)]
        select = partial(selected, [beside(directory, name) for name in runs.suite])
        config = with_deployed(load_config(Path.cwd()), store.project, policy.control, policy.candidate)
        templates = templates_for(store, select, arms, config)
        return dict(zip(("control", "candidate"), templates, strict=True))

    return RolloutPlan(
        policy=policy,
        directory=str(directory),
        admitting=sources and _admitting(store, policy, sources),
        rules=rules,
        probes=both_arms(policy.probes),
        shadow=both_arms(policy.shadow),
        model_sample=plan_sample(policy.traces, rules, where),
    )


def _admitting(store: Store, policy: RolloutPolicy, sources: AdmissionSources) -> AdmissionEvidence:
    agent, config = plan_of(store, sources.evaluation).agent, load_config(Path.cwd())
    if sources.baseline:
        store.evaluation(sources.baseline)
    check_evaluated(policy, sources.evaluation, agent.name, agent.digest, config, runnable(config, store.project)[0])
    return AdmissionEvidence(**sources._asdict(), agent=agent.digest)


def check_evaluated(
    policy: RolloutPolicy, evaluation: str, name: str, version: str, config: Config, known: Collection[str]
) -> None:
    """Refuses an admission by an evaluation of the control, or of a known candidate as it was before."""
    if name == policy.control or (
        policy.candidate in known and agent_version(policy.candidate, config, Path.cwd()).digest != version
    ):
        raise BadInput(f"{evaluation} evaluated {name} ({version}), which is not {policy.candidate} as it is now")


def warnings_for(store: Store, plan: RolloutPlan) -> Iterator[str]:
    policy = plan.policy
    if plan.admitting is None:
        yield f"there is no admission gate, so nothing shows that {policy.candidate} is fit for traffic"
    elif policy.candidate not in (
        name := plan_of(store, plan.admitting.evaluation).agent.name,
        plan.admitting.evaluation,
        *runnable(load_config(Path.cwd()), store.project)[0],
    ):
        yield f"{plan.admitting.evaluation} evaluated {name}, and nothing shows that this is {policy.candidate}"
    yield from uncalibrated(store, plan.model_sample, plan.rules)
    router = policy.router.chosen
    if not router.sends_traffic_by_version:
        for last in StoredRollout.all(store, route=plan.traffic)[:1]:
            if last.state.ending and last.version_left_live != policy.control:
                left = f"{last.id} left this route with {last.version_left_live}"
                yield f"{left}, but this one's control is {policy.control}"
    if policy.on_probes_alone and any(stage.tested for stage in policy.ladder):
        have = len(plan.probes["candidate"].scenarios)
        needed = fewest(lambda n: safe({0: n}, policy.margin) >= 1 / policy.alpha) or 0
        if have < needed:
            ways = "add scenarios, widen the margin, or make the stages guard_only"
            yield f"an equal candidate needs {needed} scenarios to pass on probes, not {have}: {ways}"
