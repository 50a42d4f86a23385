"""Prometheus metrics. They are read from the store, so a restart loses none and every replica says the same."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from typing import TypeVar, get_args

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...activities.plan import Plan
from ...activities.rollout.stored import StoredRollout
from ...activities.route.stored import StoredRoute
from ...common.errors import BadInput
from ...evaluators.route.state import AlertKind
from ...evidence.store import approvals, failures
from ...evidence.store.evaluations import EvaluationState, Store
from ...evidence.store.spend import totals
from ...evidence.telemetry.settings import SPANS
from .production import ArmFigures, arm_figures

Labels = TypeVar("Labels", bound=tuple[str, ...])

SHOWN_FOR = 86400.0
"""How long a rollout that has ended keeps its series."""


@dataclass(frozen=True, eq=False)
class StoreMetrics(Collector):
    """A Prometheus collector for the stored runs, evaluations, spend, approvals, failures, rollouts and routes."""

    store: Store

    def collect(self) -> Iterator[Metric]:
        store = self.store
        by_plan, states, spent, reserved = totals(store)
        runs = Counter[tuple[str, ...]]()
        for (plan, verdict), count in by_plan.items():
            runs[store.get(Plan, plan).mode if store.can_open(plan) else "unreadable", verdict or "pending"] += count
        yield _gauge("runs", "Stored runs.", ["mode", "verdict"], runs)
        yield _gauge(
            "evaluations",
            "Stored evaluations.",
            ["state"],
            {(s.value,): states.get(s.value, 0) for s in EvaluationState},
        )
        for name, total in zip(("model_calls", "tokens", "cost"), spent, strict=True):
            yield _gauge(f"spent_{name}", "Spent by stored evaluations.", [], {(): float(total)})
        for name, total in reserved._asdict().items():
            yield _gauge(f"reserved_{name}", "Set aside for requests that have had no answer.", [], {(): float(total)})
        waits = [time.time() - question.asked for question in approvals.waiting(store)]
        yield _gauge("approvals_waiting", "Calls that wait for a person.", [], {(): len(waits)})
        yield _gauge("approval_wait_seconds", "The longest such wait.", [], {(): max(waits, default=0)})
        registry = Counter[tuple[str, ...]]((f.severity or "untriaged", f.state) for f, _ in failures.listed(store))
        yield _gauge("failures", "Failures in the registry.", ["severity", "state"], registry)
        yield from self._rollouts()
        yield from self._routes()

    def _routes(self) -> Iterator[Metric]:
        routes = StoredRoute.all(self.store)
        alerting = {(r.name, kind): kind in r.state.alerts for r in routes for kind in get_args(AlertKind)}
        yield _gauge("route_alerting", "1 while a route has this kind of alert.", ["route", "kind"], alerting)
        unwatched = {(route.name,): time.time() - route.row.watched for route in routes}
        yield _gauge("route_unwatched_seconds", "Time since its workflow last looked at it.", ["route"], unwatched)

        labels = ["route", "arm", "version"]
        arms = {(route.name, each.arm, each.version): each for route in routes for each in arm_figures(route)}
        series: dict[str, tuple[str, Callable[[ArmFigures], float]]] = {
            "conversations": ("Conversations that began in the last hour.", lambda each: each.counts.total),
            "labelled": ("Those of them that have a label.", lambda each: each.counts.labelled),
            "failures": ("Those of them that failed.", lambda each: each.counts.failed),
            "tool_errors": ("Those of them in which a tool failed.", lambda each: each.counts.with_tool_error),
            "ingest_lag_seconds": ("Time from a trace's end to its verdict.", lambda each: each.lag),
        }
        for name, (meaning, value) in series.items():
            yield _gauge(f"route_{name}", meaning, labels, {arm: value(each) for arm, each in arms.items()})
        latency = {(*arm, str(q)): seconds for arm, each in arms.items() for q, seconds in each.latency.items()}
        yield _gauge("route_latency_seconds", "Latency in the last hour.", [*labels, "quantile"], latency)

    def _rollouts(self) -> Iterator[Metric]:
        now = time.time()
        recent = [r for r in StoredRollout.all(self.store) if not r.settled or now - (r.state.ended or 0) < SHOWN_FOR]
        yield _gauge(
            "rollout_state",
            "1 for a rollout's state.",
            ["rollout", "state"],
            {(r.id, r.state.phase(r.policy)): 1 for r in recent},
        )
        series: dict[str, tuple[str, Callable[[StoredRollout], float]]] = {
            "weight": ("The candidate's percent of traffic, as read back.", lambda r: r.state.live_weight),
            "router_failing": ("1 while the router cannot be set.", lambda r: bool(r.state.router_error)),
            "alerting": ("1 while a rollout has an alert that needs a person.", lambda r: bool(r.state.alerts)),
            "safe": ("Evidence that the candidate is no worse.", lambda r: r.state.evidence.safe),
            "harm": ("Evidence that it is worse.", lambda r: r.state.evidence.harm),
            "unwatched_seconds": (
                "Time since it was last evaluated.",
                lambda r: 0 if r.settled else now - r.watched,
            ),
        }
        for name, (meaning, value) in series.items():
            yield _gauge(f"rollout_{name}", meaning, ["rollout"], {(r.id,): value(r) for r in recent})


class ProcessMetrics(Collector):
    """A Prometheus collector for what became of this process's spans."""

    def collect(self) -> Iterator[Metric]:
        spans = CounterMetricFamily("seatrial_spans", "What became of this process's spans.", labels=["result"])
        for result, count in SPANS.items():
            spans.add_metric([result], count)
        yield spans


def registry(store: Store | None) -> CollectorRegistry:
    """Returns this process's collectors, and the store's if one is given. A worker gives none."""
    collectors = CollectorRegistry()
    for collector in (ProcessMetrics(), *([StoreMetrics(store)] if store else [])):
        collectors.register(collector)
    return collectors


def expose(address: str, is_working: Callable[[], bool]) -> None:
    """Serves a worker's metrics, and its health at `/healthz`."""

    class Handler(MetricsHandler):
        registry = registry(None)

        def do_GET(self) -> None:
            if self.path != "/healthz":
                return super().do_GET()
            self.send_response(200 if is_working() else 503)
            return self.end_headers()

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host or "127.0.0.1", int(port)), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise BadInput(f"cannot serve metrics on {address}: {error}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()


def _gauge(name: str, meaning: str, labels: list[str], samples: Mapping[Labels, float]) -> Metric:
    family = GaugeMetricFamily(f"seatrial_{name}", meaning, labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family
