"""How a process learns that a rollout or a route has changed, or that there is an evaluation to work on.

It hears of its own changes at once. Those of other processes show in a summary, which takes one statement to read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import func, select

from ..evaluations import Store
from ..tables import evaluations, rollouts, routes, spans

FIGURES = (
    func.max(spans.c.received),
    func.sum(evaluations.c.created).filter(evaluations.c.finished.is_(None)),
    func.count(rollouts.c.id).filter(rollouts.c.finalized.is_(False)),
    func.sum(rollouts.c.revision + rollouts.c.batches),
    func.sum(rollouts.c.watched),
    func.sum(routes.c.revision + routes.c.batches),
)
SUMMARY = select(*(select(figure).scalar_subquery() for figure in FIGURES))

_listeners = defaultdict[str, set[Callable[[], object]]](set)


class NewsSummary(NamedTuple):
    """All of a project's rollouts, routes and unfinished evaluations, in a few numbers."""

    last_span: float | None
    """When the newest span arrived, of those that wait to be judged."""
    evaluations: float | None
    """It changes whenever an evaluation is started, finished or opened again."""
    version: tuple[object, ...]
    """It changes whenever a rollout or a route does."""


def summary(store: Store) -> NewsSummary:
    with store.engine.connect() as db:
        last_span, unfinished, *version = db.execute(SUMMARY).one()
    return NewsSummary(last_span, unfinished, tuple(version))


def tell(store: Store) -> None:
    """Says that this process has stored a change or evidence. Any thread may call it."""
    for listener in _listeners[store.project].copy():
        listener()


@contextmanager
def listening(store: Store, listener: Callable[[], object]) -> Iterator[None]:
    _listeners[store.project].add(listener)
    try:
        yield
    finally:
        _listeners[store.project].discard(listener)
