"""This router leaves the weights to Argo Rollouts or Flagger."""

from typing import Any, Literal, get_args

from pydantic import Field, model_serializer

from .base import Router, Split


class External(Router):
    """Another controller owns the weights, and asks Seatrial for verdicts."""

    key = "external"

    controller: Literal["argo", "flagger"]
    """The controller that owns the weights."""
    canary: str | None = Field(None, pattern=r"^[a-z0-9.-]+/[a-z0-9.-]+$")
    """The `namespace/name` of Flagger's Canary. With it, the hooks need not name the rollout."""

    @classmethod
    def expand(cls, value: object) -> object:
        return {"controller": value} if isinstance(value, str) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> dict[str, Any]:
        controller = {"enum": list(get_args(cls.model_fields["controller"].annotation))}
        in_full = {"type": "object", "properties": {"controller": controller, "canary": {"type": "string"}}}
        return {"anyOf": [controller, in_full], "description": cls.__doc__}

    @model_serializer
    def _as_written(self) -> Any:
        return {"controller": self.controller, "canary": self.canary} if self.canary else self.controller

    @property
    def sends_traffic_by_version(self) -> bool:
        return False

    def route(self, split: Split) -> str:
        return canary_route(self.canary) if self.canary else f"{self.controller} for {split.rollout}"


def canary_route(canary: str) -> str:
    return f"Flagger canary {canary}"
