"""Seatrial beside the real programs that it works with."""

import json
import os
import re
import subprocess
from collections import Counter

import httpx2
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import seatrial
from kit.model import Server
from kit.project import ROOT, SHOP, until
from kit.routes import Route, outcome
from seatrial.api.temporal.embedded import free_port
from seatrial.transcripts.tracing.spans import spans_in

pytestmark = pytest.mark.neighbours

DEPLOY = ROOT / "deploy"


def fetched(url, **params):
    try:
        return httpx2.get(url, params=params).raise_for_status().json()
    except httpx2.HTTPError:
        return None


@pytest.mark.parametrize(
    "command",
    [
        ["promtool", "test", "rules", DEPLOY / "monitoring/alerts.test.yaml"],
        ["promtool", "check", "config", "--syntax-only", DEPLOY / "monitoring/prometheus.yml"],
        ["docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--quiet"],
        ["kustomize", "build", DEPLOY / "kubernetes"],
        ["actionlint", *sorted(ROOT.glob("examples/github-actions*.yml"))],
    ],
    ids=lambda command: "-".join(str(part) for part in command[:2] if "/" not in str(part)),
)
def test_a_shipped_file_passes_its_own_tools_check(command):
    secrets = dict.fromkeys(["POSTGRES_PASSWORD", "SEATRIAL_KEY", "SEATRIAL_TOKEN", "SEATRIAL_OUTCOME_TOKEN"], "x")
    checked = subprocess.run(command, capture_output=True, text=True, env=os.environ | secrets)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_real_traffic_through_traefik_follows_the_stages_and_stops_on_rollback(project, served):
    with Server(lambda request: "v1") as v1, Server(lambda request: "v2") as v2, httpx2.Client() as client:
        services = {
            name: {"loadBalancer": {"servers": [{"url": server.url}]}} for name, server in (("v1", v1), ("v2", v2))
        }
        services["agent"] = {"weighted": {"services": [{"name": "v1", "weight": 1}, {"name": "v2", "weight": 0}]}}
        project.write(
            "routes/agent.yaml",
            {"http": {"routers": {"all": {"rule": "PathPrefix(`/`)", "service": "agent"}}, "services": services}},
        )
        front = f"127.0.0.1:{free_port()}"
        options = (
            "--providers.file.directory=routes",
            "--providers.providersThrottleDuration=50ms",
            "--global.checkNewVersion=false",
        )
        project.start(f"--entryPoints.web.address={front}", *options, command="traefik")
        until(lambda: fetched(f"http://{front}"))

        def answers(n=200):
            return [client.get(f"http://{front}").json() for _ in range(n)]

        served.start(router={"traefik": {"file": "routes/agent.yaml", "service": "agent"}})
        for weight, works in ((25, {"v1", "v2"}), (50, {"v1"})):
            served.reaches(weight=weight)
            until(lambda weight=weight: abs(Counter(answers())["v2"] / 2 - weight) <= 1)
            arms = {"v1": "control", "v2": "candidate"}
            served.send(
                [{"id": f"{weight}-{i}", "arm": arms[v], "success": v in works} for i, v in enumerate(answers(800))]
            )
        served.reaches(state="rolled_back", weight=0)
        assert until(lambda: set(answers()) == {"v1"})


def test_prometheus_scrapes_us_answers_the_dashboard_and_supplies_a_guard(project, served, versions):
    scrape = {"job_name": "seatrial", "static_configs": [{"targets": [served.url.removeprefix("http://")]}]}
    project.write("prometheus.yml", {"global": {"scrape_interval": "500ms"}, "scrape_configs": [scrape]})
    address = f"127.0.0.1:{free_port()}"
    project.start("--config.file=prometheus.yml", f"--web.listen-address={address}", command="prometheus")

    def series(query):
        return (fetched(f"http://{address}/api/v1/query", query=query) or {}).get("data", {}).get("result")

    until(lambda: series("seatrial_evaluations"))
    guard = {"name": "finished", "prometheus": f"http://{address}", "at_most": 0, "every": "300ms"}
    assert "misspelt" in served.start(guards=[{**guard, "query": "seatrial_evaluatoins"}], code=2)
    served.start(guards=[{**guard, "query": 'seatrial_evaluations{state="finished"}'}])
    assert served.status()["state"] == "canary"
    project.run(SHOP)
    # The guard goes on being read until the look that rolls back.
    breaches = re.fullmatch(r"finished: (\d+) breaches in a row", served.reaches(state="rolled_back")["reason"])
    assert int(breaches[1]) >= 2
    route = Route(project, versions, {"router": {"flagd": {"file": "route.json", "flag": "support"}}})
    route.release("v4", control="v3")
    route.send(outcome("v4", latency_ms=200))
    for panel in json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]:
        assert until(lambda panel=panel: series(panel["targets"][0]["expr"]))


def as_zipkin(request):
    spans = spans_in(MessageToDict(ExportTraceServiceRequest.FromString(request.raw)))
    return [
        {"traceId": s.trace, "id": s.id, "name": s.name, "localEndpoint": {"serviceName": "seatrial"}}
        | {
            "timestamp": round(s.start * 1e6),
            "duration": round((s.end - s.start) * 1e6),
            "tags": {k: str(v) for k, v in s.attributes.items()},
        }
        | ({"parentId": s.parent} if s.parent else {})
        for s in spans
    ]


def test_spans_arrive_in_jaeger_and_audit_reads_them_back_to_the_same_calls(project):
    """conda-forge's Jaeger is older than OTLP, so a relay hands it the spans in Zipkin's format."""
    servers = [
        "query.http-server",
        "collector.zipkin",
        "query.grpc-server",
        "collector.grpc-server",
        "collector.http-server",
    ]
    servers += [
        "admin.http",
        "http-server",
        *(f"processor.{kind}.server" for kind in ("jaeger-binary", "jaeger-compact", "zipkin-compact")),
    ]
    at = {name: f"127.0.0.1:{free_port()}" for name in servers}
    flags = (
        f"--{name}{'-' if name.startswith('processor') else '.'}host-port={address}" for name, address in at.items()
    )
    project.start(*flags, command="jaeger-all-in-one", JAEGER_DISABLED="true")
    query, zipkin = f"http://{at['query.http-server']}/api", f"http://{at['collector.zipkin']}/api/v2/spans"
    until(lambda: fetched(f"{query}/services"))
    with Server(lambda request: httpx2.post(zipkin, json=as_zipkin(request)).raise_for_status().status_code) as relay:
        report = project.json("run", SHOP, "--id", "e", code=1, OTEL_EXPORTER_OTLP_ENDPOINT=relay.url)
    window = {"service": "seatrial", "start": 1, "end": 4 * 10**15}
    file = project.write(
        "jaeger.json",
        json.dumps(
            until(lambda: (found := fetched(f"{query}/traces", **window)) and len(found["data"]) == 4 and found)
        ),
    )
    assert sorted(
        repr([(call.tool, call.args) for call in run.calls]) for run in seatrial.audit(file).runs()
    ) == sorted(repr([(call["tool"], call["args"]) for call in run["calls"]]) for run in report["runs"])
    assert project.json("traces", "e", file)["verdict"] == "pass"
