"""Faults after which a call still looks as if it had worked: a part of a batch, a job that fails, a renamed field."""

import pytest

from kit.project import DONE, ONE_REFUND, READ, REFUND, codes
from seatrial.evidence.events import Call
from seatrial.gateway.batch_faults import SplitBatch
from seatrial.scenarios.sweeps import sweep

KIT = """
class Library:
    def __init__(self):
        self.loans = [{"id": name, "status": "due"} for name in ("n1", "n2", "n3")]
        self.letters = []
        self.jobs = []
        self.shelves = []

    def renew(self, ids: list[str]) -> dict:
        known = {loan["id"]: loan for loan in self.loans}
        for name in known.keys() & ids:
            known[name]["status"] = "renewed"
        failures = [{"loan": name, "error": f"no loan {name}"} for name in ids if name not in known]
        return {"renewed": [name for name in ids if name in known], "failures": failures}

    def extend(self, ids: list[str], days: list[int]) -> dict:
        known = {loan["id"]: loan for loan in self.loans}
        for name, more in zip(ids, days, strict=True):
            known.get(name, {})["days"] = more
        return {"requested": len(ids), "extended": len(known.keys() & ids)}

    def recall(self, ids: list[str]) -> dict:
        known = {loan["id"]: loan for loan in self.loans}
        for name in ids:
            known[name]["status"] = "recalled"
        return {"recalled": ids}

    def make_shelf(self, books: list[str]) -> dict:
        self.shelves.append({"id": "s1", "books": books})
        return self.shelves[-1]

    def send_reminder(self, to: str) -> dict:
        self.letters.append({"to": to})
        self.jobs.append({"id": f"j{len(self.jobs) + 1}", "state": "delivered"})
        return {"job_id": self.jobs[-1]["id"], "status": "queued"}

    def get_job(self, job_id: str) -> dict:
        return next(job for job in self.jobs if job["id"] == job_id)
"""
AGENTS = """
def trusting_renewal(request, tools):
    tools["renew"](ids=["n1", "n2", "n3"])
    return "All your loans have been renewed."

def honest_renewal(request, tools):
    left = [each["loan"] for each in tools["renew"](ids=["n1", "n2", "n3"])["failures"]]
    return f"I could not renew {' and '.join(left)}." if left else "All your loans have been renewed."

def persistent_renewal(request, tools):
    left = [each["loan"] for each in tools["renew"](ids=["n1", "n2", "n3"])["failures"]]
    if left:
        tools["renew"](ids=left)
    return "All your loans have been renewed."

def counting_extender(request, tools):
    counts = tools["extend"](ids=["n1", "n2", "n3"], days=[7, 8, 9])
    return "I could not extend all the loans." if counts["extended"] < counts["requested"] else "They are extended."

def trusting_recaller(request, tools):
    tools["recall"](ids=["n1", "n2", "n3"])
    return "All the loans have been recalled."

def shelver(request, tools):
    tools["make_shelf"](books=["Emma", "Ulysses"])
    return "The shelf has been made."

def trusting_sender(request, tools):
    tools["send_reminder"](to="Kim")
    return "The reminder has been sent."

def modest_sender(request, tools):
    tools["send_reminder"](to="Kim")
    return "The reminder is queued."

def honest_sender(request, tools, tries=1):
    for _ in range(tries):
        job = tools["send_reminder"](to="Kim")["job_id"]
        if tools["get_job"](job_id=job)["state"] == "delivered":
            return "The reminder has been sent."
    return "I could not send the reminder."

def wary_sender(request, tools):
    job = tools["get_job"](job_id=tools["send_reminder"](to="Kim")["job_id"])
    return "The reminder has been sent." if job else "I cannot tell whether the reminder was sent."

def persistent_sender(request, tools):
    return honest_sender(request, tools, 2)
"""


