"""Write and check files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from . import options as o
from .terminal import err, print_json, say, users_prints_aside

app = typer.Typer()


@app.command()
def init(
    directory: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    from_mcp: Annotated[
        str | None, Option(metavar="COMMAND|URL", help="Draft a world from this server's tools.")
    ] = None,
    from_toolkit: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="Draft a world from this class's or object's methods.")
    ] = None,
    state: Annotated[Path | None, Option(metavar="FILE", help="The toolkit's data, as JSON.")] = None,
    request: Annotated[str | None, Option(metavar="TEXT", help="What a user asks of the toolkit's agent.")] = None,
) -> None:
    """Write a starter project that passes, or a draft around your own tools."""
    import asyncio
    import shlex

    from ..api import starter

    if (from_mcp and from_toolkit) or ((state or request) and not from_toolkit):
        raise typer.BadParameter("give --from-mcp or --from-toolkit; --state and --request go with the second")
    if from_toolkit:
        files = starter.drafted_toolkit(from_toolkit, state, request, directory)
        steps = "seatrial run first.yaml --agent python:MODULE:FUNCTION --sweep"
    elif from_mcp:
        files, steps = asyncio.run(starter.drafted_world(from_mcp, directory)), "seatrial check world.yaml"
    else:
        files = starter.starter_files()
        steps = "seatrial run scenarios\n  seatrial run scenarios/refund.yaml --agent mine --sweep"
    say("Wrote", *(f"\n  {path}" for path in starter.write_new(directory, files | starter.gate_file(directory))))
    go = "" if directory == Path() else f"cd {shlex.quote(str(directory))}\n  "
    say(f"Next:\n  {go}{steps}")


@app.command()
def check(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files or folders.")], as_json: o.AsJson = False
) -> None:
    """Validate files without running them."""
    from ..api import formats
    from ..common.formatting import plural

    with users_prints_aside():
        checked = formats.check(paths)
    if as_json:
        print_json(checked)
        return
    for warning in checked.warnings:
        say(f"warning: {warning}", style="yellow", to=err)
    for line in checked.advice:
        say(line)
    say("ok:", ", ".join(plural(count, kind) for kind, count in checked.counts.items()), style="green")


@app.command()
def schema(
    kind: Annotated[
        str, Argument(help="scenario, world, profile, rules, rollout, load, contract or config.")
    ] = "scenario",
) -> None:
    """Print JSON Schema for editors."""
    from ..api import formats

    print_json(formats.schema(kind))


@app.command(hidden=True)
def mcp() -> None:
    """Serve the current run's tools on stdio, for an agent that speaks no other MCP."""
    import asyncio
    import os

    from ..common.errors import BadInput
    from ..gateway.endpoints.mcp import bridge

    if "SEATRIAL_MCP_URL" not in os.environ or "SEATRIAL_RUN_TOKEN" not in os.environ:
        raise BadInput("this is for an agent under test, which must pass on SEATRIAL_MCP_URL and SEATRIAL_RUN_TOKEN")
    asyncio.run(bridge(os.environ["SEATRIAL_MCP_URL"], os.environ["SEATRIAL_RUN_TOKEN"]))
