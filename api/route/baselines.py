"""Chooses what a candidate is held against: the live version's evaluation, judged or played again if it is stale."""

import asyncio
import logging
import shlex
from collections.abc import Sequence
from contextlib import suppress

from ...activities.plan import EvaluationTemplate, ScenarioVersion, StoppingRule, load_case
from ...activities.release import refusal_of_baseline
from ...activities.route.plans import GateAttempt
from ...activities.route.status import ReleaseStatus
from ...activities.versions import stored_versions, versions_of
from ...common.digests import digest
from ...common.errors import BadInput, NotFound
from ...evaluators.release.suite.next_baseline import advised_trials
from ...evidence.verdicts import Mode
from ..run import running
from ..run.evaluation import Evaluation
from ..run.planning import check_can_run_here
from ..run.rejudge import plan_rejudging
from ..run.stopping import under_rule
from ..run.transfer import evaluation_or_file
from .candidates import Candidate, code_of

log = logging.getLogger("seatrial")


def plan_attempts(candidate: Candidate, live: str, baseline: str | None, *, here: bool) -> tuple[GateAttempt, ...]:
    """`baseline` is the live version's evaluation, if it has one. `here` says that this process makes the runs."""
    store, profile = candidate.store, candidate.written.profile
    if here:
        check_can_run_here(store, candidate.template)
    stored = _found(candidate, baseline)
    if not any(gate.is_paired for gate in profile.gates) and profile.new_failures != "review":
        return (_attempt(candidate, live, [candidate.template], None),)

    if stored and _is_judged_otherwise(candidate, stored):
        stored = _judged_again(candidate, stored) or stored
    staleness = _staleness(candidate, stored) if stored else "is not stored"
    try:
        played = _played(candidate, live, stored, here=here)
    except BadInput as problem:
        if stored is None or _is_of_no_use(candidate, stored):
            raise BadInput(
                f"the gate needs a baseline. An evaluation of the live version {live} {staleness}, and that cannot be "
                f"played here: {problem}\n{_how_to_get_one(candidate, live)}"
            ) from None
        if staleness:
            log.warning("warning: the baseline %s %s, and %s cannot be played here", stored.id, staleness, live)
        return (_attempt(candidate, live, [candidate.template], stored.id),)

    both = _attempt(candidate, live, played, None)
    if stored is None or staleness:
        return (both,)
    alone = _attempt(candidate, live, [candidate.template], stored.id)
    # More runs of a script would show nothing new.
    return (alone,) if candidate.template.plan.mode is Mode.SCRIPTED else (alone, both)


def check_is_of_live(candidate: Candidate, live: str, baseline: Evaluation, releases: Sequence[ReleaseStatus]) -> None:
    """Refuses a `--baseline` that is known to be of another version, such as the candidate itself."""
    agent, own = baseline.plan.agent, candidate.template.plan.agent
    versions = {each.control for each in releases if each.rollout and each.baseline == baseline.id}
    versions |= {agent.name} & {live, candidate.name, *(each.candidate for each in releases)}
    # An address has one digest for all its builds, so only code tells a version.
    if own.files:
        versions |= {each.candidate for each in releases if each.fingerprint.startswith(code_of(agent))}
        versions |= {candidate.name} if code_of(agent) == code_of(own) else set()
    if versions and live not in versions:
        other = f"the candidate {candidate.name} itself" if candidate.name in versions else min(versions)
        advice = _how_to_get_one(candidate, live)
        if any(each.candidate == live and each.decision == "pass" for each in releases):
            advice = f"Leave it out, and the evaluation that admitted {live} is used"
        raise BadInput(f"--baseline: {baseline.id} evaluated {other}, and {live} is live.\n{advice}")


def _how_to_get_one(candidate: Candidate, live: str) -> str:
    written, template = candidate.written, candidate.template
    agent = shlex.quote(written.file.agent.run) if written.file.agent else "AGENT"
    trials = advised_trials(written.profile, len(template.scenarios))
    run = f"seatrial run {shlex.join(written.file.suite)} --agent {agent} --trials {trials}"
    return (
        f"With the code of {live} checked out, make one: {run}\n"
        "Then give its id as --baseline, this once. Or say where it is deployed, under `versions` in seatrial.yaml"
    )


def _is_of_no_use(candidate: Candidate, baseline: Evaluation) -> bool:
    """Whether the gate would refuse it, which is better known before the candidate's runs are paid for."""
    store, plan = candidate.store, candidate.template.plan
    if refusal_of_baseline(store, baseline.id, plan, candidate.written.profile):
        return True
    then = stored_versions(store, baseline.id)
    if not then or baseline.plan.suite == plan.suite:
        return baseline.plan.suite != plan.suite
    return all(then.get(name) != version for name, version in _versions_today(candidate).items())


