"""Opens the store that the environment names, by default in `.seatrial`."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ..common.errors import BadInput
from ..common.inputs.declared import unknown_name
from ..common.settings import SETTINGS
from ..evidence.store import tokens
from ..evidence.store.database import DatabaseError, DatabaseUnavailable, UnstorableValue, trouble_with_database
from ..evidence.store.evaluations import DEFAULT_PROJECT, Store
from ..evidence.store.migrations import NewerDatabase

__all__ = [
    "DEFAULT_PROJECT", "DatabaseError", "DatabaseUnavailable", "Store", "UnstorableValue",
    "check_database", "open_default_store", "open_store", "trouble_with_database",
]  # fmt: skip


def check_database(store: Store) -> None:
    """Raises `DatabaseError` unless the database takes a write."""
    store.ping()


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"


def open_store() -> Store:
    """Opens the store of the project in `SEATRIAL_PROJECT_NAME`, or else of the default one."""
    default, project = open_default_store(), SETTINGS.project_name
    if not project:
        return default
    with _opening(default.home):
        if project not in (known := tokens.projects(default)):
            raise BadInput(f"SEATRIAL_PROJECT_NAME: {unknown_name('project', project, known)}")
        return default.of_project(project)


def open_default_store() -> Store:
    """Opens the default project's store, which also holds the tokens, and leads to every other project."""
    return _opened(SETTINGS.home, SETTINGS.database_url, SETTINGS.key)


@cache
def _opened(home: Path, *settings: str | None) -> Store:
    with _opening(home):
        return Store(home)


@contextmanager
def _opening(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot keep state in {home}: {error.strerror}; set SEATRIAL_HOME") from None
    except ImportError as error:
        raise BadInput(f"{error.name} is missing: pip install 'seatrial[postgres]'") from None
    except (DatabaseError, NewerDatabase, ValueError) as error:
        raise BadInput(f"cannot open the database: {getattr(error, 'orig', None) or error}") from None
