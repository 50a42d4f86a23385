"""What each token may do, tried on the application itself."""

import re
import time
from contextlib import contextmanager

import pytest
from sqlalchemy import update

from kit.outages import database_failing
from kit.project import DONE, REFUND, SHOP
from kit.rollouts import VIOLATION, start, steer
from kit.service import QUICK, traffic
from kit.teams import ROLES, Team, bearer, client, configure
from seatrial.api import tokens
from seatrial.api.project.routes import LocalRoutes
from seatrial.api.rollout.requests import RolloutRequest, plan_request
from seatrial.api.route.submitting import ReleaseRequest
from seatrial.api.run.transfer import export
from seatrial.common.errors import BadInput
from seatrial.evidence.store import approvals, audit_log, failures, tables
from seatrial.evidence.store.evaluations import RunId
from seatrial.web.app import create_app
from seatrial.web.console import actions, sessions
from seatrial.web.console import routes as console

READERS, SENDERS = {"viewer", "pipeline", "operator"}, {"outcomes", "pipeline", "operator"}
RUNNERS, OPERATORS = {"pipeline", "operator"}, {"operator"}
WHO_MAY = {
    "GET /healthz": {None, *ROLES},
    r"GET /(metrics|v1/token)|POST /ofrep/.*": set(ROLES),
    "GET /v1/.*": READERS,
    r"POST /v1/(traces|logs|failures|flagger/.*|rollouts/{name}/(outcomes|shadow|flagger/.*))": SENDERS,
    "POST /v1/routes/{name}/(outcomes|shadow)": SENDERS,
    "POST /v1/routes/{name}/(releases.*|abort|undo)": RUNNERS,
    r"POST /v1/(uploads|rollouts|rollouts/{name}/(pause|abort|weight)|evaluations(/{name}/(gate|{command}))?)": RUNNERS,
    r"POST /v1/(rollouts/{name}/(resume|promote|settle)|bans/lift|approvals/.*|failures/.*)": OPERATORS,
}
"""Written apart from the routes, so that a new one fails here until somebody has said who may call it."""
BODIES = {
    "outcomes": [VIOLATION],
    "shadow": [],
    "failures": {"summary": "It was rude.", "conversation": [{"role": "user", "content": "Hello"}]},
    "gate": {"profile": {"gates": [{"metric": "success_rate", "at_least": 1}]}},
    "triage": {"severity": "P0", "owner": "o"},
    "wont-fix": {"reason": "r", "period": "1d"},
    "duplicate": {"of": "f"},
    "promote": {"reason": "r"},
    "lift": {"version": "v2", "reason": "r"},
}


ROUTE_BODIES = {
    "shadow": [],
    "outcomes": [{"id": "1", "version": "v1", "success": True}],
    "runs": {"sides": {"evaluation": "e", "baseline": None, "control": "v1"}},
}


def release_on(project, route):
    rollout = {"stages": [100], "router": {"ofrep": {"flag": route}}}
    asked = {"candidate": "v2", "control": "v1", "agent": "a", "fingerprint": "f", "rollout": rollout} | BODIES["gate"]
    LocalRoutes(project.store, "ci").submit(route, ReleaseRequest(**asked))


