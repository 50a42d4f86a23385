"""What `rollout start` does, and how a rollout reads on the terminal."""

import asyncio
from pathlib import Path

from seatrial.activities.rollout.stored import LOOK, StoredRollout
from seatrial.api import rollouts, temporal, workers
from seatrial.api.home import open_store
from seatrial.api.rollout_files import plan_rollout
from seatrial.api.rollout_status import rollout_status
from seatrial.cli.terminal import INCONCLUSIVE, INTERRUPTED, err, exit_code, out, print_json, say, table, text, verdict
from seatrial.evaluators.figures import timestamp
from seatrial.evaluators.rollout.simulation import traffic_needed

POLL = 0.3
LISTED = 10


def start_rollout(file: Path, by: str, *, detach: bool, replace: bool, as_json: bool) -> int:
    plan = plan_rollout(store := open_store(), file)
    for line in traffic_needed(plan.policy) if plan.policy.expected_traffic else ():
        say(line, style="yellow" if line.startswith("warning") else "dim", to=err)

    async def see_through() -> StoredRollout:
        if detach:
            await temporal.require_worker(store)
        async with temporal.connected(store) as client:
            rollout = rollouts.begin(store, plan, file, by, replace=replace)
            if not rollout.settled:
                await rollouts.run(client, rollout, anew=replace)
                rollout = await asyncio.to_thread(rollouts.admit, rollout)
            if not detach:
                async with temporal.working(client, store, store.rollout_queue, workers.ROLLOUT_SLOTS):
                    await _follow(rollout)
                    await rollouts.wound_up(client, rollout)
        return rollout.fresh()

    try:
        rollout = asyncio.run(see_through())
    except KeyboardInterrupt:
        say(
            "Interrupted. The candidate keeps its traffic, and only a running `serve` or `worker` now watches it.",
            to=err,
        )
        say(f"To go on: seatrial rollout start {file}\nTo end it: seatrial rollout abort {plan.policy.id}", to=err)
        return INTERRUPTED
    show_rollout(rollout, as_json=as_json)
    if rollout.standing.ending is None:
        return 0
    return INCONCLUSIVE if rollouts.lacked_evidence(rollout) else exit_code(rollout.standing.verdict(plan.policy))


async def _follow(rollout: StoredRollout) -> None:
    told = -1
    with err.status("") as spinner:
        while True:
            rollout = rollout.fresh()
            told = max(news := rollout.log(after=told), default=told)
            for entry in (entry for entry in news.values() if entry.what != LOOK):
                say(f"{entry.weight:>3}% {entry.what}: {entry.reason}", to=err)
            if rollout.settled:
                return
            spinner.update(text(rollout.standing.reason))
            await asyncio.sleep(POLL)


def show_rollout(rollout: StoredRollout, *, as_json: bool) -> None:
    status = rollout_status(rollout)
    if as_json:
        print_json(status)
        return
    rows = ([text(timestamp(e.at), "dim"), e.what, f"{e.weight}%", e.by, e.reason] for e in status.decisions[-LISTED:])
    out.print(table("when", "what", "weight", "by", "why", rows=rows), "")
    if (evidence := status.evidence).candidate.of or evidence.waiting:
        arms = (
            f"{arm} failed {count.failed:,} of {count.of:,}"
            for arm, count in (("candidate", evidence.candidate), ("control", evidence.control))
        )
        say(
            f"At {status.stage}: {', '.join(arms)}, {evidence.waiting:,} await labels; "
            f"safe {evidence.safe:.3g}, harm {evidence.harm:.3g}"
        )
    if (shadow := status.shadow) and shadow.requests:
        known = shadow.candidate_cost is not None and shadow.control_cost is not None
        cost = f"; cost {shadow.candidate_cost:.4g} against {shadow.control_cost:.4g}" if known else ""
        say(
            f"Shadow: of {shadow.requests:,} requests, {shadow.same_calls:,} made the control's "
            f"calls and {shadow.same_answer:,} gave its answer{cost}"
        )
    if status.left_behind:
        say(f"Left behind, which a rollback cannot undo: {status.left_behind_in_all:,}", style="yellow")
        rows = (
            [each.outcome, each.what, each.action, each.owner, each.deadline] for each in status.left_behind[:LISTED]
        )
        out.print(table("outcome", "what", "to do", "owner", "by", rows=rows))
    for alert in status.alerts:
        say(f"alert: {alert}", style="yellow")
    say(verdict(status.state), f"{status.id} at {status.weight}%: {status.reason}")
