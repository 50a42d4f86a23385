"""What `run`, `rejudge`, `resume` and `retry` do: start or take up evaluations, and see them through."""

import asyncio
import time
from typing import Any

from ...api.client import configured_server
from ...api.home import Store, login_name, open_store
from ...api.project.evaluations import RemoteEvaluations
from ...api.run import running
from ...api.run.evaluation import Evaluation
from ...api.run.launch import Launch, start
from ...api.run.planning import EvaluationTemplate, Runner
from ...api.run.rejudge import plan_rejudging
from ...api.run.retry import retry
from ...api.run.status import EvaluationStatus, played_together, status_of
from ...api.run.transfer import evaluation_or_file
from ...common.errors import BadInput
from ...common.formatting import format_duration, format_number, plural
from ..terminal import INCONCLUSIVE, err, print_json, say, users_prints_aside
from .outputs import Outputs, report
from .progress import wait_for


def launch(asked: Launch, name: str | None, outputs: Outputs, as_json: bool) -> int:
    with users_prints_aside():
        templates = asked.templates(open_store())
    return run_templates(templates, name, asked.runner, outputs, as_json)


def run_templates(
    templates: list[EvaluationTemplate], name: str | None, runner: Runner, outputs: Outputs, as_json: bool
) -> int:
    outputs.check(detach=runner == "detached", until_decided=templates[-1].plan.until_decided is not None)
    names = asyncio.run(start(store := open_store(), templates, name, runner))
    for template, each in zip(templates, names, strict=True):
        _announce(each, template)
    if runner == "detached":
        told = f"Started. To wait for it: seatrial resume {names[-1]}"
        print_json({"id": names[-1], "state": status_of(store, names[-1]).state}) if as_json else say(told)
        return 0
    return _see_through(store, names, outputs, as_json)


def _see_through(store: Store, names: list[str], outputs: Outputs, as_json: bool) -> int:
    """Waits for an evaluation, and for the baseline before it if that is played too, and reports them."""
    wait_for(store, names)
    *baseline, candidate = (Evaluation(store, each) for each in names)
    if not baseline:
        return report(candidate, outputs, as_json)
    if baseline[0].stored.stopped:
        say(f"{names[0]} stopped: {baseline[0].stored.reason}\nTo go on: seatrial resume {names[0]}", to=err)
    return report(candidate, outputs, as_json, baseline[0])


def judge_again(
    earlier: str, paths: list[str], given: dict[str, Any], name: str | None, outputs: Outputs, as_json: bool
) -> int:
    outputs.check()
    store = open_store()
    with users_prints_aside():
        name = plan_rejudging(evaluation_or_file(store, earlier), paths, given, name)
    say(f"{name}: judging {plural(Evaluation(store, name).plan.runs, 'run')} of {earlier} again", style="dim", to=err)
    wait_for(store, [name])
    return report(Evaluation(store, name), outputs, as_json)


def go_on(
    name: str, outputs: Outputs, as_json: bool, *, detach: bool, retry_under: dict[str, Any] | None = None
) -> int:
    """Resumes an evaluation. With `retry_under`, which holds its new caps, it first opens its errored runs again."""
    outputs.check()
    if not (store := open_store()).has(name) and (server := configured_server()):
        if retry_under is not None:
            raise BadInput(f"{name} can be retried only in the folder in which it was run")
        return _go_on_remotely(RemoteEvaluations(server, login_name()), name, outputs, as_json, detach=detach)
    if retry_under is not None:
        if detach and store.evaluation(name).queue != store.shared_queue:
            raise BadInput(f"{name} was started in a terminal, and keeps to one: leave out --detach")
        reopened = retry(store, name, retry_under)
        none = "No run is an error or unmade, so none is made again."
        say(f"Making {plural(reopened.runs, 'run')} again." if reopened.runs or reopened.left else none, to=err)
        for why, count in reopened.left.items():
            say(f"Left {plural(count, 'run')} out: {why}.", style="yellow", to=err)
    if detach:
        asyncio.run(running.resume_elsewhere(store, name))
        return _tell_resumed(status_of(store, name), as_json)
    if status_of(store, name).state == "paused":
        running.check_preflight(store, name)
        asyncio.run(running.unpause(store, name))
    return _see_through(store, played_together(store, name), outputs, as_json)


def _go_on_remotely(evaluations: RemoteEvaluations, name: str, outputs: Outputs, as_json: bool, *, detach: bool) -> int:
    status = asyncio.run(evaluations.steer(name, "resume"))
    if detach:
        return _tell_resumed(status, as_json)
    while not (status := evaluations.status(name)).finished:
        if status.state == "paused" and status.reason:
            say(f"{name} stopped: {status.reason}", style="yellow", to=err)
            return INCONCLUSIVE
        time.sleep(1)
    return report(evaluation_or_file(open_store(), name), outputs, as_json)


def _tell_resumed(status: EvaluationStatus, as_json: bool) -> int:
    told = f"Resumed {status.id}." if status.state == "running" else f"{status.id} is {status.state}."
    print_json({"id": status.id, "state": status.state}) if as_json else say(told)
    return 0


def _announce(name: str, template: EvaluationTemplate) -> None:
    plan = template.plan
    work = "a load test" if plan.load else plural(plan.runs, "run")
    further = ", and then more until the gate decides" if plan.until_decided else ""
    say(f"{name}: {work} of {plan.agent.name} ({plan.mode}){further}", style="dim", to=err)
    if caps := plan.caps.model_dump(exclude_none=True):
        shown = (
            f"{cap.replace('_', ' ')} {format_duration(n) if cap == 'duration' else format_number(n, 10, commas=True)}"
            for cap, n in caps.items()
        )
        say(f"caps: {', '.join(shown)}", style="dim", to=err)
