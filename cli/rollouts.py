"""Start and steer rollouts."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from seatrial.cli import options as o
from seatrial.cli.terminal import exit_code, out, print_json, say, table

app = typer.Typer(no_args_is_help=True, help="Roll a new version out in stages.", rich_markup_mode=None)

Name = Annotated[str, Argument(metavar="ID", help="A rollout's id.")]


@app.command()
def start(
    file: Path,
    detach: o.Detach = False,
    replace: Annotated[bool, Option("--replace", help="Start this id again, from no evidence and no traffic.")] = False,
    by: o.By = None,
    as_json: o.AsJson = False,
) -> None:
    """Admit a candidate, and take it through its stages."""
    from seatrial.cli.rolling import start_rollout

    raise typer.Exit(start_rollout(file, o.who(by), detach=detach, replace=replace, as_json=as_json))


@app.command()
def status(
    name: Annotated[str | None, Argument(metavar="[ID]")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for a verdict, and exit with it.")] = False,
    weight: Annotated[int | None, Option(help="The weight that another controller has set.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Where a rollout stands and why, or a list of them."""
    import time

    from seatrial.activities.rollout.stored import StoredRollout
    from seatrial.api import rollouts
    from seatrial.api.home import open_store
    from seatrial.api.rollout_status import rollout_status
    from seatrial.cli.rolling import POLL, show_rollout

    if name is None:
        found = [rollout_status(each, whole=False) for each in StoredRollout.all(open_store())]
        rows = ([each.id, each.state, f"{each.weight}%", each.reason] for each in found)
        print_json({"rollouts": found}) if as_json else out.print(
            table("id", "state", "weight", "why", rows=rows) if found else "There are no rollouts yet."
        )
        return
    rollout = (
        StoredRollout.get(open_store(), name) if weight is None else rollouts.tell_weight(open_store(), name, weight)
    )
    while wait and rollout.standing.verdict(rollout.policy, weight) == "pending":
        time.sleep(POLL)
        rollout = rollout.fresh()
    show_rollout(rollout, as_json=as_json)
    raise typer.Exit(exit_code(rollout.standing.verdict(rollout.policy, weight)) if wait else 0)


def _steering(command: str, meaning: str) -> None:
    def steer(name: Name, by: o.By = None, reason: o.Reason = None, as_json: o.AsJson = False) -> None:
        from seatrial.api import rollouts
        from seatrial.api.home import open_store
        from seatrial.cli.rolling import show_rollout

        rollout = rollouts.steer(open_store(), name, command, o.who(by), reason)
        show_rollout(rollout, as_json=as_json)
        raise typer.Exit(exit_code("pending") if rollout.standing.router_error else 0)

    app.command(command, help=meaning)(steer)


_steering("pause", "Hold it at its stage. It can still be rolled back.")
_steering("resume", "Let it advance again.")
_steering("promote", "Move it one stage on, by name and with a reason.")
_steering("abort", "Take the candidate's traffic away now.")


@app.command()
def settle(
    name: Name,
    outcomes: Annotated[list[str] | None, Argument(metavar="[OUTCOME...]", help="By default, all of them.")] = None,
    by: o.By = None,
) -> None:
    """Record that the effects which a candidate left have been dealt with."""
    from seatrial.activities.rollout.stored import StoredRollout
    from seatrial.api.home import open_store
    from seatrial.evidence.outcomes import settle

    rollout = StoredRollout.get(open_store(), name)
    settled = f"the effects of {settle(rollout.store, name, outcomes or (), o.who(by))} outcomes"
    rollout.change(lambda now: now.standing, o.who(by), ("settled", settled))
    say(f"Settled {settled}.")


@app.command()
def simulate(
    file: Path,
    control: Annotated[float, Option(min=0, max=1, help="The control's failure rate.")] = 0.1,
    candidate: Annotated[
        list[float] | None, Option(min=0, max=1, help="A candidate's. By default: equal, at the margin, and far worse.")
    ] = None,
    traffic: Annotated[str | None, Option(help="Conversations, such as 2000/h. By default, expected_traffic.")] = None,
    rollouts: Annotated[int, Option(min=1, max=100_000, help="How many to simulate for each candidate.")] = 500,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: o.AsJson = False,
) -> None:
    """The chances of promotion, rollback and timeout, and the traffic needed."""
    from seatrial.evaluators.figures import span
    from seatrial.evaluators.rollout import simulation
    from seatrial.scenarios.files import BadInput, load
    from seatrial.scenarios.rollout import Rollout, per_second

    policy = load(Rollout, file)
    try:
        rate = per_second(traffic or policy.expected_traffic)
    except ValueError:
        raise BadInput("give --traffic, such as 2000/h, or expected_traffic in the file") from None
    rates = candidate or [min(round(control + times * policy.margin, 6), 1) for times in (0, 1, 4)]
    results = {each: simulation.simulate(policy, rate, control, each, rollouts, seed) for each in rates}
    if as_json:
        print_json(
            {
                "control": control,
                "candidates": [{"failure_rate": each, **dict(result)} for each, result in results.items()],
            }
        )
        return
    rows = (
        [
            f"{each:.1%}",
            *(f"{share:.1%}" for share in (r.promoted, r.rolled_back, r.timed_out)),
            f"{r.median_conversations:,.0f}",
            span(r.median_seconds),
            f"{r.failures_exposed:,.0f}",
        ]
        for each, r in results.items()
    )
    out.print(
        table(
            "candidate fails",
            "promoted",
            "rolled back",
            "timed out",
            "conversations",
            "time",
            "its failures",
            rows=rows,
        )
    )
    say(
        f"{rollouts:,} rollouts each, against a control that fails {control:.1%}. Traffic and time are medians.",
        style="dim",
    )
