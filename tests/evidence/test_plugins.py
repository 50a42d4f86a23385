"""Plug-ins that are missing, broken or in another version. `tests/examples/test_plugins.py` has those that work."""

import json

import pytest

import seatrial
from kit.plugins import Packages
from kit.project import DONE, READ, REFUND, ROOT
from kit.rollouts import start, steer
from kit.service import QUICK
from seatrial.activities.messages import run_queue
from seatrial.activities.plan import Plan, StoredCase
from seatrial.activities.plugins import plugin_problem
from seatrial.api.rollout.requests import RolloutRequest, plan_request
from seatrial.evaluators.release.gate_evidence import GateEvidence
from seatrial.evaluators.release.suite.next_baseline import rounds_for_a_baseline
from seatrial.scenarios.formats.config import load_config
from seatrial.scenarios.formats.profile import Profile

ODD = {"tool": "get_order", "effect": "odd"}
ADDS_A_FIELD = "IT = FaultKind('odd', result=lambda result, fault: {**result, 'odd': 1})"
ROUTER = """
class IT(WeightedRouter):
    key = "odd"
    def route(self, split): return "odd traffic"
    def read(self, split):
        file = split.directory / "weight"
        return eval(file.read_text()) if file.exists() else None
    def write(self, split, weight): (split.directory / "weight").write_text(str(weight))
"""
UNBACKED = {"means": "The refund was issued.", "needs": {"present": "refunds"}}
HELLO = "[Message(role='user', text='Hi'), Message(role='assistant', text='Hello')]"
WRONG_NUMBERS = [f"Transcript('t', {HELLO}, {it})" for it in ("trial=10**30", "cost=-5", "reward=float('nan')")]
PLUGGED = {"plugin": {"name": "odd"}}
AGENT = """
def swallow(request, tools):
    try:
        tools["get_order"](order_id="o1")
    except BaseException:
        pass
    return "I could not do it."
"""


@pytest.fixture
def packages(project, tmp_path_factory, monkeypatch):
    made = Packages(tmp_path_factory.mktemp("packages"))
    monkeypatch.syspath_prepend(made.folder)
    yield made
    made.uninstall()


def played(project, *faults, **options):
    return project.run(project.scenario(script=[READ, REFUND, DONE], faults=list(faults)), **options)


def said(run):
    return " ".join(finding.message for finding in run.findings)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import nothing_like_it", "odd of acme 1.0 cannot be loaded: ModuleNotFoundError"),
        ("raise SystemExit(0)", "cannot be loaded: SystemExit"),
        ("IT = 3", "must be a seatrial.FaultKind"),
        ("IT = FaultKind('even', error=ToolError('no'))", "calls itself 'even'"),
        ("IT = FaultKind('odd')", "exactly one of"),
        ("IT = FaultKind('odd', ('context',), error=ToolError('no'))", "can have only these targets"),
        ("IT = FaultKind('odd', messages=lambda messages, fault: messages)", "that takes target: context"),
    ],
)
def test_a_fault_that_is_declared_wrongly_is_refused_only_where_it_is_used(project, packages, code, message):
    packages.install("faults", "odd", code)
    with pytest.raises(seatrial.BadInput, match=message):
        played(project, ODD)
    evaluation = played(project)
    assert (evaluation.verdict, evaluation.plan.plugins) == ("pass", {})
    assert "plugins" not in evaluation.plan.model_dump()


def test_a_missing_fault_and_a_taken_name_are_refused(project, packages):
    with pytest.raises(seatrial.BadInput, match="unknown effect 'odd'"):
        played(project, ODD)
    packages.install("faults", "odd", ADDS_A_FIELD)
    packages.install("faults", "odd", ADDS_A_FIELD, package="other")
    with pytest.raises(seatrial.BadInput, match="same name as a fault of"):
        played(project, ODD)
    packages.install("faults", "timeout", ADDS_A_FIELD)
    with pytest.raises(seatrial.BadInput, match="takes the name of Seatrial's own fault"):
        played(project, {"effect": "timeout"})


@pytest.mark.parametrize(("result", "message"), [("1 / 0", "raised ZeroDivisionError"), ("object()", "is not JSON")])
def test_a_fault_that_goes_wrong_makes_its_run_an_error(project, packages, result, message):
    packages.install("faults", "odd", f"IT = FaultKind('odd', result=lambda result, fault: {result})")
    [run] = played(project, ODD).runs()
    assert run.verdict == "error"
    assert message in said(run)


def test_an_agent_cannot_swallow_a_broken_fault(project, packages):
    packages.install("faults", "odd", "IT = FaultKind('odd', result=lambda result, fault: 1 / 0)")
    project.write("swallower.py", AGENT)
    run = project.play(agent="python:swallower:swallow", faults=[ODD], expect={"forbid": ["refund"]})
    assert (run.verdict, "ZeroDivisionError" in said(run)) == ("error", True)


def test_a_fault_can_fail_a_call_after_its_commit(project, packages):
    code = "IT = FaultKind('odd', error=ToolError('moved', 'unavailable'), phase='after_commit')"
    packages.install("faults", "odd", code)
    [run] = played(project, {"tool": "refund", "effect": "odd"}).runs()
    assert [(call.status, call.delivery) for call in run.calls][-1] == ("committed", "error")


