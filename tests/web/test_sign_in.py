"""People sign in through a proxy or OpenID Connect, over real sockets and against a stand-in provider."""

import json
import re
import time

import httpx2
import pytest

from kit.identity import SECRET, IdentityProvider, console, new_key
from kit.project import until
from kit.rollouts import start
from kit.service import Served
from kit.teams import Team, bearer
from seatrial.api.temporal.embedded import free_port
from seatrial.common.errors import BadInput
from seatrial.evidence.store import audit_log
from seatrial.scenarios.formats.config import load_config
from seatrial.web.access import Tokens
from seatrial.web.sign_in import provider as asking

HEADER, PAGE = "X-Assertion", {"accept": "text/html"}
FLAWED = [
    ({"key": new_key()}, "none of the provider's keys signed it"),
    ({"algorithm": "none"}, "not signed with a public-key algorithm"),
    ({"algorithm": "HS256", "key": "k" * 32}, "not signed with a public-key algorithm"),
    ({"algorithm": "RS256", "key": new_key("RS256")}, "none of the provider's keys signed it"),
    ({"exp": time.time() - 120}, "it has expired"),
    ({"exp": None}, "lacks one of the claims"),
    ({"nbf": time.time() + 10**6}, "not valid yet"),
    ({"aud": "another"}, "another audience"),
    ({"aud": None}, "lacks one of the claims"),
    ({"iss": "http://127.0.0.1"}, "another issuer"),
    ({"email": None}, "holds no name"),
    ({"email": "seatrial"}, "holds no name"),
    ({"email": "kim\nlee"}, "holds no name"),
    ({"email_verified": False}, "not verified"),
    ({"groups": ["unknown", {"on-call": 1}]}, "no group of kim@example.org has a role"),
    ({"groups": "not-on-call"}, "no group of"),
    ({"groups": None}, "no group of"),
    ({"groups": ["team-a"]}, "no group of"),
]


@pytest.fixture
def provider(project, monkeypatch):
    monkeypatch.setenv("SEATRIAL_CLIENT_SECRET", SECRET)
    with IdentityProvider() as server:
        yield server


@pytest.fixture
def proxied(project, monkeypatch, provider):
    with console(project, monkeypatch, provider.settings(header=HEADER, keys=f"{provider.url}/keys")) as browser:
        yield browser


@pytest.fixture
def browser(project, monkeypatch, provider):
    with console(project, monkeypatch, provider.settings()) as browser:
        yield browser


def who(http, token):
    return http.get("/v1/token", headers={HEADER: token})


def callback_of(browser, wanted="/"):
    at_provider = browser.get("/login/start", params={"next": wanted}).headers["location"]
    return browser.get(at_provider).headers["location"]


def last_actor(store):
    return audit_log.latest(store.engine, store.keys, 1)[0].by


def test_a_proxys_token_gives_the_highest_role_and_the_name_in_the_audit_log(project, provider, proxied):
    start(project)
    token = provider.token()
    assert who(proxied, token).json().items() >= {"name": "kim@example.org", "role": "operator"}.items()
    viewer = {HEADER: provider.token(groups="staff")}
    refusal = proxied.post("/v1/rollouts/r/pause", json={}, headers=viewer)
    assert (refusal.status_code, "kim@example.org has the role viewer" in refusal.text) == (403, True)
    foreign = {HEADER: token, "origin": "https://elsewhere.example"}
    assert proxied.post("/v1/rollouts/r/pause", json={}, headers=foreign).status_code == 403
    proxied.post("/v1/rollouts/r/pause", json={"by": "another"}, headers={HEADER: token}).raise_for_status()
    assert last_actor(project.store) == "kim@example.org"
    assert "Sign out" not in proxied.get("/", headers={HEADER: token}).text


