"""Release a version, and read and steer routes."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .. import options as o
from ..terminal import exit_code

release_app = typer.Typer()
app = typer.Typer(no_args_is_help=True, help="See what is live, and undo a release.", rich_markup_mode=None)

Route = Annotated[str, Argument(metavar="ROUTE", help="A route's name.")]


@release_app.command()
def release(
    file: Annotated[Path, Argument(help="A release's file.")],
    candidate: Annotated[str, Option(metavar="NAME", help="The version to release.")],
    control: Annotated[
        str | None, Option(metavar="NAME", help="The version that is live. Only a route's first release needs it.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="ID|FILE", help="An evaluation of the live version, if that cannot be played here.")
    ] = None,
    again: Annotated[bool, Option("--again", help="Begin anew, although this very release has ended before.")] = False,
    detach: Annotated[bool, Option("--detach", help="Leave the rest to the service as soon as it can go on.")] = False,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write where it stands, for a pull request.")] = None,
    by: o.By = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Evaluate a version against the live one, gate it, roll it out and watch it."""
    from ...api.project.releasing import ReleaseCommand
    from .releasing import see_through

    command = ReleaseCommand(file, candidate, control, baseline, again, detach, by)
    raise typer.Exit(see_through(command, markdown, as_json=as_json))


@app.command()
def show(
    name: Annotated[str | None, Argument(metavar="[ROUTE]", help="By default, it lists them all.")] = None,
    verbose: o.Verbose = False,
    as_json: o.AsJson = False,
) -> None:
    """Say which version is live, and where each release stands."""
    from ...api.project.routes import open_routes
    from .report import show_route, show_routes

    if name is None:
        show_routes(open_routes().listed(), as_json=as_json)
    else:
        show_route(open_routes().status(name), as_json=as_json)


@app.command()
def undo(
    name: Route,
    version: Annotated[
        str | None, Option("--from", metavar="NAME", help="Refuse unless this version is live. A second undo needs it.")
    ] = None,
    by: o.By = None,
    reason: o.Reason = None,
    as_json: o.AsJson = False,
) -> None:
    """Give the traffic back to the previous version now. It needs neither a worker nor Temporal."""
    from ...api.project.routes import open_routes
    from .report import show_route

    show_route(status := open_routes(by).undo(name, reason, version), as_json=as_json)
    raise typer.Exit(exit_code("pending") if status.rollouts[0].router_failing else 0)


@app.command()
def abort(
    name: Route,
    release: Annotated[str | None, Argument(metavar="[RELEASE]", help="By default, the one under way.")] = None,
    by: o.By = None,
    reason: o.Reason = None,
    as_json: o.AsJson = False,
) -> None:
    """Stop a release that has not been promoted, wherever it stands."""
    from ...api.project.routes import open_routes
    from .report import show_route

    show_route(status := open_routes(by).abort(name, release, reason), as_json=as_json)
    raise typer.Exit(exit_code("pending") if any(each.router_failing for each in status.rollouts[:1]) else 0)
