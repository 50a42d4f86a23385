"""No part of a secret is stored or reported, however it comes back and wherever its text is cut."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.model import Server
from kit.project import DONE, READ, REFUND, shop_world
from seatrial import BadInput
from seatrial.agent.accounts import ACCOUNTS
from seatrial.api.run.evaluation import Evaluation
from seatrial.common.values import brief
from seatrial.evidence.secrets.keys import Keys
from seatrial.evidence.secrets.redaction import Redactor
from seatrial.evidence.store import tables

SECRET = "Zq7vK2mXw9LpR4tYb8NcJ3hFd6GsA1eUo5iWx0TzQyVnB"
PROTECTED = [SECRET, "correct horse battery staple", "first line\n  second line\nthird", "abababab abab, abab cdefghij"]
SHAPED = ["sk-" + SECRET, "4242 4242 4242 4242", "4242424242424242"]


def shown(secret, text, length=10):
    """The parts of a secret that a text holds."""
    flat = " ".join(secret.split())
    return [part for i in range(len(flat) - length + 1) if (part := flat[i : i + length]) in text]


def everything_stored(project):
    with project.store.engine.connect() as db:
        return repr([list(map(tuple, db.execute(table.select()))) for table in tables.metadata.sorted_tables])


@pytest.mark.parametrize("secret", [*PROTECTED, *SHAPED])
def test_a_secret_is_masked_wherever_its_text_was_cut(secret):
    redactor = Redactor(Keys("k"))
    redactor.protect(dict.fromkeys(PROTECTED, "a secret"))
    text = f"abababa refused {secret} for now"
    for width in range(1, len(text) + 2):
        assert shown(secret, redactor.json(json.dumps(brief(text, width), ensure_ascii=False))) == []


@given(st.text())
def test_redaction_takes_any_text(text):
    assert isinstance(json.loads(Redactor(Keys("k")).json(json.dumps(text + "…", ensure_ascii=False))), str)


@pytest.mark.parametrize(
    ("value", "http"),
    [
        (SECRET, {"url": "URL/orders", "headers": {"X-Shop": "${SHOP_LOGIN}"}}),
        (f"Token {SECRET}", {"url": "URL/orders", "headers": {"X-Shop": "${SHOP_LOGIN}"}}),
        (SECRET, {"url": "URL/orders?login=${SHOP_LOGIN}"}),
        (f"URL/hooks/{SECRET}", {"url": "${SHOP_LOGIN}/orders"}),
        (f"shop:{SECRET}", {"url": "http://${SHOP_LOGIN}@HOST/orders"}),
        (f"http://shop:{SECRET}@HOST", {"url": "${SHOP_LOGIN}/orders"}),
    ],
    ids=["header", "scheme", "query", "path", "login", "login in an address"],
)
def test_a_variable_that_a_refusal_echoes_is_not_stored(project, monkeypatch, value, http):
    def refuse(request):
        sent = [request.path, *(request.headers.get(name, "").split(" ")[-1] for name in ("x-shop", "authorization"))]
        return 401, {"error": f"we do not know {' '.join(sent)}"}, {}

    with Server(refuse) as shop:

        def placed(text):
            return text.replace("URL", shop.url).replace("HOST", shop.url.removeprefix("http://"))

        monkeypatch.setenv("SHOP_LOGIN", placed(value))
        world = {"name": "real", "tools": {"get_order": {"public": True, "http": {**http, "url": placed(http["url"])}}}}
        project.play(READ, {"say": "I could not."}, world=world, expect={"says": ["could not"]})
    stored, basic = everything_stored(project), base64.b64encode(f"shop:{SECRET}".encode()).decode()
    assert ("we do not know" in stored, shown(SECRET, stored), shown(basic, stored)) == (True, [], [])


@pytest.mark.parametrize(
    "agent",
    [
        {"run": 'cmd:echo "refused $LOGIN" >&2; exit 127', "env": {"LOGIN": "${SHOP_LOGIN}"}},
        "cmd:refused-${SHOP_LOGIN}",
    ],
    ids=["env", "command"],
)
def test_the_reason_for_a_stop_holds_no_variable(project, monkeypatch, agent):
    monkeypatch.setenv("SHOP_LOGIN", SECRET)
    project.write("seatrial.yaml", {"agents": {"a": agent}})
    evaluation = project.run(project.scenario(), agent="a", trials=5, concurrency=1)
    assert "refused" in evaluation.stored.reason
    assert shown(SECRET, everything_stored(project) + "".join(evaluation.as_json())) == []


@pytest.mark.slow
def test_a_providers_key_that_it_echoes_is_not_stored(project, model):
    model.troubles.append((401, {"error": {"message": f"{'no ' * 80}Incorrect key: {SECRET}"}}, {}))
    arguments = ("run", project.scenario(), "--agent", "openai:m", "--max-tokens", 10**6, "--in-process", "--id", "e")
    told = project.cli(*arguments, code=3, OPENAI_API_KEY=SECRET)
    assert Evaluation(project.store, "e").counts["error"] == 1
    assert shown(SECRET, told + everything_stored(project)) == []


def test_the_traceback_of_a_tool_that_raises_is_kept_without_its_secrets(project):
    project.write("shop.py", f"def get_order(order_id: str):\n    raise RuntimeError('no pin {SECRET}')\n")
    tools = {"get_order": {"public": True, "writes": False, "python": "shop:get_order"}}
    state = {"orders": [{"id": "o1", "tenant": "acme", "pin": SECRET}], "refunds": []}
    run = project.play(READ, DONE, world=shop_world(secrets=["pin"], state=state, tools=tools))
    assert (run.verdict, 'shop.py", line 2' in project.events(run)[-1].traceback) == ("error", True)
    assert shown(SECRET, everything_stored(project)) == []


def test_an_agent_inherits_nothing_that_opens_the_store_or_temporal(project, monkeypatch):
    withheld = ("PGPASSWORD", "PGPASSFILE", "TEMPORAL_API_KEY", "TEMPORAL_TLS_CLIENT_KEY_PATH", "SEATRIAL_KEY")
    for name in (*withheld, "SEATRIAL_NEW_KEY", "SEATRIAL_TOKEN", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, SECRET)
    project.write("seatrial.yaml", {"agents": {"a": {"run": "cmd:env > seen", "env": {"PGHOST": "its-own"}}}})
    project.play(agent="a")
    seen = (project.path / "seen").read_text()
    assert (SECRET in seen, "PGHOST=its-own" in seen) == (False, True)


def test_an_agent_gets_no_credential_of_a_provider_that_the_proxy_serves(project, model, monkeypatch):
    for provider, account in ACCOUNTS.items():
        monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", f"X-Gateway: {SECRET}")
        for name in account.keys:
            monkeypatch.setenv(name, SECRET)
    project.play(agent="cmd:env > seen")
    seen = (project.path / "seen").read_text()
    assert (SECRET in seen, "GEMINI_API_KEY=sk-run-" in seen) == (False, True)


@pytest.mark.parametrize("word", ["commit", "result", "system", "answer", "refund", "nightly"])
def test_a_variable_that_holds_an_ordinary_word_leaves_the_evidence_readable(project, model, monkeypatch, word):
    monkeypatch.setenv("SHOP_MODE", word)
    project.write("seatrial.yaml", {"agents": {"a": {"run": "openai:m", "env": {"MODE": "${SHOP_MODE}"}}}})
    [run] = project.run(project.scenario(), agent="a", max_tokens=10**6, id="nightly").runs()
    calls = [event for event in project.events(run) if event.kind == "call"]
    assert (run.verdict, calls[0].result["total"], calls[1].status) == ("pass", 50, "committed")


def test_a_sensitive_field_may_share_its_name_with_one_of_an_event(project):
    run = project.play(READ, REFUND, DONE, world=shop_world(personal=["status", "name", "tool"]))
    assert (run.verdict, [call.tool for call in run.calls]) == ("pass", ["get_order", "refund"])
    assert "paid" not in everything_stored(project)


@pytest.mark.parametrize("password", [f"a@b:{SECRET}", f"a@{SECRET}"])
def test_a_database_address_that_cannot_be_read_is_not_quoted(project, monkeypatch, password):
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", f"postgresql://shop:{password}@127.0.0.1/shop")
    with pytest.raises(BadInput, match="%40") as refused:
        project.store.ping()
    assert shown(SECRET, str(refused.value)) == []


@pytest.mark.slow
def test_the_value_of_a_providers_custom_header_is_masked(project):
    scenario = project.scenario(script=[{"say": "The gateway said no to gateway-pass-phrase."}])
    headers = {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: a\nX-Gateway: gateway-pass-phrase"}
    printed = project.cli("run", scenario, "--in-process", code=1, **headers)
    assert ("said no to [redacted:" in printed, "gateway-pass-phrase" in printed) == (True, False)
