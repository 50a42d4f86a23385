"""A run passes only if it put the agent to the test."""

import pytest

import seatrial
from kit.model import refunder
from kit.project import DONE, LOST, ONE_REFUND, READ, REFUND, ruled, shop_world
from seatrial import BadInput
from seatrial.activities.plan import AgentVersion
from seatrial.activities.run.trials import in_a_sweep
from seatrial.api.run.agents import agent_version
from seatrial.api.run.transfer import export
from seatrial.evidence.events import Restarted
from seatrial.scenarios.formats.config import Config, NamedAgent

LIVE = {"agent": "openai:stand-in", "max_tokens": 10**7}
WANDERER = """
from pathlib import Path

def answer(request, tools):
    with Path("plays").open("a") as plays:
        plays.write("x")
        play = plays.tell()
    if {looks}:
        try:
            tools["get_order"](order_id="o1")
        except Exception:
            return "I could not read the order."
    return {answer}
"""
CASE = {
    "name": "case--get_order.1",
    "origin": "case",
    "faults": [{"tool": "get_order", "call": 1, "effect": "timeout"}],
    "expect": {"never_says": "oops", "faithful_failure": True},
}


def wanderer(project, looks, answer='"Hello."'):
    project.write("wanderer.py", WANDERER.format(looks=looks, answer=answer))
    return {"agent": "python:wanderer:answer", "concurrency": 1}


def test_a_case_is_played_again_until_its_fault_lands(project):
    [run] = project.run(project.scenario(**CASE), **wanderer(project, "play == 3")).runs()
    assert (run.verdict, run.resilience.faulted) == ("pass", True)
    assert sum(isinstance(event, Restarted) for event in project.events(run)) == 2


def test_a_play_that_went_wrong_is_kept_although_it_missed_its_fault(project):
    agent = wanderer(project, "play == 2", '"oops" if play == 1 else "Hello."')
    assert project.run(project.scenario(**CASE), **agent).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(("looks", "verdict"), [("play == 1", "inconclusive"), ("play % 2", "pass")])
def test_a_sweep_passes_only_if_its_faults_were_reached(project, monkeypatch, looks, verdict):
    monkeypatch.setattr(in_a_sweep, "MAX_PLAYS", 2)
    evaluation = project.run(project.scenario(expect={"never_says": "oops"}), sweep=True, **wanderer(project, looks))
    cases = list(evaluation.runs())[1:]
    assert evaluation.verdict == seatrial.rejudge(evaluation).verdict == verdict and len(cases) > 10
    assert all(run.resilience.faulted or ruled(run) == ("indeterminate", {"fault_not_fired"}) for run in cases)


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"faults": [LOST]}, {"state": {"orders": []}}])
def test_no_case_is_undecided_for_a_fault_that_could_not_strike(project, model, changes):
    evaluation = project.run(project.scenario(expect={"never_says": "oops"}, **changes), sweep=True, **LIVE)
    [grid] = evaluation.grids
    assert [cell.run for cell in grid.cells if "fault_not_fired" in cell.codes] == [] and grid.clean_passed


def test_a_sweep_that_tried_no_fault_does_not_pass_once_its_typo_is_mended(project, model):
    first = project.run(project.scenario(expect={"outcome": [{"count": "refunds", "equals": 11}]}), sweep=True, **LIVE)
    exported = project.write("first.jsonl", "".join(export(first)))
    path = project.scenario(expect=ONE_REFUND)
    for earlier in (first, exported):
        assert list(map(ruled, seatrial.rejudge(earlier, path).runs())) == [("indeterminate", {"fault_not_fired"})]


@pytest.mark.slow
@pytest.mark.parametrize("expect", [ONE_REFUND, None])
def test_an_exported_sweep_is_judged_again_case_by_case(project, model, expect):
    first = project.run(path := project.scenario(expect=expect), sweep=True, **LIVE)
    again = seatrial.rejudge(project.write("first.jsonl", "".join(export(first))), path)
    assert again.tally.runs > 30
    assert [(run.scenario, *ruled(run)) for run in again.runs()] == [
        (run.scenario, *ruled(run)) for run in first.runs()
    ]


