"""Every activity, bound to one store and one worker's connections."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from ..evidence.store.evaluations import Store
from .connections import Connections
from .load.activities import LoadActivities
from .load.stages import LoadRunner
from .rollout.activities import RolloutActivities
from .rollout_version1 import Version1Activities
from .route.activities import RouteActivities
from .run.activities import EvaluationActivities
from .run.runner import EvaluationRunner


def bound_activities(store: Store, connections: Connections) -> list[Callable[..., Awaitable[Any]]]:
    runner = EvaluationRunner(store, connections)
    groups = (
        EvaluationActivities(runner),
        LoadActivities(LoadRunner(store, runner)),
        RolloutActivities(store, runner),
        RouteActivities(store, runner),
        Version1Activities(),
    )
    members = (member for group in groups for member in inspect.getmembers(group, inspect.ismethod))
    return [method for name, method in members if not name.startswith("_")]
