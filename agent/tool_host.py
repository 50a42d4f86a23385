"""This program imports a `python:` agent and calls its own tools, without running the agent.

The first line of its standard input names the agent. Each later one is a call, which it answers on standard output.
"""

import asyncio
import inspect
import json
import os
from typing import Any

from ..common.json_form import to_json_form
from ..common.runtime.streams import private_input
from .client import _own
from .host import _load


def serve() -> None:
    calls, answers = os.fdopen(private_input(), "rb"), os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)
    _load(**json.loads(calls.readline()))
    print("loaded", file=answers)
    loop = asyncio.new_event_loop()
    for line in calls:
        print(json.dumps(_outcome(loop, **json.loads(line))), file=answers)


def _outcome(loop: asyncio.AbstractEventLoop, tool: str, args: dict[str, Any]) -> dict[str, Any]:
    if tool not in _own:
        return {"error": "importing the agent does not wrap a function of that name with seatrial.tool"}
    try:
        result = _own[tool](**args)
        if inspect.isawaitable(result):
            result = loop.run_until_complete(result)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    return {"result": to_json_form(result, fallback=str)}


if __name__ == "__main__":
    serve()
