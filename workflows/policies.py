"""Timeouts and retries. Temporal retries the harness's own troubles only."""

from datetime import timedelta
from typing import NotRequired, TypedDict

from temporalio.common import RetryPolicy

LIVENESS_TIMEOUT = timedelta(seconds=20)
"""How long a worker may be silent in an activity or a workflow task, before Temporal gives that to another."""
STICKY_QUEUE_TIMEOUT = timedelta(seconds=5)
RUN_ATTEMPTS = 1000


class ActivityOptions(TypedDict):
    """The timeouts and retry policy with which an activity is executed."""

    start_to_close_timeout: timedelta
    heartbeat_timeout: timedelta
    retry_policy: RetryPolicy
    task_queue: NotRequired[str | None]


def _options(attempts: int, *, longest: timedelta = timedelta(days=7), rest: float = 30) -> ActivityOptions:
    """Returns options for that many attempts, or for ever with 0, which are at most `rest` seconds apart."""
    retries = RetryPolicy(timedelta(seconds=0.2), 1.5, timedelta(seconds=rest), attempts)
    return {"start_to_close_timeout": longest, "heartbeat_timeout": LIVENESS_TIMEOUT, "retry_policy": retries}


def work_on(queue: str | None) -> ActivityOptions:
    """For a run or a load stage. Each kill takes one attempt, and a run must move on soon after the hundredth."""
    return {**_options(attempts=RUN_ATTEMPTS, rest=2), "task_queue": queue}


BOOKKEEPING = _options(attempts=130)
"""About an hour."""

SHORT = _options(attempts=3, longest=timedelta(minutes=2))
"""For a rollout's looks and chores, which come round again anyway."""
ONCE = _options(attempts=1, longest=timedelta(minutes=2))
NOTICE = _options(attempts=12, longest=timedelta(minutes=2), rest=5)
RETRY_FOREVER = _options(attempts=0, longest=timedelta(minutes=2), rest=2)
"""For setting a rollout's weight, which must not be given up while a candidate has traffic."""
