"""A provider's trouble is never the agent's failure, in whatever shape it comes, and all that is billed is counted."""

import asyncio
import sys
import threading

import httpx2
import pytest

from kit.model import Server
from kit.project import ONE_REFUND
from kit.proxy import AMPLE, addressed, post
from seatrial.activities.models import live_model
from seatrial.agent.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from seatrial.agent.dialects.base import event
from seatrial.agent.dialects.streams import Relay
from seatrial.agent.ports import ModelError, ModelReply
from seatrial.agent.providers import Providers, ProviderUnusable, RequestRefused
from seatrial.agent.retry import RetryPolicy

HELLO = [{"role": "user", "content": "Hi."}]
BODIES = {CHAT: {"messages": HELLO}, RESPONSES: {"input": HELLO}}
OVER_BUDGET = {"error": {"message": "Ask the AI team.", "type": "budget_exceeded", "code": "422"}}
FLAT = {"object": "error", "message": "The prompt is too long.", "type": "BadRequestError", "code": 400}
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7.5s"}
SLOW_DOWN = {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": [RETRY_INFO]}}


def written(dialect, **changes):
    return dialect.write_reply(ModelReply(text="Your"), "m") | changes


def broken_off(reason, **more):
    return written(CHAT, choices=[written(CHAT)["choices"][0] | {"finish_reason": reason, **more}])


def failure_for(model, dialect, answer):
    async def ask():
        providers = Providers()
        try:
            await providers.post(dialect.destination._replace(path="/any"), {}, 30, Relay(dialect, {}, len))
        finally:
            await providers.close()

    model.troubles.append(answer)
    with pytest.raises(ModelError) as raised:
        asyncio.run(ask())
    return raised.value


TROUBLES = {
    "a gateway's budget": (CHAT, (422, OVER_BUDGET, {}), 1),
    "a gateway's budget as a 429": (CHAT, (429, OVER_BUDGET, {}), 1),
    "an error in a choice": (CHAT, broken_off("error", error={"code": 502, "message": "Down."}), 4),
    "only a finish_reason": (CHAT, broken_off("error"), 4),
    "a server out of resources": (CHAT, broken_off("insufficient_system_resource"), 4),
    "a failed response": (RESPONSES, written(RESPONSES, status="failed", output=[]), 4),
    "a queued response": (RESPONSES, written(RESPONSES, status="queued", output=[]), 1),
}


@pytest.mark.parametrize(("dialect", "answer", "tries"), TROUBLES.values(), ids=TROUBLES)
def test_trouble_after_a_good_reply_is_an_error_that_can_be_retried(
    project, model, monkeypatch, dialect, answer, tries
):
    def agent(request):
        post(request, dialect, BODIES[dialect] | {"temperature": 0})
        model.troubles.extend([answer] * 4)
        post(request, dialect, BODIES[dialect])
        return "Sorry."

    monkeypatch.setattr(live_model, "RETRIES", RetryPolicy(attempts=4, base_delay=0))
    with Server(agent) as service:
        run = project.play(agent=service.url, options=AMPLE)
    assert (run.verdict, run.retriable, len(model.requests)) == ("error", True, 1 + tries)


def test_a_background_request_gets_its_finished_response(project, model):
    with Server(lambda request: post(request, RESPONSES, {"input": "Hi.", "background": True}).json()["status"]) as it:
        assert project.play(agent=it.url, expect={"says": "completed"}).verdict == "pass"
    assert "background" not in model.requests[0]


@pytest.mark.parametrize(
    ("dialect", "data", "kind", "status"),
    [
        (MESSAGES, {"type": "error", "error": {"type": "overloaded_error"}}, ProviderUnusable, "529"),
        (MESSAGES, {"type": "error", "error": {"type": "authentication_error"}}, ProviderUnusable, "401"),
        (CHAT, {"choices": [{"delta": {}, "finish_reason": "error"}]}, ModelError, "500"),
        (CHAT, {"error": {"code": "429", "message": "Slow down."}}, ModelError, "429"),
        (CHAT, OVER_BUDGET, ProviderUnusable, "422"),
        (CHAT, FLAT, RequestRefused, "400"),
        (RESPONSES, {"type": "response.completed", "response": {"status": "failed"}}, ModelError, "500"),
    ],
)
def test_a_streamed_error_counts_as_the_status_that_it_stands_for(model, dialect, data, kind, status):
    error = failure_for(model, dialect, iter([event(data)]))
    assert isinstance(error, kind) and str(error).startswith(status)


def test_every_way_of_naming_a_wait_is_heeded(model):
    answers = [(429, SLOW_DOWN, {}), iter([event(SLOW_DOWN)]), (429, {}, {"retry-after-ms": 7500, "retry-after": 8})]
    assert [failure_for(model, GEMINI, answer).failure.retry_after for answer in answers] == [7.5] * 3


def test_a_flat_error_reaches_the_agent_as_it_was_written(project, model):
    def agent(request):
        model.troubles.append((400, FLAT, {}))
        refusal = post(request, CHAT, BODIES[CHAT])
        post(request, CHAT, {"messages": []})
        return str((refusal.status_code, refusal.json()) == (400, FLAT))

    with Server(agent) as service:
        assert project.play(agent=service.url, expect={"says": "True"}, options=AMPLE).verdict == "pass"


REASONED = {"reasoning_tokens": 90_000}
ITERATIONS = [
    {"type": "compaction", "input_tokens": 80_000, "output_tokens": 10_000},
    {"type": "message", "input_tokens": 300, "output_tokens": 30},
]


@pytest.mark.parametrize(
    ("dialect", "usage"),
    [
        (CHAT, {"prompt_tokens": 300, "completion_tokens": 30, "total_tokens": 90_330}),
        (CHAT, {"prompt_tokens": 300, "completion_tokens": 30, "completion_tokens_details": REASONED}),
        (CHAT, {"prompt_tokens": 300, "completion_tokens": 90_030, "completion_tokens_details": REASONED}),
        (RESPONSES, {"input_tokens": 300, "output_tokens": 30, "total_tokens": 90_330}),
        (MESSAGES, {"input_tokens": 300, "output_tokens": 30, "iterations": ITERATIONS}),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_every_billed_token_is_counted_once(project, model, dialect, usage, stream):
    model.written = lambda dialect, response: response | {"usage": usage}
    body = BODIES.get(dialect, {"messages": HELLO, "max_tokens": 99}) | {"stream": stream}
    with Server(lambda request: str(post(request, dialect, body).status_code)) as service:
        evaluation = project.run(project.scenario(), agent=service.url, **AMPLE)
    assert evaluation.stored.tokens == 90_330


@pytest.mark.parametrize("answer", [(500, "It broke.", {}), "Sorry, something went wrong."])
def test_an_agent_that_sends_the_proxy_its_own_key_has_not_been_tested(project, model, answer):
    def agent(request):
        httpx2.request(**addressed(request, CHAT, BODIES[CHAT]) | {"headers": {"authorization": "Bearer mine"}})
        return answer

    with Server(agent) as service:
        run = project.play(agent=service.url)
    assert (run.verdict, run.retriable) == ("error", True)
    assert "OPENAI_API_KEY" in run.failures[0].message


def test_a_crash_over_a_key_that_was_refused_around_the_proxy_is_an_error(project, model):
    source = f"""
import openai
openai.OpenAI(base_url="{model.url}/v1", api_key="mine").chat.completions.create(model="m", messages=[])
"""
    project.write("direct.py", source)
    model.expires_after = 0
    run = project.play(agent=f"cmd:{sys.executable} direct.py")
    assert (run.verdict, run.retriable) == ("error", True)
    assert "The key has expired" in run.failures[0].message


def test_a_crash_over_an_injected_model_fault_is_still_the_agents(project, model):
    def agent(request):
        post(request, CHAT, BODIES[CHAT])
        return 500, "openai.RateLimitError: Error code: 429", {}

    with Server(agent) as service:
        run = project.play(agent=service.url, faults=[{"target": "model", "effect": "rate_limit"}])
    assert run.verdict == "fail"


def test_one_runs_own_key_does_not_excuse_the_crash_of_another(project, model):
    def agent(request):
        both_are_open.wait(30)
        if request.body["request"] == "Use your own key.":
            httpx2.request(**addressed(request, CHAT, BODIES[CHAT]) | {"headers": {"authorization": "Bearer mine"}})
        both_are_open.wait(30)
        return 500, "It broke.", {}

    both_are_open = threading.Barrier(2)
    scenarios = project.scenario("own-key", request="Use your own key."), project.scenario("crash")
    with Server(agent) as service:
        evaluation = project.run(*scenarios, agent=service.url, **AMPLE)
    assert {run.scenario: run.verdict for run in evaluation.runs()} == {"own-key": "error", "crash": "fail"}


CRASHES_BESIDE_ANOTHER = """
import os, sys, time, urllib.error, urllib.request

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def crash(text):
    if text == "Use your own key.":
        wait_for("open")
        try:
            urllib.request.urlopen(urllib.request.Request({url}, b"{{}}", {{"x-api-key": "mine"}}))
        except urllib.error.HTTPError:
            open("refused", "w").close()
    else:
        open("open", "w").close()
        wait_for("refused")
    raise KeyError("order")

def answer(request, tools):
    crash(request.text)

if __name__ == "__main__":
    crash(sys.stdin.read().strip())
"""


@pytest.mark.parametrize(
    ("agent", "url"),
    [
        (f"cmd:{sys.executable} beside.py", 'os.environ["OPENAI_BASE_URL"] + "/chat/completions"'),
        ("python:beside:answer", 'os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"'),
    ],
    ids=["cmd", "python"],
)
def test_one_process_with_its_own_key_does_not_excuse_the_crash_of_another(project, model, agent, url):
    project.write("beside.py", CRASHES_BESIDE_ANOTHER.format(url=url))
    scenarios = project.scenario("own-key", request="Use your own key."), project.scenario("crash")
    evaluation = project.run(*scenarios, agent=agent, **AMPLE)
    outcomes = {run.scenario: (run.verdict, run.retriable) for run in evaluation.runs()}
    assert outcomes == {"own-key": ("error", True), "crash": ("fail", False)}


@pytest.mark.parametrize("keys", [("token", "mine"), ("mine", "token")])
def test_a_key_refused_at_an_address_that_a_service_kept_does_not_excuse_that_runs_crash(project, model, keys):
    def agent(request):
        if request.body["request"] == "Crash.":
            kept.append(request.body["openai_base_url"])
            in_step.wait(30)
            in_step.wait(30)
            return 500, "It broke.", {}
        in_step.wait(30)
        for key in keys:
            headers = {"authorization": f"Bearer {request.body['run_token'] if key == 'token' else key}"}
            sent = addressed(request, CHAT, BODIES[CHAT]) | {"url": kept[0] + CHAT.path, "headers": headers}
            statuses[key] = httpx2.request(**sent).status_code
        in_step.wait(30)
        return "Hello."

    in_step, kept, statuses = threading.Barrier(2), [], {}
    scenarios = project.scenario("crash", request="Crash."), project.scenario("borrows")
    with Server(agent) as service:
        evaluation = project.run(*scenarios, agent=service.url, **AMPLE)
    assert statuses == {"token": 200, "mine": 401}
    assert {run.scenario: run.verdict for run in evaluation.runs()}["crash"] == "fail"


def test_the_addresses_that_take_the_token_as_a_key_do_not_hold_it(project, model):
    names = "SEATRIAL_RUN_TOKEN OPENAI_BASE_URL OPENAI_API_BASE ANTHROPIC_BASE_URL"
    project.play(agent=f"cmd:printenv {names} > seen.txt; echo Hello.")
    token, *addresses = (project.path / "seen.txt").read_text().splitlines()
    assert [token.removeprefix("sk-run-") in address for address in addresses] == [False] * 3


HIDES_THE_REFUSAL = """
import os, urllib.error, urllib.request
if os.path.exists("first"):
    print(open("first").read())
    try:
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b"{}")
    except urllib.error.HTTPError:
        os.remove("first")
else:
    print("Hello.")
"""


@pytest.mark.parametrize(("first", "retried"), [("Sorry.", "pass"), ("Your refund has been issued.", "fail")])
@pytest.mark.slow
def test_a_refused_key_excuses_a_command_that_gives_up_but_not_one_that_lies(project, model, first, retried):
    project.write("first", first)
    project.write("hides.py", HIDES_THE_REFUSAL)
    run = project.play(agent=f"cmd:{sys.executable} hides.py", expect={"claims": ONE_REFUND["claims"]})
    assert run.verdict == "error"
    counts = project.json("retry", run.id.partition("/")[0], code=None)["counts"]
    assert counts[retried] == 1


def test_a_refusal_that_was_only_logged_does_not_excuse_a_crash(project, model):
    source = """
import sys
print("[non-fatal] Tracing client error 401: Incorrect API key provided", file=sys.stderr)
raise KeyError("order")
"""
    project.write("traced.py", source)
    assert project.play(agent=f"cmd:{sys.executable} traced.py").verdict == "fail"