@contextmanager
def inside(monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setenv("SEATRIAL_PROJECT_NAME", name)
        yield


@pytest.fixture
def teams(project, monkeypatch, either_database):
    """Two teams, of which the first has one of everything."""
    a, b = Team(project, "a"), Team(project, "b")
    with inside(monkeypatch, "a"):
        project.run(SHOP / "reply-lost-blind-retry.yaml", id="secret-e")
        start(project, id="secret-r", router={"ofrep": {"flag": "secret-flag"}})
        release_on(project, "secret-route")
        approvals.ask(project.store, "secret-q", RunId("secret-e", 1), "refund()", 600)
        a.failure = failures.listed(project.store)[0][0].id
    return a, b


def requests_to(http, failure):
    """Yields every route in the OpenAPI document, with every value of its choices, aimed at the first team's things."""
    names = {
        "routes": "secret-route",
        "evaluations": "secret-e",
        "rollouts": "secret-r",
        "approvals": "secret-q",
        "failures": failure,
    }
    document = create_app(http.app.state.service).openapi()
    for template, methods in document["paths"].items():
        for method, operation in methods.items():
            paths = [template.replace("{name}", names.get(template.split("/")[2 if "{name}" in template else 0], ""))]
            for parameter in (each for each in operation.get("parameters", ()) if each["in"] == "path"):
                values = parameter["schema"].get("enum", ["secret-flag" if parameter["name"] == "flag" else "1"])
                paths = [path.replace(f"{{{parameter['name']}}}", value) for path in paths for value in values]
            for path in dict.fromkeys(paths):
                yield f"{method.upper()} {template}", operation, method, path


def ask(http, method, path, token):
    query = {"baseline": "secret-e", "candidate": "secret-e"} if path.endswith("comparison") else {}
    body = {} if method == "get" else {"json": BODIES.get(path.rpartition("/")[2], {})}
    if path.startswith("/v1/routes") and method == "post":
        body = {"json": ROUTE_BODIES.get(path.rpartition("/")[2], {})}
    return http.request(method, path, params=query, headers=bearer(token), **body)


def test_every_route_admits_exactly_its_roles_and_shows_nothing_of_another_project(project, teams):
    (a, b), http = teams, client(project)
    theirs = project.store.of_project("a")
    before = audit_log.length(theirs.engine, theirs.keys)
    for route, _, method, path in requests_to(http, a.failure):
        for role in ROLES:
            answer = ask(http, method, path, b.tokens[role])
            names_theirs = "secret" in path or a.failure in path or path.endswith("comparison")
            # A release makes its route, so another project's name is no more than a name here.
            names_theirs &= not path.endswith("/releases")
            assert answer.status_code in (403, 404) if names_theirs else answer.status_code < 500, (route, answer.text)
            assert names_theirs or not re.search(f"secret|{a.failure}", answer.text), route
    assert audit_log.length(theirs.engine, theirs.keys) == before
    assert http.get("/v1/rollouts/secret-r", headers=bearer(a.tokens["viewer"])).json()["state"] == "canary"

    for route, operation, method, path in requests_to(http, a.failure):
        allowed = next(roles for pattern, roles in WHO_MAY.items() if re.fullmatch(pattern, route))
        statuses = {role: ask(http, method, path, a.tokens.get(role)).status_code for role in (None, *ROLES)}
        assert {role for role, status in statuses.items() if status not in (401, 403)} == allowed, (route, statuses)
        assert max(statuses.values()) < 500, (route, statuses)
        assert None in allowed or set(operation["security"][0]["token"]) == allowed, route


def test_a_nul_is_refused_wherever_it_stands(project, teams):
    (a, _), http = teams, client(project)
    headers = bearer(a.tokens["operator"])
    answers = [
        *(http.get(path, headers=headers) for path in ("/v1/rollouts/a%00b", "/failures/%00")),
        http.get("/v1/verification?evaluation=%00", headers=headers),
        http.post("/v1/approvals/secret-q/approve", json={"reason": "\0"}, headers=headers),
        http.post(f"/v1/failures/{a.failure}/duplicate", json={"of": "\0"}, headers=headers),
    ]
    assert [answer.status_code for answer in answers[:3]] == [400] * 3
    assert max(answer.status_code for answer in answers) < 500


def test_a_request_that_is_sent_again_changes_nothing_more_and_the_token_is_who_did_it(project, teams):
    (a, _), http = teams, client(project)

    def post(path, body, key):
        return http.post(f"/v1/{path}", json=body, headers=bearer(a.tokens["operator"], **{"Idempotency-Key": key}))

    promoted = [post("rollouts/secret-r/promote", {"by": "another", "reason": "thin"}, key).json() for key in "kkl"]
    assert [status["weight"] for status in promoted] == [50, 50, 100]
    assert promoted[0]["decisions"][-1]["by"] == "a-operator"
    triaged = [post(f"failures/{a.failure}/triage", BODIES["triage"], "k").json() for _ in range(2)]
    assert [len(failure["history"]) for failure in triaged] == [1, 1]
    with project.store.of_project("a").engine.begin() as db:
        db.execute(update(tables.runs).values(verdict=None))
    assert [post("approvals/secret-q/approve", {}, key).status_code for key in "kl"] == [200, 200]
    assert "a-operator has already approved" in post("approvals/secret-q/reject", {}, "m").json()["error"]
    log = http.get("/v1/audit-log", headers=bearer(a.tokens["viewer"])).json()["actions"]
    assert [each["what"] for each in log[3:]] == [*["promoted rollout"] * 2, "marked failure triaged", "approved call"]


def test_an_upload_is_stored_once_and_cannot_name_its_own_uploader(project):
    lines = list(export(project.run(project.scenario(script=[REFUND, DONE]), id="e")))
    team, http = Team(project, "a"), client(project)

    def upload(content, **params):
        return http.post("/v1/uploads", content=content, params=params, headers=bearer(team.tokens["pipeline"]))

    assert [upload("".join(lines)).json()["counts"]["pass"] for _ in range(2)] == [1, 1]
    assert upload("".join(lines[:-1]), id="cut").json() == {
        "error": "the upload: it was cut short or edited after it was exported"
    }
    other = export(project.run(project.scenario(script=[DONE])))
    assert "is taken" in upload("".join(other), id="e").json()["error"]
    card = http.post("/v1/evaluations/e/gate", json=BODIES["gate"], headers=bearer(team.tokens["operator"])).json()
    assert (card["decision"], card["uploaded_by"]) == ("pass", {"e": "a-pipeline"})


def test_a_token_over_its_rate_waits_but_its_violation_counts_and_others_go_on(project, monkeypatch):
    team = Team(project, "a")
    with inside(monkeypatch, "a"):
        start(project)
    http = client(project, per_second=0.25)

    def send(outcomes, role="outcomes"):
        return http.post("/v1/rollouts/r/outcomes", json=outcomes, headers=bearer(team.tokens[role]))

    answers = [send(traffic(25, 4)) for _ in range(5)]
    assert ([answer.status_code for answer in answers[::4]], int(answers[4].headers["retry-after"]) > 0) == (
        [200, 429],
        True,
    )
    assert send(traffic(25, 4), "pipeline").status_code == send([VIOLATION]).status_code == 200
    assert http.get("/v1/rollouts/r", headers=bearer(team.tokens["viewer"])).json()["state"] == "rolled_back"


def test_tokens_are_stored_as_hashes_and_the_last_one_revoked_leaves_the_service_closed(project):
    http = client(project)
    assert http.get("/v1/rollouts").status_code == 200
    token = project.json("tokens", "create", "ci", "--project", "a", "--role", "viewer")["token"]
    assert not any(token.encode() in file.read_bytes() for file in project.path.glob(".seatrial/evidence*"))
    assert [http.get("/v1/rollouts", headers=bearer(each)).status_code for each in (token, None)] == [200, 401]
    assert http.post("/login", data={"token": token}).status_code == 303
    assert http.get("/").status_code == 200
    tokens.revoke(project.store, "ci", None, "admin")
    assert [http.get(path, headers=bearer(t)).status_code for path, t in (("/", None), ("/v1/token", token))] == [
        401
    ] * 2
    assert tokens.create(project.store, "ci", "a", "viewer", "admin") != token
    with pytest.raises(BadInput, match="already has a token named ci"):
        tokens.create(project.store, "ci", "a", "operator", "admin")


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        ({"router": {"flagd": {"file": "mine.json", "flag": "f"}}}, "router: the service takes no file or address"),
        ({"router": {"ofrep": {"flag": "f"}, "webhook": "http://127.0.0.1:1"}}, "takes no file or address"),
        ({"router": "theirs"}, "unknown router 'theirs'"),
        ({"notify": "http://127.0.0.1:1"}, "notify: the service takes no"),
        ({"notify": "${SEATRIAL_KEY}"}, "notify: the service takes no"),
        ({"guards": {"name": "g", "prometheus": "http://127.0.0.1:1", "query": "up", "at_most": 1}}, "takes no"),
        ({"guards": ["errors", "eror"]}, "guards.1: unknown guard 'eror'; did you mean 'errors'"),
        ({"probes": {"suite": "on-call"}, "candidate": "cmd:true", "control": "careful"}, "unknown agent 'cmd:true'"),
        ({"probes": {"suite": "on-call"}, "candidate": "theirs", "control": "careful"}, "unknown agent 'theirs'"),
        ({"shadow": {"scenario": "seatrial.yaml"}, "stages": ["shadow"]}, "unknown suite 'seatrial.yaml'"),
        (
            {"probes": {"suite": "on-call", "options": {"max_cost": 9}}, "candidate": "careless", "control": "careful"},
            "probes.options.max_cost",
        ),
        ({"traces": {"rules": "rules.yaml", "clean": "success"}}, "send the contents of the rules"),
        ({"admission": {"evaluation": "e", "profile": "gate.yaml"}}, "send the contents of a profile"),
        ({"traces": {"rules": "r", "clean": "success"}, "rules": {"checks": "os:abort"}}, "no checks in Python"),
    ],
)
def test_a_request_names_no_code_file_or_address(project, changes, refusal):
    with pytest.raises(BadInput, match=re.escape(refusal)):
        planned(project, changes)


