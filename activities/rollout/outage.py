"""Rolls back while the database cannot be used, from what this process last knew.

Such a rollback is kept in memory. `check_safety` stores it as soon as it can, and until then this process answers
flags and controllers as if it had been stored.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from ...common.logs import log_event
from ...evaluators.rollout.state import RolloutState
from ...evidence.outcomes import Outcome
from ...evidence.store.database import DatabaseError, UnstorableValue
from ...evidence.store.evaluations import Store
from ...gateway.routers.base import WeightedRouter
from .log import SEATRIAL
from .stored import StoredRollout

PATIENCE = 3.0
"""How many seconds a rollback waits for a database that neither takes it nor fails."""


@dataclass(frozen=True)
class Rollback:
    """The decision to take a candidate's traffic away."""

    rollout: StoredRollout
    reason: str
    for_cause: bool = False
    by: str = SEATRIAL
    violation: Outcome | None = None
    """The outcome that brought it about, if that has yet to be stored too."""

    def says_more_than(self, other: "Rollback") -> bool:
        """Whether it has a cause or a violation to store that the other lacks."""
        return (self.for_cause, self.violation is not None) > (other.for_cause, other.violation is not None)

    def applied_to(self, rollout: StoredRollout) -> RolloutState:
        """Returns the rollout's state after the rollback. One that has ended or been started again stays as it is."""
        state = rollout.state
        if state.ending or state.began != self.rollout.state.began:
            return state
        return state.stopped(rollout.policy, self.reason, rollout.now, faulted=self.for_cause)


@cache
def unsaved(store: Store) -> dict[str, Rollback]:
    """Returns the rollbacks that this process has carried out and could not store, by the rollout's id."""
    return {}


@contextmanager
def even_without_the_database(rollback: Rollback) -> Iterator[None]:
    """Takes the traffic away by itself if the block, which stores the rollback, fails or hangs on the database."""
    impatient = threading.Timer(PATIENCE, _carry_out_unless_stored, [rollback])
    impatient.start()
    try:
        yield
    except UnstorableValue:
        raise
    except DatabaseError:
        carry_out(rollback)
        raise
    finally:
        impatient.cancel()


def _carry_out_unless_stored(rollback: Rollback) -> None:
    """What keeps the block waiting may be the router, after the database has taken the rollback."""
    latest = [
        rollout for rollout in StoredRollout.last_read(rollback.rollout.store) if rollout.id == rollback.rollout.id
    ]
    if not any(rollout.state.ending for rollout in latest):
        carry_out(rollback)


def carry_out(rollback: Rollback) -> None:
    """A rollback for cause will ban its version, so it also stops that version on every other route."""
    rollout = rollback.rollout
    _keep_and_carry_out(rollback)
    if not rollback.for_cause:
        return
    version = rollout.policy.candidate
    reason = f"{version} has been banned by the rollout {rollout.id}: {rollback.reason}"
    for other in StoredRollout.last_read(rollout.store):
        if other.id != rollout.id and other.policy.candidate == version and not other.state.ending:
            _keep_and_carry_out(Rollback(other, reason, for_cause=True))


def _keep_and_carry_out(rollback: Rollback) -> None:
    rollout = rollback.rollout
    earlier = unsaved(rollout.store).get(rollout.id)
    if earlier is None or rollback.says_more_than(earlier):
        unsaved(rollout.store)[rollout.id] = rollback
        log_event("rollback without the database", project=rollout.store.project, rollout=rollout.id)
    take_traffic_away(rollout)


def take_traffic_away(rollout: StoredRollout) -> None:
    """Sets the router to 0. It does not raise, since the watchdog tries again until the rollback has been stored."""
    router = rollout.policy.router.chosen
    if rollout.settled or not isinstance(router, WeightedRouter):
        return
    try:
        if _may_have_traffic(router, rollout):
            router.write(rollout.plan.split, 0)
    except Exception as error:
        logging.getLogger("seatrial").error("%s: cannot take the candidate's traffic away: %s", rollout.id, error)


def _may_have_traffic(router: WeightedRouter, rollout: StoredRollout) -> bool:
    """A process that still has the database may since have given the route to another rollout."""
    try:
        return bool(router.read(rollout.plan.split))
    except OSError:
        return True


def read_or_recall(
    store: Store, *, name: str | None = None, route: str | None = None, limit: int | None = None
) -> list[StoredRollout]:
    """Returns these rollouts from the database or, while that is away, as they were last read. The newest is first."""
    try:
        return StoredRollout.all(store, name=name, route=route, limit=limit)
    except DatabaseError:
        recalled = [each for each in StoredRollout.last_read(store) if name in (None, each.id)]
        recalled = [each for each in recalled if route in (None, each.route)]
        if not recalled:
            raise
        return recalled[:limit]


def read_or_recall_one(store: Store, name: str) -> StoredRollout:
    found = read_or_recall(store, name=name)
    return found[0] if found else StoredRollout.get(store, name)


def with_unsaved_rollback(rollout: StoredRollout) -> StoredRollout:
    """Returns the rollout as this process knows it to be. This is for answers, and not for making changes."""
    rollback = unsaved(rollout.store).get(rollout.id)
    return replace(rollout, state=rollback.applied_to(rollout)) if rollback else rollout