def test_a_service_with_sign_in_and_no_token_is_closed(provider, proxied):
    plain = {"X-Forwarded-Email": "kim@example.org", "X-Forwarded-Groups": "on-call"}
    for headers in ({}, plain, {HEADER: "kim@example.org"}, {HEADER: "e30.e30."}, bearer(provider.token())):
        assert proxied.get("/v1/rollouts", headers=headers).status_code == 401
    assert proxied.post("/login", data={"token": ""}).status_code == 401
    assert proxied.post("/v1/flagger/rollback", json={}).status_code == 401
    assert proxied.get("/healthz", headers={HEADER: "junk"}).status_code == 200


def test_a_flawed_token_from_a_proxy_gets_nothing(provider, proxied):
    for changes, why in FLAWED:
        answer = who(proxied, provider.token(**changes))
        assert (answer.status_code, why in answer.json()["error"]) == (403 if "group" in why else 401, True), (
            answer.text
        )
    assert provider.key_fetches <= 2
    page = proxied.get("/", headers=PAGE | {HEADER: provider.token(groups=[])}, follow_redirects=True)
    assert (page.status_code, "No group of kim@example.org" in page.text) == (403, True)


def test_a_flawed_id_token_begins_no_session(provider, browser):
    others = [({"nonce": "another"}, "another sign-in"), ({"nonce": None}, "another sign-in"), ({"azp": "x"}, "client")]
    for changes, why in FLAWED + others:
        provider.flaws = changes
        answer = browser.get(callback_of(browser))
        assert why.lower() in answer.text.replace("&#39;", "'").lower(), changes
        assert (answer.status_code in (401, 403), browser.get("/v1/token").status_code) == (True, 401)


def test_keys_are_rotated_and_a_provider_that_stays_down_lets_nobody_in(provider, proxied, monkeypatch):
    monkeypatch.setattr(asking, "BETWEEN_FETCHES", 0)
    old = provider.token()
    assert who(proxied, old).status_code == 200
    provider.rotate("RS256")
    assert [who(proxied, token).status_code for token in (provider.token(), old)] == [200, 401]
    provider.is_down = True
    monkeypatch.setattr(asking, "FRESH_FOR", 0)
    assert who(proxied, provider.token()).status_code == 200
    monkeypatch.setattr(asking, "USABLE_FOR", 0)
    assert who(proxied, provider.token()).status_code == 503


def test_a_proxy_may_share_the_authorization_header_and_nest_its_groups(project, monkeypatch, provider):
    team = Team(project, "a")
    settings = provider.settings(header="Authorization", keys=f"{provider.url}/keys", groups_claim="realm.roles")
    with console(project, monkeypatch, settings) as http:
        given = (provider.token(realm={"roles": ["team-a"]}), team.tokens["viewer"])
        names = [http.get("/v1/token", headers=bearer(token)).json()["name"] for token in given]
    assert names == ["kim@example.org", "a-viewer"]


