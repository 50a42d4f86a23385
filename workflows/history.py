"""Keeps histories short. A worker that takes a workflow over must replay all of one within a single task."""

from typing import NoReturn

from temporalio import workflow

from .policies import LIVENESS_TIMEOUT

LONG_HISTORY = 1000


def is_long() -> bool:
    info = workflow.info()
    if info.is_continue_as_new_suggested():
        return True
    # A patch that was missing once in a replay stays off for good. So each length has its own, and a history that an
    # earlier release let grow is cut at its next task.
    length = info.get_current_history_length()
    return length > LONG_HISTORY and workflow.patched(f"short-history-{length}")


def continue_as_new(*args: object) -> NoReturn:
    """Sets the task timeout, which a workflow would otherwise keep from the release that started it."""
    workflow.continue_as_new(args=args, task_timeout=LIVENESS_TIMEOUT)
