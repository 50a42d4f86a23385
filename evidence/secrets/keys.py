"""A store has one secret, from which this module derives the keys that name, seal and encrypt its evidence."""

import hashlib
import hmac
import json
import os
from collections.abc import Sequence
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ...common.errors import WrongKey

NONCE_BYTES = 12


class Keys:
    """The keys that are derived from a store's secret, and those that it inherited from the secrets before it.

    The key that signs names is never replaced, since queues, workflows and documents are found by those names.
    """

    def __init__(self, secret: str, naming: bytes | None = None, retired: Sequence[bytes] = ()) -> None:
        self._sealing = hmac.digest(secret.encode(), b"sign", hashlib.sha256)
        self._naming = naming or self._sealing
        self._encrypting = [hmac.digest(secret.encode(), b"encrypt", hashlib.sha256), *retired]
        self._ciphers = [AESGCM(key) for key in self._encrypting]

    @classmethod
    def unwrapped(cls, secret: str, wrapped: bytes) -> "Keys":
        naming, *retired = map(bytes.fromhex, json.loads(cls(secret).decrypt(wrapped)))
        return cls(secret, naming, retired)

    def wrapped(self) -> bytes:
        """Returns the inherited keys, encrypted under the present secret."""
        return self.encrypt(json.dumps([key.hex() for key in (self._naming, *self._encrypting[1:])]))

    def rotated(self, secret: str) -> "Keys":
        """Returns the keys for a new secret. They still decrypt the recordings that were made under the old one."""
        return Keys(secret, self._naming, self._encrypting)

    def sign(self, *parts: object) -> str:
        """Returns a keyed digest that serves as a name."""
        return _keyed_digest(self._naming, parts)

    def seal(self, *parts: object) -> str:
        """Returns a keyed digest that proves that evidence is as it was written."""
        return _keyed_digest(self._sealing, parts)

    def encrypt(self, text: str) -> bytes:
        nonce = os.urandom(NONCE_BYTES)
        return nonce + self._ciphers[0].encrypt(nonce, text.encode(), None)

    def decrypt(self, data: bytes) -> str:
        for cipher in self._ciphers:
            with suppress(InvalidTag, ValueError):
                return cipher.decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], None).decode()
        raise WrongKey

    def opens(self, data: bytes) -> bool:
        try:
            self.decrypt(data)
        except WrongKey:
            return False
        return True


def _keyed_digest(key: bytes, parts: tuple[object, ...]) -> str:
    return hashlib.blake2b(repr(parts).encode(), key=key, digest_size=32).hexdigest()