def _versions_today(candidate: Candidate) -> dict[str, ScenarioVersion]:
    template = candidate.template
    return versions_of((load_case(candidate.store, document) for _, document in template.scenarios), template.plan)


def _found(candidate: Candidate, name: str | None) -> Evaluation | None:
    with suppress(NotFound):
        found = evaluation_or_file(candidate.store, name) if name else None
        return found if found and found.stored else None
    return None


def _staleness(candidate: Candidate, baseline: Evaluation) -> str | None:
    """Says why a baseline no longer stands for the live version on today's scenarios, or returns None."""
    store, template = candidate.store, candidate.template
    if refusal := refusal_of_baseline(store, baseline.id, template.plan, candidate.written.profile):
        return refusal
    was, plan = baseline.plan, template.plan
    if any(was.tools.get(module, code) != code for module, code in plan.tools.items()):
        return "ran on simulated tools whose code has changed since"
    if was.user_model and was.user_model != plan.user_model:
        return f"had its user played by {was.user_model}"
    then = stored_versions(store, baseline.id) or {}
    now = _versions_today(candidate)
    if now.keys() - then.keys():
        return "lacks some of today's scenarios"
    return "ran some scenarios that have changed since" if any(then[name] != now[name] for name in now) else None


def _is_judged_otherwise(candidate: Candidate, baseline: Evaluation) -> bool:
    then, today = stored_versions(candidate.store, baseline.id) or {}, _versions_today(candidate)
    has_other_expectations = any(then[name].expect != now.expect for name, now in today.items() if name in then)
    return has_other_expectations or baseline.plan.incomparable(candidate.template.plan) is not None


def _judged_again(candidate: Candidate, baseline: Evaluation) -> Evaluation | None:
    """Its runs still hold where only the expectations or the evaluators have changed."""
    store, written, plan = candidate.store, candidate.written, candidate.template.plan
    name = f"{baseline.id.partition('=')[0][:90]}={digest([plan.versions | {'agent': ''}, plan.judge_model])[:6]}"
    options = written.file.options.model_dump(exclude_unset=True)
    if changed := _with_other_runs(candidate, baseline):
        options["exclude"] = [*(options.get("exclude") or ()), *changed]
    try:
        name = plan_rejudging(baseline, written.suite, options, name)
    except BadInput:
        return None
    asyncio.run(running.run_evaluation(store, name))
    return Evaluation(store, name)


def _with_other_runs(candidate: Candidate, baseline: Evaluation) -> list[str]:
    """Returns the scenarios of which more than the expectations has changed, so that their runs no longer fit."""
    then, today = stored_versions(candidate.store, baseline.id) or {}, _versions_today(candidate)
    return [
        name
        for name, now in today.items()
        if name in then and then[name].model_copy(update={"expect": now.expect}) != now
    ]


def _played(candidate: Candidate, live: str, baseline: Evaluation | None, *, here: bool) -> list[EvaluationTemplate]:
    """Plans runs of both versions. It raises `BadInput` where what runs under the live one's name is not it."""
    if not candidate.can_play(live):
        raise BadInput("it is no agent in seatrial.yaml")
    templates = candidate.played_with(live)
    agent = templates[0].plan.agent
    if baseline and agent.form != "http":
        was = baseline.plan.agent
        if was.digest != agent.digest or was.edited_data(agent):
            raise BadInput(f"the agent {live} is no longer as it was in {baseline.id}")
    elif agent.outside and agent.digest == candidate.template.plan.agent.digest:
        raise BadInput(
            f"its name runs the same code as {candidate.name}, which would be held against itself. "
            "If the two really are the same, give each a `manifest` of its own"
        )
    if here:
        check_can_run_here(candidate.store, templates[0])
    return templates


def _attempt(candidate: Candidate, live: str, templates: list[EvaluationTemplate], baseline: str | None) -> GateAttempt:
    """Only a gate about the suite itself can be decided by further trials."""
    profile = candidate.written.profile
    if profile.about == "suite" and not candidate.template.plan.sweep:
        rule = StoppingRule(
            profile=profile, baseline=baseline, baseline_is_live=len(templates) > 1, is_next_baseline=True
        )
        templates = under_rule(templates, rule, candidate.written.file.options.max_runs)
    return GateAttempt(control=live, templates=tuple(templates), baseline=baseline)
