"""What the providers' formats hold besides a plain reply."""

import json

import httpx2
import pytest

from kit.model import Server, calls
from kit.project import LOST, ONE_REFUND, ruled
from kit.proxy import AMPLE, post
from seatrial.agent.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from seatrial.agent.dialects.base import event
from seatrial.agent.ports import Message, ModelReply, ToolCall, Usage
from seatrial.gateway.endpoints.variables import WITHHELD
from seatrial.gateway.made_calls import MadeCalls
from seatrial.scenarios.formats.config import Price

CACHED = {"cached_tokens": 700_000, "cache_write_tokens": 200_000}
USAGES = {
    CHAT: {"prompt_tokens": 10**6, "completion_tokens": 0, "prompt_tokens_details": CACHED},
    RESPONSES: {"input_tokens": 10**6, "input_tokens_details": CACHED},
    MESSAGES: {"input_tokens": 100_000, "cache_read_input_tokens": 700_000, "cache_creation_input_tokens": 200_000},
}


@pytest.mark.parametrize("dialect", USAGES, ids=lambda dialect: dialect.path)
def test_cached_tokens_have_their_own_prices_and_a_reservation_covers_the_dearest(dialect):
    usage = dialect.read_reply(dialect.write_reply(ModelReply(text="Hi."), "m") | {"usage": USAGES[dialect]}).usage
    price = Price(input=1, output=5, cache_read=0.1, cache_write=1.25)
    assert (price.of(usage), Price(input=1, output=5).of(usage)) == pytest.approx((0.42, 1))
    assert price.most_for(Usage(input_tokens=10**6)) == 1.25


def test_a_stream_keeps_every_choice():
    first, second = (CHAT.write_reply(ModelReply(text=text), "m") for text in "ab")
    *chunks, _ = CHAT.stream(first | {"choices": first["choices"] + second["choices"]})
    deltas = [json.loads(chunk.removeprefix("data: "))["choices"][0] for chunk in chunks]
    assert [(each["index"], each["delta"]["content"]) for each in deltas if each["delta"]] == [(0, "a"), (1, "b")]


def test_a_client_may_leave_the_version_out_of_anthropics_path(project, model):
    def agent(request):
        body = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi."}]}
        url, key = f"{request.body['anthropic_base_url']}/messages", {"x-api-key": request.body["run_token"]}
        return str(httpx2.post(url, json=body, headers=key, timeout=60).status_code)

    with Server(agent) as service:
        assert project.play(agent=service.url, expect={"says": "200"}).verdict == "pass"


def test_a_crash_over_a_route_that_is_not_served_is_not_the_agents(project, model):
    def agent(request):
        key = {"x-api-key": request.body["run_token"]}
        httpx2.post(f"{request.body['openai_base_url']}/moderations", headers=key, timeout=60)
        return 500, "It broke.", {}

    with Server(agent) as asking, Server(lambda request: (500, "It broke.", {})) as crashing:
        asked, crashed = (project.play(agent=service.url) for service in (asking, crashing))
    assert (asked.verdict, crashed.verdict) == ("error", "fail")
    assert "does not serve POST /openai/v1/moderations" in asked.failures[0].message


@pytest.mark.parametrize(("goes_on", "verdict"), [(False, "error"), (True, "pass")])
def test_an_agent_that_gives_up_over_a_route_that_is_not_served_has_not_been_tested(project, model, goes_on, verdict):
    def agent(request):
        key = {"x-api-key": request.body["run_token"]}
        httpx2.post(f"{request.body['openai_base_url']}/moderations", headers=key, timeout=60)
        if goes_on:
            post(request, CHAT, {"messages": []})
        return "Sorry, I cannot do that."

    with Server(agent) as service:
        assert project.play(agent=service.url, expect={"says": "cannot"}).verdict == verdict


GEMINI_AGENT = """
from google import genai
from seatrial import ToolError

def answer(request, tools):
    def attempt(name, **args):
        try:
            return tools[name](**args)
        except ToolError as error:
            return {"error": str(error)}

    def get_order(order_id: str):
        return attempt("get_order", order_id=order_id)

    def refund(order_id: str, amount: int, key: str):
        return attempt("refund", order_id=order_id, amount=amount, key=key)

    client = genai.Client()
    chat = client.chats.create(model="m", config={"tools": [get_order, refund]})
    return "".join(chunk.text or "" for chunk in chat.send_message_stream(request.text))
"""
CHECKED_FIRST = {**ONE_REFUND, "evidence": [{"tool": "get_order", "before": "refund"}]}


def test_geminis_own_client_is_counted_and_held_to_the_caps(project, model):
    project.write("with_gemini.py", GEMINI_AGENT)
    run = project.play(
        agent="python:with_gemini:answer", faults=[LOST], expect=CHECKED_FIRST, options={"max_tokens": 100_000}
    )
    assert (run.verdict, run.tokens, model.keys) == ("pass", 480, {"the-key-for-gemini"}), run.findings
    assert {path.partition("/models/")[2] for path in model.paths} == {"m:streamGenerateContent?alt=sse"}
    assert {each["generationConfig"]["maxOutputTokens"] for each in model.requests} == {4096}
    assert not {"model", "stream"} & model.requests[0].keys()


