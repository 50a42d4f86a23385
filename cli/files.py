"""Write and check files."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from . import options as o
from .terminal import err, print_json, say, users_prints_aside

app = typer.Typer()

MOST_LISTED = 10


class InitCommand(TyperCommand):
    """Lets `--from-logs` take every word up to the next option, as a shell's `*.jsonl` gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for word in args:
            if word.startswith("-"):
                option = word
            elif option == "--from-logs" and spread[-1] != option:
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


@app.command(cls=InitCommand)
def init(
    directory: Annotated[Path, Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
    from_agent: Annotated[
        str | None, Option(metavar="AGENT", help="Play --request to this agent, and draft a world from its own tools.")
    ] = None,
    from_mcp: Annotated[
        str | None, Option(metavar="COMMAND|URL", help="Draft a world from this server's tools.")
    ] = None,
    from_toolkit: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="Draft a world from this class's or object's methods.")
    ] = None,
    from_logs: Annotated[
        list[Path] | None,
        Option(metavar="PATH...", help="Draft rules, a recorded world and scenarios from these logs. DIR goes first."),
    ] = None,
    rules: Annotated[
        Path | None, Option(metavar="FILE", help="The logs' audit rules, in place of drafted ones.")
    ] = None,
    state: Annotated[
        str | None,
        Option(
            metavar="STATE",
            help="The agent's SQLite file, folder, variable with a PostgreSQL address or MODULE:FUNCTION, "
            "or the toolkit's JSON.",
        ),
    ] = None,
    request: Annotated[str | None, Option(metavar="TEXT", help="What a user asks of the agent.")] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="Your code's interpreter, such as .venv/bin/python.")
    ] = None,
) -> None:
    """Write a starter project that passes, or a draft from your own agent, tools or logs."""
    import asyncio
    import shlex

    from ..api import starter
    from ..api.drafting.interpreter import checked_interpreter, server_in, with_default_interpreter

    if sum(map(bool, (from_agent, from_mcp, from_toolkit, from_logs))) > 1:
        raise typer.BadParameter("give only one of --from-agent, --from-mcp, --from-toolkit and --from-logs")
    if state or request:
        _require_source(from_toolkit or from_agent)
    if rules:
        _require_source(from_logs)
    notes: list[str] = []
    go = "" if directory == Path() else f"cd {shlex.quote(str(directory))}\n  "
    interpreter = checked_interpreter(python, directory) if python and not from_agent else None
    if from_agent:
        from ..api.drafting.agent import drafted_from_agent

        if not request:
            raise typer.BadParameter("--from-agent needs a --request to play")
        starter.require_new(directory, [Path("world.yaml"), Path("first.yaml")])
        files, notes = drafted_from_agent(from_agent, python, state, request, directory)
        go, steps = "", shlex.join(["seatrial", "run", str(directory / "first.yaml"), "--agent", from_agent, "--sweep"])
    elif from_logs:
        files, notes = _drafted_from_logs(from_logs, rules, directory)
        steps = "seatrial run scenarios --agent python:MODULE:FUNCTION"
    elif from_toolkit:
        files = starter.drafted_toolkit(from_toolkit, Path(state) if state else None, request, directory, interpreter)
        steps = "seatrial run first.yaml --agent python:MODULE:FUNCTION --sweep"
    elif from_mcp:
        server = server_in(interpreter, from_mcp, directory) if interpreter else from_mcp
        files, steps = asyncio.run(starter.drafted_world(server, directory)), "seatrial check world.yaml"
    else:
        files = starter.starter_files()
        steps = "seatrial run scenarios\n  seatrial run scenarios/refund.yaml --agent mine --sweep"
    if interpreter:
        files, to_add = with_default_interpreter(files, interpreter, directory)
        notes += to_add
    _show_written(starter.write_new(directory, files | starter.gate_file(directory)), notes)
    say(f"Next:\n  {go}{steps}")


def _require_source(given: object) -> None:
    if not given:
        goes_with = "--state and --request go with --from-toolkit or --from-agent, and --rules with --from-logs"
        raise typer.BadParameter(goes_with)


def _show_written(written: list[Path], notes: list[str]) -> None:
    say("Wrote", *(f"\n  {line}" for line in _listed(written)))
    for note in notes:
        say(f"note: {note}", style="yellow")


def _listed(paths: list[Path]) -> list[str]:
    """Returns a line for each file, or one for a folder that got many."""
    sizes = Counter(path.parent for path in paths)
    crowded = {folder: f"{size:,} files in {folder}/" for folder, size in sizes.items() if size > MOST_LISTED}
    return list(dict.fromkeys(crowded.get(path.parent, str(path)) for path in paths))


def _drafted_from_logs(logs: list[Path], rules: Path | None, directory: Path) -> tuple[dict[Path, str], list[str]]:
    """Returns the files, and notes on what was guessed or left out."""
    from ..api.drafting.logs import CUT_OFF_IN_LOG, FAILED_IN_LOG, drafted_suite
    from ..common.formatting import plural
    from ..scenarios.loader import load_rules

    with users_prints_aside():
        suite = drafted_suite(logs, load_rules(rules) if rules else None, directory)
    notes = [f"these tools are taken to write: {', '.join(suite.writes) or 'none'}"]
    if suite.ignored:
        notes.append(f"these arguments are not compared: {', '.join(suite.ignored)}")
    if suite.unclear:
        notes.append(
            f"some results of these writes show neither success nor failure: {', '.join(suite.unclear)}. "
            "Runs that get them stay undecided until you set `failed` in the rules and draft again"
        )
    if suite.failed_in_log:
        share = f"{suite.failed_in_log:,} of {plural(suite.scenarios, 'conversation')}"
        notes.append(f"an audit finds fault with {share}, whose writes may be wrong; their tag is {FAILED_IN_LOG}")
    if suite.cut_off_in_log:
        share = f"{suite.cut_off_in_log:,} of {plural(suite.scenarios, 'conversation')}"
        notes.append(f"the log breaks off in {share}, whose writes may be incomplete; their tag is {CUT_OFF_IN_LOG}")
    if suite.left_out:
        reasons = "".join(f"\n  {reason}" for reason in suite.left_out[:MOST_LISTED])
        notes.append(f"{plural(len(suite.left_out), 'conversation')} gave no scenario, such as:{reasons}")
    return suite.files, notes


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
        str, Argument(help="scenario, world, profile, rules, rollout, release, load, contract or config.")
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
