"""These are errors that the user can fix. The command and the service report them without a traceback."""


class BadInput(Exception):
    """The user's input is wrong in a way that they can fix. The message says what and where."""


class Conflict(BadInput):
    """What the user meant to change is no longer as they saw it. The message says what has happened since."""


class NeedsOperator(BadInput):
    """Only an operator may do what was asked. The message says why."""


class NotFound(LookupError):
    """The evaluation, run or other thing that was asked for does not exist."""


class WrongKey(Exception):
    """Stored evidence cannot be decrypted or verified with this key."""

    def __init__(self) -> None:
        super().__init__("the evidence was edited, or stored under another key: set SEATRIAL_KEY to that key")


SHAPE_ERRORS = (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError, OverflowError)
"""What a reader raises when a record does not have the shape of its format."""


class Undecidable(Exception):
    """A rule has no answer: its condition raised or was no boolean, or its regular expression took too long."""
