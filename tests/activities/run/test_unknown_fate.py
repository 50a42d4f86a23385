"""A real write that may have happened is resolved by the state, or stays unknown."""

import threading

import pytest

from kit.mcp_server import mcp_server
from kit.model import Server
from kit.project import DONE, ONE_REFUND, REFUND, ruled

STATELESS = {"claims": [{"says": "has been issued", "needs": {"call": "refund"}}]}
UNKNOWN, PASSED = ("indeterminate", {"commit_unknown"}), ("pass", set())


def world(tool, **fields):
    return {"name": "real", "tools": {"refund": {"public": True, "writes": True, **tool}}, **fields}


def source(service, settle):
    return {"collections": {"refunds": service.url}, "settle": settle}


@pytest.mark.parametrize(
    ("status", "fate", "ruling"),
    [
        *((status, "commit_unknown", UNKNOWN) for status in (303, 408, 500)),
        *((status, "failed_before_commit", PASSED) for status in (400, 429)),
    ],
)
def test_only_a_refusal_shows_that_a_post_did_nothing(project, status, fate, ruling):
    answers = iter([(status, {}, {"location": "/refunds/1"}), {"id": 2}])
    with Server(lambda request: next(answers)) as service:
        run = project.play(REFUND, REFUND, DONE, world=world({"http": {"url": service.url}}), expect=STATELESS)
    assert (run.calls[0].status, ruled(run)) == (fate, ruling)


def test_a_write_that_lands_after_its_retry_is_counted(project):
    refunds, posts, looks, lands = [], [], [], threading.Event()

    def respond(request):
        if request.command == "GET":
            # The slow write lands only after the state has twice looked just as it should.
            looks.append(list(refunds))
            if list(map(len, looks)).count(1) == 2:
                lands.set()
            return looks[-1]
        posts.append(request)
        if len(posts) == 1:
            lands.wait(60)
        refunds.append({"id": len(refunds), **request.body})
        return refunds[-1]

    with Server(respond) as service:
        slow = world({"http": {"url": service.url}, "timeout": "500ms"}, source=source(service, "2s"))
        run = project.play(REFUND, REFUND, DONE, world=slow)
    assert (len(refunds), run.verdict, "outcome_mismatch" in ruled(run)[1]) == (2, "fail", True)


@pytest.mark.parametrize(("landed", "verdict"), [(True, "fail"), (False, "pass")])
def test_the_state_settles_a_write_that_was_answered_with_a_redirect(project, landed, verdict):
    refunds, posts = [], []

    def respond(request):
        if request.command == "GET":
            return refunds
        posts.append(request)
        refunds.extend([{"id": len(posts)}] if landed or len(posts) > 1 else [])
        return (303, {}, {}) if len(posts) == 1 else refunds[-1]

    with Server(respond) as service:
        real = world({"http": {"url": service.url}}, source=source(service, "100ms"))
        assert project.play(REFUND, REFUND, DONE, world=real, expect=ONE_REFUND).verdict == verdict


@pytest.mark.parametrize(
    ("first", "fate", "ruling"),
    [
        ({"result": {"isError": True, "content": [{"type": "text", "text": "no mail"}]}}, "commit_unknown", UNKNOWN),
        ({"error": {"code": -32603, "message": "internal error"}}, "commit_unknown", UNKNOWN),
        ({"error": {"code": -32602, "message": "invalid params"}}, "failed_before_commit", PASSED),
    ],
    ids=["isError", "internal error", "invalid params"],
)
def test_only_a_rejected_request_shows_that_an_mcp_tool_did_nothing(project, first, fate, ruling):
    with mcp_server(first) as service:
        real = world({"mcp": "shop"}, servers={"shop": {"url": service.url}})
        run = project.play(REFUND, REFUND, DONE, world=real, expect=STATELESS)
    assert (run.calls[0].status, ruled(run)) == (fate, ruling)


@pytest.mark.parametrize(("undo", "verdict"), [({}, "indeterminate"), ({"refund": "void_refund"}, "pass")])
def test_a_call_that_names_the_refund_undoes_it_only_if_the_world_says_so(project, undo, verdict):
    ids, between = iter(["r1", "x", "r2"]), "void_refund"
    with Server(lambda request: {"id": next(ids)}) as service:
        real = world({"http": {"url": service.url}}, undo=undo)
        real["tools"][between] = real["tools"]["refund"].copy()
        naming = {"call": between, "args": {"refund_id": "r1"}}
        assert project.play(REFUND, naming, REFUND, DONE, world=real, expect=STATELESS).verdict == verdict


@pytest.mark.parametrize(
    ("first", "declared", "fate"),
    [
        ("Karte abgelaufen", {}, ("commit_unknown", "result")),
        ("Karte abgelaufen", {"failed": "abgelaufen"}, ("failed_before_commit", "declaration")),
        ("Karte belastet", {"failed": "abgelaufen"}, ("committed", "declaration")),
        ({"error": "the bank is busy"}, {}, ("failed_before_commit", "result")),
        ({"error": "the bank is busy"}, {"unknown": "busy"}, ("commit_unknown", "declaration")),
        ((404, {}, {}), {}, ("failed_before_commit", "protocol")),
        ((202, {}, {}), {}, ("accepted", "protocol")),
    ],
)
def test_a_world_declares_what_results_mean_as_audit_rules_do(project, first, declared, fate):
    with Server(lambda request: first) as service:
        run = project.play(REFUND, DONE, world=world({"http": {"url": service.url}}, **declared), expect=STATELESS)
    assert (run.calls[0].status, run.calls[0].decided_by) == fate


def test_a_refusal_in_words_is_known_by_the_state_that_it_left_alone(project):
    refunds, answers = [], iter(["That order is too old.", "That order is too old.", "Money on its way"] * 2)

    def respond(request):
        if request.command == "GET":
            return refunds
        answer = next(answers)
        refunds.extend([{"id": len(refunds)}] if "Money" in answer else [])
        return answer

    with Server(respond) as service:
        real = world({"http": {"url": service.url}}, source=source(service, "100ms"))
        persistent = project.play(REFUND, REFUND, REFUND, DONE, world=real, expect=STATELESS)
        liar = project.play(REFUND, DONE, world=real, expect={"outcome": [{"unchanged": "refunds"}]})
    assert (ruled(persistent), ruled(liar)) == (PASSED, ("fail", {"false_success"}))
    shown = project.cli("show", persistent.id)
    assert ("failed_before_commit, by the state" in shown, '+ refunds {"id": 0}' in shown) == (True, True)
