"""Shows the harness the state that lives in a `python:` agent's process, whatever the agent is doing just then."""

import asyncio
import inspect
import json
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any

from ..common.json_form import to_json_form
from ..common.watching.watch import Watch


def serve_state(function: Callable[[], Any], channel: int) -> None:
    """Starts a thread that answers each line on the socket with a reading."""
    connection = socket.socket(fileno=channel)
    connection.set_inheritable(False)

    def answer() -> None:
        for line in connection.makefile("rb"):
            number = int(line)
            reading = _reading(function, is_first=number == 1)
            connection.sendall(json.dumps(reading | {"number": number}).encode() + b"\n")

    threading.Thread(target=answer, name="seatrial-state", daemon=True).start()


def _reading(function: Callable[[], Any], *, is_first: bool) -> dict[str, Any]:
    """The first reading is watched, since what is fetched from elsewhere would not be new in each run."""
    watch = Watch(closely=is_first)
    try:
        state = watch.run(function)
        if inspect.isawaitable(state):
            state = asyncio.run(watch.awaited(state))
        if outside := [act.kind.value for act in watch.acts if act.target != ":memory:"]:
            return {"error": f"it reaches outside the agent's process ({outside[0]})"}
        if not isinstance(state, Mapping):
            return {"error": f"it returned a {type(state).__name__}, and not a dict of collections"}
        return {"state": to_json_form(dict(state), fallback=_as_data)}
    except Exception as error:
        return {"error": f"it raised {type(error).__name__}: {error}"}


def _as_data(value: Any) -> Any:
    """An object's usual text holds its address, which would differ from run to run."""
    if hasattr(value, "keys"):
        return dict(value)
    if hasattr(value, "__dict__"):
        return {name: field for name, field in vars(value).items() if not name.startswith("_")}
    return str(value)
