"""The activities that a rollout's workflow from version 1 may be waiting for. They only let it start anew."""

import asyncio

from temporalio import activity

from .messages import EvaluationInput


class Version1Activities:
    """Stand-ins that lead `hand_over` in `workflows/rollout_version1.py` to its continue-as-new."""

    @activity.defn(name="move_traffic")
    async def move_traffic(self, name: str) -> bool:
        """Says that the rollout is not over. If it is, the new workflow will find that."""
        return False

    @activity.defn(name="await_new_weight")
    async def await_new_weight(self, name: str) -> bool | None:
        """Says that the workflow is to start anew. In version 1 this returned None."""
        return True

    @activity.defn(name="weigh_evidence")
    async def weigh_evidence(self, name: str, started: list[str]) -> list[EvaluationInput]:
        await asyncio.sleep(1)
        return []
