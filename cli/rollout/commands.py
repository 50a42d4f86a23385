"""Start and steer rollouts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ...common.formatting import plural
from .. import options as o
from ..terminal import exit_code, out, print_json, say, table

if TYPE_CHECKING:
    from ...api.rollout.steering import Command

app = typer.Typer(no_args_is_help=True, help="Roll a new version out in stages.", rich_markup_mode=None)

RolloutFile = Annotated[Path, Argument(help="A rollout's file.")]
RolloutId = Annotated[str, Argument(metavar="ID", help="A rollout's id.")]


@app.command()
def start(
    file: RolloutFile,
    detach: o.Detach = False,
    replace: Annotated[bool, Option("--replace", help="Start this id again, from no evidence and no traffic.")] = False,
    take_over: Annotated[
        bool, Option("--take-over", help="Give the control the traffic, although another version has it now.")
    ] = False,
    by: o.By = None,
    as_json: o.AsJson = False,
) -> None:
    """Admit a candidate, and take it through its stages."""
    from .starting import start_rollout

    raise typer.Exit(start_rollout(file, by, detach=detach, replace=replace, take_over=take_over, as_json=as_json))


@app.command()
def status(
    name: Annotated[str | None, Argument(metavar="[ID]", help="By default, it lists them all.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for a verdict, and exit with it.")] = False,
    weight: Annotated[int | None, Option(help="The weight that another controller has set.")] = None,
    revision: Annotated[str | None, Option(help="What that controller is rolling out. Another never passes.")] = None,
    page: Annotated[int, Option(min=1, help="The page of what was left behind.")] = 1,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Say where a rollout stands and why."""
    import time

    from ...api.project.rollouts import open_rollouts
    from .report import show_rollout, standing

    rollouts = open_rollouts()
    if name is None:
        found = rollouts.listed()
        rows = ([each.id, standing(each), f"{each.weight}%", "; ".join([each.reason, *each.alerts])] for each in found)
        print_json({"rollouts": found}) if as_json else out.print(
            table("id", "state", "weight", "why", rows=rows) if found else "There are no rollouts yet."
        )
        return
    if weight is not None or revision:
        rollouts.tell_weight(name, weight, revision)
    while (verdict := rollouts.status(name, weight, revision).verdict if wait else "pass") == "pending":
        time.sleep(rollouts.poll)
    show_rollout(rollouts.status(name, page=page), as_json=as_json)
    raise typer.Exit(exit_code(verdict))


@app.command()
def pause(name: RolloutId, by: o.By = None, reason: o.Reason = None, as_json: o.AsJson = False) -> None:
    """Hold it at its stage. It can still roll back, and still times out."""
    _steer(name, "pause", by, reason, as_json=as_json)


@app.command()
def resume(name: RolloutId, by: o.By = None, reason: o.Reason = None, as_json: o.AsJson = False) -> None:
    """Let it advance again."""
    _steer(name, "resume", by, reason, as_json=as_json)


@app.command()
def promote(
    name: RolloutId,
    by: o.By = None,
    reason: o.Reason = None,
    from_weight: Annotated[
        int | None, Option(help="Refuse unless it is still at this weight. By default, the weight that it has now.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Move it one stage on, over missing evidence but never over a gate that blocks."""
    _steer(name, "promote", by, reason, from_weight, as_json=as_json)


@app.command()
def abort(name: RolloutId, by: o.By = None, reason: o.Reason = None, as_json: o.AsJson = False) -> None:
    """Take the candidate's traffic away now. It needs neither a worker nor Temporal."""
    _steer(name, "abort", by, reason, as_json=as_json)


def _steer(
    name: str, command: "Command", by: str | None, reason: str | None, from_weight: int | None = None, *, as_json: bool
) -> None:
    from ...api.project.rollouts import open_rollouts
    from .report import show_rollout

    show_rollout(steered := open_rollouts(by).steer(name, command, reason, from_weight), as_json=as_json)
    raise typer.Exit(exit_code("pending") if steered.router_failing else 0)


@app.command()
def lift(
    version: Annotated[str, Argument(help="The version, as its rollout named it.")],
    by: o.By = None,
    reason: o.Reason = None,
) -> None:
    """Let a version that was rolled back for cause have traffic and pass gates again."""
    from ...api.project.rollouts import open_rollouts

    open_rollouts(by).lift(version, reason)
    say(f"The ban on {version} is lifted. It gets no traffic until a rollout of it is started.")


@app.command()
def settle(
    name: RolloutId,
    outcomes: Annotated[list[str] | None, Argument(metavar="[OUTCOME...]", help="By default, all of them.")] = None,
    by: o.By = None,
) -> None:
    """Record that the effects which a candidate left have been dealt with."""
    from ...api.project.rollouts import open_rollouts

    count = open_rollouts(by).settle(name, outcomes or ())
    say(f"Settled the effects of {plural(count, 'outcome')}.")


@app.command()
def simulate(
    file: RolloutFile,
    control: Annotated[float, Option(min=0, max=1, help="The control's failure rate.")] = 0.1,
    candidate: Annotated[
        list[float] | None, Option(min=0, max=1, help="A candidate's. By default: equal, at the margin, and far worse.")
    ] = None,
    traffic: Annotated[str | None, Option(help="Conversations, such as 2000/h. By default, expected_traffic.")] = None,
    rollouts: Annotated[int, Option(min=1, max=100_000, help="How many to simulate for each candidate.")] = 500,
    seed: Annotated[int, Option(min=0, help="Decides the simulated traffic.")] = 0,
    as_json: o.AsJson = False,
) -> None:
    """Estimate the chances of promotion, rollback and timeout, and the traffic needed."""
    from ...api.rollout.files import load_unresolved
    from ...common.errors import BadInput
    from ...common.formatting import format_duration
    from ...evaluators.rollout import simulation
    from ...scenarios.formats.production.rollout import per_second

    policy, _ = load_unresolved(file)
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
            format_duration(r.median_seconds),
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
