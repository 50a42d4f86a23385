"""Finds out whose a trace is, from its spans."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import NamedTuple

from ....evaluators.run.transcripts import SURROGATE
from ....evidence.outcomes import Arm, Outcome
from ....evidence.telemetry.span import Span
from ....scenarios.formats.production.rollout import RolloutPolicy
from ....transcripts.tracing.traces import shows_an_agent

VERSION = ("gen_ai.agent.version", "service.version")
CONVERSATION = ("gen_ai.conversation.id", "session.id")
LONGEST_ID = 64


class ArmTrace(NamedTuple):
    """A trace of one of a rollout's arms."""

    pending: Outcome
    """Its outcome, with no label yet."""
    service: str
    version: str


def rollout_trace_in(policy: RolloutPolicy, spans: Sequence[Span]) -> ArmTrace | None:
    return arm_trace_in({policy.control: "control", policy.candidate: "candidate"}, _named_services(policy), spans)


def arm_trace_in(arms: Mapping[str, Arm], services: Sequence[str], spans: Sequence[Span]) -> ArmTrace | None:
    """Returns what these spans of one trace show, if an agent with one of the versions in `arms` is in them."""
    for service, attributes in _agents(services, spans):
        version = _first(attributes, VERSION) or ""
        if version in arms:
            conversation, began = _first(attributes, CONVERSATION), min(span.start for span in spans)
            pending = Outcome(
                id=spans[0].trace,
                arm=arms[version],
                success=None,
                conversation=conversation if conversation and _is_text(conversation) else spans[0].trace,
                started_at=datetime.fromtimestamp(began, UTC) if began > 0 else None,
                tenant=attributes.get("tenant") if _is_text(attributes.get("tenant", "")) else None,
                task=attributes.get("task") if _is_text(attributes.get("task", "")) else None,
            )
            return ArmTrace(pending, service, version)
    return None


def stray_version(policy: RolloutPolicy, spans: Sequence[Span], services: Sequence[str]) -> str | None:
    """Says what is wrong if one of the rollout's own services sent these spans with a version of neither arm."""
    for service, attributes in _agents(_named_services(policy), spans):
        if service in services and (version := _first(attributes, VERSION)) not in (policy.control, policy.candidate):
            return f"its version is {version!r}, which is neither {policy.control!r} nor {policy.candidate!r}"
    return None


def can_be_stored(span: Span) -> bool:
    ids = (span.trace, span.id, *([span.parent] if span.parent else []))
    return all(0 < len(each) <= LONGEST_ID and _is_text(each) for each in ids)


def flaw_in(span: Span) -> str | None:
    """Says what is wrong with a span. Of a trace with such a span, only a violation counts."""
    if not can_be_stored(span):
        return f"its ids must be text of 1 to {LONGEST_ID} characters"
    bad = (key for key in CONVERSATION if not _is_text(str(span.attributes.get(key, ""))))
    return next((f"its {key} holds a character that is not text, such as NUL" for key in bad), None)


def with_whole_characters(span: Span) -> Span:
    """Replaces each half of a character, as is left where an emoji was cut, since it makes a trace unreadable."""
    return Span(**json.loads(SURROGATE.sub("\ufffd", json.dumps(asdict(span), ensure_ascii=False))))


def _named_services(policy: RolloutPolicy) -> Sequence[str]:
    return policy.traces.service if policy.traces else ()


def _agents(named: Sequence[str], spans: Sequence[Span]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields the name and attributes of each service that ran an agent, unless only other services are named."""
    by_service = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start):
        by_service[str(span.attributes.get("service.name", ""))[:200]].append(span)
    for service, own in by_service.items():
        if (not named or service in named) and any(map(shows_an_agent, own)):
            # The earliest span is the outermost, whose word counts over a sub-agent's.
            yield service, {k: str(v)[:200] for span in reversed(own) for k, v in span.attributes.items() if v}


def _first(attributes: dict[str, str], keys: Sequence[str]) -> str | None:
    return next(filter(None, map(attributes.get, keys)), None)


def _is_text(value: str) -> bool:
    return "\0" not in value and not SURROGATE.search(value)
