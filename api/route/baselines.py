"""Chooses what a candidate is held against: the live version's evaluation, judged or played again if it is stale."""

import asyncio
import logging
from contextlib import suppress

from ...activities.plan import EvaluationTemplate, StoppingRule, load_case
from ...activities.release import refusal_of_baseline
from ...activities.route.plans import GateAttempt
from ...activities.versions import stored_versions, versions_of
from ...common.digests import digest
from ...common.errors import BadInput, NotFound
from ...evidence.verdicts import Mode
from ..run import running
from ..run.evaluation import Evaluation
from ..run.planning import check_can_run_here
from ..run.rejudge import plan_rejudging
from ..run.stopping import under_rule
from ..run.transfer import evaluation_or_file
from .candidates import Candidate

log = logging.getLogger("seatrial")


def plan_attempts(candidate: Candidate, live: str, baseline: str | None, *, here: bool) -> tuple[GateAttempt, ...]:
    """`baseline` is the live version's evaluation, if it has one. `here` says that this process makes the runs."""
    store, profile = candidate.store, candidate.written.profile
    if here:
        check_can_run_here(store, candidate.template)
    stored = _found(candidate, baseline)
    if not any(gate.is_paired for gate in profile.gates) and profile.new_failures != "review":
        return (_attempt(candidate, live, [candidate.template], None),)

    if stored and _staleness(candidate, stored):
        stored = _judged_again(candidate, stored) or stored
    staleness = _staleness(candidate, stored) if stored else "is not stored"
    alone = _attempt(candidate, live, [candidate.template], stored.id if stored else None)
    try:
        both = _attempt(candidate, live, _played(candidate, live, stored, here=here), None)
    except BadInput as obstacle:
        if stored is None or refusal_of_baseline(store, stored.id, candidate.template.plan, profile):
            raise BadInput(
                f"the gate needs a baseline. An evaluation of the live version {live} {staleness}, and that cannot be "
                f"played here: {obstacle}\nMake it an agent in seatrial.yaml, or give its evaluation as --baseline"
            ) from None
        if staleness:
            log.warning("warning: the baseline %s %s, and %s cannot be played here", stored.id, staleness, live)
        return (alone,)
    if staleness:
        return (both,)
    # More runs of a script would show nothing new.
    return (alone,) if candidate.template.plan.mode is Mode.SCRIPTED else (alone, both)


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
    then = stored_versions(store, baseline.id) or {}
    now = versions_of((load_case(store, document) for _, document in template.scenarios), template.plan)
    if now.keys() - then.keys():
        return "lacks some of today's scenarios"
    return "ran some scenarios that have changed since" if any(then[name] != now[name] for name in now) else None


def _judged_again(candidate: Candidate, baseline: Evaluation) -> Evaluation | None:
    """Its runs still hold where only the expectations or the evaluators have changed."""
    store, written, plan = candidate.store, candidate.written, candidate.template.plan
    name = f"{baseline.id.partition('=')[0][:90]}={digest([plan.versions | {'agent': ''}, plan.judge_model])[:6]}"
    try:
        options = written.file.options.model_dump(exclude_unset=True)
        name = plan_rejudging(baseline, written.suite, options, name)
    except BadInput:
        return None
    asyncio.run(running.run_evaluation(store, name))
    return Evaluation(store, name)


def _played(candidate: Candidate, live: str, baseline: Evaluation | None, *, here: bool) -> list[EvaluationTemplate]:
    """Plans runs of both versions. It raises `BadInput` where what runs under the live one's name is not it."""
    templates = candidate.played_with(live)
    agent = templates[0].plan.agent
    if baseline and agent.form != "http":
        was = baseline.plan.agent
        if was.digest != agent.digest or was.edited_data(agent):
            raise BadInput(f"the agent {live} is no longer as it was in {baseline.id}")
    if here:
        check_can_run_here(candidate.store, templates[0])
    return templates


def _attempt(candidate: Candidate, live: str, templates: list[EvaluationTemplate], baseline: str | None) -> GateAttempt:
    """Only a gate about the suite itself can be decided by further trials."""
    profile = candidate.written.profile
    if profile.about == "suite" and not candidate.template.plan.sweep:
        rule = StoppingRule(profile=profile, baseline=baseline, baseline_is_live=len(templates) > 1)
        templates = under_rule(templates, rule, candidate.written.file.options.max_runs)
    return GateAttempt(control=live, templates=tuple(templates), baseline=baseline)