def test_a_request_picks_from_what_its_project_is_given(project):
    policy = planned(project, {"guards": ["errors"], "notify": "chat"}).policy
    assert (policy.router.chosen.file, policy.guards[0].name) == (str(project.path / "a.json"), "errors")
    assert policy.notify.url == "${CHAT}"


def planned(project, changes):
    own = {
        "routers": {"main": {"flagd": {"file": "a.json", "flag": "agent"}}},
        "guards": {"errors": {"prometheus": "http://127.0.0.1:1", "query": "up", "at_most": 1}},
        "webhooks": {"chat": "${CHAT}"},
    }
    other = {"routers": {"theirs": {"ofrep": {"flag": "f"}}}, "agents": ["theirs"]}
    project.write("seatrial.yaml", {"agents": {"theirs": "cmd:true"}, "projects": {"a": own, "b": other}})
    rollout = QUICK | {"router": "main"} | changes
    request = RolloutRequest.model_validate({"rules": rollout.pop("rules", None), "rollout": rollout})
    return plan_request(project.store.of_project("a"), request)


def test_two_projects_cannot_be_given_one_route(project):
    configure(project, "a", "b")
    assert "ok" in project.cli("check", "seatrial.yaml")
    project.write("seatrial.yaml", (project.path / "seatrial.yaml").read_text().replace("b.json", "a.json"))
    assert re.search(r"seatrial.yaml:\d+: the project a drives", project.cli("check", "seatrial.yaml", code=2))


