"""The registry that holds each kind of declaration: Seatrial's own, and those that installed packages add.

A name is only ever looked up among the installed entry points. No file and no request can name a module to import.
"""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from ..common.errors import BadInput

T = TypeVar("T")
NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")


class PluginError(BadInput):
    """A plug-in is missing, or does not do what it must."""


@dataclass(frozen=True)
class Plugin:
    """One entry point of an installed package. Nothing of the package is imported until `load` is called."""

    group: str
    name: str
    version: str
    """The package and its version."""
    load: Callable[[], Any]

    def error(self, problem: str) -> PluginError:
        """The problem may quote the plug-in, and goes into reports and answers to requests."""
        first_line = _without_secrets(problem).partition("\n")[0]
        return PluginError(f"the plug-in {self.name} of {self.version} {first_line}")

    @contextmanager
    def running(self, doing: str = "raised") -> Iterator[None]:
        """Turns whatever the plug-in's code raises into an error that names it. It may not exit the process either."""
        try:
            with _prints_aside():
                yield
        except (PluginError, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            raise self.error(f"{doing} {type(error).__name__}: {error}") from None


def _prints_aside() -> AbstractContextManager[object]:
    """Standard output may be parsed. Only the main thread swaps it, since two threads could put back the wrong one."""
    if threading.current_thread() is threading.main_thread():
        return redirect_stdout(sys.stderr)
    return nullcontext()


def _without_secrets(text: str) -> str:
    """No store's key is at hand here, so a mask keeps no digest that could be guessed from."""
    from .secrets.keys import Keys
    from .secrets.redaction import MASK, Redactor

    return MASK.sub("[redacted]", Redactor(Keys("")).text(text))


@cache
def _installed() -> list[Plugin]:
    from importlib.metadata import distributions

    by_package: dict[str, list[Plugin]] = {}
    for package in distributions():
        try:
            points = [point for point in package.entry_points if point.group.startswith("seatrial.")]
        except (OSError, TypeError, ValueError) as error:
            logging.getLogger("seatrial").warning(
                "warning: cannot read the entry points of %s: %s", package.name, error
            )
            continue
        if points:
            version = f"{package.name} {package.version}"
            # Of two copies of a package, Python imports the first.
            by_package.setdefault(package.name, [Plugin(p.group, p.name, version, p.load) for p in points])
    return [plugin for plugins in by_package.values() for plugin in plugins]


def installed(group: str) -> list[Plugin]:
    return sorted((plugin for plugin in _installed() if plugin.group == group), key=lambda plugin: plugin.name)


class Registry(Generic[T]):
    """The declarations of one kind, by name. Each plug-in is loaded when it is first used, and apart from the others.

    `adopt` checks what an entry point gave, and returns it with its functions guarded. `reserved` are the names that
    mean something already, although they have no declaration.
    """

    def __init__(
        self,
        kind: str,
        group: str,
        own: Mapping[str, T],
        adopt: Callable[[Any, Plugin], T],
        reserved: Iterable[str] = (),
    ) -> None:
        self.kind, self.group, self.own = kind, group, own
        self._adopt = adopt
        self._taken = {*own, *reserved}
        self._loaded: dict[Plugin, T] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in self.added

    def __iter__(self) -> Iterator[str]:
        return iter([*self.own, *self.added])

    def __getitem__(self, name: str) -> T:
        """Returns a declaration. No plug-in can replace one of ours, or keep it from work that is under way."""
        if name in self.own:
            return self.own[name]
        plugin = self.plugin(name)
        if plugin not in self._loaded:
            self._loaded[plugin] = self._load(plugin)
        return self._loaded[plugin]

    def get(self, name: str) -> T | None:
        if name not in self:
            return None
        return self[name]

    @property
    def added(self) -> list[str]:
        """The names that plug-ins add."""
        return list(dict.fromkeys(plugin.name for plugin in installed(self.group) if plugin.name not in self._taken))

    def key(self, name: str) -> str:
        """Returns what a plug-in is called among an evaluation's versions."""
        return f"{self.kind} {name}"

    def named_in(self, versions: Mapping[str, str]) -> list[str]:
        prefix = self.key("")
        return [key.removeprefix(prefix) for key in versions if key.startswith(prefix)]

    def versions(self, names: Iterable[str]) -> dict[str, str]:
        """Checks that new work can use these names, and returns the versions of those that are plug-ins."""
        wanted = sorted(set(names))
        for name in wanted:
            if self._claiming(name) or name not in self._taken:
                self[name]  # It raises unless it loads.
        return self.installed_versions(wanted)

    def installed_versions(self, names: Iterable[str]) -> dict[str, str]:
        """Returns the versions of those of these names that are plug-ins. It loads and checks nothing."""
        wanted = set(names) - self._taken
        return {self.key(plugin.name): plugin.version for plugin in installed(self.group) if plugin.name in wanted}

    def require(self, name: str, versions: Mapping[str, str]) -> T:
        """Returns a declaration, if it is in the version that an evaluation was planned with."""
        planned = versions.get(self.key(name))
        if planned is None:
            return self[name]
        plugin = self._claiming(name)
        if plugin is None or plugin.version != planned:
            here = f"this is {plugin.version}" if plugin else "that is not installed here"
            raise PluginError(f"it uses the {self.key(name)} of {planned}, and {here}; install that version")
        return self[name]

    def _claiming(self, name: str) -> Plugin | None:
        plugins = [plugin for plugin in installed(self.group) if plugin.name == name]
        if not plugins:
            return None
        if name in self._taken:
            raise plugins[0].error(f"takes the name of Seatrial's own {self.kind}; rename or uninstall it")
        if len(plugins) > 1:
            raise plugins[0].error(f"has the same name as a {self.kind} of {plugins[1].version}; uninstall one")
        return plugins[0]

    def plugin(self, name: str) -> Plugin:
        plugin = self._claiming(name)
        if plugin is None:
            known = ", ".join(sorted(self))
            raise PluginError(
                f"no installed package has the {self.kind} {name!r} under {self.group}; there are: {known}"
            )
        return plugin

    def _load(self, plugin: Plugin) -> T:
        if not NAME.fullmatch(plugin.name):
            raise plugin.error("needs a name of at most 40 small letters, digits and underscores")
        with plugin.running("cannot be loaded:"):
            return self._adopt(plugin.load(), plugin)


def declared_as(kind: type[T], declaration: Any, plugin: Plugin) -> T:
    """Returns what an entry point gave, if that is a declaration of this kind with the entry point's name."""
    if not isinstance(declaration, kind):
        raise plugin.error(f"must be a seatrial.{kind.__name__}, and is of type {type(declaration).__name__}")
    name = getattr(declaration, "name", None)
    if name != plugin.name:
        raise plugin.error(f"calls itself {name!r}; give it the name of its entry point")
    return declaration
