"""Finds out whether an agent has patched a library. The libraries that a server has imported would miss that."""

import sys
from collections.abc import Container
from types import FunctionType, ModuleType

MOCKS = "unittest.mock"


def has_patched(own_modules: Container[str]) -> bool:
    """Whether a library holds a function or class of the agent's or a mock, or a module of Python's is replaced."""
    for name, module in list(sys.modules.items()):
        if name in own_modules or name in ("__main__", "__mp_main__", MOCKS):
            continue
        if _is_a_mock(module):
            return True
        if not issubclass(type(module), ModuleType):
            continue
        # Ordinary access would wake a module that loads lazily.
        names = object.__getattribute__(module, "__dict__")
        if _stands_in(name, names.get("__name__", name)):
            return True
        if _holds_a_patch(list(names.values()), own_modules):
            return True
    return False


def _holds_a_patch(values: list[object], own_modules: Container[str]) -> bool:
    """A library that has imported the means to make mocks, as `logfire_api` has, may hold its own."""
    homes = {_home(value) for value in values}
    if any(home in own_modules for home in homes):
        return True
    return MOCKS not in homes and any(map(_is_a_mock, values))


def _stands_in(name: str, real_name: str) -> bool:
    """As `pysqlite3` does for `sqlite3`. Python renames some modules itself, and setuptools replaces `distutils`."""
    is_pythons = real_name.partition(".")[0] in sys.stdlib_module_names
    return name in sys.stdlib_module_names and name != "distutils" and not is_pythons


def _is_a_mock(value: object) -> bool:
    return _home(type(value)) == MOCKS and getattr(type(value), "__name__", "").endswith("Mock")


def _home(value: object) -> str | None:
    """Returns the name of the module that defined a function or a class."""
    home = None
    if type(value) is FunctionType:
        home = value.__globals__.get("__name__")
    elif issubclass(type(value), type):
        home = object.__getattribute__(value, "__dict__").get("__module__")
    return home if isinstance(home, str) else None
