"""Starts a rollout's workflow."""

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from ...activities.rollout.stored import StoredRollout
from ...workflows.display import as_line
from ...workflows.policies import LIVENESS_TIMEOUT
from ...workflows.rollout import RolloutWorkflow
from . import search


async def ensure_workflow(client: Client, rollout: StoredRollout, *, anew: bool = False) -> None:
    """Starts the rollout's workflow unless it is running. With `anew`, it replaces a running one."""
    await client.start_workflow(
        RolloutWorkflow.run,
        rollout.id,
        id=rollout.workflow_id,
        task_queue=rollout.store.rollout_queue,
        task_timeout=LIVENESS_TIMEOUT,
        search_attributes=search.attributes(
            rollout.store, agent=rollout.policy.candidate, route=rollout.plan.released_on
        ),
        static_summary=as_line(f"{rollout.id}: {rollout.policy.candidate} against {rollout.policy.control}"),
        id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING
        if anew
        else WorkflowIDConflictPolicy.USE_EXISTING,
    )
