"""This program hosts a `python:` agent, in Seatrial's interpreter or in the agent's own.

The first line of its standard input names the agent. Each later one is a request, which it answers on standard output.
Once the agent is loaded, and before each answer, it writes a line that says what has been imported, for warm starts.
"""

import asyncio
import base64
import contextvars
import dataclasses
import importlib
import inspect
import json
import os
import pickle
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from ..common.json_form import to_json_form
from ..common.runtime.streams import private_input
from ..common.values import well_formed
from .client import Tools
from .debugger import TERMINAL
from .model_client import openai_client
from .state_reader import serve_state
from .values import Answer, Message, Request
from .warm.messages import encode
from .warm.needs import NeedsReporter


def serve(modules_known: int = 0) -> None:
    # The agent can neither read a request as its input, nor print something that is taken for an answer.
    requests, answers = os.fdopen(private_input(), "rb"), os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    if TERMINAL in os.environ:
        os.dup2(int(os.environ[TERMINAL]), 0)
    os.dup2(2, 1)
    named = json.loads(requests.readline())
    needs = NeedsReporter(named["reference"].partition(":")[0].partition(".")[0], modules_known)
    agent = _load(named["reference"], named["pickled"])
    extras = _extras(agent)
    if "state" in named:
        serve_state(_load(named["state"], None), named["channel"])
    answers.write(encode(needs.news()))
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    context = contextvars.copy_context()
    for line in requests:
        turn = json.loads(line)
        history = [Message(**message) for message in turn["history"]]
        answer = agent(Request(turn["request"], turn["conversation"], turn["instructions"], history), *extras)
        if inspect.iscoroutine(answer):
            answer, context = context.run(loop.run_until_complete, _with_context(answer))
        said = json.dumps(dataclasses.asdict(_as_answer(answer)), ensure_ascii=False)
        answers.write(f"{encode(needs.news())}{said}\n")


async def _with_context(answer: Awaitable[Any]) -> tuple[Any, contextvars.Context]:
    """Also returns the context variables as this turn leaves them, for the next."""
    return await answer, contextvars.copy_context()


def _load(reference: str, pickled: str | None) -> Any:
    if pickled is None:
        module, _, name = reference.partition(":")
        return getattr(importlib.import_module(module), name)
    sys.path[:], function = pickle.loads(base64.b64decode(pickled))
    return pickle.loads(function)


def _extras(agent: Callable[..., Any]) -> list[Any]:
    """Returns the tools and a model client, as far as the agent's function has parameters for them."""
    parameters, asynchronous = inspect.signature(agent).parameters.values(), inspect.iscoroutinefunction(agent)
    # A setting with a value of its own, as `model="small"` is, or one that `partial` has bound, keeps it.
    wanted = sum(p.kind < p.KEYWORD_ONLY and (p.default is p.empty or p.default is None) for p in parameters)
    extras: list[Any] = [Tools(asynchronous)] if wanted > 1 else []
    if wanted > 2:
        extras.append(openai_client(asynchronous))
    return extras


def _as_answer(value: Any) -> Answer:
    # A function that an earlier release pickled into a stored plan names the harness's own class.
    ports = sys.modules.get("seatrial.agent.ports")
    if ports and isinstance(value, ports.Answer):
        value = Answer(value.text, value.ending, value.claims, value.stopped)
    if isinstance(value, Answer):
        return dataclasses.replace(value, text=well_formed(value.text))
    value = well_formed(value)
    if isinstance(value, str | None):
        return Answer(text=value or "")
    return Answer(text=json.dumps(to_json_form(value), ensure_ascii=False, separators=(",", ":")))


if __name__ == "__main__":
    serve()
