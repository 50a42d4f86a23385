import httpx2
import pytest
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from kit.model import Server
from kit.project import DONE, REFUND, until
from kit.service import Served, traffic


@pytest.mark.slow
def test_tokens_origins_and_what_a_request_may_name(project):
    assert "loopback only" in project.cli("serve", "--host", "0.0.0.0", code=2)
    served = Served(project, SEATRIAL_TOKEN="operator-token", SEATRIAL_OUTCOME_TOKEN="sender-token")
    served.start()

    def status(method, path, token="operator-token", body=None, **headers):
        return httpx2.request(
            method, served.url + path, json=body, headers={"Authorization": f"Bearer {token}", **headers}
        ).status_code

    assert [status("GET", path, "wrong") for path in ("/healthz", "/v1/rollouts/r", "/metrics", "/")] == [
        200,
        401,
        401,
        401,
    ]
    assert [
        status("POST", f"/v1/rollouts/r/{verb}", "sender-token", []) for verb in ("outcomes", "abort", "weight")
    ] == [200, 403, 403]
    assert status("POST", "/v1/rollouts/r/abort", Origin="https://elsewhere.example") == 403
    for named in ({"suite": "support-desk", "agent": "cmd:touch pwned"}, {"suite": "rollout.yaml"}):
        assert status("POST", "/v1/evaluations", body=named) == 400
    bad = served.post(
        "/v1/rollouts/r/outcomes", json=[*traffic(50, 2), {"id": "x", "arm": "candidate", "success": "yes"}]
    )
    assert (bad.status_code, bad.json()["error"].startswith("2.success")) == (422, True)
    assert served.post("/v1/rollouts/r/outcomes", content=b" " * 17 * 2**20).status_code == 413
    assert served.get("/v1/rollouts/nope").status_code == 404
    assert "/v1/rollouts/{name}/outcomes" in served.get("/openapi.json").json()["paths"]
    assert served.status()["state"] == "canary"


@pytest.mark.slow
def test_evaluations_are_started_detached_and_scheduled(project, served):
    assert served.get("/", headers={"Host": "rebound.example"}).status_code == 403
    for _ in range(2):
        assert (
            served.post("/v1/evaluations", json={"suite": "support-desk", "agent": "careless", "id": "e"}).status_code
            == 201
        )
    path = project.scenario(script=[REFUND, DONE])
    project.cli("run", path, "--detach", "--id", "detached")
    project.cli("schedule", "create", "often", path, "--every", "2s")
    assert project.json("resume", "detached")["verdict"] == "pass"
    until(lambda: served.get("/v1/evaluations/e").json()["state"] == "finished")
    assert served.get("/v1/evaluations/e").json()["verdict"] == "fail"
    assert 'seatrial_runs{mode="scripted",verdict="fail"}' in served.get("/metrics").text
    until(
        lambda: (
            sum(
                e["id"].startswith("often-") and e["counts"]["pass"]
                for e in served.get("/v1/evaluations").json()["evaluations"]
            )
            > 1
        )
    )
    assert [each["name"] for each in project.json("schedule", "list")["schedules"]] == ["often"]


@pytest.mark.slow
def test_a_good_candidate_climbs_through_kills_and_each_decision_is_announced(project):
    notices = []
    with Server(lambda request: notices.append(request.body) or {}) as hook:
        served = Served(project)
        served.start(notify=hook.url, router={"ofrep": {"flag": "agent"}})
        for weight in (25, 50, 100):
            served.reaches(state="canary", weight=weight)
            flags = OFREPProvider(served.url)
            values = [flags.resolve_string_details("agent", "", EvaluationContext(str(i))).value for i in range(200)]
            assert abs(values.count("v2") / 2 - weight) < 9
            served.send(batch := traffic(weight))
            project.kill(served.process)
            (served := Served(project)).send(batch)
        status = served.reaches(state="promoted", weight=100, verdict="pass")
        until(lambda: notices[-1]["what"] == "promoted")
    assert [entry["evidence"]["candidate"][1] for entry in status["decisions"][2:]] == [200, 400, 800]
    assert list({n["id"]: n["weight"] for n in notices}.values()) == [0, 25, 50, 100, 100]


@pytest.mark.slow
def test_a_router_that_is_down_during_a_rollback_is_retried_and_alerted_on(served):
    router = {"weight": 0, "up": True}

    def route(request):
        if not router["up"]:
            return 503, {}, {}
        router.update(request.body or {})
        return router

    with Server(route) as hook:
        served.start(router={"webhook": hook.url})
        router["up"] = False
        served.send([{"id": "x", "arm": "candidate", "success": None, "safety_violation": True}])
        assert "the router is failing" in served.reaches(state="rolled_back", weight=25)["alerts"][0]
        router["up"] = True
        decisions = served.reaches(weight=0, alerts=[])["decisions"]
    assert (router["weight"], {entry["what"] for entry in decisions[-3:]}) == (0, {"rolled_back", "alert", "recovered"})


