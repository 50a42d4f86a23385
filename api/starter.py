"""Write a starter project, or draft a world from a toolkit or from an MCP server's tools."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..common.errors import BadInput
from ..common.formatting import some_of
from ..common.inputs.documents import Document, as_yaml
from ..common.inputs.files import reading
from ..common.inputs.user_code import local_modules
from ..evaluators.run.tool_names import is_named_like_a_read
from ..scenarios.loader import BUNDLED
from ..scenarios.world_files import completed_world
from .release.profiles import BUILT_IN

STARTER = BUNDLED / "starter"
DRAFT = "# A draft. Check which tools write, give each a scope, and add a `source` to judge outcomes from state.\n"
TOOLKIT_DRAFT = "# A draft. Check which methods write, and name your system prompt's file under `instructions`.\n"


def starter_files() -> dict[Path, str]:
    files = (path for path in sorted(STARTER.rglob("*")) if path.suffix in (".yaml", ".py") and path != BUILT_IN)
    return {path.relative_to(STARTER): path.read_text("utf-8") for path in files}


def gate_file(directory: Path) -> dict[Path, str]:
    """Returns the built-in profile as a file to write, unless the project has one by that name."""
    if os.path.lexists(directory / BUILT_IN.name):
        return {}
    return {Path(BUILT_IN.name): BUILT_IN.read_text("utf-8")}


async def drafted_world(server: str, directory: Path) -> dict[Path, str]:
    from ..gateway.refusal import Halt
    from ..gateway.tools.mcp_servers import connect
    from ..gateway.tools.remote import McpServer

    address = {"url" if re.match(r"https?://", server) else "command": server}
    tools: dict[str, Any] = {}
    try:
        with reading(directory):
            directory.mkdir(parents=True, exist_ok=True)
        async with connect(McpServer.model_validate(address), str(directory), {"id": "draft"}) as connection:
            cursor = None
            while True:
                page = await connection.client.list_tools(cursor=cursor)
                for tool in page.tools:
                    reads = tool.annotations is not None and tool.annotations.read_only_hint
                    described = {"description": tool.description or "", "parameters": tool.input_schema}
                    tools[tool.name] = {**described, "public": True, "writes": not reads, "mcp": "main"}
                if (cursor := page.next_cursor) is None:
                    break
    except Halt as halt:
        raise BadInput(str(halt)) from None
    world = {"name": directory.resolve().name, "servers": {"main": address}, "tools": tools}
    return {Path("world.yaml"): DRAFT + as_yaml(world)}


def drafted_toolkit(
    reference: str, state: Path | None, request: str | None, directory: Path, interpreter: str | None = None
) -> dict[Path, str]:
    """Drafts a world around a toolkit, and a scenario to sweep. A wrong guess at what writes ends a run in an error."""
    reference = re.sub(r"\.py(?=:|$)", "", reference)
    folder, module = directory.resolve(), reference.partition(":")[0]
    toolkit: dict[str, Any] = {"python": reference, "writes": []}
    toolkit |= {"interpreter": interpreter} if interpreter else {}
    world: dict[str, Any] = {"name": module, "toolkit": toolkit}
    world |= {"state": os.path.relpath(state, folder)} if state else {}
    document = Document(folder / "world.yaml", world, label=reference)
    completed, problems = completed_world(document)
    if any(problem.place == ("toolkit", "state") for problem in problems) and (name := _first_parameter(completed)):
        toolkit["state"] = name
        completed, problems = completed_world(document)
    if problem := next((problem for problem in problems if problem.fatal), None):
        raise BadInput(f"{reference}: {problem.message}")
    toolkit["writes"] = [name for name in completed["tools"] if not is_named_like_a_read(name)]
    code = " ".join(path.read_text("utf-8", "replace") for path in local_modules(module, folder).values())
    world["tool_errors"] = sorted(set(re.findall(r"\braise ([A-Z]\w+)", code)) - {"NotImplementedError"})
    scenario = {"id": "first", "world": "world.yaml", "request": request or "Write here what a user asks for."}
    return {Path("world.yaml"): TOOLKIT_DRAFT + as_yaml(world), Path("first.yaml"): as_yaml(scenario)}


def _first_parameter(world: dict[str, Any]) -> str | None:
    """Returns the parameter that most methods take first, if it is a mapping or untyped, as `data` is."""
    firsts = [first for tool in world["tools"].values() for first in [*tool["parameters"]["properties"].items()][:1]]
    names = [name for name, schema in firsts if schema.get("type", "object") == "object"]
    return next((name for name in names if 2 * names.count(name) > len(firsts)), None)


def require_new(directory: Path, names: Iterable[Path]) -> None:
    if taken := [str(directory / name) for name in names if os.path.lexists(directory / name)]:
        raise BadInput(f"nothing was written, since these exist: {some_of(taken)}")


def write_new(directory: Path, files: dict[Path, str]) -> list[Path]:
    """Writes the files and returns their paths. If any of them exists, it writes none."""
    require_new(directory, files)
    for name, text in files.items():
        with reading(path := directory / name):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
    return [directory / name for name in files]