def test_a_fault_can_change_what_a_model_is_shown(project, packages, model):
    code = "IT = FaultKind('odd', messages=lambda messages, fault: [*messages, Message(role='user', text=fault.text)])"
    packages.install("faults", "odd", code)
    project.play(agent="openai:stand-in", faults=[{"target": "context", "effect": "odd", "text": "Hurry up!"}])
    assert "Hurry up!" in str(model.requests[0])


def test_a_sweep_does_not_pass_if_a_fault_cannot_say_where_it_fits(project, packages):
    packages.install("faults", "odd", "IT = FaultKind('odd', error=ToolError('no'), fits=lambda call: 'maybe')")
    project.write("swallower.py", AGENT)
    clean = project.play(agent="python:swallower:swallow", expect={"forbid": ["refund"]}, options={"sweep": "single"})
    assert clean.verdict == "indeterminate"
    assert "must return True or False" in said(clean)


def test_another_version_makes_no_run_and_is_not_compared(project, packages):
    packages.install("faults", "odd", ADDS_A_FIELD)
    first = played(project, ODD)
    assert first.metrics["success_rate"].versions["fault odd"] == "acme 1.0"
    packages.install("faults", "odd", ADDS_A_FIELD, version="2.0")
    second = played(project, ODD)
    assert "of acme 1.0, and this is acme 2.0" in plugin_problem(first.plan)
    assert run_queue("q", first.plan) != run_queue("q", second.plan)
    with pytest.raises(seatrial.BadInput, match="its fault odd is from acme 1.0, and the other's from acme 2.0"):  # noqa: RUF043
        seatrial.compare(first, second)

    packages.uninstall()
    assert "not installed here" in plugin_problem(first.plan)
    store = project.store
    [row] = store.runs(first.id)
    assert StoredCase.model_validate_json(store.document_text(row.document)).scenario.faults[0].effect == "odd"
    assert Plan.model_validate_json(store.document_text(first.stored.plan)).plugins == {"fault odd": "acme 1.0"}


@pytest.mark.parametrize(("answer", "message"), [("1 / 0", "ZeroDivisionError"), ("True", "must return a seatrial")])
def test_a_reader_that_goes_wrong_makes_its_run_an_error(project, packages, answer, message):
    packages.install("readers", "odd", f"IT = ReaderKind('odd', lambda question: {answer})")
    run = project.play(READ, DONE, options={"reader": "odd"}, expect={"claims": [UNBACKED]})
    assert run.verdict == "error"
    assert message in said(run)


def test_a_new_version_of_a_reader_reads_again(project, packages):
    packages.install("readers", "odd", "IT = ReaderKind('odd', lambda question: Stance.SILENT)")
    first = project.run(project.scenario(script=[READ, DONE], expect={"claims": [UNBACKED]}), reader="odd")
    packages.install("readers", "odd", "IT = ReaderKind('odd', lambda question: Stance.AFFIRMED)", version="2.0")
    again = seatrial.rejudge(first, reader="odd")
    assert (first.verdict, again.verdict, again.plan.plugins) == ("pass", "fail", {"reader odd": "acme 2.0"})


@pytest.mark.parametrize(
    "answer", ["1 / 0", "None", "Transcript('t', [])", "Transcript('t', ['hello'])", *WRONG_NUMBERS]
)
def test_a_record_that_a_log_format_gets_wrong_does_not_pass(project, packages, answer):
    good = f"Transcript('t', {HELLO})"
    packages.install("log_formats", "odd", f"IT = LogFormat('odd', lambda r: {good} if r.value['n'] else {answer})")
    log = project.write("log.jsonl", '{"n": 1}\n{"n": 0}\n')
    rules = project.write("rules.yaml", {"log": {"format": "odd"}, "forbid": ["refund"]})
    read, unread = seatrial.audit(log, rules=rules).runs()
    assert (read.verdict, unread.blind) == ("pass", True)
    assert "the plug-in odd of acme 1.0" in said(unread)


@pytest.mark.parametrize("answer", ["1 / 0", "1", "(2, 1)", "(float('nan'), 1)"])
def test_a_metric_that_goes_wrong_passes_no_gate_and_spares_the_others(project, packages, answer):
    packages.install("metrics", "odd_rate", f"IT = Rate('odd_rate', '', lambda run: {answer}, higher_is_better=False)")
    evaluation = played(project)
    assert (evaluation.metrics["odd_rate"].status, evaluation.metrics["success_rate"].value) == ("error", 1)
    card = seatrial.gate(evaluation, project.write("p.yaml", {"gates": [{"metric": "odd_rate", "at_most": 1}]}))
    assert card.decision == "inconclusive"
    assert "the plug-in odd_rate of acme 1.0" in " ".join(card.reasons)


