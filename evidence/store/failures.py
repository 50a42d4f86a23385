"""The failure registry: failures grouped by signature, each with where it was seen."""

import time
from collections.abc import Callable, Sequence

from sqlalchemy import func, select, update

from ...common.errors import NotFound
from ..failures import REPORTED_CONVERSATION, KnownFailure, Sighting
from ..secrets.redaction import Redactor
from .database import insert_new
from .evaluations import Store
from .migrations.later_fields import keep_later_fields
from .tables import failures, occurrences

F, OCCURRENCE = failures.c, occurrences.c


def add(store: Store, failure: KnownFailure, version: str, places: Sequence[str]) -> None:
    seen = [{"failure": failure.id, "place": place, "version": version, "seen": time.time()} for place in places]
    with store.engine.begin() as db:
        db.execute(
            insert_new(store.engine, failures), {"id": failure.id, "revision": 0, "failure": _text(store, failure)}
        )
        db.execute(insert_new(store.engine, occurrences), seen)


def change(store: Store, name: str, how: Callable[[KnownFailure], KnownFailure], by: str | None = None) -> KnownFailure:
    while True:
        with store.engine.connect() as db:
            row = db.execute(select(failures).where(F.id == name)).first()
        if row is None:
            raise NotFound(f"there is no failure {name!r}; `seatrial failures list` lists them")
        if (new := how(old := KnownFailure.model_validate_json(row.failure))) == old:
            return old
        text = keep_later_fields(_text(store, new), stored=row.failure, understood=old.model_dump_json())
        unchanged = update(failures).where(F.id == name, F.revision == row.revision)
        with store.engine.begin() as db:
            if db.execute(unchanged.values(revision=row.revision + 1, failure=text)).rowcount:
                for move in new.history[len(old.history) :][-1:]:
                    store.record(db, by, f"marked failure {move.state}", name, move.evidence)
                return new


def get(store: Store, name: str) -> KnownFailure:
    return change(store, name, lambda failure: failure)


def listed(store: Store) -> list[tuple[KnownFailure, int]]:
    """Returns each failure with how often it was seen, the most severe and the most common first."""
    seen = select(func.count()).where(OCCURRENCE.failure == F.id).scalar_subquery()
    with store.engine.connect() as db:
        found = [(KnownFailure.model_validate_json(text), n) for text, n in db.execute(select(F.failure, seen))]
    return sorted(found, key=lambda pair: (pair[0].severity or "P9", -pair[1], pair[0].id))


def seen_in_production(store: Store) -> set[str]:
    """Returns the failures that a rollout, an outcome or a person showed, or an evaluation that holds traces."""
    place = OCCURRENCE.place
    is_no_run = ~place.contains("/") | place.contains(" ")
    live = is_no_run | place.like("%.traces.%/%") | place.startswith(REPORTED_CONVERSATION)
    with store.engine.connect() as db:
        return set(db.scalars(select(OCCURRENCE.failure).where(live).distinct()))


def sightings(store: Store, name: str) -> list[Sighting]:
    newest_first = select(occurrences).where(OCCURRENCE.failure == name).order_by(OCCURRENCE.seen.desc())
    with store.engine.connect() as db:
        return [Sighting(*row) for row in db.execute(newest_first)]


def _text(store: Store, failure: KnownFailure) -> str:
    return Redactor(store.keys).json(failure.model_dump_json())
