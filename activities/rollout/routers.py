"""Carry a weight to real traffic. Each write is idempotent, touches only its own part, and is read back."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seatrial.scenarios.rollout import Rollout
from seatrial.scenarios.routers import Backends


@dataclass(frozen=True)
class Route(ABC):
    policy: Rollout
    directory: Path

    @abstractmethod
    def read(self) -> float | None:
        """The candidate's percent, or None where the route does not hold a split of these two versions yet."""

    @abstractmethod
    def write(self, weight: int) -> None: ...

    def weights(self, names: Backends, weight: int) -> dict[str, int]:
        """The candidate first."""
        return {names.candidate or self.policy.candidate: weight, names.control or self.policy.control: 100 - weight}

    def percent(self, names: Backends, backends: list[dict[str, Any]]) -> float | None:
        """A back end with no weight has a weight of 1, in Traefik and in the Gateway API alike."""
        found = {backend["name"]: backend.get("weight", 1) for backend in backends}
        if found.keys() != (wanted := self.weights(names, 0)).keys():
            raise ValueError(f"it must split between exactly {' and '.join(wanted)}, but has: {', '.join(found)}")
        candidate, control = (found[name] for name in wanted)
        return 100 * candidate / (candidate + control) if candidate + control else None


def ofrep_variant(policy: Rollout, weight: int, context: dict[str, Any]) -> str:
    """Sticky: a conversation's bucket never changes, so a wider stage only adds to the candidate's cohort."""
    inside = all(context.get(name) in values for name, values in policy.slice.conditions.items())
    bucket = (
        int.from_bytes(hashlib.sha256(f"{policy.id} {context['targetingKey']}".encode(errors="replace")).digest()[:8])
        % 100
    )
    return policy.candidate if inside and bucket < weight else policy.control