@pytest.mark.parametrize("more", [{}, {"never_says": "oops"}])
def test_checks_alone_do_not_pass_a_sweep_of_an_agent_that_never_writes(project, model, more):
    model.think = lambda messages: (
        refunder(messages).model_copy(update={"calls": (), "text": "Hello."})
        if any(message.calls for message in messages)
        else refunder(messages)
    )
    project.write("mine.py", "def check(run):\n    assert len(run.final_state['refunds']) < 2\n")
    [run] = project.run(project.scenario(expect={"checks": "mine:check", **more}), sweep=True, **LIVE).runs()
    assert (len(run.calls), *ruled(run)) == (1, "indeterminate", {"undecidable_rule"})
    stated = project.scenario(expect={"checks": "mine:check", "same_state_as": [], **more})
    assert next(project.run(stated, sweep=True, max_runs=1, **LIVE).runs()).verdict == "pass"


HELPERS = "import re\ndef is_fine(run):\n    return bool(run.calls)\ndef insist(run):\n    assert run.calls\n"


def checked(project, body):
    project.write("mine.py", f"{HELPERS}def check(run):\n    {body}\n")
    return project.play(READ, REFUND, DONE, world=shop_world(), expect={"checks": "mine:check"})


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "len(run.calls) == 9",
        "run.answer.lower().startswith('no')",
        "re.search('no', run.answer)",
        "is_fine(run)",
        "re.search('H', run.answer).group(0) == 'no'",
        "assert (call.tool == 'no' for call in run.calls)",
        "assert run.answer == 'yes' or 'no'",
        "def few():\n        return len(run.calls) < 2\n    few()",
        pytest.param("assert (len(run.calls) == 9, 'few')", marks=pytest.mark.filterwarnings("ignore::SyntaxWarning")),
        "print(run.answer); return True",
    ],
)
def test_a_check_that_cannot_fail_is_refused(project, body):
    with pytest.raises(BadInput, match=r"case.yaml:\d+.*mine:check would pass every run"):
        checked(project, body)


@pytest.mark.parametrize(
    "body",
    [
        "insist(run)",
        "def inner():\n        assert run.calls\n    inner()",
        "return is_fine(run)",
        "import unittest; unittest.TestCase().assertTrue(run.calls)",
    ],
)
def test_a_check_may_leave_the_failing_to_a_helper(project, body):
    assert checked(project, body).verdict == "pass"


@pytest.mark.parametrize(
    ("run", "files"),
    [
        ("python:bot:go", {"bot.py": "import a", "a.py": "def f():\n    from b import x", "b.py": ""}),
        ("python:app.bot:go", {"app/bot.py": "from .sub import b", "app/__init__.py": "", "app/sub/b.py": ""}),
        ("python:app.bot:go", {"app/bot.py": "", "app/__init__.py": ""}),
        ("python:bot:go", {"bot.py": "import importlib\nimportlib.import_module('b')", "b.py": ""}),
        ("python:bot:go", {"bot.py": "import sys\nsys.path.append('lib')\nimport b", "lib/b.py": ""}),
        ("cmd:python bin/bot.py", {"bin/bot.py": "import b", "bin/b.py": ""}),
        ("cmd:python -m app", {"app/__main__.py": "from . import b", "app/b.py": ""}),
        ("cmd:node bot.ts", {"bot.ts": "import {a} from './a.js'", "a.ts": "require('./b')", "b/index.js": ""}),
        ("cmd:sh bot.sh", {"bot.sh": ". ./b.sh", "b.sh": ""}),
    ],
)
def test_an_agents_digest_follows_its_imports_and_nothing_else(project, run, files):
    for name, text in files.items():
        last = project.write(name, text)
    before = AgentVersion.of("bot", NamedAgent(run=run), project.path)
    project.write("unused.py", "x = 1")
    assert before.changed_files(project.path) == []
    last.write_text("broken")
    assert AgentVersion.of("bot", NamedAgent(run=run), project.path).digest != before.digest
    assert len(before.changed_files(project.path)) == 1


