"""Tells plain data from a client, which is any object through which code may act without Python's reporting it."""

import inspect
import logging
import re
import sys
import threading
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import is_dataclass
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from numbers import Number
from pathlib import PurePath
from random import Random
from typing import Any
from uuid import UUID

from pydantic import BaseModel

CONTAINERS = (dict, list, set, deque)
VALUES = (str, bytes, Number, date, time, timedelta, tzinfo, Enum, PurePath, UUID, re.Pattern, range, type(None))
HARMLESS = (logging.Logger, Random, ThreadPoolExecutor, type(threading.Lock()), type(threading.RLock()), type)
DRIVERS = re.compile(r"psycopg|MySQLdb|mysql|pyodbc|oracledb|duckdb|grpc|confluent_kafka|zmq|pycurl|ctypes|cffi")
"""Libraries that reach the outside from C, so that even a new connection of theirs is not reported."""


def clients_in(value: Any, seen: set[int], plain: Collection[int]) -> Iterator[Any]:
    """Yields the clients that a value is or holds. `plain` has the ids of objects that are known to be state."""
    if id(value) in seen or isinstance(value, VALUES):
        return
    seen.add(id(value))
    if DRIVERS.match(_module_of(value)):
        yield value
    elif isinstance(value, HARMLESS) or inspect.ismodule(value):
        return
    elif inspect.isroutine(value):
        yield from clients_in(getattr(value, "__self__", None), seen, plain)
    elif isinstance(value, (*CONTAINERS, tuple, frozenset)):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from clients_in(item, seen, plain)
    elif is_dataclass(value) or isinstance(value, BaseModel) or id(value) in plain:
        yield from clients_in(getattr(value, "__dict__", None), seen, plain)
    elif type(value).__module__ not in ("typing", "types", "itertools"):
        yield value


def may_have_been_used(client: Any, ran: Collection[tuple[str, str]]) -> bool:
    """Whether a call may have used a client, given the module and the qualified name of each function that ran."""
    package = _module_of(client).partition(".")[0]
    kinds = type(client).__mro__[:-1]
    library = sys.modules.get(package)
    is_installed = "-packages" in (getattr(library, "__file__", None) or "")
    is_in_python = any(inspect.isfunction(member) for kind in kinds for member in vars(kind).values())
    if package == "ctypes" or (is_installed and not is_in_python and not inspect.ismodule(client)):
        return True
    if is_installed or DRIVERS.match(package):
        return any(module.partition(".")[0] == package for module, _ in ran)
    classes = {(kind.__module__, kind.__qualname__) for kind in kinds}
    return any((module, name.rpartition(".")[0]) in classes for module, name in ran)


def _module_of(value: Any) -> str:
    if inspect.ismodule(value):
        return value.__name__
    is_code = inspect.isclass(value) or inspect.isroutine(value)
    return str(getattr(value if is_code else type(value), "__module__", ""))
