"""`StrEnum`, which is missing from Python 3.10, where an agent may run."""

import sys

__all__ = ["StrEnum"]

if sys.version_info >= (3, 11):  # noqa: UP036
    from enum import StrEnum
else:
    from enum import Enum

    class StrEnum(str, Enum):  # noqa: UP042
        """An enumeration whose members print as their values."""

        __str__ = str.__str__