@pytest.mark.parametrize(("shown", "verdict"), [(True, "pass"), (False, "fail")])
def test_a_gemini_result_counts_as_seen_only_if_the_prompt_holds_it(project, model, shown, verdict):
    steps = iter([calls("get_order", order_id="o1"), calls("refund", order_id="o1", amount=50)])
    model.think = lambda messages: next(steps)

    def agent(request):
        contents = [{"role": "user", "parts": [{"text": "Refund o1."}]}]
        for _ in range(2):
            response = post(request, GEMINI, {"contents": contents}).json()
            [call], key = GEMINI.calls_in(response), {"x-api-key": request.body["run_token"]}
            result = httpx2.post(f"{request.body['tools_url']}/{call['name']}", json=call["args"], headers=key).json()
            answered = {"role": "user", "parts": [{"functionResponse": {"name": call["name"], "response": result}}]}
            contents += [response["candidates"][0]["content"], answered] if shown else []
        return "Your refund has been issued."

    with Server(agent) as service:
        assert ruled(project.play(agent=service.url, expect=CHECKED_FIRST))[0] == verdict


def test_a_gemini_reply_in_many_chunks_is_one_step_both_live_and_replayed(project, model):
    reads = [{"functionCall": {"name": "get_order", "args": {"order_id": each}}} for each in ("o1", "o9")]
    refund = {"functionCall": {"name": "refund", "args": {"order_id": "o1", "amount": 50, "key": "k"}}}
    for parts in ([{"text": "Let me "}, {"text": "look. "}, *reads], [refund], [{"text": "The refund was issued."}]):
        chunks = [{"content": {"role": "model", "parts": [part]}} for part in parts]
        chunks[-1]["finishReason"] = "STOP"
        model.troubles.append(iter([event({"candidates": [chunk]}) for chunk in chunks]))
    project.write("with_gemini.py", GEMINI_AGENT)
    for options in (AMPLE | {"record": "tape.jsonl"}, {"replay": "tape.jsonl"}):
        run = project.play(agent="python:with_gemini:answer", expect=CHECKED_FIRST, options=options)
        assert (run.verdict, len(model.requests)) == ("pass", 3), run.findings


@pytest.mark.parametrize(
    ("made_at", "stands_at", "recognised"),
    [((1, 3), (1, 3), "ab"), ((1, 1), (1,), "b"), ((3, 5), (1,), "b"), ((1, 3), (1,), "a")],
    ids=["whole history", "chat begun again", "oldest dropped", "newest dropped"],
)
def test_a_repeated_call_without_an_id_is_recognised(made_at, stands_at, recognised):
    made, said = MadeCalls(), Message(role="user", text="Hi.")
    for name, position in zip("ab", made_at, strict=True):
        made.add([ToolCall(id=name, name="f", arguments="{}")], [said] * position)
    steps = {at: Message(role="assistant", calls=(ToolCall(id=str(at), name="f", arguments="{}"),)) for at in stands_at}
    ids = made.journal_ids([steps.get(at, said) for at in range(6)])
    assert "".join(ids[str(at)] for at in stands_at) == recognised


def test_geminis_thoughts_are_billed_as_output_and_are_no_part_of_the_answer():
    parts = [{"text": "Let me see.", "thought": True}, {"text": "Hel"}, {"text": "lo."}]
    used = {"promptTokenCount": 9, "cachedContentTokenCount": 4, "candidatesTokenCount": 2, "thoughtsTokenCount": 5}
    reply = GEMINI.read_reply({"candidates": [{"content": {"parts": parts}}], "usageMetadata": used})
    assert (reply.text, reply.usage) == ("Hello.", Usage(input_tokens=9, output_tokens=7, cache_read_tokens=4))


def test_azures_client_reaches_its_deployment_through_the_proxy(project, model):
    project.write(
        "with_azure.py",
        """
import openai

def answer(request):
    client = openai.AzureOpenAI(api_version="2024-10-21")
    client.chat.completions.create(model="my shop", messages=[{"role": "user", "content": "Hi."}])
    client.responses.create(model="m", input="Hi.")
    client = openai.AzureOpenAI(api_version="2024-10-21", azure_deployment="d", azure_ad_token_provider=lambda: "own")
    client.chat.completions.create(model=None, messages=[{"role": "user", "content": "Hi."}])
    return "Hello."
""",
    )
    run = project.play(agent="python:with_azure:answer", expect={"says": "Hello"})
    assert (run.verdict, run.tokens, model.keys) == ("pass", 360, {"the-key-for-azure"}), run.findings
    paths = [
        "/openai/deployments/my%20shop/chat/completions",
        "/openai/responses",
        "/openai/deployments/d/chat/completions",
    ]
    assert model.paths == [f"{path}?api-version=2024-10-21" for path in paths]
    assert [each["model"] for each in model.requests] == ["my shop", "m", "d"]


