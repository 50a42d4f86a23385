"""Rotates the store's key."""

from filelock import FileLock

from ..common.errors import BadInput
from ..common.models import Frozen
from ..common.settings import SETTINGS
from ..evidence.store import keyring, rotation, tokens
from ..evidence.store.database import connect_to_project
from ..evidence.store.evaluations import DEFAULT_PROJECT, Store


class Rekeyed(Frozen):
    """Where the new key is, and what was not sealed with it because it does not verify."""

    key_file: str | None
    unverified: list[str]


def rekey(store: Store) -> Rekeyed:
    """Moves every project to `SEATRIAL_NEW_KEY`. A store that uses a key file gets a random key if none is given.

    The default project comes last, so a rotation that was cut off is finished by repeating the command.
    """
    given, in_file = SETTINGS.new_key, SETTINGS.key is None
    if not (given or in_file):
        raise BadInput("set SEATRIAL_NEW_KEY to the new key, and leave the present one in SEATRIAL_KEY")
    if given and keyring.is_in_use(store.engine, given):
        raise BadInput("SEATRIAL_NEW_KEY is a key that this database already has; give a new one")
    stores = [store.of_project(name) for name in reversed(tokens.projects(store)) if not _has(store, name, given)]
    for name in (name for each in stores for name in each.unfinished() if each.is_worked_on(name)):
        raise BadInput(f"{name} is being worked on; stop every command, worker and service first")
    secret = given or keyring.new_secret()
    if not in_file:
        return Rekeyed(key_file=None, unverified=_rotate(stores, secret))
    with FileLock(store.home / "key.lock"):
        keyring.write_secrets(store.home, [*keyring.secrets_in(store.home), secret])
        unverified = _rotate(stores, secret)
        keyring.write_secrets(store.home, [secret])
    return Rekeyed(key_file=str(store.home / "key"), unverified=unverified)


def _has(store: Store, project: str, secret: str | None) -> bool:
    if not secret or project == DEFAULT_PROJECT:
        return False
    return keyring.is_in_use(connect_to_project(store.engine, store.home, project), secret)


def _rotate(stores: list[Store], secret: str) -> list[str]:
    return [
        name if store.project == DEFAULT_PROJECT else f"{name} of {store.project}"
        for store in stores
        for name in rotation.rotate(store, secret)
    ]
