"""The service's named tokens and sessions. Only a keyed hash of each is stored, in the default project's tables."""

import secrets
import time
from typing import Literal

from sqlalchemy import delete, insert, select, update

from ...common.models import Frozen
from .database import insert_new
from .evaluations import DEFAULT_PROJECT, Store
from .tables import sessions, tokens

T, S = tokens.c, sessions.c
Role = Literal["viewer", "outcomes", "pipeline", "operator"]


class NamedToken(Frozen):
    """Who holds a token, and what it allows in which project."""

    name: str
    project: str
    role: Role
    created: float
    revoked: float | None = None
    expires: float | None = None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()


class Person(Frozen):
    """Somebody whom an identity provider has signed in, with those of their groups that the service knows."""

    issuer: str
    name: str
    groups: tuple[str, ...]


def create(store: Store, name: str, project: str, role: Role, by: str, expires: float | None = None) -> str | None:
    """Returns a new token, or None if the project has one of this name that still works."""
    token = f"seatrial_{secrets.token_hex(24)}"
    now, full_name = time.time(), f"{project}/{name}"
    row = NamedToken(name=name, project=project, role=role, created=now, expires=expires).model_dump()
    row |= {"digest": digest_of(store, token), "in_use_as": full_name}
    with store.engine.begin() as db:
        db.execute(update(tokens).where(T.in_use_as == full_name, T.expires <= now).values(in_use_as=None))
        if db.scalar(insert_new(store.engine, tokens).returning(T.name), row) is None:
            return None
        store.record(db, by, "created token", full_name, role)
    return token


def revoke(store: Store, name: str, project: str, by: str) -> None:
    revoked = update(tokens).where(T.in_use_as == f"{project}/{name}").values(revoked=time.time(), in_use_as=None)
    with store.engine.begin() as db:
        if db.execute(revoked).rowcount:
            store.record(db, by, "revoked token", f"{project}/{name}")


def digest_of(store: Store, token: str) -> str:
    return store.keys.sign("token", token)


def by_digest(store: Store) -> dict[str, NamedToken]:
    """Returns every token, the revoked and expired ones too."""
    with store.engine.connect() as db:
        rows = db.execute(select(tokens).order_by(T.project, T.name, T.created))
        return {row.digest: NamedToken.model_validate(row._asdict()) for row in rows}


def listed(store: Store) -> list[NamedToken]:
    return list(by_digest(store).values())


def begin_session(store: Store, holder: str | Person, lasts: float) -> str:
    """Returns the secret of a new session, which stands in a browser for a person, or for a token with that digest."""
    secret, now = secrets.token_hex(32), time.time()
    whose = {"person": holder.model_dump_json()} if isinstance(holder, Person) else {"token": holder}
    with store.engine.begin() as db:
        db.execute(delete(sessions).where(S.expires < now))
        db.execute(insert(sessions).values(digest=digest_of(store, secret), expires=now + lasts, **whose))
    return secret


def holder_of_session(store: Store, secret: str) -> str | Person | None:
    """Returns the person or the token's digest that a session stands for, unless the session has ended."""
    query = select(S.token, S.person).where(S.digest == digest_of(store, secret), S.expires > time.time())
    with store.engine.connect() as db:
        row = db.execute(query).one_or_none()
    if row is None:
        return None
    return Person.model_validate_json(row.person) if row.person else str(row.token)


def end_session(store: Store, secret: str) -> None:
    with store.engine.begin() as db:
        db.execute(delete(sessions).where(S.digest == digest_of(store, secret)))


def projects(store: Store) -> list[str]:
    """Returns the default project, and then every other. A project exists from its first token on."""
    others = select(T.project).where(T.project != DEFAULT_PROJECT).distinct().order_by(T.project)
    with store.engine.connect() as db:
        return [DEFAULT_PROJECT, *db.scalars(others)]
