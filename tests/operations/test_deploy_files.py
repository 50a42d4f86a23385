"""The files under deploy, played against the real service by stand-ins for Argo Rollouts and Flagger."""

import re
from urllib.parse import urlsplit

import httpx2
import pytest
import yaml

from kit.project import ROOT, until
from kit.routes import Route, route_traffic
from kit.service import Served, traffic

DEPLOY = ROOT / "deploy"
*OTHERS, ARGO = yaml.safe_load_all((DEPLOY / "controllers/argo.yaml").read_text())
METRICS = {each["metadata"]["name"]: each["spec"]["metrics"][0] for each in OTHERS if "metrics" in each["spec"]}
STRATEGY = ARGO["spec"]["strategy"]["canary"]
ROLLOUT = ARGO["metadata"]["labels"]["seatrial-rollout"]
WEIGHTS = [step["setWeight"] for step in STRATEGY["steps"][::2]]
STEPS = {weight: step["analysis"] for weight, step in zip(WEIGHTS, STRATEGY["steps"][1::2], strict=True)}
*_, CANARY = yaml.safe_load_all((DEPLOY / "controllers/flagger.yaml").read_text())
HOOKS = {hook["type"]: hook for hook in CANARY["spec"]["analysis"]["webhooks"]}
VIOLATION = {"id": "bad", "arm": "candidate", "success": False, "safety_violation": True}


@pytest.fixture
def guarded(project):
    served = Served(project, SEATRIAL_TOKEN="operator", SEATRIAL_OUTCOME_TOKEN=HOOKS["rollback"]["metadata"]["token"])
    with served.http:
        yield served


def resolved(text, analysis, revision):
    sources = {
        "{'podTemplateHashValue': 'Latest'}": revision,
        str({"fieldRef": {"fieldPath": "metadata.labels['seatrial-rollout']"}}): ROLLOUT,
    }
    args = {arg["name"]: arg.get("value") or sources[str(arg["valueFrom"])] for arg in analysis["args"]}
    return re.sub(r"{{args\.(\w+)}}", lambda found: (args | {"token": "operator"})[found[1]], text)


def measured(served, analysis, revision="a"):
    """Takes one measurement as Argo's web provider does, and says what it makes of the analysis."""
    metric = METRICS[analysis["templates"][0]["templateName"]]
    is_a_step = analysis is not STRATEGY["analysis"]
    assert not is_a_step or "interval" not in metric or metric.get("count"), "Argo refuses a step with no end"
    web = metric["provider"]["web"]
    reply = httpx2.request(
        web["method"],
        served.url + urlsplit(resolved(web["url"], analysis, revision)).path,
        headers={header["key"]: resolved(header["value"], analysis, revision) for header in web["headers"]},
        content=resolved(web["body"], analysis, revision),
    )
    condition = f'result == "{reply.raise_for_status().json()[web["jsonPath"].strip("{$.}")]}"'
    if "successCondition" in metric:
        succeeded = metric["successCondition"] == condition
    else:
        succeeded = metric["failureCondition"] != condition
    if succeeded:
        return "successful" if metric.get("consecutiveSuccessLimit") == 1 else "running"
    return "running" if metric.get("failureLimit") == -1 else "failed"


