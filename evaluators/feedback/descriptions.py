"""Groups the failures that are known only from somebody's words: an outcome's reason, or a person's report."""

import re

from ...common.digests import digest
from ...common.values import brief
from ...evidence.failures import KnownFailure
from ...evidence.secrets.redaction import MASK, Redactor

FAILED_OUTCOME, REPORTED = "failed_outcome", "reported"
OTHER_REASONS = f"{FAILED_OUTCOME} for other reasons"
LONGEST_TITLE = 100
PARTICULAR = re.compile(rf"{MASK.pattern}|(?<![\w-])[\w-]*\d(?:[\w.:/-]*\w)?", re.ASCII)
"""What tells one case of a failure from the next: a masked value, or a word with a digit in it."""
EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]*[^\W\d]{2}")


def described_failure(symptom: str, description: str, example: str) -> KnownFailure:
    """Returns the registry entry for a description, which `redacted_words` has returned.

    Descriptions share an entry if they differ only in case, punctuation, numbers, ids and masked values.
    """
    pattern = PARTICULAR.sub("#", description)
    words = re.findall(r"\w+", pattern.casefold())
    return KnownFailure(
        id=digest([symptom, words or description])[:8],
        symptom=symptom,
        title=f"{symptom}: {brief(pattern if words else description, LONGEST_TITLE)}",
        first_departure=description,
        example=example,
    )


def redacted_words(text: str, redactor: Redactor) -> str:
    """Returns free text on one line, without secrets, email addresses or control characters."""
    text = " ".join("".join(character if character.isprintable() else " " for character in text).split())
    redactor.protect(EMAIL.findall(text))
    return redactor.text(text)


def as_other_reason(failure: KnownFailure) -> KnownFailure:
    """Returns the entry that holds every reason for which the registry has no room."""
    return failure.model_copy(update={"id": digest(OTHER_REASONS)[:8], "title": OTHER_REASONS})


def takes_up_room(failure: KnownFailure) -> bool:
    """Whether an entry is one reason's, and nobody has looked at it. The registry keeps only so many of those."""
    return failure.symptom == FAILED_OUTCOME and failure.state == "observed" and failure.title != OTHER_REASONS
