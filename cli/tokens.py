"""Create, list and revoke the service's tokens."""

from typing import Annotated

import typer
from typer import Argument, Option

from . import options as o
from .terminal import err, out, print_json, say, table

app = typer.Typer(no_args_is_help=True, help="Give each pipeline and person a token.", rich_markup_mode=None)

Name = Annotated[str, Argument(help="Who holds it. The audit log gives this name.")]


@app.command()
def create(
    name: Name,
    role: Annotated[str, Option(help="viewer, outcomes, pipeline or operator.")],
    project: Annotated[str, Option(help="The project that it opens. Its first token creates it.")] = "default",
    expires: Annotated[
        str | None, Option(metavar="PERIOD", help="Stop it after this long, such as 90d. By default it never expires.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Make a token, and print it this once."""
    from ..api import tokens
    from ..api.client import own_store
    from ..api.home import login_name
    from ..common.formatting import timestamp

    expiry = None if expires is None else tokens.expiry_after(expires)
    token = tokens.create(own_store("tokens", default_project=True), name, project, role, login_name(), expiry)
    if as_json:
        print_json({"name": name, "project": project, "role": role, "expires": expiry, "token": token})
    else:
        until = f" until {timestamp(expiry)}" if expiry else ""
        say(
            f"{name} has the role {role} in the project {project}{until}. Only its hash is stored, so copy it now.",
            to=err,
        )
        say(token)


@app.command("list")
def list_(as_json: o.AsJson = False) -> None:
    """List the tokens, with their projects, their roles and when they expire."""
    from ..api import tokens
    from ..api.client import own_store
    from ..common.formatting import timestamp

    found = tokens.listed(own_store("tokens", default_project=True))
    if as_json:
        print_json({"tokens": found})
        return
    rows = []
    for token in found:
        expires = timestamp(token.expires) if token.expires else "never"
        if token.has_expired:
            expires += " (expired)"
        revoked = timestamp(token.revoked) if token.revoked else ""
        rows.append([token.name, token.project, token.role, timestamp(token.created), expires, revoked])
    columns = ("name", "project", "role", "created", "expires", "revoked")
    out.print(table(*columns, rows=rows) if rows else "There are no tokens yet.")


@app.command()
def revoke(name: Name, project: Annotated[str | None, Option(help="Needed if several have the name.")] = None) -> None:
    """Stop a token at once, with its sessions in the console."""
    from ..api import tokens
    from ..api.client import own_store
    from ..api.home import login_name

    revoked = tokens.revoke(own_store("tokens", default_project=True), name, project, login_name())
    say(f"Revoked {revoked.name} of the project {revoked.project}.")
