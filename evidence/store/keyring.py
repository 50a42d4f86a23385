"""The store knows its key, and refuses any other before anything is written under it."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Engine, select

from ...common.errors import BadInput
from ...common.settings import SETTINGS
from ..secrets.keys import Keys
from . import tables as t
from .database import insert_new

FIRST = "first"
WRAPPED = select(t.keys.c.wrapped)


def open_keys(engine: Engine, home: Path, naming: bytes | None = None) -> Keys:
    """Takes the secret from `SEATRIAL_KEY`, or else from the key file, which is made only for a new store.

    A new store signs its names with `naming`, if that is given, and so shares no queue or workflow with another.
    """
    if secret := SETTINGS.key:
        return _accepted(engine, [secret], naming, "SEATRIAL_KEY is not the key of this database")
    with FileLock(home / "key.lock"):
        if not (known := secrets_in(home)) and _is_new(engine):
            write_secrets(home, known := [new_secret()])
        problem = f"{home / 'key'} does not hold its key" if known else "SEATRIAL_KEY is not set"
        return _accepted(engine, known, naming, f"this database has a key, and {problem}")


def check_unchanged(engine: Engine, keys: Keys) -> None:
    """Stops a process that was started before the key was rotated."""
    if not any(map(keys.opens, _wrapped(engine))):
        raise BadInput("the database's key was changed after this process started; start it again with the new key")


def is_in_use(engine: Engine, secret: str) -> bool:
    """Whether anything is stored under a secret. Rotating another one to it would hide what one of them wrote."""
    return bool(_known(engine, secret)) or _wrote_to(engine, Keys(secret))


def new_secret() -> str:
    return secrets.token_hex(32)


def secrets_in(home: Path) -> list[str]:
    """Returns the key file's secret. There are two where a rotation was cut off, and one of them is right."""
    return (home / "key").read_text().strip().splitlines() if (home / "key").exists() else []


def write_secrets(home: Path, known: Sequence[str]) -> None:
    with open(new := home / "key.new", "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write("\n".join(known))
        file.flush()
        os.fsync(file.fileno())
    new.replace(home / "key")


def _accepted(engine: Engine, candidates: Sequence[str], naming: bytes | None, refusal: str) -> Keys:
    for secret in candidates:
        if keys := _known(engine, secret):
            return keys
    for secret in candidates:
        # A store from before keys were recorded belongs to each key that wrote to it.
        keys = Keys(secret, naming)
        if name := FIRST if _is_new(engine) else keys.sign("id") if _wrote_to(engine, keys) else None:
            with engine.begin() as db:
                db.execute(insert_new(engine, t.keys), {"name": name, "wrapped": keys.wrapped()})
        if known := _known(engine, secret):
            return known
    raise BadInput(f"{refusal}; set SEATRIAL_KEY to the key that its other processes use")


def _known(engine: Engine, secret: str) -> Keys | None:
    wrapped = next(filter(Keys(secret).opens, _wrapped(engine)), None)
    return Keys.unwrapped(secret, wrapped) if wrapped else None


def _wrapped(engine: Engine) -> Sequence[bytes]:
    with engine.connect() as db:
        return db.scalars(WRAPPED).all()


def _is_new(engine: Engine) -> bool:
    with engine.connect() as db:
        return not db.scalar(WRAPPED) and not db.scalar(select(t.documents.c.digest).limit(1))


def _wrote_to(engine: Engine, keys: Keys) -> bool:
    with engine.connect() as db, db.scalars(select(t.documents.c.encrypted).execution_options(yield_per=100)) as rows:
        return any(map(keys.opens, rows))
