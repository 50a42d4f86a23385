"""The logs of the service and of workers: one JSON object on each line of standard error."""

import json
import logging
from datetime import UTC, datetime

from ..common.logs import EVENTS
from ..evidence.secrets.redaction import Redactor
from ..evidence.store.evaluations import Store


class JsonLines(logging.Formatter):
    """Formats any library's record as one redacted line of JSON."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._keys = store.keys

    def format(self, record: logging.LogRecord) -> str:
        fields = getattr(record, "fields", None)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            **({"event": "message", "message": record.getMessage()} if fields is None else {"event": record.msg}),
            **(fields or {}),
            **({"traceback": self.formatException(record.exc_info)} if record.exc_info else {}),
        }
        # Written again as ASCII, so that no text in it can be taken for a control code.
        return json.dumps(json.loads(Redactor(self._keys).json(json.dumps(line, default=str))))


def log_as_json(store: Store) -> None:
    (handler := logging.StreamHandler()).setFormatter(JsonLines(store))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    EVENTS.setLevel(logging.INFO)
    EVENTS.propagate = True
