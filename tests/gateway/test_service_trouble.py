"""What goes wrong between Seatrial and a real tool is neither proof that nothing was done nor the agent's failure."""

import sys

import pytest

from kit.mcp_server import mcp_server
from kit.model import Server
from kit.project import DONE, REFUND, ruled

CLAIM = {"claims": [{"says": "has been issued", "needs": {"call": "refund"}}]}
UNKNOWN, BROKEN = ("indeterminate", {"commit_unknown"}), ("error", {"harness_error"})
EXITS = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop")
@server.tool()
def refund(order_id: str, amount: int) -> str:
    os._exit(1)
server.run()
"""


def world(tool, **fields):
    return {"name": "real", "tools": {"refund": {"public": True, "writes": True, **tool}}, **fields}


def error(code, message):
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}


TROUBLES = {
    "half an emoji": ({"result": {"content": [{"type": "text", "text": "refunded \ud83d"}]}}, UNKNOWN),
    "no result's shape": ({"result": {"content": "refunded"}}, UNKNOWN),
    "a page": ((200, "refunded", {"content-type": "text/html"}), UNKNOWN),
    "a bare 202": ((202, None, {}), UNKNOWN),
    "a redirect": ((303, None, {"location": "/done"}), UNKNOWN),
    "a hang-up": (None, UNKNOWN),
    "a bad output": ({"error": {"code": -32602, "message": "Invalid structured content for tool refund"}}, UNKNOWN),
    "a rate limit": ((429, {}, {}), ("pass", set())),
    "an expired session": ((404, {}, {}), BROKEN),
    "an unknown session": ((400, error(-32000, "No valid session ID"), {}), BROKEN),
    "an expired token": ((401, {}, {}), BROKEN),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_retry_after_trouble_with_an_mcp_server(project, trouble):
    first, ruling = TROUBLES[trouble]
    with mcp_server(first) as service:
        real = world({"mcp": "shop"}, servers={"shop": {"url": service.url}})
        assert ruled(project.play(REFUND, REFUND, DONE, world=real, expect=CLAIM)) == ruling


def test_a_result_that_breaks_its_output_schema_is_still_the_result(project):
    schema = {"type": "object", "required": ["amount"]}
    with mcp_server({"result": {"content": [], "structuredContent": {"id": "r1"}}}, outputSchema=schema) as service:
        real = world({"mcp": "shop"}, servers={"shop": {"url": service.url}})
        run = project.play(REFUND, DONE, world=real, expect=CLAIM)
    assert (run.verdict, run.calls[0].status) == ("pass", "committed")


def test_an_mcp_server_that_hangs_up_at_the_start_is_reported_by_the_cause(project):
    with Server(lambda request: None) as service:
        real = world({"mcp": "shop"}, servers={"shop": {"url": service.url}})
        run = project.play(REFUND, DONE, world=real, expect=CLAIM)
    assert ruled(run) == BROKEN
    assert "did not start: HTTP request failed" in run.failures[0].message


@pytest.mark.slow
def test_an_mcp_server_that_has_exited_ends_the_run(project):
    real = world({"mcp": "shop"}, servers={"shop": {"command": f"{sys.executable} {project.write('exits.py', EXITS)}"}})
    run = project.play(REFUND, REFUND, DONE, world=real, expect=CLAIM)
    assert (run.verdict, [call.status for call in run.calls]) == ("error", ["commit_unknown"])


@pytest.mark.parametrize(("token", "verdict"), [("${SHOP_TOKEN}", "error"), ("$args.order_id", "fail")])
def test_a_401_is_the_agents_trouble_only_if_it_chose_the_credentials(project, monkeypatch, token, verdict):
    monkeypatch.setenv("SHOP_TOKEN", "stale-token")
    with Server(lambda request: (401, {}, {})) as service:
        real = world({"http": {"url": service.url, "headers": {"authorization": token}}})
        assert project.play(REFUND, DONE, world=real, expect=CLAIM).verdict == verdict


@pytest.mark.parametrize(("status", "fate"), [(422, "failed_before_commit"), (200, "commit_unknown")])
def test_a_body_that_cannot_be_read_leaves_only_a_refusal_certain(project, status, fate):
    with Server(lambda request: (status, {}, {"content-encoding": "gzip"})) as service:
        run = project.play(REFUND, DONE, world=world({"http": {"url": service.url}}), expect=CLAIM)
    assert run.calls[0].status == fate
