"""This module holds the base classes of the routers."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ...common.errors import SHAPE_ERRORS, BadInput
from ...common.inputs.declared import Declared
from ...common.inputs.writing import replace_file, sole_writer
from ..refusal import Halt

ROUTER_ERRORS = (OSError, BadInput, Halt, *SHAPE_ERRORS)
"""What a router raises when it cannot be reached, or holds something unexpected."""


@dataclass(frozen=True)
class Split:
    """The traffic that one rollout divides between two versions."""

    rollout: str
    control: str
    candidate: str
    slice: Mapping[str, list[str]]
    """The values of `tenant` and `task` to which the rollout is limited."""
    directory: Path
    """Where a router's relative paths start."""


class Router(Declared, ABC):
    """The base of every router that a rollout's file can declare.

    Unless it is a `WeightedRouter` it holds no weight, and the one in the store is all there is.
    """

    key: ClassVar[str]
    """Its name under `router` in the file."""

    @abstractmethod
    def route(self, split: Split) -> str:
        """Names the traffic that it drives. Two rollouts never drive one route, and the store keeps this name."""

    @property
    def sends_traffic_by_version(self) -> bool:
        """Whether the name of the control decides where the rest of the traffic goes."""
        return True

    def live_versions(self, split: Split) -> list[str]:
        """Returns the versions with the largest share of the traffic, or none if the router does not show that."""
        return []

    def other_names(self, split: Split, version: str) -> list[str]:
        """Returns the other names under which this router would send traffic to the same version."""
        return []


class WeightedRouter(Router):
    """A router that holds a weight of its own. A write is idempotent, and touches only this rollout's part."""

    @abstractmethod
    def read(self, split: Split) -> float | None:
        """Returns the candidate's percent, or None where the route does not yet split between these versions."""

    @abstractmethod
    def write(self, split: Split, weight: int) -> None:
        """Gives the candidate this percent of the traffic."""


class FileRouter(WeightedRouter):
    """A router that edits a file, which other rollouts may share."""

    file: str
    """The file. Let its reader watch the folder, since the file is replaced and not written over."""

    def write(self, split: Split, weight: int) -> None:
        with sole_writer(path := split.directory / self.file):
            edited = self.edited(split, weight)
            try:
                replace_file(path, edited)
            except OSError as error:
                if weight or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                # A rollback cannot wait for room on a full disk, and the file's own blocks need none.
                with path.open("r+b") as file:
                    file.write(edited.encode())
                    file.truncate()

    @abstractmethod
    def edited(self, split: Split, weight: int) -> str:
        """Returns the file's text with the candidate at this percent."""


class BackendRouter(WeightedRouter):
    """A router that weighs two named back ends."""

    control: str | None = None
    """The control's back end, where it is not named after the version."""
    candidate: str | None = None
    """The candidate's back end, where it is not named after the version."""

    @property
    def sends_traffic_by_version(self) -> bool:
        return self.control is None

    def live_versions(self, split: Split) -> list[str]:
        percent = self.read(split)
        if percent is None:
            return []
        return largest({split.candidate: percent, split.control: 100 - percent})

    def weights(self, split: Split, weight: int) -> dict[str, int]:
        """Returns each back end's weight, the candidate's first."""
        return {self.candidate or split.candidate: weight, self.control or split.control: 100 - weight}

    def percent(self, split: Split, backends: list[dict[str, Any]]) -> float | None:
        """Returns the candidate's percent of the back ends' weights, or None if both are zero.

        A back end with no weight has a weight of 1, in Traefik and in the Gateway API alike.
        """
        found = {backend["name"]: backend.get("weight", 1) for backend in backends}
        if found.keys() != (wanted := self.weights(split, 0)).keys():
            raise ValueError(f"it must split between exactly {' and '.join(wanted)}, but has: {', '.join(found)}")
        candidate, control = (found[name] for name in wanted)
        return 100 * candidate / (candidate + control) if candidate + control else None


def largest(shares: Mapping[str, float]) -> list[str]:
    return [version for version, share in shares.items() if share and share == max(shares.values())]