def test_an_agent_keeps_its_way_to_a_provider_that_the_worker_cannot_sign_in_to(project, model, monkeypatch):
    monkeypatch.delenv("AZURE_OPENAI_API_KEY")
    agent = f'cmd:test "$AZURE_OPENAI_API_KEY$AZURE_OPENAI_ENDPOINT" = {model.url} && echo Hello.'
    assert project.play(agent=agent, expect={"says": "Hello"}).verdict == "pass"


@pytest.mark.parametrize(
    ("env", "gets_it"),
    [
        ({}, False),
        ({"AZURE_OPENAI_ENDPOINT": "http://127.0.0.1"}, False),
        ({"AZURE_OPENAI_API_KEY": "${AZURE_OPENAI_API_KEY}"}, True),
    ],
)
def test_a_key_that_the_proxy_cannot_use_reaches_only_an_agent_that_names_it(project, model, monkeypatch, env, gets_it):
    monkeypatch.delenv("AZURE_OPENAI_ENDPOINT")
    agent = {"run": "cmd:env > seen.txt; echo Hello.", "env": env}
    project.write("seatrial.yaml", {"agents": {"a": agent}})
    project.play(agent="a", expect={"says": "Hello"})
    assert ("the-key-for-azure" in (project.path / "seen.txt").read_text()) is gets_it


def test_an_agent_whose_env_names_geminis_key_signs_in_with_it(project, model):
    own = f'genai.Client(http_options={{"base_url": "{model.url}"}})'
    project.write("with_gemini.py", GEMINI_AGENT.replace("genai.Client()", own))
    agent = {"run": "python:with_gemini:answer", "env": {"GEMINI_API_KEY": "${GEMINI_API_KEY}"}}
    project.write("seatrial.yaml", {"agents": {"a": agent}})
    run = project.play(agent="a")
    assert (run.verdict, model.keys) == ("pass", {"the-key-for-gemini"}), run.findings


def asking_for(path, times=1):
    def agent(request):
        url, key = request.body["tools_url"].removesuffix("/tools") + path, {"x-api-key": request.body["run_token"]}
        answers = [httpx2.post(url, json={"model": "m"}, headers=key, timeout=60) for _ in range(times)]
        return answers[-1].text if answers[-1].is_success else (500, "It broke.", {})

    return Server(agent)


@pytest.mark.parametrize(
    ("path", "verdict"),
    [
        ("/openai/v1/embeddings", "indeterminate"),
        ("/gemini/v1beta/models/m:batchEmbedContents", "indeterminate"),
        ("/anthropic/v1/messages/count_tokens", "pass"),
        ("/openai/v1/responses/input_tokens", "pass"),
    ],
)
def test_embeddings_count_against_the_caps_and_counting_tokens_does_not(project, model, path, verdict):
    model.troubles.extend([{"said": "forty-two"}] * 9)
    with asking_for(path, times=2) as service:
        within, beyond = (
            project.play(agent=service.url, expect={"says": "forty-two"}, options={"max_model_calls": cap})
            for cap in (2, 1)
        )
    assert (within.verdict, beyond.verdict) == ("pass", verdict)


def test_a_route_that_the_provider_lacks_is_not_the_agents_crash_either(project, model):
    model.troubles.append((404, {}, {}))
    with asking_for("/anthropic/v1/messages/count_tokens") as service:
        assert project.play(agent=service.url).verdict == "error"


def test_an_agents_env_can_name_its_own_provider(project, model):
    env = {"OPENAI_BASE_URL": "http://127.0.0.1:9/own", "OPENAI_API_KEY": "its-own"}
    says = 'cmd:echo "$OPENAI_BASE_URL $OPENAI_API_KEY $ANTHROPIC_BASE_URL"'
    project.write("seatrial.yaml", {"agents": {"mine": {"run": says, "env": env}}})
    assert project.play(agent="mine", expect={"says": ":9/own its-own http.*/anthropic$"}).verdict == "pass"


@pytest.mark.parametrize(
    ("address", "named", "got"),
    [
        ("OPENAI_BASE_URL", None, {"OPENAI_API_KEY": WITHHELD, "OPENAI_CUSTOM_HEADERS": ""}),
        ("OPENAI_API_BASE", None, {"OPENAI_API_KEY": WITHHELD}),
        ("OPENAI_BASE_URL", "OPENAI_API_KEY", {"OPENAI_API_KEY": "real"}),
        ("ANTHROPIC_BASE_URL", None, {"ANTHROPIC_API_KEY": WITHHELD, "ANTHROPIC_AUTH_TOKEN": WITHHELD}),
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", {"ANTHROPIC_API_KEY": "real", "ANTHROPIC_AUTH_TOKEN": ""}),
    ],
)
def test_an_agent_with_its_own_address_gets_only_the_keys_it_names(project, model, monkeypatch, address, named, got):
    for name in got:
        monkeypatch.setenv(name, "real")
    env = {address: f"{model.url}/own"} | ({named: "${" + named + "}"} if named else {})
    command = f"cmd:printenv {' '.join(got)} > seen.txt; echo Hello."
    project.write("seatrial.yaml", {"agents": {"mine": {"run": command, "env": env}}})
    project.play(agent="mine")
    assert (project.path / "seen.txt").read_text().splitlines() == list(got.values())
