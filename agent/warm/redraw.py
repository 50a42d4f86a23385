"""Lets a library be shared although it draws a constant as it is imported, as in `KEY = uuid4().hex`.

In the server, the name gets a placeholder as soon as it is assigned. If no import then uses that, or keeps it anywhere
but under a module's name, nothing depends on the value. Each run evaluates the expression for itself.
"""

import ast
import itertools
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NoReturn

CONSTANTS = (str, bytes, int, float, uuid.UUID, itertools.count)


@dataclass
class Constant:
    """A module's assignment of one name, during which something was drawn."""

    name: str
    lines: range
    expression: CodeType
    scope: dict[str, Any]
    """The module's names as they were at the time."""
    draws: int = 0
    placeholder: object = None
    aliases: list[tuple[dict[str, Any], str]] = field(default_factory=list)

    def evaluate(self) -> object:
        return eval(self.expression, self.scope)


class Redraws:
    """The constants that each run draws anew. `spoil` is told when one turns out to be more than that."""

    def __init__(self, spoil: Callable[[], None]) -> None:
        self._spoil = spoil
        self._constants: list[Constant] = []
        self._open: Constant | None = None
        self._frame: FrameType | None = None

    def takes_this_draw(self) -> bool:
        """Returns whether what is being drawn just now is for a module's constant, and if so follows that."""
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if frame is None:
            return False
        if self._open is None and sys.gettrace() is None:
            self._open = _constant_at(frame)
            if self._open:
                self._frame = frame
                frame.f_trace = self._after_a_line
                sys.settrace(lambda *_: None)
        if self._open is None or (frame is not self._frame and frame.f_code is not self._open.expression):
            return False
        self._open.draws += 1
        return True

    def check(self, modules: list[object]) -> None:
        """Finds the placeholders among the names of these new modules, and sees that nothing else holds one."""
        by_id = {id(constant.placeholder): constant for constant in self._constants}
        if not by_id:
            return
        for module in modules:
            if issubclass(type(module), ModuleType):
                names = object.__getattribute__(module, "__dict__")
                for name in [name for name, value in names.items() if id(value) in by_id]:
                    by_id[id(names[name])].aliases.append((names, name))
        for constant in list(self._constants):
            held = {(id(names), name): (names, name) for names, name in constant.aliases}
            constant.aliases = [each for each in held.values() if each[0].get(each[1]) is constant.placeholder]
            # The two other references are the constant's own and the argument.
            if sys.getrefcount(constant.placeholder) != len(constant.aliases) + 2:
                self._constants.remove(constant)
                self._spoil()

    def redraw(self) -> None:
        for constant in self._constants:
            value = constant.evaluate()
            for names, name in constant.aliases:
                names[name] = value

    def _after_a_line(self, frame: FrameType, event: str, _: object) -> Any:
        constant = self._open
        assert constant
        if event == "line" and frame.f_lineno in constant.lines:
            return self._after_a_line
        sys.settrace(None)
        frame.f_trace = None
        try:
            if event == "exception" or type(frame.f_globals[constant.name]) not in CONSTANTS:
                self._spoil()
                return None
            # A function that remembers what it drew would draw less the second time.
            draws = constant.draws
            constant.evaluate()
            if constant.draws != 2 * draws:
                self._spoil()
                return None
        finally:
            self._open = self._frame = None
        constant.placeholder = frame.f_globals[constant.name] = _placeholder(self._spoil)
        constant.aliases.append((frame.f_globals, constant.name))
        self._constants.append(constant)
        return None


def _constant_at(frame: FrameType) -> Constant | None:
    file = frame.f_code.co_filename
    if file != frame.f_globals.get("__file__") or not Path(file).is_file():
        return None
    body = ast.parse(Path(file).read_bytes()).body
    here = [each for each in _statements(body) if frame.f_lineno in _lines(each)]
    match here:
        case [
            ast.Assign(targets=[ast.Name(name)], value=value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)
        ]:
            expression = compile(ast.Expression(value), file, "eval")
            # The scope keeps no other placeholder alive, unless the expression names it.
            scope = {each: frame.f_globals[each] for each in expression.co_names if each in frame.f_globals}
            return Constant(name, _lines(here[0]), expression, scope)
    return None


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If | ast.Try):
            yield from _statements(statement.body + statement.orelse)
        else:
            yield statement


def _lines(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _placeholder(spoil: Callable[[], None]) -> object:
    """Returns an object that has every method of a constant, and calls `spoil` from each."""

    def used(*_: object) -> NoReturn:
        spoil()
        raise TypeError("this value is drawn in each run")

    methods = {name for kind in CONSTANTS for name in dir(kind) if callable(getattr(kind, name))}
    needed_to_exist = {"__new__", "__init__", "__class__", "__init_subclass__", "__subclasshook__"}
    return type("Placeholder", (), dict.fromkeys(methods - needed_to_exist, used))()
