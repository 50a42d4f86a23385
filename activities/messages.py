"""What the evaluation workflows and their activities send each other. Histories store these by field name."""

from dataclasses import dataclass
from enum import StrEnum

from pydantic import ConfigDict, Field

from ..common.digests import digest
from ..common.models import Frozen
from ..evidence.store.evaluations import Store, StoredEvaluation
from .plan import Plan, plan_of, played_together


class RunProgress(StrEnum):
    """What an activity tells its workflow after trying to execute a run or a load stage."""

    DONE = "judged"
    """It is judged, or it waits for a person and has given its place to another run."""
    WAITING = "waiting"
    """For a resume or an approval."""
    OVER = "over"
    """No more runs of this batch are to start: the evaluation has ended, or a run that waited can go on."""


@dataclass(frozen=True)
class RunRef:
    """Identifies a run by its evaluation and its number."""

    evaluation: str
    number: int
    queue: str | None = None
    """The task queue of the workers that can make it, if that is not its workflow's."""


@dataclass(frozen=True)
class EvaluationProgress:
    """The answer to an evaluation's `status` query."""

    id: str
    runs_done: int
    open_runs: list[int]


class EvaluationInput(Frozen):
    """The argument of an evaluation's workflow, which it also carries across a continue-as-new."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=False)

    evaluation: str
    workflow_id: str
    max_open_runs: int = Field(validation_alias="width", serialization_alias="width")
    after: int = 0
    """The last run of the batches that are done."""
    until_decided: bool = False
    """Whether a gate chooses each batch, which may then hold runs of the baseline too."""
    run_queues: dict[str, str] = {}
    """On shared workers, the task queue for the runs of this evaluation, and for those of its baseline."""

    @classmethod
    def of(cls, store: Store, stored: StoredEvaluation) -> "EvaluationInput":
        plan = plan_of(store, stored.id)
        slots, shared = plan.concurrency, stored.queue.startswith(store.shared_queue)
        # An evaluation's own worker enforces the limit, so spare runs can queue there and keep every slot busy.
        max_open_runs = slots if shared else slots + slots // 2
        sides = played_together(store, stored.id) if shared else []
        return cls(
            evaluation=stored.id,
            workflow_id=stored.workflow_id,
            max_open_runs=max_open_runs,
            until_decided=plan.until_decided is not None,
            run_queues={side: run_queue(stored.queue, plan_of(store, side)) for side in sides},
        )


def run_queue(queue: str, plan: Plan) -> str:
    """Returns the task queue that only workers with this plan's code, folders and variables poll."""
    models = [plan.user_model, plan.judge_model, plan.reader]
    environment = [plan.agent.digest, plan.agent.declared.headers, plan.directory, plan.suite, plan.tools, plan.checks]
    if plan.plugins:
        environment.append(plan.plugins)
    return f"{queue}-runs-{digest([environment, models, plan.makes_calls, plan.evaluators])[:12]}"
