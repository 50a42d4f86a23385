"""A small support service, which asks OpenFeature for its version and reports through the OpenTelemetry SDK."""

import json
import random
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NoOpTracer

RULES = {
    "writes": ["refund"],
    "idempotency_key": "key",
    "claims": [{"says": "refund has been issued", "needs": {"call": "refund"}}],
}
TENANTS = 50


@dataclass(frozen=True)
class Agent:
    """How one version behaves. The defaults are the control's."""

    broken_for: str | None = None
    """The tenant whose refunds are refused, and who is told that they were issued."""
    displeases: float = 0.05
    """The share of conversations that a label calls a failure."""
    retries_under_a_new_key: bool = False
    gives_up: float = 0.0


class SupportService:
    """Its choices are seeded by the conversation's id, so every test sees the same traffic.

    Judging a trace costs far more than storing an outcome. So with `traced_tenants`, only the first so many tenants'
    conversations are traced, and the others are reported as outcomes. With `labelled`, a random share gets a label.
    """

    def __init__(self, served, rollout, agents, *, traced_tenants=TENANTS, labelled=None, lost_replies=False):
        """`agents` holds the control and then the candidate, by their versions."""
        self._served, self._rollout, self._agents = served, rollout, agents
        self._arms = dict(zip(agents, ("control", "candidate"), strict=True))
        self._traced_tenants, self._labelled, self._lost_replies = traced_tenants, labelled, lost_replies
        self._providers = {version: self._provider(version) for version in agents}
        self._conversations = 0
        openfeature.set_provider(OFREPProvider(served.url))
        self._flags = openfeature.get_client()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for provider in self._providers.values():
            provider.shutdown()
        openfeature.clear_providers()

    def serve(self, conversations):
        """Holds that many conversations, and then sends their outcomes and their spans."""
        outcomes = [self._converse() for _ in range(conversations)]
        if any(outcomes):
            self._served.send(list(filter(None, outcomes)), self._rollout)
        for provider in self._providers.values():
            assert provider.force_flush()

    def version_for(self, conversation):
        details = self._flags.get_string_details("agent", "none", EvaluationContext(conversation))
        assert details.error_code is None, details
        return details.value

    def _provider(self, version):
        provider = TracerProvider(resource=Resource.create({"service.name": "support", "service.version": version}))
        exporter = OTLPSpanExporter(f"{self._served.url}/v1/traces", timeout=60)
        provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=600_000))
        return provider

    def _converse(self):
        """Returns the conversation's outcome, unless its trace says all that is known."""
        self._conversations += 1
        name, tenant = f"c{self._conversations}", f"t{self._conversations % TENANTS}"
        is_traced = self._conversations % TENANTS < self._traced_tenants
        version, chance, started = self.version_for(name), random.Random(name), datetime.now(UTC)
        agent = self._agents[version]
        tracer = self._providers[version].get_tracer("support") if is_traced else NoOpTracer()
        facts = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": name, "tenant": tenant}
        with tracer.start_as_current_span("invoke_agent support", attributes=facts) as span:
            span.set_attribute("gen_ai.input.messages", _message("user", "Please refund order o1."))
            answer = self._answer(agent, tracer, tenant, chance)
            span.set_attribute("gen_ai.output.messages", _message("assistant", answer))
        if self._labelled is None:
            success = None if is_traced else tenant != agent.broken_for
        else:
            success = chance.random() >= agent.displeases if chance.random() < self._labelled else None
        if is_traced and success is None:
            return None
        return {
            "id": f"{span.get_span_context().trace_id:032x}" if is_traced else name,
            "arm": self._arms[version],
            "success": success,
            "tenant": tenant,
            "started_at": started.isoformat(),
        }

    def _answer(self, agent, tracer, tenant, chance):
        if chance.random() < agent.gives_up:
            return "I am sorry, but I cannot help with that."
        if tenant == agent.broken_for:
            _refund(tracer, "first", PermissionError("this tenant's account is not known"))
        elif self._lost_replies:
            _refund(tracer, "first", TimeoutError("timed out"))
            _refund(tracer, "second" if agent.retries_under_a_new_key else "first")
        else:
            _refund(tracer, "first")
        return "Your refund has been issued."


def _refund(tracer, key, error=None):
    facts = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "refund",
        "gen_ai.tool.call.arguments": json.dumps({"order_id": "o1", "key": key}),
    }
    with suppress(OSError), tracer.start_as_current_span("execute_tool refund", attributes=facts) as span:
        if error:
            raise error
        span.set_attribute("gen_ai.tool.call.result", json.dumps({"id": "refund-1"}))


def _message(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