def test_a_pipeline_cannot_lift_a_pause_by_starting_the_rollout_again(project):
    team, http = Team(project, "default"), client(project)
    served = {"router": {"ofrep": {"flag": "f"}}}
    steer(start(project, **served), "pause")
    body = {"rollout": QUICK | served, "replace": True}
    answer = http.post("/v1/rollouts", json=body, headers=bearer(team.tokens["pipeline"]))
    assert (answer.status_code, "r is paused" in answer.text) == (403, True)


@pytest.mark.parametrize("more", [{"replace": True}, {"replace": True, "take_over": True}])
def test_a_pipeline_cannot_drop_an_approval_or_take_a_route_over(project, more):
    team, http = Team(project, "default"), client(project)
    served = {"router": {"ofrep": {"flag": "f"}}}
    start(project, stages=[{"weight": 25, "approval": True}], **served)
    body = {"rollout": QUICK | served | {"stages": [100]}, **more}
    answer = http.post("/v1/rollouts", json=body, headers=bearer(team.tokens["pipeline"]))
    assert (answer.status_code, "only an operator" in answer.text) == (403, True)


def test_a_copy_of_the_cookie_is_worth_nothing_after_signing_out(project, either_database):
    token = Team(project, "default").tokens["operator"]
    browser, other_browser, thief = client(project), client(project), client(project)
    for each in (browser, other_browser):
        each.post("/login", data={"token": token})
    thief.cookies.update(dict(browser.cookies))
    assert thief.get("/v1/failures").status_code == 200
    browser.post("/logout")
    assert (thief.get("/v1/failures").status_code, other_browser.get("/v1/failures").status_code) == (401, 200)


