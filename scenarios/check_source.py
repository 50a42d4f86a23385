"""Reads a check's source, to tell one that has no way to fail a run, as when its `assert` was forgotten."""

import ast
import builtins
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from types import FunctionType, ModuleType
from typing import Any

DATA_KINDS = (str, list, dict, set, float, datetime, timedelta, Decimal, re.Match, re.Pattern)
DATA_METHODS = frozenset(name for kind in DATA_KINDS for name in dir(kind))
UNKNOWN = object()


def can_fail(check: Any) -> bool:
    """Whether a check may assert, raise, or give a finding. Code that cannot be read is taken to."""
    definition = _definition(check)
    if definition is None:
        return True
    return any(map(_gives_a_finding, _own_nodes(definition))) or _may_raise(check, set())


def _definition(function: Any) -> ast.AST | None:
    if not isinstance(function, FunctionType):
        return None
    try:
        statement = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    except (OSError, SyntaxError, IndexError):
        return None
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) or statement.name != function.__code__.co_name:
        return None
    return ast.Module(body=statement.body, type_ignores=[])


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walks a function, but not the functions that it defines, since what they return is not its answer."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield child
            yield from _own_nodes(child)


def _gives_a_finding(node: ast.AST) -> bool:
    if not isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) or node.value is None:
        return False
    if isinstance(node.value, ast.List | ast.Tuple):
        return bool(node.value.elts)
    return not (isinstance(node.value, ast.Constant) and node.value.value in (None, True, ""))


def _may_raise(function: Any, seen: set[int]) -> bool:
    """Whether a function asserts or raises, or calls one that does."""
    if id(function) in seen:
        return False
    seen.add(id(function))
    definition = _definition(function)
    if definition is None:
        return True
    names = _names_in_scope(function)
    # The body of a function that it defines is walked here too, so a call to that function adds nothing.
    inner = {node.name for node in ast.walk(definition) if isinstance(node, ast.FunctionDef)}
    for node in ast.walk(definition):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in inner:
            continue
        if isinstance(node, ast.Raise) or (isinstance(node, ast.Assert) and not _is_always_true(node.test)):
            return True
        if isinstance(node, ast.Call) and _call_may_raise(node.func, names, seen):
            return True
    return False


def _is_always_true(test: ast.expr) -> bool:
    """`assert (condition, "message")` tests a tuple, and so always holds. So do a generator and `a == "b" or "c"`."""
    if isinstance(test, ast.GeneratorExp):
        return True
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return _is_always_true(test.values[-1])
    if isinstance(test, ast.Tuple):
        return bool(test.elts)
    return isinstance(test, ast.Constant) and bool(test.value)


def _names_in_scope(function: FunctionType) -> dict[str, Any]:
    names = vars(builtins) | function.__globals__ | dict.fromkeys(function.__code__.co_varnames, UNKNOWN)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            names[name] = cell.cell_contents
    return names


def _call_may_raise(called: ast.expr, names: Mapping[str, Any], seen: set[int]) -> bool:
    function = _resolved(called, names)
    if function is UNKNOWN:
        return not (isinstance(called, ast.Attribute) and called.attr in DATA_METHODS)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    if package in sys.stdlib_module_names and package != "unittest":
        return False
    return _may_raise(function, seen)


def _resolved(expression: ast.expr, names: Mapping[str, Any]) -> Any:
    if isinstance(expression, ast.Name):
        return names.get(expression.id, UNKNOWN)
    if isinstance(expression, ast.Attribute):
        owner = _resolved(expression.value, names)
        if isinstance(owner, ModuleType):
            return getattr(owner, expression.attr, UNKNOWN)
    return UNKNOWN