@pytest.mark.slow
def test_argo_and_flagger_get_verdicts_while_they_own_the_weights(project, served):
    served.start(id="argo", candidate="v3", router={"external": "argo"})
    served.start(router={"external": "flagger"}, stages=[50])

    def argo(weight):
        return served.post("/v1/rollouts/argo/weight", json={"weight": weight}).json().get("verdict")

    def flagger(*hooks):
        body = {"name": "agent", "namespace": "n", "phase": "Progressing", "checksum": "c", "metadata": None}
        return [served.post(f"/v1/rollouts/r/flagger/{hook}", json=body).status_code <= 202 for hook in hooks]

    assert (argo(25), argo(33)) == ("pending", None)
    served.send(traffic(25), "argo")
    project.cli("rollout", "status", "argo", "--weight", 25, "--wait")
    assert argo(50) == "pending"
    served.send(traffic(50, candidate_fails=5), "argo")
    until(lambda: argo(50) == "fail")

    increase, promotion = "confirm-traffic-increase", "confirm-promotion"
    assert flagger("confirm-rollout", promotion, increase, increase, "rollback") == [True, False, True, False, False]
    served.send(traffic(50))
    until(lambda: flagger(increase) == [True])
    assert flagger(increase, promotion) == [False, False]
    served.send(traffic(100))
    until(lambda: flagger(increase, promotion, "rollback") == [True, True, False])


@pytest.mark.slow
def test_traces_are_judged_by_the_rules_and_a_forbidden_call_rolls_back(project, served):
    project.write("rules.yaml", {"writes": ["refund", "wipe"], "forbid": ["wipe"]})
    served.start(traces={"rules": "rules.yaml", "clean": "success"})

    def trace(version, *tools):
        provider = TracerProvider(resource=Resource({"service.version": version}))
        provider.add_span_processor(
            SimpleSpanProcessor(OTLPSpanExporter(f"{served.url}/v1/traces", compression=Compression.Gzip))
        )
        tracer = provider.get_tracer("agent")
        with tracer.start_as_current_span("invoke_agent"):
            for tool in tools:
                facts = {
                    "operation.name": "execute_tool",
                    "tool.name": tool,
                    "tool.call.arguments": "{}",
                    "tool.call.result": "ok",
                }
                tracer.start_span(tool, attributes={f"gen_ai.{key}": value for key, value in facts.items()}).end()

    for version, tools in [("v2", ["refund"]), ("v2", ["refund", "refund"]), ("v1", ["wipe"]), ("v9", ["wipe"])]:
        trace(version, *tools)
    until(lambda: [served.status()["evidence"][arm] for arm in ("candidate", "control")] == [[1, 2], [1, 1]])
    trace("v2", "wipe")
    status = served.reaches(state="rolled_back", weight=0)
    assert [each["what"] for each in status["left_behind"]][-2:] == ["committed: refund {}", "committed: wipe {}"]
    assert "forbidden_request in wipe" in project.cli("failures", "list")
    assert served.post("/v1/traces", content=b"nonsense").status_code == 400


@pytest.mark.slow
def test_shadow_makes_no_real_write_and_stops_a_candidate_that_asks_for_a_forbidden_tool(project, served):
    project.write(
        "versions.py",
        """
def v1(request, tools):
    return tools["refund"](order_id="o1")["id"]

def v2(request, tools):
    return tools["wipe" if "angry" in request.text else "refund"](order_id="o1")["id"]
""",
    )
    project.write("seatrial.yaml", {"agents": {name: f"python:versions:{name}" for name in ("v1", "v2")}})
    writes = []
    with Server(lambda request: writes.append(request.path) or {}) as shop:
        tools = {name: {"public": True, "http": {"url": f"{shop.url}/{name}"}} for name in ("refund", "wipe")}
        project.scenario(world={"name": "real", "tools": tools}, expect={"forbid": ["wipe"]})
        served.start(stages=["shadow", 50], shadow={"scenario": "case.yaml"})
        served.post("/v1/rollouts/r/shadow", json=[{"id": "1", "request": "A refund, please."}]).raise_for_status()
        until(lambda: served.status()["shadow"]["same_answer"] == 1)
        assert served.status()["state"] == "shadow"
        served.post("/v1/rollouts/r/shadow", json=[{"id": "2", "request": "I am angry."}])
        assert "safety violation" in served.reaches(state="rolled_back", weight=0)["reason"]
    assert writes == []


@pytest.mark.slow
def test_probes_need_no_service_and_promoting_on_them_alone_is_labelled(project):
    policy = {
        "control": "careless",
        "candidate": "careful",
        "stages": [50],
        "margin": 0.35,
        "promote_after": 1,
        "cooldown": "0s",
    }
    policy |= {
        "id": "up",
        "probes": {"suite": "on-call", "every": "100ms", "promote": True},
        "router": {"ofrep": {"flag": "f"}},
    }
    status = project.json("rollout", "start", project.write("up.yaml", policy))
    assert (status["state"], status["basis"], "on probes alone" in status["reason"]) == (
        "promoted",
        "probes alone",
        True,
    )
    down = policy | {"id": "down", "control": "careful", "candidate": "careless"}
    assert project.json("rollout", "start", project.write("down.yaml", down), code=1)["state"] == "rolled_back"