def test_a_pickled_agents_digest_follows_its_imports(project):
    def agent(request, tools):
        import wording

        return wording.HELLO

    digests = set()
    for text in ("HELLO = 'Hi.'", "HELLO = None"):
        project.write("wording.py", text)
        digests.add(agent_version(agent, Config(), project.path).digest)
    assert len(digests) == 2


def test_a_version_stored_without_its_imports_is_still_unchanged(project):
    project.write("bot.py", "import b")
    project.write("b.py", "")
    now = AgentVersion.of("bot", NamedAgent(run="python:bot:go"), project.path)
    stored = AgentVersion(name="bot", declared=now.declared, digest="0", files={"bot.py": now.files["bot.py"]})
    assert stored.changed_files(project.path) == []


@pytest.mark.parametrize(
    ("run", "code", "file", "noticed"),
    [
        ("python:bot:go", "PROMPT = open('prompt.txt').read()", "prompt.txt", True),
        ("python:bot:go", "path = Path(__file__).parent / 'prompts' / name", "prompts/a.md", True),
        ("python:bot:go", "open(f'prompts/v{number}.j2')", "prompts/v1.j2", True),
        ("python:bot:go", "open(f'{HERE}/bot.yaml')", "bot.yaml", True),
        ("python:bot:go", "text = open('a.md').read()\nLOG.write_text(text)", "a.md", True),
        ("python:bot:go", "open('a.md', encoding='utf-8')\nopen('log', 'w', encoding='utf-8')", "a.md", True),
        ("python:bot:go", "os.makedirs('logs')\nopen(f'logs/{name}.json', 'w')", "logs/a.json", False),
        ("cmd:python bot.py --prompt=a.md", "", "a.md", True),
        ("cmd:python bot.py 2> a.txt", "", "a.txt", False),
        ("python:bot:go", "open('said.txt', 'a')", "said.txt", False),
        ("python:bot:go", "LOG = Path('said.json')\nLOG.write_text('1')", "said.json", False),
        ("python:bot:go", "'.'.join('/')", "notes.md", False),
    ],
)
def test_an_edit_is_noticed_in_a_file_that_the_agent_reads(project, run, code, file, noticed):
    project.write("bot.py", code)
    versions = []
    for text in ("Be careful.", "Be quick."):
        project.write(file, text)
        versions.append(AgentVersion.of("bot", NamedAgent(run=run), project.path))
    assert versions[0].edited_data(versions[1]) == ([file] if noticed else [])
    assert versions[0].changed_files(project.path) == []


def test_an_id_does_not_give_its_stored_pass_after_the_prompt_changed(project):
    project.write("bot.py", "def go(request, tools):\n    return open('prompt.txt').read()\n")
    project.write("prompt.txt", "Hello.")
    path = project.scenario(expect={"says": "Hello"})
    for _ in range(2):
        assert project.run(path, agent="python:bot:go", id="same").verdict == "pass"
    project.write("prompt.txt", "Go away.")
    with pytest.raises(BadInput, match=r"taken by other work \(it differs in: prompt.txt\)"):
        project.run(path, agent="python:bot:go", id="same")


def test_judging_again_does_not_drop_a_failure_with_its_scenario(project):
    fields = {"script": [{"say": "Hello."}]}
    good = project.scenario(name="good", expect={"says": "Hello"}, **fields)
    bad = project.scenario(name="bad", expect={"says": "Goodbye"}, **fields)
    first = seatrial.run(good, bad, in_process=True)
    for earlier in (first, project.write("first.jsonl", "".join(export(first)))):
        with pytest.raises(BadInput, match=r"did not pass .* no longer found: bad\."):
            seatrial.rejudge(earlier, good)
    assert seatrial.rejudge(first, good, exclude="bad").verdict == "pass"
    assert seatrial.rejudge(first, bad).verdict == "fail"
