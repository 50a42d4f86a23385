import json
import time

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import seatrial
from kit.model import Server
from kit.project import DONE, READ, REFUND, SHOP, codes, shop_world
from seatrial.api.reports.traces import check_traces
from seatrial.api.run.prune import prune
from seatrial.api.temporal.embedded import free_port
from seatrial.evidence.store import tables
from seatrial.evidence.store.integrity import find_tampering
from seatrial.evidence.telemetry.settings import SPANS


@pytest.fixture
def collected(project, monkeypatch):
    spans = []

    def collect(request):
        batch = MessageToDict(ExportTraceServiceRequest.FromString(request.raw))
        spans.extend(batch["resourceSpans"][0]["scopeSpans"][0]["spans"])
        return {}

    with Server(collect) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield spans


def calls(evaluation):
    return sorted(repr([(call.tool, call.args) for call in run.calls]) for run in evaluation.runs())


def test_audit_reads_our_own_spans_back_to_the_same_calls(project, collected):
    evaluation, file = project.run(SHOP), project.write("spans.json", json.dumps(collected))
    assert calls(seatrial.audit(file)) == calls(evaluation)
    assert {span["name"] for span in collected} >= {
        "step",
        "chat",
        "validate",
        "authorize",
        "approve",
        "execute",
        "commit",
    }
    assert check_traces(evaluation, [file]).verdict == "pass"


SPOILS = {
    "missing": lambda spans, i: spans.pop(),
    "duplicate": lambda spans, i: spans.append(spans[i]),
    "orphaned": lambda spans, i: spans.pop(i),
    "misparented": lambda spans, i: spans[i].update(parentSpanId=spans[0]["spanId"]),
    "skewed": lambda spans, i: spans[i].update(startTimeUnixNano=str(int(spans[i]["startTimeUnixNano"]) - 10**9)),
    "leaked": lambda spans, i: spans[i]["attributes"].append({"key": "k", "value": {"stringValue": "sk-" + "a1" * 15}}),
    "disagrees": lambda spans, i: spans[i]["attributes"].append(
        {"key": "seatrial.status", "value": {"stringValue": "x"}}
    ),
}


@pytest.mark.parametrize("defect", SPOILS)
def test_each_defect_of_a_trace_is_found_against_the_record(project, collected, defect):
    evaluation = project.run(project.scenario(script=[REFUND, DONE]))
    SPOILS[defect](collected, next(i for i, span in enumerate(collected) if span["name"] == "execute_tool refund"))
    rates = check_traces(evaluation, [project.write("spans.json", json.dumps(collected))]).rates
    assert {name for name, rate in rates.items() if rate} == {defect} | ({"missing"} if defect == "orphaned" else set())


def test_failures_are_all_kept_and_the_sampling_of_the_rest_is_recorded(project, collected, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0")
    assert [run.traced for run in project.run(SHOP).runs()] == ["sampled_out", "failure", "failure", "sampled_out"]
    assert len({span["traceId"] for span in collected}) == 2


def test_a_dead_collector_is_counted_and_changes_no_verdict(project, monkeypatch):
    before, failed = project.run(SHOP).counts, SPANS["failed"]
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.2")
    assert (project.run(SHOP).counts, SPANS["failed"] > failed) == (before, True)


@pytest.mark.slow
def test_a_planted_secret_is_in_no_span_log_history_report_or_file_and_its_leak_is_found(project, collected):
    secret = "hunter2-correct-horse"
    world = shop_world(
        secrets=["pin"], state={"orders": [{"id": "o1", "tenant": "acme", "pin": secret}], "refunds": []}
    )
    keyed = {"call": "refund", "args": {"order_id": "o1", "amount": 5, "key": secret}}
    path = project.scenario(world=world, script=[READ, keyed, {"say": f"See https://shop.example/?p={secret}"}])
    shown = project.cli("run", path, "--id", "e", "--html", "out/report.html", "--junit", "out/junit.xml", code=1)
    shown += project.cli("failures", "scenario", project.json("failures", "list")["failures"][0]["id"], "--out", "out")
    assert codes(next(seatrial.evaluation("e").runs())) == {"leak"}
    files = [path for folder in ("out", ".seatrial") for path in (project.path / folder).rglob("*") if path.is_file()]
    assert {"temporal.db", "evidence.db", "report.html"} <= {path.name for path in files}
    assert [path for path in files if secret.encode() in path.read_bytes()] == []
    assert (secret in shown + json.dumps(collected), "[redacted:" in json.dumps(collected)) == (False, True)


def test_payloads_expire_before_verdicts_and_the_chain_still_verifies(project, either_database, monkeypatch):
    with monkeypatch.context() as long_ago:
        long_ago.setattr(time, "time", lambda: 1e9)
        old = project.run("on-call", id="old")
    new = project.run(SHOP, id="new")
    assert prune(project.store, payloads=86400, verdicts=None).runs_emptied == 11
    assert (project.events("old/1"), len(project.events("new/1")) > 1) == ([], True)
    assert (seatrial.evaluation("old").counts, list(find_tampering(project.store, "old"))) == (old.counts, [])
    assert prune(project.store, payloads=None, verdicts=86400).evaluations_removed == 1
    with project.store.engine.connect() as db:
        assert len(db.execute(tables.documents.select()).all()) == 6
    assert (seatrial.evaluation("new").counts, list(find_tampering(project.store, "new"))) == (new.counts, [])
