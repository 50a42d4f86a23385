"""This module reads spans from OTLP JSON, Jaeger's and Tempo's exports, and flat lists.

LangSmith's runs, Langfuse's observations and GenAI's log events become spans too.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ...agent.dialects.base import Json
from ...common.digests import digest
from ...common.errors import SHAPE_ERRORS
from ...evidence.telemetry.span import Span

GROUPS = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "resourceLogs",
    "resource_logs",
    "scopeLogs",
    "scope_logs",
)
WRAPPERS = (*GROUPS, "data", "result", "trace", "spans", "runs", "child_runs", "observations")
LOG_RECORDS = ("logRecords", "log_records")
LOG_EVENT, LOG_BODY = "seatrial.log.event", "seatrial.log.body"
"""The attributes of a span that stands for a log event."""
IDS = ("spanId", "spanID", "span_id")
FAILED = (2, "ERROR", "STATUS_CODE_ERROR")
KNOWS_IF_REMOTE, IS_REMOTE = 0x100, 0x200
"""Two bits of OTLP's span flags."""
ENTRY_KINDS = (2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER")


def holds_spans(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(holds_spans, value[:3]))
    if not isinstance(value, dict):
        return False
    return (
        _is_span(value)
        or any(key in value for key in LOG_RECORDS)
        or any(holds_spans(value.get(key)) for key in WRAPPERS)
    )


def spans_in(value: Any, resource: Json | None = None, unreadable: list[Json] | None = None) -> Iterator[Span]:
    """Yields the spans in a document. One that cannot be read raises, or is added to `unreadable` if that is given."""
    for item in value if isinstance(value, list) else [value]:
        inherited = {**(resource or {}), **_attributes((item.get("resource") or {}).get("attributes"))}
        logged = [(_log_event, record) for key in LOG_RECORDS for record in item.get(key) or ()]
        for read, written in [(_span, item)] if _is_span(item) else logged:
            try:
                yield from filter(None, [read(written, inherited)])
            except SHAPE_ERRORS:
                if unreadable is None:
                    raise
                unreadable.append(written)
        for key in WRAPPERS:
            for part in item.get(key) if isinstance(item.get(key), list) else filter(None, [item.get(key)]):
                process = (item.get("processes") or {}).get(part.get("processID"), {})
                yield from spans_in(part, inherited | _attributes(process.get("tags")), unreadable)


def _is_span(value: Json) -> bool:
    context = value.get("context")
    observation = "type" in value and (
        {"traceId", "startTime"} <= value.keys() or {"trace_id", "start_time"} <= value.keys()
    )
    exported = observation or "run_type" in value
    return exported or any(key in value for key in IDS) or (isinstance(context, dict) and "span_id" in context)


def _fields(written: Json) -> Json:
    """Gives a field the same name whether it was written in camel case or in snake case."""
    return {key.lower().replace("_", ""): value for key, value in written.items()}


def _log_event(record: Json, resource: Json) -> Span | None:
    """Returns a GenAI event as a child of the span that it belongs to. Any other log record is of no interest."""
    fields = _fields(record)
    attributes = _attributes(fields.get("attributes"))
    if not (name := str(fields.get("eventname") or attributes.get("event.name"))).startswith("gen_ai."):
        return None
    if not (fields.get("traceid") and fields.get("spanid")):
        raise ValueError(f"a {name} event names no trace and no span, so its conversation is not known")
    at = _seconds(fields.get("timeunixnano") or fields.get("observedtimeunixnano"))
    attributes = resource | attributes | {LOG_EVENT: name, LOG_BODY: _any_value(fields.get("body"))}
    trace, parent = _hex(fields["traceid"]), _hex(fields["spanid"])
    return Span(trace, digest(record)[:32], parent, name, at, at, attributes, remote_parent=False)


def _as_otel(written: Json) -> Json:
    """Gives a LangSmith run or a Langfuse observation the fields that it has when it is sent as a span."""
    if "run_type" in written:
        # LangSmith writes `{}` for what it was told to hide.
        attributes = {
            "langsmith.span.kind": written["run_type"],
            "gen_ai.prompt": written.get("inputs") or None,
            "gen_ai.completion": written.get("outputs") or None,
        }
        ids = {"traceId": written.get("trace_id") or written["id"], "parentId": written.get("parent_run_id")}
        error = written.get("error")
    else:
        attributes = {f"langfuse.observation.{key}": written.get(key) for key in ("type", "input", "output")}
        fields = _fields(written)
        ids = {"traceId": fields["traceid"], "parentId": fields.get("parentobservationid")}
        error = fields.get("level") == "ERROR" and (fields.get("statusmessage") or "error")
    return {
        **ids,
        "spanId": written["id"],
        **{
            key: written.get(key)
            for key in ("name", "start_time", "end_time", "startTime", "endTime")
            if key in written
        },
        "attributes": {
            key: v if isinstance(v, str) else json.dumps(v) for key, v in attributes.items() if v is not None
        },
        "status": {"code": "ERROR", "message": error} if error else {},
    }


def _span(written: Json, resource: Json) -> Span:
    if "id" in written and not any(key in written for key in (*IDS, "context")):
        written = _as_otel(written)
    fields = _fields({**written, **(written.get("context") or {})})
    attributes = resource | _own_attributes(fields)
    start, end = _start_and_end(fields)
    return Span(
        trace=_hex(fields["traceid"]),
        id=_hex(fields["spanid"]),
        parent=_parent_of(fields),
        name=fields.get("name") or fields.get("operationname") or "",
        start=start,
        end=end,
        attributes=attributes,
        error=_error_of(fields, attributes),
        remote_parent=_has_remote_parent(fields),
    )


def _own_attributes(fields: Json) -> Json:
    """Returns a span's attributes, laid over those of its events."""
    attributes: Json = {}
    events = fields.get("events") or fields.get("spanevents") or fields.get("logs") or ()
    for event in events:
        attributes |= _attributes(event.get("attributes") or event.get("fields"))
    return attributes | _attributes(fields.get("attributes") or fields.get("tags"))


def _start_and_end(fields: Json) -> tuple[float, float]:
    start = _seconds(fields.get("starttimeunixnano") or fields.get("starttime"))
    end = _seconds(fields.get("endtimeunixnano") or fields.get("endtime"))
    if not end:
        # Jaeger gives a duration in microseconds.
        end = start + fields.get("duration", 0) / 1e6
    return start, end


def _parent_of(fields: Json) -> str | None:
    parent = fields.get("parentspanid") or fields.get("parentid")
    if not parent and isinstance(fields.get("parent"), dict):
        parent = fields["parent"].get("span_id")
    if not parent:
        parent = _referenced_parent(fields)
    return parent and _hex(parent)


def _referenced_parent(fields: Json) -> Any:
    """Jaeger names a span's parent among its references."""
    for reference in fields.get("references") or ():
        if reference.get("refType") == "CHILD_OF":
            return reference["spanID"]
    return None


def _error_of(fields: Json, attributes: Json) -> str | None:
    status: Json = fields["status"] if isinstance(fields.get("status"), dict) else {}
    code = (
        status.get("code")
        or status.get("status_code")
        or fields.get("statuscode")
        or attributes.get("otel.status_code")
    )
    if code not in FAILED and attributes.get("error") is not True:
        return None
    said = status.get("message") or status.get("description") or attributes.get("otel.status_description")
    return _error_text(said, attributes)


def _error_text(said: Any, attributes: Json) -> str:
    """A timeout often has no message, and only its type then shows that a write may have gone through."""
    if message := said or attributes.get("exception.message"):
        return str(message)
    kind = attributes.get("error.type") or attributes.get("exception.type")
    return f"error: {kind}" if kind else "error"


def _has_remote_parent(fields: Json) -> bool | None:
    if isinstance(flags := fields.get("flags"), int) and flags & KNOWS_IF_REMOTE:
        return bool(flags & IS_REMOTE)
    return True if fields.get("kind") in ENTRY_KINDS else None


def _attributes(written: Any) -> Json:
    if isinstance(written, list):
        return {pair["key"]: _any_value(pair.get("value")) for pair in written}
    flat: Json = {}
    for key, value in (written or {}).items():
        flat[key] = value
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": item for inner, item in _attributes(value).items()}
    return flat


def _any_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kind = next(iter(value), "")
    held: Any = value.get(kind)
    if kind.startswith("array"):
        return [_any_value(item) for item in held.get("values", ())]
    if kind.startswith("kvlist"):
        return _attributes(held.get("values", []))
    if kind.startswith("bytes"):
        return base64.b64decode(held).decode(errors="replace")
    return int(held) if kind.startswith("int") else held


def _hex(identifier: str | int) -> str:
    """Returns an id in hexadecimal. Protobuf's own JSON writes ids in base64, and some exports as numbers."""
    if isinstance(identifier, int):
        return f"{identifier:016x}"
    padded = re.fullmatch(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==", identifier)
    return base64.b64decode(identifier).hex() if padded else identifier.removeprefix("0x")


def _seconds(moment: Any) -> float:
    """Returns Unix seconds for a date, or for a count since 1970 whose unit is guessed from its size."""
    if isinstance(moment, str) and not moment.isdecimal():
        return datetime.fromisoformat(moment).timestamp()
    if not math.isfinite(count := float(moment or 0)):
        raise ValueError(f"{moment!r} is no time")
    return next(count / unit for unit in (1, 1e3, 1e6, 1e9, count) if count / unit < 1e11)
