"""What a worker, a fork server and a run's process tell each other, as a line of JSON each."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    """What a run has imported, in order, and which variables it has set or removed."""

    libraries: list[str]
    own_modules: list[str]
    variables: list[str]
    """`PWD` stands for the working directory."""
    has_patched: bool = False


@dataclass(frozen=True)
class Fork:
    """Asks a server to import what it still lacks, and then for a run's process."""

    needs: Needs
    directory: str
    variables: dict[str, str | None]
    """Each variable that differs between runs, with None if this run lacks it."""
    descriptors: list[int]
    """The numbers that the descriptors sent with the request are to have in that process."""


@dataclass(frozen=True)
class Started:
    pid: int


@dataclass(frozen=True)
class Unfit:
    """Importing these modules did something that runs must not share, so this server forks no more.

    A server whose libraries have changed on disk says the same, and names no module.
    """

    reasons: dict[str, str]


@dataclass(frozen=True)
class Exited:
    status: int


Message = Needs | Fork | Started | Unfit | Exited


def encode(message: Message) -> str:
    return json.dumps([type(message).__name__, message], default=vars) + "\n"


def decode(line: str | bytes) -> Message:
    name, fields = json.loads(line)
    if name == Fork.__name__:
        fields["needs"] = Needs(**fields["needs"])
    kinds: dict[str, type[Message]] = {kind.__name__: kind for kind in (Needs, Fork, Started, Unfit, Exited)}
    return kinds[name](**fields)
