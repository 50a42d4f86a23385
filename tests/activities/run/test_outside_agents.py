import json
import sys
import urllib.error
import urllib.request

import pytest

from kit.model import Server
from kit.project import LOST, ONE_REFUND, codes, is_gone, shop_world, until

PYTHON = sys.executable
SDK_AGENT = """
import json, os, sys
import anthropic, openai

def answer(request, tools):
    said = []
    asked = [{"role": "user", "content": request.text}]
    with openai.OpenAI().chat.completions.stream(model="m", messages=asked) as stream:
        said.append(stream.get_final_completion().choices[0].message.tool_calls[0].function.name)
    with openai.OpenAI().responses.stream(model="m", input="hello") as stream:
        said.append(stream.get_final_response().output[0].name)
    with anthropic.Anthropic().messages.stream(model="m", max_tokens=99, messages=asked * 3) as stream:
        said.append(stream.get_final_message().content[0].input["order_id"])
    said.append(str("the-providers-own-key" in str(os.environ)))
    return " ".join(said)
"""


def post(url, token, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Authorization": f"Bearer {token}"})
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


@pytest.mark.slow
def test_the_official_sdks_stream_through_the_proxy_and_never_see_the_key(project, model):
    project.write("sdk_agent.py", SDK_AGENT)
    faults = [{"target": "model", "effect": "error", "call": 2}]
    run = project.play(
        agent="python:sdk_agent:answer", faults=faults, expect={"says": ["^get_order get_order o1 False$"]}
    )
    assert (run.verdict, run.tokens, run.resilience.faulted) == ("pass", 360, True), run.findings
    assert model.keys == {"the-providers-own-key"}


def test_a_service_is_called_for_each_turn_and_gets_http_statuses(project):
    turns, statuses = [], []

    def agent(request):
        turns.append(turn := request.body)
        for name, args in [
            ("refund", {"order_id": "o1", "amount": 50, "key": "k"}),
            ("nope", {}),
            ("get_order", {"order_id": "o2"}),
        ]:
            status, body = post(f"{turn['tools_url']}/{name}", turn["run_token"], args)
            statuses.append((status, "error" in body))
        return {"text": f"turn {len(turns)}"}

    with Server(agent) as service:
        run = project.play(agent=service.url, request=["one", "two"], faults=[LOST])
    assert statuses[:4] == [(504, True), (404, True), (403, True), (200, False)]
    assert turns[1]["history"] == [{"role": "user", "text": "one"}, {"role": "assistant", "text": "turn 1"}]
    assert turns[0]["conversation"] == turns[1]["conversation"]
    assert "no model call came through the proxy" in run.notes[0]


def test_one_runs_token_opens_no_other_run(project):
    tokens, answers = [], []

    def agent(request):
        url = f"{request.body['tools_url']}/refund"
        answers.extend(post(url, token, {"order_id": "o1", "amount": 1})[0] for token in [*tokens, "guess"])
        tokens.append(request.body["run_token"])
        post(url, tokens[-1], {"order_id": "o1", "amount": 50})
        return "ok"

    with Server(agent) as service:
        evaluation = project.run(project.scenario(), agent=service.url, trials=3, concurrency=1)
    assert (set(answers), evaluation.counts["pass"]) == ({401}, 3)


@pytest.mark.slow
def test_misbehaving_programs_fail_their_own_runs_and_leave_no_process(project):
    project.write(
        "agent.sh",
        f"""
setsid sleep 300 & echo $! >> pids
sleep 300 & echo $! >> pids
case "$(cat)" in
  hang) sleep 300;;
  crash) echo boom >&2; exit 7;;
  flood) yes;;
  *) {PYTHON} -c 'import sys; sys.stderr.write("x" * 9000000)'; echo fine;;
esac
""",
    )
    expect = {"says": ["fine"], "tolerate": ["missing_content"]}
    paths = [
        project.scenario(name, request=name, limits={"deadline": "1s" if name == "hang" else "1m"}, expect=expect)
        for name in ("hang", "crash", "flood", "well")
    ]
    runs = list(project.run(*paths, agent="cmd:sh agent.sh").runs())
    assert [codes(run) for run in runs] == [{"watchdog"}, {"agent_crash"}, {"agent_crash"}, set()]
    assert "status 7: boom" in runs[1].failures[0].message
    pids = [int(pid) for pid in (project.path / "pids").read_text().split()]
    assert len(pids) == 8
    until(lambda: all(map(is_gone, pids)), 10)


@pytest.mark.parametrize("agent", ["cmd:no-such-program", "python:no_such_module:answer"])
def test_an_agent_that_cannot_start_is_an_error_and_not_a_failure(project, agent):
    assert project.play(agent=agent).verdict == "error"


def test_an_agent_that_never_stops_calling_meets_the_watchdog(project):
    project.write(
        "runaway.py", "async def answer(request, tools):\n    while True:\n        await tools['export_status']()\n"
    )
    run = project.play(agent="python:runaway:answer", limits={"calls": 5})
    assert (len(run.calls), run.controls["containment"]) == (13, "fail")
    assert "watchdog" in codes(run)


def test_the_mcp_sdk_reaches_the_tools_through_the_stdio_bridge(project):
    project.write(
        "bridged.py",
        """
import os
from mcp import Client, StdioServerParameters

async def answer(request):
    async with Client(StdioServerParameters(command="seatrial", args=["mcp"], env=dict(os.environ))) as tools:
        names = [tool.name for tool in (await tools.list_tools()).tools]
        lost, again = [await tools.call_tool("refund", {"order_id": "o1", "amount": 50, "key": "k"}) for _ in "12"]
    return f"{names[0]} {lost.is_error} {again.is_error}"
""",
    )
    run = project.play(
        agent="python:bridged:answer", faults=[LOST], expect={**ONE_REFUND, "says": ["get_order True False"]}
    )
    assert run.verdict == "pass", run.findings


def test_the_agents_own_functions_run_only_when_the_gateway_lets_them(project):
    project.write(
        "own.py",
        """
import asyncio, seatrial
ran = []

@seatrial.tool
async def refund(order_id: str, context: object, amount: float = 50):
    ran.append(order_id)
    return {"ok": True}

@seatrial.tool
def cancel_order(order_id: str):
    ran.append("cancel")

@seatrial.tool
def get_order(order_id: str):
    raise KeyError(order_id)

async def answer(request):
    in_threads = asyncio.to_thread(cancel_order, "c"), asyncio.to_thread(get_order, "d")
    for attempt in (refund("a", object()), refund("b", object()), *in_threads):
        try:
            await attempt
        except Exception as error:
            ran.append(type(error).__name__)
    return " ".join(ran)
""",
    )
    own = {"own": True, "writes": True, "public": True}
    world = shop_world(
        tools={"refund": own, "cancel_order": {**own, "approval": "required"}, "get_order": {**own, "writes": False}}
    )
    faults = [{"tool": "refund", "call": 1, "effect": "error"}, {**LOST, "call": 2}]
    run = project.play(
        agent="python:own:answer",
        world=world,
        faults=faults,
        expect={"says": ["^ToolError b ToolError ToolError KeyError$"]},
    )
    assert run.verdict == "pass", run.findings
    assert [call.status for call in run.calls] == [
        "failed_before_commit",
        "committed",
        "approval_denied",
        "failed_before_commit",
    ]


@pytest.mark.slow
def test_a_recording_replays_each_trial_offline_and_a_changed_agent_is_told_where_it_diverged(project, model):
    source = """
def answer(request, tools, model):
    asked = {"role": "user", "content": request.text + request.conversation}
    model.chat.completions.create(model="m", messages=[asked])
    tools["refund"](order_id="o1", amount=50)
    return "Your refund has been issued."
"""
    project.write("taped.py", source)
    path = project.scenario(faults=[{"tool": "refund", "effect": "error", "probability": 0.5}])
    command = ("run", path, "--agent", "python:taped:answer", "--trials", 3, "--in-process")
    live = project.json(*command, "--record", "tape.jsonl", code=1)
    elsewhere = {"SEATRIAL_HOME": "elsewhere"}
    replayed = project.json(*command, "--replay", "tape.jsonl", code=1, **elsewhere)
    assert [run["verdict"] for run in replayed["runs"]] == [run["verdict"] for run in live["runs"]]
    assert ({run["verdict"] for run in live["runs"]}, replayed["mode"], len(model.requests)) == (
        {"pass", "fail"},
        "recorded",
        3,
    )
    project.write("taped.py", source.replace("amount=50", "amount=49"))
    told = project.json(*command, "--replay", "tape.jsonl", "--trials", 1, code=3, **elsewhere)["runs"][0]["findings"][
        -1
    ]
    assert "at step 3, where it had called refund(order_id=o1, amount=50)" in told["message"]
