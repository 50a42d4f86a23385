"""Run the service and workers, test load, and keep the store."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..common.settings import SETTINGS
from . import options as o
from .terminal import err, exit_code, out, print_json, say, table, verdict

app = typer.Typer()
schedule = typer.Typer(no_args_is_help=True, help="Run evaluations on Temporal Schedules.", rich_markup_mode=None)
app.add_typer(schedule, name="schedule")

ScheduleName = Annotated[str, Argument(help="The schedule's name.")]
Slots = Annotated[int, Option(min=1, help="The most runs that this worker makes at once for each project.")]


@app.command()
def load(
    file: Annotated[Path, Argument(help="A load test's file.")],
    agent: Annotated[str | None, Option(help="In place of the file's.")] = None,
    name: o.NewId = None,
    detach: o.Detach = False,
    in_process: o.InProcess = False,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    html: o.Html = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Find the load at which an agent stops being right."""
    from ..api.home import open_store
    from ..api.run.launch import runner_for
    from ..api.run.load import plan_load
    from .run.launching import run_templates
    from .run.outputs import Outputs

    test, template = plan_load(open_store(), file, {"agent": agent, "max_tokens": max_tokens, "max_cost": max_cost})
    raise typer.Exit(
        run_templates(
            [template], name or test.id, runner_for(detach=detach, in_process=in_process), Outputs(html=html), as_json
        )
    )


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8400,
    host: Annotated[str, Option(help="Any but loopback needs a token to exist.")] = "127.0.0.1",
    slots: Slots = 64,
) -> None:
    """Run the HTTP service and its console, with a worker."""
    import asyncio
    from contextlib import suppress

    from ..api.home import open_default_store
    from ..api.logs import log_as_json
    from ..web.app import serve

    SETTINGS.check_for_workers()
    log_as_json(store := open_default_store())
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(store, host, port, slots, lambda url: say(f"Serving on {url}", to=err)))


@app.command()
def worker(
    slots: Slots = 64,
    metrics: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve /healthz and this process's span counts.")
    ] = None,
) -> None:
    """Run a worker alone. Told to stop, it gives its runs 20 s to finish."""
    import asyncio
    from contextlib import suppress

    from ..api.home import open_default_store
    from ..api.logs import log_as_json
    from ..api.reports.prometheus import expose
    from ..api.temporal.shared_workers import shared_workers

    async def work() -> None:
        async with shared_workers(store, slots) as watchdog:
            if metrics:
                expose(metrics, lambda: watchdog.is_ticking)
            say("Working. Ctrl-C stops.", to=err)
            await asyncio.Future()

    SETTINGS.check_for_workers()
    log_as_json(store := open_default_store())
    with suppress(KeyboardInterrupt):
        asyncio.run(work())


@app.command()
def prune(
    payloads: Annotated[
        str | None, Option(metavar="AGE", help="Empty runs older than this, such as 30d. Verdicts stay.")
    ] = None,
    verdicts: Annotated[
        str | None, Option(metavar="AGE", help="Remove evaluations older than this altogether.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Let old evidence expire."""
    from ..api.client import own_store
    from ..api.run.prune import prune

    if not (payloads or verdicts):
        raise typer.BadParameter("give --payloads, --verdicts or both")
    pruned = prune(own_store("prune"), o.seconds(payloads), o.seconds(verdicts))
    kept = f" Kept, as still needed: {', '.join(pruned.kept)}." if pruned.kept else ""
    print_json(pruned) if as_json else say(
        f"Emptied {pruned.runs_emptied:,} runs, and removed {pruned.evaluations_removed:,} evaluations.{kept}"
    )


@app.command()
def rekey(as_json: o.AsJson = False) -> None:
    """Move the store to the key in SEATRIAL_NEW_KEY, or to a new key file."""
    from ..api.client import own_store
    from ..api.rekey import rekey

    done = rekey(own_store("rekey", default_project=True))
    if as_json:
        print_json(done)
        return
    where = f"It is in {done.key_file}." if done.key_file else "Give it to every process as SEATRIAL_KEY."
    say(f"The store has its new key. {where}")
    if done.unverified:
        say(f"These did not verify, and were not sealed again: {', '.join(done.unverified)}", style="yellow")


@app.command()
def traces(
    name: o.Id,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Spans, as exported from the back end.")],
    as_json: o.AsJson = False,
) -> None:
    """Check a tracing back end's spans against the record."""
    from .. import public
    from ..api.reports.traces import check_traces
    from ..evaluators.release.figures import figure

    checked = check_traces(public.evaluation(name), files)
    if as_json:
        print_json(checked)
    else:
        out.print(table("", "", rows=([defect, figure("_rate", rate)] for defect, rate in checked.rates.items())))
        say(
            *(f"{example}\n" for example in checked.examples),
            verdict(checked.verdict),
            f"{checked.spans:,} spans of {checked.runs:,} runs were sent",
        )
    raise typer.Exit(exit_code(checked.verdict))


@schedule.command()
def create(
    name: ScheduleName,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Scenario files, folders or bundled suites.")],
    every: Annotated[str | None, Option(help="An interval, such as 6h.")] = None,
    cron: Annotated[str | None, Option(help="A cron line, in UTC.")] = None,
    agent: Annotated[str | None, Option(help="The agent under test, as for `run`.")] = None,
    trials: Annotated[int | None, Option(help="Runs of each scenario.")] = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
) -> None:
    """Freeze scenarios now, for `serve` or `worker` to run again and again."""
    from ..api.client import own_store
    from ..api.run import planning, selection
    from ..api.temporal import schedules

    store, given = (
        own_store("schedule"),
        {"agent": agent, "trials": trials, "max_tokens": max_tokens, "max_cost": max_cost},
    )
    [template] = planning.templates_for(store, partial(selection.selected, paths), [given])
    schedules.on_temporal(
        store,
        lambda client: schedules.create(
            client, store, planning.evaluation_id(name, ""), template, o.seconds(every), cron
        ),
    )
    say(f"Scheduled. Its evaluations will be named {name}-DATE-TIME, and need a running `serve` or `worker`.")


@schedule.command("list")
def list_(as_json: o.AsJson = False) -> None:
    """List the schedules, and when each runs next."""
    from ..api.client import own_store
    from ..api.temporal import schedules

    found = schedules.on_temporal(store := own_store("schedule"), lambda client: schedules.listed(client, store))
    print_json({"schedules": found}) if as_json else out.print(
        table("name", "what", "next", rows=([s.name, s.what, s.next or ""] for s in found))
    )


@schedule.command()
def delete(name: ScheduleName) -> None:
    """Stop a schedule. Its evaluations stay."""
    from ..api.client import own_store
    from ..api.temporal import schedules

    schedules.on_temporal(store := own_store("schedule"), lambda client: schedules.delete(client, store, name))
    say(f"Deleted {name}.")