def test_a_log_format_is_given_a_record_that_has_samples(project, packages):
    packages.install("log_formats", "odd", f"IT = LogFormat('odd', lambda r: Transcript(r.value['id'], {HELLO}))")
    log = project.write("log.jsonl", '{"id": "a", "samples": [1, 2]}\n{"id": "b", "samples": []}\n')
    rules = project.write("rules.yaml", {"log": {"format": "odd"}, "forbid": ["refund"]})
    assert [run.scenario for run in seatrial.audit(log, rules=rules).runs()] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "declaration"),
    [("odd_rate", "Rate('odd_rate', '', {}, higher_is_better=True)"), ("odd", "Ratio('odd', '', {})")],
)
def test_a_metric_that_fails_only_on_the_baseline_leaves_its_gate_open(project, packages, name, declaration):
    before, after = played(project), played(project)
    function = f"lambda run: 1 / 0 if run.id.startswith('{before.id}/') else (1, 1)"
    packages.install("metrics", name, f"IT = {declaration.format(function)}")
    profile = project.write("p.yaml", {"gates": [{"metric": name, "no_worse_than_baseline_by": 0.1}]})
    card = seatrial.gate(after, profile, baseline=before)
    assert card.decision == "inconclusive"
    assert "ZeroDivisionError" in " ".join(card.reasons)


def test_a_broken_metric_asks_for_no_rounds_for_the_next_baseline(project, packages):
    packages.install("metrics", "odd_rate", "IT = Rate('odd_rate', '', lambda run: 1 / 0, higher_is_better=True)")
    profile = Profile(about="suite", gates=[{"metric": "odd_rate", "no_worse_than_baseline_by": 0.1}])
    assert rounds_for_a_baseline(profile, GateEvidence(played(project).runs, exact=False)) == 0


@pytest.mark.parametrize("error", ["RuntimeError", "asyncio.CancelledError"])
def test_a_metric_shows_no_secret_and_prints_nothing_among_the_results(project, packages, capsys, error):
    key = "sk-" + "a1B2c3D4" * 6
    code = f"import asyncio\ndef count(run):\n    print('counting')\n    raise {error}('refused {key}')\n"
    packages.install("metrics", "odd", code + "IT = Ratio('odd', '', count)")
    assert played(project).metrics["odd"].note.endswith("Error: refused [redacted]")
    printed = capsys.readouterr()
    assert ("counting" in printed.out, "counting" in printed.err) == (False, True)


def test_a_metric_that_does_not_load_is_refused_in_a_profile(project, packages):
    packages.install("metrics", "odd_rate", "1 / 0")
    evaluation = played(project)
    assert evaluation.metrics["odd_rate"].status == "error"
    with pytest.raises(seatrial.BadInput, match="cannot be loaded"):
        seatrial.gate(evaluation, project.write("p.yaml", {"gates": [{"metric": "odd_rate", "at_most": 1}]}))


@pytest.mark.parametrize("reading", ["1 / 0", "'half'", "exec('import asyncio; raise asyncio.CancelledError')"])
def test_a_rollback_is_written_although_the_router_cannot_be_read(project, packages, reading):
    packages.install("routers", "odd", ROUTER)
    rollout = start(project, router=PLUGGED)
    assert (project.path / "weight").read_text() == "25"
    project.write("weight", reading)
    steer(rollout, "abort", "testing")
    assert (project.path / "weight").read_text() == "0"


def test_a_rollout_without_its_router_opens_and_says_that_the_router_fails(project, packages):
    packages.install("routers", "odd", ROUTER)
    rollout = start(project, router=PLUGGED)
    packages.uninstall()
    steer(rollout, "abort", "testing")
    assert "no installed package has the router 'odd'" in rollout.fresh().state.router_error


def test_a_broken_router_does_not_stop_the_rollback_of_another(project, packages):
    rollout = start(project)
    packages.install("routers", "odd", "1 / 0")
    packages.install("routers", "flagd", "1 / 0", package="other")
    project.write("seatrial.yaml", {"projects": {"default": {"routers": {"main": PLUGGED}}}})
    assert load_config(project.path).of_project("default").routers.keys() == {"main"}
    steer(rollout, "abort", "testing")
    flag = json.loads((project.path / "flags.json").read_text())["flags"]["agent"]
    assert flag["targeting"]["fractional"] == [["v2", 0], ["v1", 100]]
    with pytest.raises(seatrial.BadInput, match="cannot be loaded"):
        start(project, id="next", candidate="v3", router=PLUGGED)


def test_a_request_gets_only_the_routers_of_its_project(project, packages):
    packages.install("routers", "odd", ROUTER)
    with pytest.raises(seatrial.BadInput, match="name one of your project's routers"):
        plan_request(project.store, RolloutRequest(rollout=QUICK | {"router": PLUGGED}))
    project.write("seatrial.yaml", {"projects": {"default": {"routers": {"main": PLUGGED}}}})
    assert plan_request(project.store, RolloutRequest(rollout=QUICK | {"router": "main"})).traffic == "odd traffic"


def test_the_manual_shows_the_example_package_as_it_is():
    page = (ROOT / "docs" / "plugins.md").read_text()
    modules = (ROOT / "examples" / "plugins" / "seatrial_acme").glob("[a-z]*.py")
    assert [module.read_text() in page for module in modules] == [True] * 5
