"""Wait for evaluations, with their progress on stderr."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ...api.home import DatabaseUnavailable, Store
from ...api.run import running
from ...api.run.evaluation import Evaluation
from ...api.run.status import played_together, status_of, waiting_approvals
from ..terminal import INTERRUPTED, err, say, users_prints_aside

REFRESH, LOGGED_EVERY = 0.3, 30.0


def wait_for(store: Store, names: Sequence[str]) -> None:
    async def both() -> None:
        # Under --debug the terminal is the agent's.
        showing = asyncio.create_task(_show(store, names, quiet=Evaluation(store, names[0]).plan.debug))
        try:
            await running.run_together(store, names)
        finally:
            showing.cancel()

    try:
        with users_prints_aside():
            asyncio.run(both())
    except KeyboardInterrupt:
        to_resume = dict.fromkeys(played_together(store, name)[-1] for name in names)
        say(
            "Interrupted. Nothing is lost. To go on:",
            *(f"\n  seatrial resume {name}" for name in to_resume),
            to=err,
        )
        raise typer.Exit(INTERRUPTED) from None


async def _show(store: Store, names: Sequence[str], *, quiet: bool) -> None:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    told: set[str] = set()
    logged = time.monotonic()
    with Progress(
        *columns, console=err, transient=True, disable=quiet or not err.is_terminal, refresh_per_second=4
    ) as bar:
        tasks = {name: bar.add_task(name, total=None) for name in names}
        while True:
            began, due = time.monotonic(), not (quiet or err.is_terminal) and time.monotonic() - logged > LOGGED_EVERY
            for name, task in tasks.items():
                with suppress(DatabaseUnavailable):
                    status = status_of(store, name)
                    line = f"{name} {'paused ' if status.state == 'paused' else ''}{status.summary}"
                    bar.update(task, description=line, completed=status.done, total=status.total)
                    if due:
                        say(f"{line} ({status.done:,} of {status.total:,})", to=err)
                        logged = began
                    for question in (q for q in waiting_approvals(store, name) if q.id not in told):
                        told.add(question.id)
                        say(f"Waiting for approval of {question.readable}\n  seatrial approve {question.id}", to=err)
            # Counting a million runs takes a while, and must not take the time that the runs need.
            await asyncio.sleep(max(REFRESH, 50 * (time.monotonic() - began)))