def test_a_form_acts_in_the_project_of_its_page_whatever_another_tab_chose(project, monkeypatch, provider, proxied):
    Team(project, "a"), Team(project, "b")
    start(project, router={"ofrep": {"flag": "f"}})
    proxied.headers[HEADER] = provider.token(groups=["on-call", "team-a"])
    page = proxied.get("/rollouts/r?project=default").text
    assert "Switch to a" in page
    proxied.get("/?project=a")
    assert proxied.get("/v1/token").json().items() >= {"project": "a", "role": "pipeline"}.items()
    assert proxied.get("/rollouts/r").status_code == 404
    assert proxied.post(re.search(r'action="(/rollouts/r/pause[^"]*)', page)[1], data={}).status_code == 303
    assert last_actor(project.store) == "kim@example.org"
    assert proxied.get("/v1/rollouts?project=b").status_code == 403


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post", "none"])
def test_a_person_signs_in_and_out_through_openid_connect(project, either_database, monkeypatch, provider, method):
    provider.methods = [method]
    if method == "none":
        provider.secret = None
        monkeypatch.delenv("SEATRIAL_CLIENT_SECRET")
    start(project)
    with console(project, monkeypatch, provider.settings()) as browser:
        form = browser.get("/rollouts/r", headers=PAGE, follow_redirects=True).text
        page = browser.get(re.search(r'href="(/login/start[^"]*)', form)[1], follow_redirects=True)
        assert (page.url.path, "kim@example.org in default" in page.text) == ("/rollouts/r", True)
        assert browser.post("/rollouts/r/pause", data={"by": "another"}).status_code == 303
        assert last_actor(project.store) == "kim@example.org"
        cookies = dict(browser.cookies)
        browser.post("/logout")
        browser.cookies.update(cookies)
        assert browser.get("/v1/token").status_code == 401


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(provider, browser):
    theirs = callback_of(browser)
    assert httpx2.get(theirs).status_code == 401
    ours = callback_of(browser, "//elsewhere.example")
    assert browser.get(theirs).status_code == 401
    stolen_code = re.sub("code=[^&]*", re.search("code=[^&]*", theirs)[0], ours)
    assert "invalid_grant" in browser.get(stolen_code).text
    assert "access_denied" in browser.get(f"{ours}&error=access_denied").text
    assert browser.get("/v1/token").status_code == 401
    assert [browser.get(ours).headers.get("location") for _ in range(2)] == ["/", None]


def test_a_session_has_only_what_the_present_settings_give(project, monkeypatch, provider, browser):
    browser.get(callback_of(browser))
    for changes, role in [
        ({"groups": {"staff": {"default": "viewer"}}}, "viewer"),
        ({"groups": {"others": {"default": "viewer"}}}, None),
        ({"issuer": f"{provider.url}/another"}, None),
    ]:
        with console(project, monkeypatch, provider.settings(**changes)) as restarted:
            restarted.cookies.update(dict(browser.cookies))
            assert restarted.get("/v1/token").json().get("role") == role


@pytest.mark.parametrize("changes", [{"issuer": "another"}, {"authorization_endpoint": "javascript:0"}])
def test_a_provider_that_describes_itself_wrongly_is_not_used(provider, browser, changes):
    provider.discovered = changes
    assert browser.get("/login/start").status_code == 503


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": HEADER}, "needs both"),
        ({"issuer": "http://login.example"}, "give an https:// address"),
        ({"header": HEADER, "keys": "http://login.example/keys"}, "give an https:// address"),
        ({"groups": {}}, "groups"),
        ({"groups": {"staff": {"default": "outcomes"}}}, "viewer"),
        ({}, "set SEATRIAL_PUBLIC_URL"),
    ],
)
def test_settings_that_cannot_work_are_refused(project, provider, changes, message):
    project.write("seatrial.yaml", {"sign_in": provider.settings(**changes)})
    with pytest.raises(BadInput, match=message):
        Tokens(project.store, load_config(project.path).sign_in)


@pytest.mark.slow
def test_the_service_logs_who_signed_in_and_no_secret(project, provider):
    project.write("seatrial.yaml", {"sign_in": provider.settings()})
    port = free_port()
    served = Served(project, port, SEATRIAL_PUBLIC_URL=f"http://127.0.0.1:{port}", SEATRIAL_CLIENT_SECRET=SECRET)
    assert served.get("/v1/rollouts").status_code == 401
    assert served.get(callback_of(served.http)).status_code == 303
    provider.secret = "another"
    assert "invalid_client" in served.get(callback_of(served.http)).text
    log = until(lambda: "sign-in refused" in served.process.errors() and served.process.errors())
    lines = [json.loads(line) for line in log.splitlines() if '"event": "sign' in line]
    assert [(line["level"], line.get("by")) for line in lines] == [("info", "kim@example.org"), ("warning", None)]
    assert [secret for secret in (SECRET, *provider.issued, *served.http.cookies.values()) if secret in log] == []
