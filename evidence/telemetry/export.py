"""Send runs to an OTLP collector from a thread. A dead collector or a full queue is counted, and stops nothing."""

import logging
import queue
import threading
from collections import Counter
from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from ..verdicts import RunResult
from . import genai
from .genai import ProjectedSpan
from .settings import SPANS

QUEUED_RUNS, BATCH_SPANS = 2000, 512
LAST_CALL = 3.0
SCOPE = InstrumentationScope("seatrial", schema_url=genai.SCHEMA_URL)


class Exporter:
    """A background sender of spans, which is configured by OpenTelemetry's own variables."""

    def __init__(self) -> None:
        logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
        self._exporter, self._resource = OTLPSpanExporter(), Resource.create({"service.name": "seatrial"})
        self._queue: queue.SimpleQueue[tuple[RunResult, Sequence[ProjectedSpan]] | None] = queue.SimpleQueue()
        self._counts = Counter[str]()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def add(self, run: RunResult, spans: Sequence[ProjectedSpan]) -> None:
        self._counts["offered"] += len(spans)
        if self._queue.qsize() < QUEUED_RUNS:
            self._queue.put((run, spans))
        else:
            SPANS["dropped"] += len(spans)

    def close(self) -> None:
        """Sends the queued spans, and waits for as long as they keep arriving at the collector."""
        self._queue.put(None)
        exported = -1
        while self._thread.is_alive() and exported != (exported := self._counts["exported"]):
            self._thread.join(LAST_CALL)
        if lost := self._counts["offered"] - self._counts["exported"]:
            logging.getLogger("seatrial").warning("warning: %d spans did not reach the collector", lost)

    def _send(self) -> None:
        batch: list[ReadableSpan] = []
        while (item := self._queue.get()) is not None or batch:
            if item:
                batch += [self._readable(item[0], span) for span in item[1]]
            if item is None or self._queue.empty() or len(batch) >= BATCH_SPANS:
                result = "exported" if self._exporter.export(batch) is SpanExportResult.SUCCESS else "failed"
                SPANS[result] += len(batch)
                self._counts[result] += len(batch)
                batch = []
            if item is None:
                return

    def _readable(self, run: RunResult, span: ProjectedSpan) -> ReadableSpan:
        def context(name: str) -> SpanContext:
            return SpanContext(int(genai.trace_id(run), 16), int(name, 16), False, TraceFlags(TraceFlags.SAMPLED))

        start, end = (round(((run.began or 0) + moment) * 1e9) for moment in (span.start, span.end))
        return ReadableSpan(
            name=span.name,
            context=context(span.id),
            parent=context(span.parent) if span.parent else None,
            resource=self._resource,
            attributes=span.attributes,
            events=[Event(name, attributes, end) for name, attributes in span.events],
            links=[Link(context(name)) for name in span.links],
            status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
            start_time=start,
            end_time=end,
            instrumentation_scope=SCOPE,
        )
