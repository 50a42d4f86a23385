"""The base models of every value that crosses a boundary or is stored."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """The base of every value that crosses a boundary."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class RegisterEntry(Frozen):
    """A document that the store's register finds by its kind and subject."""

    stored_as: ClassVar[str]
    """Its kind in the register. Stored rows carry this name, so it stays when the class is renamed."""
    latest_decides: ClassVar[bool] = False
    """Whether its subject's latest entry is the one that counts, so that adding it again makes it the latest."""
