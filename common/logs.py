"""Events for the logs of the service and of workers. Other commands do not show them."""

import logging
from collections.abc import Mapping
from logging import ERROR, INFO, WARNING

EVENTS = logging.getLogger("seatrial.events")
# A command shows every warning that reaches the root logger, and says these things in its own words.
EVENTS.propagate = False
EVENTS.addHandler(logging.NullHandler())

LEVELS = {
    "action": INFO,
    "recovered": INFO,
    "signed in": INFO,
    "working": INFO,
    "activity failed": WARNING,
    "model retry": WARNING,
    "retry": WARNING,
    "sign-in refused": WARNING,
    "identity provider failed": ERROR,
    "outage": ERROR,
    "request failed": ERROR,
    "rollback without the database": ERROR,
}
LEVELS_BY_FIELD = {
    "decision": ("what", {"alert": WARNING, "paused": WARNING, "rolled_back": ERROR, "halted": ERROR}),
    "route": ("what", {"alert": WARNING, "blocked": WARNING, "refused": WARNING}),
    "evaluation": ("state", {"paused": WARNING, "capped": WARNING}),
}
"""For these events, one field says how grave they are. Its other values are routine."""


def log_event(event: str, **fields: object) -> None:
    given = {name: value for name, value in fields.items() if value not in (None, "")}
    EVENTS.log(_level_of(event, given), event, extra={"fields": given})


def _level_of(event: str, fields: Mapping[str, object]) -> int:
    if event in LEVELS_BY_FIELD:
        field, levels = LEVELS_BY_FIELD[event]
        return levels.get(str(fields.get(field)), INFO)
    # An event that nobody has given a level must not be lost among the routine ones.
    return LEVELS.get(event, WARNING)
