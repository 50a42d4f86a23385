"""Finds the function inside a framework's tool, and passes its calls through the gateway. No framework is imported."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from types import CellType
from typing import Any, TypeVar

from .client import is_wrapped, wrapped

T = TypeVar("T")
Function = Callable[..., Any]


def wrap_tools(tools: Iterable[T]) -> list[T]:
    """Does for each of a framework's tools, and for each plain function, what `tool` does for one.

    Anything else, such as a tool that the provider runs, is left as it is. Outside a run it changes nothing.
    """
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
        raise TypeError(f"seatrial.wrap_tools takes a list of tools, and not a {type(tools).__name__}")
    if "SEATRIAL_TOOLS_URL" not in os.environ:
        return list(tools)
    return [_wrap(tool) for tool in tools]


def _wrap(tool: Any) -> Any:
    if inspect.isfunction(tool) or inspect.ismethod(tool):
        return _beneath_its_decorators(tool, tool.__name__, None)
    if _is_a(tool, "langchain_core", "BaseTool"):
        _wrap_for_langchain(tool)
    elif _is_a(tool, "agents", "FunctionTool"):
        _wrap_for_openai_agents(tool)
    elif _is_a(tool, "pydantic_ai", "Tool"):
        _wrap_for_pydantic_ai(tool)
    return tool


def _is_a(tool: Any, package: str, name: str) -> bool:
    return any(kind.__name__ == name and kind.__module__.partition(".")[0] == package for kind in type(tool).__mro__)


def _wrap_for_langchain(tool: Any) -> None:
    """A tool that was made from a function holds that. A subclass has `_run`, and perhaps `_arun`."""
    attributes = [name for name in ("func", "coroutine") if getattr(tool, name, None)]
    if not attributes:
        attributes = [name for name in ("_run", "_arun") if getattr(tool, name).__qualname__ != f"BaseTool.{name}"]
    for attribute in attributes:
        function = getattr(tool, attribute)
        # A tool with one input and no schema passes that by position, whatever the function calls it.
        is_schemaless = attribute in ("func", "coroutine") and tool.args_schema is None
        offered = list(inspect.signature(function).parameters)[:1] if is_schemaless else tool.args
        object.__setattr__(tool, attribute, _beneath_its_decorators(function, tool.name, offered))


def _wrap_for_openai_agents(tool: Any) -> None:
    """`function_tool` keeps the function in a closure, beneath the code that turns an exception into a result."""
    invoker = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)
    if cell := _closure_of(invoker).get("the_func"):
        offered = tool.params_json_schema.get("properties", {})
        cell.cell_contents = _beneath_its_decorators(cell.cell_contents, tool.name, offered)


def _wrap_for_pydantic_ai(tool: Any) -> None:
    schema = tool.function_schema
    parameters = list(inspect.signature(schema.function).parameters.values())[1 if schema.takes_ctx else 0 :]
    offered = [*(parameter.name for parameter in parameters), *schema.json_schema.get("properties", ())]
    tool.function = schema.function = _beneath_its_decorators(schema.function, tool.name, offered)


def _beneath_its_decorators(function: Function, name: str, offered: Collection[str] | None) -> Function:
    """Wraps the innermost function that can be reached, so that a decorator which retries meets the faults."""
    if is_wrapped(inspect.unwrap(function, stop=is_wrapped)):
        return function
    inner = getattr(function, "__wrapped__", None)
    cells = [cell for cell in _closure_of(function).values() if cell.cell_contents is inner]
    if inner is None or not cells:
        return wrapped(function, name, offered)
    inner = _beneath_its_decorators(inner, name, offered)
    for cell in cells:
        cell.cell_contents = inner
    vars(function)["__wrapped__"] = inner
    return function


def _closure_of(function: Any) -> dict[str, CellType]:
    """Returns a function's free variables that have a value. A method gives none, since all instances share those."""
    if not inspect.isfunction(function):
        return {}
    filled = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            if cell.cell_contents is not None:
                filled[name] = cell
    return filled
