"""Reads from the source of some modules which names their functions use, and which they edit."""

import ast
from collections import defaultdict
from collections.abc import Iterable

from .mirrors import EDITS

EDITING = {*EDITS[dict], *EDITS[list], "add", "discard", "appendleft", "popleft", "subtract"}
Function = ast.FunctionDef | ast.AsyncFunctionDef


class SourceUse:
    """Names are not told apart by their scope, so each answer may hold too many."""

    def __init__(self, modules: Iterable[ast.Module]) -> None:
        self.classes: set[str] = set()
        self.named: set[str] = set()
        self.named_on_others: set[str] = set()
        """The attributes that are named on anything but `self`."""
        self.edited: set[str] = set()
        """The names that a function other than a constructor assigns to, or whose contents it edits."""
        self.set_up: set[str] = set()
        """The globals that a constructor assigns to."""
        self._named_by: defaultdict[str, set[str]] = defaultdict(set)
        for module in modules:
            for node in ast.walk(module):
                if isinstance(node, ast.ClassDef):
                    self.classes.add(node.name)
                elif isinstance(node, Function):
                    self._read(node)

    def reached_from(self, function: str) -> set[str]:
        """Returns the names that a function uses, with those of the functions that it names."""
        reached, waiting = set[str](), [function]
        while waiting:
            new = self._named_by.get(waiting.pop(), set()) - reached
            reached |= new
            waiting += new
        return reached

    def _read(self, function: Function) -> None:
        names = self._named_by[function.name]
        for node in (node for statement in function.body for node in ast.walk(statement)):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.Attribute):
                names.add(node.attr)
                if not (isinstance(node.value, ast.Name) and node.value.id == "self"):
                    self.named_on_others.add(node.attr)
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module or "")
            if function.name != "__init__":
                self.edited.update(_edited_by(node))
            elif isinstance(node, ast.Global):
                self.set_up.update(node.names)
        self.named |= names


def _edited_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Global(names=names):
            return names
        case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return _last_name_in(node)
        case ast.Call(func=ast.Attribute(attr=method, value=receiver)) if method in EDITING:
            return _last_name_in(receiver)
        case ast.Call(func=ast.Name(id="next"), args=[iterator, *_]):
            return _last_name_in(iterator)
    return []


def _last_name_in(node: ast.AST) -> list[str]:
    """Returns `SENT` for `SENT[to]`, and for `mailer.SENT`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute):
        return [node.attr]
    return [node.id] if isinstance(node, ast.Name) else []
