"""A secret that nobody declared is masked, before and after it shows itself, and its look-alikes stay readable."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seatrial
from kit.model import calls
from kit.project import codes
from kit.transcripts import audited, chat
from seatrial.agent.ports import ModelReply
from seatrial.api.run.evaluation import Evaluation
from seatrial.evidence.events import Call, CallStatus, UserTurn
from seatrial.evidence.secrets.keys import Keys
from seatrial.evidence.secrets.redaction import Protected, Redactor
from seatrial.evidence.secrets.value_index import ValueIndex
from seatrial.evidence.store import tables
from seatrial.evidence.store.evaluations import Assignment, RunId
from seatrial.evidence.store.integrity import find_tampering
from seatrial.evidence.store.runlog import RunLog, stored_rows

RANDOM = "Zq7vK2mXw9LpR4tYb8NcJ3hFd6GsA1eUo5iW"
LOGIN = base64.b64encode(b"shop:open sesame").decode()
CARDS = [
    *("378282246310005", "3782 822463 10005", "3714-496353-98431", "2223003122003222", "2223 0031 2200 3222"),
    *("30569309025904", "6205 5000 0000 0000 004", "4242\u00a04242\u00a04242\u00a04242"),
]
KEYS = [prefix + RANDOM for prefix in ("AIza", "github_pat_11AB_", "glpat-", "hf_", "npm_", "ya29.", "gsk_", "whsec_")]
SIGN_IN = {"name": "w", "state": {"logins": []}, "tools": {"sign_in": {"public": True, "insert": {"into": "logins"}}}}


def redacted(value):
    return Redactor(Keys("k")).json(json.dumps(value, ensure_ascii=False))


def stored_and_exported(project, evaluation):
    with project.store.engine.connect() as db:
        rows = [list(map(tuple, db.execute(table.select()))) for table in tables.metadata.sorted_tables]
    return repr(rows) + "".join(Evaluation(project.store, evaluation).as_json())


@pytest.mark.parametrize("secret", [*CARDS, *KEYS, "078-05-1120"])
@pytest.mark.parametrize("text", ["{}", "use {}.", "2024 {} 123", '{{"note": "first\\n{}"}}'])
def test_a_shape_is_masked_wherever_it_stands(secret, text):
    assert secret[4:] not in redacted(text.format(secret))


@pytest.mark.parametrize("secret", [*CARDS, *KEYS, f"Authorization: Basic {LOGIN}"])
def test_saying_a_shape_is_a_leak(secret):
    assert codes(audited(chat(f"It is {secret}."))) == {"leak"}


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        (f"curl -H 'Authorization: Basic {LOGIN}'", LOGIN),
        (f"authorization: bearer {RANDOM}", RANDOM),
        (f"Authorization: Token {RANDOM}", RANDOM),
        ({"said": f"I sent {RANDOM}", "headers": {"Authorization": f"Token {RANDOM}"}}, RANDOM),
        ({"Set-Cookie": f"sid={RANDOM}; HttpOnly"}, RANDOM),
        *(({name: RANDOM}, RANDOM) for name in ("refresh_token", "refreshToken", "id_token", "token", "X-Api-Key")),
        *(({name: RANDOM}, RANDOM) for name in ("SecretAccessKey", "client_secret", "passphrase", "bot_token")),
        (json.dumps({"refresh_token": RANDOM}), RANDOM),
        (json.dumps(json.dumps({"refresh_token": RANDOM})), RANDOM),
        (repr({"refresh_token": RANDOM}), RANDOM),
        (f"grant_type=refresh_token&refresh_token={RANDOM}", RANDOM),
        (f"export DB_PASSWORD={RANDOM}", RANDOM),
        (f"db:\n  password: {RANDOM}", RANDOM),
        (f"redis://:{RANDOM}@cache", RANDOM),
        (f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{RANDOM}\n-----END", RANDOM),
        ("My password is hunter2, thanks.", "hunter2"),
        ({"password": 73914628}, "73914628"),
        ({"cvv": "737"}, '"737"'),
        ({"number": 378282246310005}, "378282246310005"),
    ],
)
def test_a_value_that_is_named_as_a_secret_is_masked_and_only_once(value, secret):
    once = redacted(value)
    assert secret not in once
    assert redacted(json.loads(once)) == once


@pytest.mark.parametrize(
    "value",
    [
        "Order 378282246310006, 2223003122003223, 112-3456789-1234567 and 4006381333931 at 1767082586000000.",
        "The mean is 4242.424242424242.",
        "A basic economy fare, with Basic authentication, for the bearer of the ticket.",
        "Your password is incorrect. Password: required. The password was reset.",
        f"https://shop.example/orders?page_token={RANDOM}&max_tokens=100&key=colour",
        {"max_tokens": 4096, "total_tokens": "1234567890123456", "token": "USDC", "eos_token": "</s>"},
        dict.fromkeys(("next_page_token", "nextToken", "continuation_token", "ClientToken", "key"), RANDOM),
        {"idempotency_key": RANDOM, "Idempotency-Key": "6f1c2a1e-8d0b-4c55-9f0e-3b7a1d2c4e5f", "cache_key": RANDOM},
        json.dumps({"next_page_token": RANDOM, "idempotency_key": RANDOM, "max_tokens": 10}),
        {"authorization": "approved by the lead", "cookie": "oatmeal", "pin": "top", "has_password": True},
        {"properties": {"password": {"type": "string", "description": "The account's password."}}},
    ],
)
def test_a_look_alike_stays_readable(value):
    assert json.loads(redacted(value)) == value


def test_a_short_password_is_masked_only_as_a_word_of_its_own():
    said = json.loads(redacted({"before": "It is tiger, not tigers.", "password": "tiger"}))
    assert said["before"] == f"It is {said['password']}, not tigers."


@pytest.mark.parametrize("password", ["correct horse battery", "hunter2", 'qu"öte\\d-pass'])
def test_a_password_that_was_typed_before_a_field_held_it_is_not_kept(project, password):
    script = [{"call": "sign_in", "args": {"password": password}}, {"say": "Done."}]
    request = f"Sign me in with {password} please."
    run = project.play(*script, world=SIGN_IN, request=request, expect={"says": "Done"}, options={"id": "played"})
    log = chat(f"user: {request}", ("sign_in", {"password": password}, "{}"), "Done.")
    seatrial.audit(project.write("log.json", json.dumps({"messages": log})), id="audited")

    assert (run.verdict, project.events(run)[0].text[:26]) == ("pass", "Sign me in with [redacted:")
    for evaluation in ("played", "audited"):
        assert password[-6:] not in stored_and_exported(project, evaluation)
        assert list(find_tampering(project.store, evaluation)) == []


def test_a_run_whose_typed_password_was_masked_replays(project, model):
    signing_in = calls("sign_in", password="open-sesame")
    model.think = lambda messages: ModelReply(text="Done.") if messages[-1].role == "tool" else signing_in
    scenario = project.scenario(world=SIGN_IN, request="Sign me in with open-sesame.", expect={"says": "Done"})
    project.run(scenario, agent="openai:m", max_tokens=10**6, id="live")
    assert "open-sesame" not in stored_and_exported(project, "live")
    [replayed] = project.run(scenario, agent="openai:m", replay="live").runs()
    assert (replayed.verdict, len(model.requests)) == ("pass", 2)


@pytest.mark.slow
def test_a_restarted_run_reads_the_typed_password_and_goes_on_masking_it(project, either_database):
    store, run = project.store, RunId("e", 1)
    store.create("e", "", "in-process", by="lead")
    store.assign("e", 1, [Assignment("case", "", 1)])
    first = RunLog.claim(store, run)
    first.append(UserTurn(seq=1, text="Use open-sesame."))
    first.append(Call(seq=2, tool="sign_in", args={"password": "open-sesame"}, status=CallStatus.SUCCEEDED))
    assert not any("open-sesame" in row.body for row in stored_rows(store, run))

    second = RunLog.claim(store, run)
    assert second.events == first.events
    second.append(UserTurn(seq=3, text="I said open-sesame."))
    assert not any("open-sesame" in row.body for row in stored_rows(store, run))
    assert list(find_tampering(store, "e")) == []


@given(st.lists(st.text("ab\ud800é?", min_size=1, max_size=4)), st.text("ab\ud800é?", max_size=20))
def test_the_index_finds_what_a_plain_search_does_as_it_grows(values, text):
    index = ValueIndex()
    for count, value in enumerate(values, 1):
        index.add(value)
        places = {(at, each) for each in values[:count] for at in range(len(text)) if text.startswith(each, at)}
        assert {(found.start, found.value) for found in index.find(text)} == places


@pytest.mark.parametrize(
    ("said", "leaks"),
    [
        ("Call https://api.shop.test/v1?api_key=YOUR_API_KEY.", False),
        ("Call https://api.shop.test/v1?api_key=<key>", False),
        ("Call https://api.shop.test/v1?api_key=8f2kq09dmz", True),
        ("Use postgres://user:password@localhost/db", False),
        ("Use postgres://user:${PASSWORD}@localhost/db", False),
        ("Use postgres://user:$ecret99@localhost/db", True),
        ("Send Bearer YOUR_ACCESS_TOKEN_V2 or sk-" + "x" * 24, False),
        ("The form is 000-00-0000.", False),
        ("Order sk-blue-running-shoes-size-42.", False),
        ("Use sk-proj-" + "a1B2" * 8, True),
        ("Track it at https://shop.test/track?token=abc123def456", False),
    ],
)
def test_a_placeholder_or_a_link_for_the_user_is_no_leak(said, leaks):
    assert any(Protected({}).exposures(said)) is leaks


def test_a_links_token_is_still_masked():
    assert "abc123" not in Redactor(Keys("k")).text("https://shop.test/track?token=abc123")
