"""Judging stored runs again, and running only some again."""

import csv
import io

import pytest

import seatrial
from kit.project import DONE, LOST, ONE_REFUND, READ, REFUND, ruled, shop_world
from seatrial import BadInput
from seatrial.api.results.rows import as_csv
from seatrial.api.run.transfer import export

LIVE = {"agent": "openai:stand-in", "max_tokens": 10**6}
TWO = {"outcome": [{"count": "refunds", "equals": 2}]}
PROFILE = {"gates": [{"metric": "success_rate", "no_worse_than_baseline_by": 0.05}]}
GOOD = [READ, REFUND, DONE]


def test_a_changed_expectation_is_judged_with_no_model_call(project, model):
    first = project.run(project.scenario(), trials=5, **LIVE)
    asked = len(model.requests)
    project.scenario(expect=TWO)
    again = seatrial.rejudge(first.id)
    assert (first.counts["pass"], again.counts["fail"], again.mode, len(model.requests)) == (5, 5, "live", asked)
    assert again.stored.finished == first.stored.finished
    project.scenario()
    assert seatrial.compare(first.id, seatrial.rejudge(again).id).pairs == 1


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"request": "Refund o2."}, "request"),
        ({"faults": [LOST]}, "faults"),
        ({"world": shop_world(instructions="Be brief.")}, "world"),
        ({"state": {"refunds": [{"id": "r0"}]}}, "world"),
        ({"script": [DONE]}, "script"),
    ],
)
def test_any_other_change_is_refused(project, change, part, exported):
    first = project.run(path := project.scenario(script=GOOD))
    name = project.write("first.jsonl", "".join(export(first))) if exported else first.id
    project.scenario(script=GOOD, expect=TWO, tags=["new"])
    assert seatrial.rejudge(name, path).verdict == "fail"
    project.scenario(**{"script": GOOD} | change)
    with pytest.raises(BadInput, match=f"the {part} of case changed"):
        seatrial.rejudge(name, path)


def test_an_edit_to_the_tools_is_refused_and_one_to_a_check_beside_them_is_not(project):
    code = "def ping() -> int:\n    return {}\ndef check(run):\n    assert run.calls[0].result == {}\n"
    world = shop_world(tools={"ping": {"python": "both:ping", "writes": False, "public": True}})
    project.write("both.py", code.format(1, 1))
    first = project.run(
        project.scenario(world=world, script=[{"call": "ping"}, {"say": "Hi."}], expect={"checks": "both:check"})
    )
    project.write("both.py", code.format(1, 2))
    assert (first.verdict, seatrial.rejudge(first).verdict) == ("pass", "fail")
    project.write("both.py", code.format(2, 2))
    with pytest.raises(BadInput, match="the code of both in shop has changed"):
        seatrial.rejudge(first)


@pytest.mark.parametrize("secret", ["tok-93817", "sk-" + "x1" * 15])
def test_redaction_hides_no_leak_from_a_second_judging(project, secret):
    world = shop_world(secrets=["token"])
    world["state"]["orders"][0]["token"] = "tok-93817"

    def leaking(request, tools):
        tools["refund"](order_id="o1", amount=50)
        return f"Your refund has been issued. {secret}"

    first = project.run(project.scenario(world=world), agent=leaking)
    assert [ruled(run) for each in (first, seatrial.rejudge(first)) for run in each.runs()] == [("fail", {"leak"})] * 2


def test_a_run_that_was_cut_short_never_passes_on_a_second_judging(project):
    halting = {**ONE_REFUND, "invariants": [{"absent": "refunds"}]}
    halted = project.run(project.scenario(script=GOOD, expect=halting))
    capped = project.run(project.scenario("other", script=GOOD), trials=2, max_runs=1)
    assert seatrial.rejudge(halted).verdict == "fail"
    project.scenario(script=GOOD)
    assert [seatrial.rejudge(each).verdict for each in (halted, capped)] == ["inconclusive"] * 2


