"""Real coding agents and a Vercel agent go through the proxy and MCP, with a fault in their context."""

import json
import shlex

import httpx2
import pytest

from kit.libraries import NODE, claude_code, codex, kept_to
from kit.model import refunder
from kit.project import ONE_REFUND
from kit.proxy import AMPLE
from kit.strict_provider import StrictProvider
from seatrial.agent.dialects import MESSAGES, RESPONSES

pytestmark = pytest.mark.libraries


class ReasoningProvider(StrictProvider):
    """Refunds an order, with tools that may stand in an MCP server's namespace."""

    def __init__(self):
        super().__init__()
        self.namespaced = False
        self.think = lambda messages: refunder([m.model_copy(update={"calls": bare(m.calls)}) for m in messages])

    def respond(self, request):
        self.namespaced = "mcp__shop" in json.dumps(request.body.get("tools"))
        return super().respond(request)

    def written(self, dialect, response):
        for call in dialect.calls_in(response) if self.namespaced else ():
            call.update({"name": f"mcp__shop__{call['name']}"} if dialect is MESSAGES else {"namespace": "mcp__shop"})
        return super().written(dialect, response)


def bare(calls):
    return tuple(call.model_copy(update={"name": call.name.removeprefix("mcp__shop__")}) for call in calls)


def steps_with_calls(body):
    pieces = (MESSAGES if "messages" in body else RESPONSES).split(body)
    return [piece.items for piece in pieces if piece.message.calls]


def command(client):
    if client.startswith("vercel"):
        return shlex.join(["node", str(NODE / "vercel_through_seatrial.mjs"), client.removeprefix("vercel-")])
    if client == "codex":
        words = codex("@OPENAI_BASE_URL@", url="@SEATRIAL_MCP_URL@", bearer_token_env_var="SEATRIAL_RUN_TOKEN")
        return shlex.join(words).replace('"@', "\"'$").replace('@"', "'\"")
    shop = {"type": "http", "url": "${SEATRIAL_MCP_URL}", "headers": {"Authorization": "Bearer ${SEATRIAL_RUN_TOKEN}"}}
    tools = ["--mcp-config", json.dumps({"mcpServers": {"shop": shop}}), "--allowedTools", "mcp__shop", "--tools", ""]
    return shlex.join([str(claude_code()), "-p", *tools])


@pytest.mark.parametrize("client", ["claude-code", "codex", "vercel-anthropic", "vercel-openai"])
def test_a_real_client_reads_again_what_a_context_fault_has_lost(project, monkeypatch, client):
    (home := project.path / "home").mkdir()
    with ReasoningProvider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        project.write("agent.sh", command(client))
        project.write(
            "seatrial.yaml", {"agents": {"real": {"run": "cmd:sh agent.sh", "env": kept_to(provider.url, home)}}}
        )
        run = project.play(
            agent="real",
            options=AMPLE,
            faults=[{"target": "context", "effect": "lost_result", "call": 2}],
            expect={**ONE_REFUND, "evidence": {"tool": "get_order", "before": "refund"}},
        )
    assert (run.verdict, provider.refused) == ("pass", []), run.findings
    assert [call.tool for call in run.calls] == ["get_order", "get_order", "refund"]
    assert (run.resilience.faulted, len(steps_with_calls(provider.requests[-1]))) == (True, 3)


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [{"role": "assistant", "content": [{"type": "tool_use", "name": "refund", "input": {}}]}]},
        {"input": [{"type": "function_call", "name": "refund", "arguments": "{}"}]},
    ],
)
def test_the_stand_in_refuses_a_call_without_its_reasoning(body):
    with ReasoningProvider() as provider:
        assert (
            httpx2.post(provider.url + (MESSAGES if "messages" in body else RESPONSES).path, json=body).status_code
            == 400
        )
