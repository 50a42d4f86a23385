"""Groups the failures that are known only from somebody's words: an outcome's reason, or a person's report."""

import re

from ...common.digests import digest
from ...common.values import brief
from ...evidence.failures import KnownFailure
from ...evidence.redaction import MASK

FAILED_OUTCOME, REPORTED = "failed_outcome", "reported"
OTHER_REASONS = f"{FAILED_OUTCOME} for other reasons"
LONGEST_TITLE = 100
PARTICULAR = re.compile(rf"{MASK.pattern}|(?<![\w.+-])[\w.+-]+@[\w.-]*\w|(?<![\w-])[\w-]*\d(?:[\w.:/-]*\w)?", re.ASCII)
"""What tells one case of a failure from the next: a masked value, an email address, or a word with a digit in it."""


def described_failure(symptom: str, description: str, example: str) -> KnownFailure:
    """Returns the registry entry for a description, which must be redacted already.

    Descriptions share an entry if they differ only in case, punctuation, numbers, ids, addresses and masked values.
    """
    description = on_one_line(description)
    pattern = PARTICULAR.sub("#", description)
    words = re.findall(r"\w+", pattern.casefold())
    return KnownFailure(
        id=digest([symptom, words or description])[:8],
        symptom=symptom,
        title=f"{symptom}: {brief(pattern if words else description, LONGEST_TITLE)}",
        first_departure=description,
        example=example,
    )


def on_one_line(text: str) -> str:
    """Returns text without the control characters that a terminal would obey or a database refuse."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def as_other_reason(failure: KnownFailure) -> KnownFailure:
    """Returns the entry that holds every reason for which the registry has no room."""
    return failure.model_copy(update={"id": digest(OTHER_REASONS)[:8], "title": OTHER_REASONS})


def takes_up_room(failure: KnownFailure) -> bool:
    """Whether an entry is one reason's, and nobody has looked at it. The registry keeps only so many of those."""
    return failure.symptom == FAILED_OUTCOME and failure.state == "observed" and failure.title != OTHER_REASONS
