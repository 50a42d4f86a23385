"""The `seatrial` command. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import resource
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from . import files, operations, terminal, tokens
from .feedback import commands as feedback
from .groups import GroupedCommands
from .release import commands as releases
from .rollout import commands as rollouts
from .route import commands as routes
from .run import commands as evaluations

OPEN_FILES = 10_240
ENDINGS = (signal.SIGTERM, signal.SIGHUP)

app = typer.Typer(
    cls=GroupedCommands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (files, evaluations, releases, feedback, operations):
    app.add_typer(commands.app)
app.add_typer(routes.release_app)
app.add_typer(routes.app, name="route")
app.add_typer(rollouts.app, name="rollout")
app.add_typer(tokens.app, name="tokens")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("seatrial"))
        raise typer.Exit


@app.callback()
def seatrial(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Judge tool-using agents from state and evidence, gate their releases, and roll them out.

    Start with `seatrial init`. Exit codes: 0 pass, 1 fail, 2 bad input, 3 inconclusive.
    """


def main() -> None:
    # Imports and runs make many objects and few cycles, so the default threshold spends a fifth of the time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    terminal.set_up()
    for ending in ENDINGS:
        # Under `nohup` a hang-up is ignored, and stays so.
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, _interrupt)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _allow_many_connections()
    try:
        app()
    except Exception as error:
        if (problem := _explained(error)) is None:
            raise
        terminal.say(f"error: {problem}", style="red", to=terminal.err)
        sys.exit(terminal.BAD_INPUT)


def _interrupt(*_: object) -> None:
    """Ends the command as Ctrl-C does. These signals often come twice, and a second would cut the clean-up short."""
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    os.kill(os.getpid(), signal.SIGINT)


def _explained(error: BaseException) -> str | None:
    """Returns what to tell the user of an error that is theirs or their database's, and None for a bug of ours."""
    from ..api.home import DatabaseError, trouble_with_database
    from ..common.errors import BadInput, NotFound, WrongKey

    if isinstance(error, BaseExceptionGroup):
        return _explained(error.exceptions[0])
    if isinstance(error, DatabaseError):
        return trouble_with_database(error)
    return str(error) if isinstance(error, BadInput | NotFound | WrongKey) else None


def _allow_many_connections() -> None:
    """Raises the limit on open files, which is often 256 or 1,024. Each run at once takes a few."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