@pytest.mark.slow
def test_argo_goes_through_its_steps_and_the_next_revision_cannot_use_their_verdict(guarded):
    guarded.start(id=ROLLOUT, stages=WEIGHTS, router={"external": "argo"})
    for weight, step in STEPS.items():
        assert (measured(guarded, STRATEGY["analysis"]), measured(guarded, step)) == ("running", "running")
        guarded.send(traffic(weight, 30_000 // weight), ROLLOUT)
        until(lambda step=step: measured(guarded, step) == "successful")
    assert guarded.status(ROLLOUT)["state"] == "promoted"
    assert (measured(guarded, STRATEGY["analysis"], "b"), measured(guarded, STEPS[5], "b")) == ("failed", "running")


@pytest.mark.slow
def test_a_violation_fails_argos_background_analysis_and_its_job(project, guarded):
    guarded.start(id=ROLLOUT, stages=WEIGHTS, router={"external": "argo"})
    assert (measured(guarded, STRATEGY["analysis"]), measured(guarded, STEPS[5])) == ("running", "running")
    guarded.send([VIOLATION], ROLLOUT)
    assert (measured(guarded, STRATEGY["analysis"]), measured(guarded, STEPS[5])) == ("failed", "running")
    [container] = METRICS["seatrial-job"]["provider"]["job"]["spec"]["template"]["spec"]["containers"]
    assert [variable["name"] for variable in container["env"]] == ["SEATRIAL_SERVER", "SEATRIAL_TOKEN"]
    pod = {"SEATRIAL_SERVER": guarded.url, "SEATRIAL_TOKEN": "operator", "SEATRIAL_HOME": "/dev/null/read-only"}
    args = (resolved(arg, STEPS[5], "a") for arg in container["args"])
    assert "safety violation" in project.cli(*args, code=1, **pod)


class Flagger:
    """Its checksum is of the revision that it last began to analyse, and not of one that still waits for a yes."""

    WEIGHTS = CANARY["spec"]["analysis"]["stepWeights"]

    def __init__(self, served):
        self.served, self.phase, self.checksum = served, "Initialized", "first"

    def says_yes(self, kind):
        told = {"phase": self.phase, "checksum": self.checksum, "metadata": HOOKS[kind]["metadata"]}
        url = self.served.url + urlsplit(HOOKS[kind]["url"]).path
        return httpx2.post(url, json=CANARY["metadata"] | told).status_code <= 202

    def begins(self, revision):
        if not self.says_yes("confirm-rollout"):
            self.phase = "Waiting"
            return False
        self.phase, self.checksum = "Progressing", revision
        return True

    def ends(self, phase):
        self.phase = phase
        self.says_yes("post-rollout")

    def start_rollout(self, name, candidate=None):
        router = {"external": {"controller": "flagger", "canary": "{namespace}/{name}".format(**CANARY["metadata"])}}
        self.served.start(id=name, candidate=candidate or name, stages=self.WEIGHTS, router=router)


@pytest.mark.slow
def test_flaggers_hooks_serve_one_release_after_another_without_an_edit(guarded):
    flagger = Flagger(guarded)
    assert not flagger.begins("a")
    flagger.start_rollout("first")
    assert flagger.begins("a")
    for weight in flagger.WEIGHTS:
        until(lambda: flagger.says_yes("confirm-traffic-increase"))
        assert not flagger.says_yes("confirm-promotion")
        guarded.send(traffic(weight, 30_000 // weight), "first")
    until(lambda: flagger.says_yes("confirm-promotion"))
    flagger.ends("Succeeded")
    assert not flagger.begins("b")
    flagger.start_rollout("second")
    assert flagger.begins("b")
    assert (flagger.says_yes("confirm-traffic-increase"), flagger.says_yes("rollback")) == (True, False)
    guarded.send([VIOLATION], "second")
    assert flagger.says_yes("rollback")
    flagger.ends("Failed")

    flagger.start_rollout("third")
    assert flagger.begins("b")
    assert (flagger.says_yes("confirm-traffic-increase"), flagger.says_yes("rollback")) == (False, True)
    flagger.ends("Failed")
    assert flagger.begins("c")
    assert flagger.says_yes("confirm-traffic-increase")


@pytest.mark.slow
def test_flagger_can_release_a_revision_again_after_an_abort_and_then_the_next(guarded):
    flagger = Flagger(guarded)
    for name, revision in (("first", "b"), ("second", "b"), ("third", "c")):
        assert not flagger.begins(revision)
        flagger.start_rollout(name, candidate=revision)
        assert flagger.begins(revision)
        assert (flagger.says_yes("rollback"), flagger.says_yes("confirm-traffic-increase")) == (False, True)
        guarded.post(f"/v1/rollouts/{name}/abort").raise_for_status()
        assert flagger.says_yes("rollback")
        flagger.ends("Failed")


@pytest.mark.slow
def test_flagger_takes_one_release_of_a_route_after_another(project, guarded, versions):
    flagger = Flagger(guarded)
    router = {"external": {"controller": "flagger", "canary": "{namespace}/{name}".format(**CANARY["metadata"])}}
    route = Route(project, versions, {"router": router, "stages": flagger.WEIGHTS})
    for live, candidate in (("v1", "v2"), ("v2", "v3")):
        assert not flagger.begins(candidate)
        project.cli("release", route.file, "--candidate", candidate, "--control", live, "--detach")
        until(lambda candidate=candidate: flagger.begins(candidate))
        for weight in flagger.WEIGHTS:
            until(lambda: flagger.says_yes("confirm-traffic-increase"))
            route.send(*route_traffic(live, candidate, weight, 30_000 // weight))
        until(lambda: flagger.says_yes("confirm-promotion"))
        flagger.ends("Succeeded")
        assert route.status.live == candidate
    assert "go back to v2 there" in project.cli("route", "undo", "support", code=2)


@pytest.mark.slow
def test_the_alert_rules_read_series_that_the_service_exports(served):
    served.start()
    served.send([{"id": "1", "arm": "candidate", "success": True, "version": "v9"}])
    exported = served.get("/metrics").text
    names = set(re.findall(r"seatrial_\w+", (DEPLOY / "monitoring/alerts.yaml").read_text()))
    assert names <= set(re.findall(r"# TYPE (\w+)", exported))
    assert 'seatrial_rollout_alerting{rollout="r"} 1.0' in exported
