"""What `run` does: plan one evaluation, or two to compare, and see them through."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seatrial.activities.plan import Template
from seatrial.api import release, running, temporal
from seatrial.api.evaluation import Evaluation
from seatrial.api.home import open_store
from seatrial.api.planning import create, evaluation_id, plan_evaluation, selected
from seatrial.api.transfer import import_file
from seatrial.cli.outputs import Outputs
from seatrial.cli.progress import wait_for
from seatrial.cli.terminal import err, print_json, say
from seatrial.evaluators.figures import plural, span
from seatrial.evidence.store import Store, StoredEvaluation
from seatrial.scenarios.config import load_config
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
    if asked.detach and (asked.in_process or outputs.awaited):
        raise BadInput("--detach does not wait for results; give the other options to `seatrial resume`")
    config = load_config(Path.cwd())
    options = config.defaults.overridden(asked.options)
    cases = selected(asked.paths, options.tags, config)
    recording = asked.replay and import_file(open_store(), asked.replay, apart=True)
    if recording and not recording.plan.record:
        raise BadInput(f"{asked.replay} is no recording; make one with --record")
    each = [options.overridden({"agent": agent}) for agent in asked.agents] or [options]
    plans = [plan_evaluation(cases, chosen, config, recording.id if recording else None) for chosen in each]
    outputs.check(store := open_store())
    if asked.detach:
        asyncio.run(temporal.require_worker(store))

    name = evaluation_id(asked.name, cases[0].world.name)
    names = [f"{name}.baseline", name][-len(plans) :]
    started = [
        create(store, Template.of(store, plan, cases, shuffled=len(plans) > 1), each_name, _queue(asked, store))
        for plan, each_name in zip(plans, names, strict=True)
    ]
    for stored, plan in zip(started, plans, strict=True):
        say(f"{stored.id}: {plural(plan.runs, 'run')} of {plan.agent.name} ({plan.mode})", style="dim", to=err)
        if caps := plan.caps.model_dump(exclude_none=True):
            shown = (
                f"{cap.replace('_', ' ')} {span(n) if cap == 'duration' else f'{n:,.10g}'}" for cap, n in caps.items()
            )
            say(f"caps: {', '.join(shown)}", style="dim", to=err)
    if asked.detach:
        asyncio.run(_hand_over(store, started))
        print_json({"id": name, "state": started[-1].state}) if outputs.as_json else say(
            f"Started. To wait for it: seatrial resume {name}"
        )
        return 0
    wait_for(store, names)
    *baseline, candidate = (Evaluation(store, each_name) for each_name in names)
    if not baseline:
        return outputs.report(candidate)
    paired = release.compare(baseline[0], candidate, "run", margin=0.05, alpha=0.05)
    return replace(outputs, baseline=outputs.baseline or baseline[0].id).report(candidate, paired)


def _queue(asked: Launch, store: Store) -> str:
    return store.shared_queue if asked.detach else running.IN_PROCESS if asked.in_process else running.own_queue()


async def _hand_over(store: Store, evaluations: list[StoredEvaluation]) -> None:
    async with temporal.connected(store) as client:
        for stored in evaluations:
            await running.hand_over(client, store, stored)
