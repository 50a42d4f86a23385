"""What `run` does: plan one evaluation, or two to compare, and see them through."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from seatrial.activities.plan import Plan, Template
from seatrial.api import planning, release, running
from seatrial.api.evaluation import Evaluation
from seatrial.api.home import open_store
from seatrial.api.transfer import import_file
from seatrial.cli.outputs import Outputs
from seatrial.cli.progress import wait_for
from seatrial.cli.terminal import err, print_json, say
from seatrial.evaluators.figures import plural, span
from seatrial.evidence.store import Store, StoredEvaluation
from seatrial.scenarios.files import BadInput


@dataclass(frozen=True)
class Launch:
    paths: list[str]
    agents: list[str]
    options: dict[str, Any]
    name: str | None
    detach: bool
    in_process: bool
    replay: Path | None


def launch(asked: Launch, outputs: Outputs) -> int:
    if len(asked.agents) > 2:
        raise BadInput("give one agent, or two to compare: the baseline, then the candidate")
    recording = asked.replay and import_file(open_store(), asked.replay, apart=True)
    if recording and not recording.plan.record:
        raise BadInput(f"{asked.replay} is no recording; make one with --record")
    given = [asked.options | {"agent": agent} for agent in asked.agents] or [asked.options]
    templates = planning.templates_for(
        open_store(), partial(planning.selected, asked.paths), given, recording.id if recording else None
    )
    return see_through(templates, asked.name, outputs, detach=asked.detach, in_process=asked.in_process)


def see_through(
    templates: list[Template], name: str | None, outputs: Outputs, *, detach: bool, in_process: bool
) -> int:
    if detach and (in_process or outputs.awaited):
        raise BadInput("--detach does not wait for results; give the other options to `seatrial resume`")
    outputs.check(store := open_store())
    if detach:
        from seatrial.api import temporal

        asyncio.run(temporal.require_worker(store))
    name = planning.evaluation_id(name, templates[0].plan.worlds[0])
    names = [f"{name}.baseline", name][-len(templates) :]
    started = []
    for template, each in zip(templates, names, strict=True):
        queue = store.shared_queue if detach else running.IN_PROCESS if in_process else running.own_queue()
        started.append(planning.create(store, template, each, queue))
        _announce(each, template.plan)
    if detach:
        asyncio.run(_hand_over(store, started))
        told = f"Started. To wait for it: seatrial resume {name}"
        print_json({"id": name, "state": started[-1].state}) if outputs.as_json else say(told)
        return 0
    wait_for(store, names)
    *baseline, candidate = (Evaluation(store, each) for each in names)
    if not baseline:
        return outputs.report(candidate)
    paired = release.compare(baseline[0], candidate, "run", margin=0.05, alpha=0.05)
    return replace(outputs, baseline=outputs.baseline or baseline[0].id).report(candidate, paired)


def _announce(name: str, plan: Plan) -> None:
    say(
        f"{name}: {'a load test' if plan.load else plural(plan.runs, 'run')} of {plan.agent.name} ({plan.mode})",
        style="dim",
        to=err,
    )
    if caps := plan.caps.model_dump(exclude_none=True):
        shown = (f"{cap.replace('_', ' ')} {span(n) if cap == 'duration' else f'{n:,.10g}'}" for cap, n in caps.items())
        say(f"caps: {', '.join(shown)}", style="dim", to=err)


async def _hand_over(store: Store, evaluations: list[StoredEvaluation]) -> None:
    from seatrial.api import durable, temporal

    async with temporal.connected(store) as client:
        for stored in evaluations:
            await durable.hand_over(client, store, stored)