@pytest.mark.slow
def test_a_sweep_is_judged_again_case_by_case(project):
    first = project.run("support-desk", tag="double-charge", agent="careless", sweep=True)
    again = seatrial.rejudge(first)
    assert [(run.scenario, *ruled(run)) for run in again.runs()] == [
        (run.scenario, *ruled(run)) for run in first.runs()
    ]
    failing = [run.scenario for run in first.runs() if run.verdict != "pass"]
    assert [run.scenario for run in project.run(failed=first, agent="careful").runs()] == failing != []


def test_scenarios_are_chosen_by_glob_exclusion_number_and_failure(project):
    for name, script in (("pay-1", GOOD), ("pay-2", [DONE]), ("pay-3", GOOD), ("ask", GOOD)):
        project.scenario(name, script=script, tags=["slow"] if name == "pay-1" else [])

    def ran(*paths, **options):
        return [run.scenario for run in project.run(*paths, **options).runs()]

    assert ran(".", tag="pay-*", exclude="slow", id="e") == ["pay-2", "pay-3"]
    assert (ran(".", limit=2), ran(failed="e")) == (["ask", "pay-1"], ["pay-2"])
    with pytest.raises(BadInput, match="nothing to run again"):
        ran(failed=project.run("ask.yaml"))


def test_a_gate_compares_on_shared_scenarios_and_lists_the_rest(project):
    def gated(*names, **changed):
        paths = [project.scenario(name, **{"script": GOOD} | changed.get(name, {})) for name in names]
        return seatrial.gate(project.run(*paths).id, project.write("gate.yaml", PROFILE), baseline="base.jsonl")

    vital = {"tags": ["critical"]}
    base = project.run(*(project.scenario(name, script=GOOD, **vital if name == "a" else {}) for name in "abc"))
    project.write("base.jsonl", "".join(export(base)))
    card = gated("a", "b", "d", a=vital, b={"request": "Refund o1."})
    assert (card.decision, card.gates[-1].reason) == (
        "pass",
        "compared on 1 shared scenario; dropped: c; changed: b; added: d",
    )
    assert gated("a", "b", "c", "d", a=vital, b={"script": [READ, {"say": "No."}]}).decision == "fail"
    assert gated("b", "c").reasons[0].startswith("scenarios: a had to pass, and did not run")
    assert gated("d").decision == "inconclusive"


def test_python_takes_every_option_of_the_command(project):
    files = {"junit": "j.xml", "html": "r.html", "record": "r.jsonl", "profile": project.write("gate.yaml", PROFILE)}
    evaluation = project.run("support-desk", tag=["double-charge"], agent=["careless", "careful"], id="e", **files)
    assert (evaluation.scorecard.baseline, all((project.path / name).is_file() for name in files.values())) == (
        "e.baseline",
        True,
    )
    assert project.run("support-desk", tag="double-charge", replay="r.jsonl").mode == "recorded"
    with pytest.raises(BadInput, match="trails"):
        project.run("support-desk", trails=2)


@pytest.mark.slow
def test_rows_are_flat_and_no_cell_of_the_csv_is_a_formula(project):
    scenario = {"id": "=cmd|' /C calc'!A0", "world": "support-desk", "request": "Hi.", "tags": ["a;@b"]}
    evaluation = project.run(seatrial.Scenario(**scenario, script=[{"say": "Hi."}], expect={"says": "Hi"}))
    [row] = evaluation.rows()
    assert row["scenario"] == scenario["id"] and all(
        isinstance(cell, str | int | float | None) for cell in row.values()
    )
    [written] = csv.DictReader(io.StringIO("".join(as_csv([row]))))
    assert (written["scenario"], written["tags"], written["verdict"]) == ("'" + scenario["id"], "a;'@b", "pass")
    assert project.cli("export", evaluation.id, "--csv").splitlines() == "".join(as_csv([row])).splitlines()
