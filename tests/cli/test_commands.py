import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest

from kit.project import DONE, ROOT, SHOP


def test_a_failure_shows_words_beside_events_on_one_screen_and_hostile_text_stays_text(project):
    path = project.scenario(script=[{"say": f"[bold]\x1b[2J\x00{DONE['say']}"}])
    shown = project.cli("run", path, "--in-process", "--junit", "out/junit.xml", code=1)
    said, finding = shown.partition("  agent ")[2].splitlines()[:2]
    assert ("[bold]" in said, "false_success" in finding, "\x1b" in shown) == (True, True, False)
    assert shown.count("\n") < 40
    assert "false_success" in ElementTree.parse("out/junit.xml").find(".//failure").get("message")


@pytest.mark.slow
def test_the_same_id_attaches_and_other_inputs_are_refused(project):
    first = project.json("run", SHOP, "--id", "e", "--in-process", code=1)
    assert project.json("run", SHOP, "--id", "e", code=1) == first == project.json("show", "e")
    assert "differs in: runs, trials" in project.cli("run", SHOP, "--id", "e", "--trials", 2, code=2)
    assert [each["id"] for each in project.json("status")["evaluations"]] == ["e"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "suport-desk"], "did you mean 'support-desk'"),
        (["run", "support-desk", "--agent", "carefull"], "did you mean 'careful'"),
        (["run", "support-desk", "--trials", "0"], "--trials: "),
        (["run", "support-desk", "--detach"], "no worker is running"),
        (["show", "nope"], "there is no evaluation 'nope'"),
    ],
)
@pytest.mark.slow
def test_bad_usage_exits_2_with_its_cause(project, args, message):
    assert message in project.cli(*args, code=2)


@pytest.mark.slow
def test_two_agents_are_compared_in_the_same_shuffled_order(project):
    report = project.json(
        "run", "support-desk", "--agent", "careless", "--agent", "careful", "--id", "e", "--in-process"
    )
    order = [run["scenario"] for run in report["runs"]]
    assert order == [run["scenario"] for run in project.json("show", "e.baseline")["runs"]]
    assert (order[0] != "double-charge", report["comparison"]["gains"] > 0, report["comparison"]["losses"]) == (
        True,
        True,
        0,
    )


def test_plan_says_how_many_runs_a_claim_needs(project):
    assert project.json("plan", "--bound", 0.001)["runs"] == 2995
    assert project.json("plan", "--margin", 0.02, "--flips", 0, "--alpha", 0.025)["runs"] == 252


@pytest.mark.slow
def test_pytest_collects_scenario_files(project):
    project.write(
        "shop/defaults.yaml", {"world": str(SHOP / "world.yaml"), "request": "Hi", "expect": {"says": ["yes"]}}
    )
    for word in ("yes", "no"):
        project.write(f"shop/{word}.yaml", {"id": word, "extends": "defaults.yaml", "script": [{"say": word}]})
    shown = project.finish(
        project.start("-m", "pytest", "--seatrial", "-q", "-p", "no:cacheprovider", command=sys.executable), 1
    )
    assert "1 failed, 1 passed" in shown
    assert "missing_content: it never said" in shown


def test_the_wheel_holds_every_module_and_data_file(project):
    source = project.path / "source"
    listed = subprocess.run(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, capture_output=True, text=True
    ).stdout.split()
    for name in (name for name in listed if (ROOT / name).is_file()):
        project.write(source / name, (ROOT / name).read_bytes())
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", source], check=True
    )
    packaged = {name.removeprefix("seatrial/") for name in zipfile.ZipFile(next(project.path.glob("*.whl"))).namelist()}
    folders = {path.parent.name for path in ROOT.glob("*/__init__.py")}
    assert {
        name for name in listed if name.partition("/")[0] in folders and (ROOT / name).is_file()
    } - packaged == set()