def test_only_the_pages_for_signing_in_and_out_are_open(project):
    Team(project, "a")
    http, reached = client(project), {}
    for route in (route for pages in (console, actions, sessions) for route in pages.router.routes):
        (method,) = route.methods
        answer = http.request(method, re.sub(r"{\w+}", "x", route.path))
        if "www-authenticate" not in answer.headers:
            reached[f"{method} {route.path}"] = answer.status_code
    assert reached == {
        "GET /console.js": 200,
        "GET /login": 200,
        "POST /login": 401,
        "GET /login/start": 404,
        "GET /login/callback": 404,
        "POST /logout": 303,
    }


def test_a_releases_page_is_for_the_readers_of_its_project(project, teams):
    (a, b), http = teams, client(project)
    [release] = LocalRoutes(project.store.of_project("a"), "ci").status("secret-route").releases

    def admitted(team):
        page = f"/routes/secret-route/releases/{release.id}"
        return {role for role in ROLES if http.get(page, headers=bearer(team.tokens[role])).status_code == 200}

    assert (admitted(a), admitted(b)) == (READERS, set())


def test_a_token_expires_wherever_it_is_checked(project, either_database, monkeypatch):
    made = project.json("tokens", "create", "ci", "--role", "operator", "--expires", "1h")
    token, http, browser = made["token"], client(project), client(project)
    assert made["expires"] == pytest.approx(time.time() + 3600, abs=120)
    assert [each["expires"] for each in project.json("tokens", "list")["tokens"]] == [made["expires"]]
    browser.post("/login", data={"token": token})
    assert [http.get("/v1/token", headers=bearer(token)).status_code, browser.get("/").status_code] == [200, 200]

    monkeypatch.setattr(time, "time", lambda: made["expires"])
    answers = [
        http.get("/v1/token", headers=bearer(token)),
        http.post("/v1/flagger/rollback", json={"metadata": {"token": token}}),
        http.post("/login", data={"token": token}),
        browser.get("/", headers={"accept": "text/html"}, follow_redirects=True),
    ]
    with database_failing(project.store, "down"):
        answers.append(http.get("/v1/token", headers=bearer(token)))
    assert [(answer.status_code, "token ci expired at" in answer.text) for answer in answers] == [(401, True)] * 5
    assert http.get("/v1/token").status_code == 401
    renewed = tokens.create(project.store, "ci", "default", "viewer", "admin")
    assert [http.get("/v1/token", headers=bearer(each)).status_code for each in (token, renewed)] == [401, 200]


@pytest.mark.parametrize("period", ["", "90", "0s", "-1d", "soon", "9" * 400 + "d"])
def test_a_token_is_not_made_with_a_period_that_is_none(period):
    with pytest.raises(BadInput, match="--expires"):
        tokens.expiry_after(period)