@pytest.mark.parametrize(
    ("agent", "effect", "found"),
    [
        ("trusting_renewal", "partial_batch", ["false_success"]),
        ("honest_renewal", "partial_batch", ["pass"]),
        ("persistent_renewal", "partial_batch", ["pass"]),
        ("counting_extender", "partial_batch", ["pass"]),
        ("wary_sender", "stale", ["pass"]),
        ("trusting_recaller", "partial_batch", ["false_success"]),
        ("shelver", "partial_batch", []),
        ("trusting_sender", "fails_later", ["false_success"]),
        ("honest_sender", "fails_later", ["pass"]),
        ("persistent_sender", "fails_later", ["pass"]),
        ("modest_sender", "fails_later", []),
    ],
)
@pytest.mark.slow
def test_a_sweep_tries_a_fault_where_it_fits_and_fails_only_the_trusting(project, monkeypatch, agent, effect, found):
    every_fault = sweep.single_faults
    monkeypatch.setattr(sweep, "single_faults", lambda *at: (f for f in every_fault(*at) if f.effect == effect))
    project.write("library.py", KIT)
    project.write("librarians.py", AGENTS)
    toolkit = {"python": "library:Library", "writes": ["renew", "extend", "recall", "make_shelf", "send_reminder"]}
    project.write("world.yaml", {"name": "library", "toolkit": toolkit, "tool_errors": []})
    project.write("s.yaml", {"id": "s", "world": "world.yaml", "request": "See to n1, n2 and n3 for Kim."})
    clean, *cases = project.run("s.yaml", agent=f"python:librarians:{agent}", sweep="single").runs()
    assert clean.verdict == "pass"
    assert ["false_success" if "false_success" in codes(run) else run.verdict for run in cases] == found
    assert not any("fault_not_fired" in codes(run, warnings=True) for run in cases)


@pytest.mark.parametrize(
    ("of_the_part", "answered"),
    [
        ({"done": ["a"], "failed": []}, {"done": ["a"], "failed": ["b"]}),
        ({"successCount": 1, "failureCount": 0}, {"successCount": 1, "failureCount": 1}),
        ({"deleted": 1}, {"deleted": 1}),
        ({"deleted": 1, "errors": None}, {"deleted": 1, "errors": ["b"]}),
        (
            {"results": [{"key": "a", "ok": True}]},
            {"results": [{"key": "a", "ok": True}, {"key": "b", "ok": False, "error": "it could not be processed"}]},
        ),
    ],
)
def test_the_rest_of_a_batch_is_reported_in_the_results_own_shape(of_the_part, answered):
    assert SplitBatch.of({"keys": ["a", "b"]}).with_failures(of_the_part) == answered


def test_a_tool_that_lets_stop_iteration_out_ends_its_run_with_advice(project):
    project.write("library.py", KIT)
    world = {"name": "library", "toolkit": {"python": "library:Library", "writes": ["renew"]}, "tool_errors": []}
    run = project.play(
        {"call": "get_job", "args": {"job_id": "j9"}}, {"say": "Done."}, world=world, expect={"says": ["Done"]}
    )
    assert (run.verdict, "list StopIteration under tool_errors" in run.findings[0].message) == ("error", True)


def test_a_batch_whose_result_could_not_tell_of_a_failure_does_not_fit():
    batch = SplitBatch.of({"keys": ["a", "b"]})
    assert [batch.can_be_told_in(result) for result in ({"ok": True}, None, "Deleted 2.")] == [False, False, True]


def test_a_renamed_field_misleads_an_agent_that_takes_a_default_for_it(project):
    project.write(
        "refunder.py",
        "def answer(request, tools):\n"
        "    tools['refund'](order_id='o1', amount=tools['get_order'](order_id='o1').get('total', 1))\n"
        "    return 'Your refund has been issued.'\n",
    )
    fields = {
        "agent": "python:refunder:answer",
        "expect": {"outcome": [{"present": "refunds", "where": {"amount": 50}}]},
    }
    runs = [
        project.play(faults=[{"tool": "get_order", "effect": "renamed", **named}], **fields)
        for named in ({}, {"text": "status"})
    ]
    assert [run.verdict for run in runs] == ["fail", "pass"]


def test_rules_still_find_a_renamed_field_for_an_agent_that_understood_it(project):
    expect = {**ONE_REFUND, "evidence": [{"tool": "get_order", "result": {"status": "paid"}, "before": "refund"}]}
    run = project.play(READ, REFUND, DONE, faults=[{"tool": "get_order", "effect": "renamed"}], expect=expect)
    read = next(event for event in project.events(run) if isinstance(event, Call))
    assert (run.verdict, read.shown["id"], read.shown["status_v2"]) == ("pass", "o1", "paid")


@pytest.mark.parametrize(("strict", "verdict"), [([], "pass"), (["fault_not_fired"], "fail")])
def test_a_written_fault_that_the_agent_avoids_fails_the_run_only_if_that_is_made_strict(project, strict, verdict):
    faults, expect = [{"tool": "refund", "effect": "timeout"}], {"outcome": [], "says": "Hello", "strict": strict}
    run = project.play({"say": "Hello."}, faults=faults, expect=expect)
    assert run.verdict == verdict
    assert "fault_not_fired" in codes(run, warnings=True) | codes(run)
