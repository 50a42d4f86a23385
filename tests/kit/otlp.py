"""Traces as an OTLP exporter sends them in JSON."""

import itertools
import json
import time

from sqlalchemy import update

from seatrial.activities.rollout.sources.traces import judge_traces
from seatrial.evidence.store.tables import spans

RULES = {"writes": ["refund", "wipe"], "forbid": ["wipe"]}
TRACED = {"traces": {"rules": "rules.yaml", "clean": "success"}}
_numbers = itertools.count(1)


def span(trace, attributes, parent=None, **fields):
    now = time.time_ns()
    return {
        "traceId": trace,
        "spanId": f"{next(_numbers):016x}",
        "parentSpanId": parent,
        "name": "work",
        "startTimeUnixNano": str(now),
        "endTimeUnixNano": str(now + 1000),
        "attributes": _pairs(attributes),
        **fields,
    }


def tool_span(parent, tool, arguments="{}"):
    facts = {"operation.name": "execute_tool", "tool.name": tool, "tool.call.arguments": arguments}
    attributes = {f"gen_ai.{key}": value for key, value in facts.items()} | {"gen_ai.tool.call.result": "ok"}
    return span(parent["traceId"], attributes, parent["spanId"])


def new_trace():
    return f"{next(_numbers):032x}"


def agent_trace(*tools, attributes=(), **fields):
    """An agent's span, and then one for each tool that it calls."""
    agent = span(new_trace(), {"gen_ai.operation.name": "invoke_agent", **dict(attributes)}, **fields)
    return [agent, *(tool_span(agent, tool) for tool in tools)]


def export(sent, version="v2", service="agent"):
    resource = {"service.name": service} | ({"service.version": version} if version else {})
    return {"resourceSpans": [{"resource": {"attributes": _pairs(resource)}, "scopeSpans": [{"spans": sent}]}]}


def events(of, bodies):
    """An export of log events that belong to one span. `bodies` holds the body of each by its name."""
    ids = {key: of[key] for key in ("traceId", "spanId")}
    records = [{**ids, "eventName": name, "body": {"stringValue": json.dumps(body)}} for name, body in bodies.items()]
    resource = export([])["resourceSpans"][0]["resource"]
    return {"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": records}]}]}


def judge_after(rollout, seconds=2):
    """Judges the traces as if that many seconds had passed since they arrived."""
    with rollout.store.engine.begin() as db:
        db.execute(update(spans).values(received=spans.c.received - seconds))
    judge_traces(rollout.fresh())


def _pairs(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
