"""Runs that are forked from a server are as far apart as runs in new interpreters."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from unittest.mock import MagicMock

import psutil
import pytest

from seatrial.activities.agents import warm_start
from seatrial.activities.agents.external import ExternalAgent
from seatrial.agent.warm import patches

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each run starts cold")

# `value` is what an agent sees of each library. `forks` counts the forks since the library was imported.
COUNTS_FORKS = "import os\nforks = []\nos.register_at_fork(after_in_child=lambda: forks.append(1))\n"
SHARED = {
    "plain": "import sys\nsys.stdin.read()\nvalue = lambda: 0",
    "unseeded": "import random\ndice = random.Random()\nvalue = dice.random",
    "drawing_later": "from random import random as value",
    "constant": "import uuid\nSESSION = uuid.uuid4().hex\nvalue = lambda: SESSION",
    "alias": "from constant import SESSION as MINE\nvalue = lambda: MINE",
    "counter": "import itertools, random\nids = itertools.count(random.getrandbits(60))\nvalue = lambda: next(ids)",
    "with_a_key": "KEY = os.environ['OPENAI_API_KEY']\nvalue = lambda: hash(KEY)",
    "clocked": "import time\nSTARTED = time.time_ns()\nvalue = lambda: STARTED",
}
DIFFERENT = {
    "derived": "import uuid\nID = uuid.uuid4().hex\nNAME = f'run-{ID}'\nvalue = lambda: NAME",
    "stowed": "import uuid\nID = uuid.uuid4()\ndef value(id=ID): return str(id)",
    "remembered": "import functools, os\nvalue = functools.cache(lambda: os.urandom(8).hex())\nID = value()",
    "in_a_class": "import secrets\nclass Client:\n    id = secrets.token_hex()\nvalue = lambda: Client.id",
    "from_its_own": "import random\nnumber = random.Random().random()\nvalue = lambda: number",
    "seeded_by_pid": "import random\nvalue = random.Random(os.getpid()).random",
    "keyed": "keys = {'key': os.environ['OPENAI_API_KEY']}\nvalue = lambda: hash(keys['key'])",
    "deciding": "key = os.environ['OPENAI_API_KEY']\nvalue = (lambda: hash(key)) if key else int",
    "on_keyed": "from keyed import value",
    "scratch": "import tempfile\nfolder = tempfile.mkdtemp(dir='.')\nvalue = lambda: folder",
}
SAME = {
    "configured": "setting = os.environ['SETTING']\nvalue = lambda: setting",
    "threaded": "import threading, time\nthread = threading.Thread(target=time.sleep, args=[99], daemon=True)\n"
    "thread.start()\nvalue = thread.is_alive",
    "filed": "file = open(__file__)\nvalue = file.readline",
    "listening": "import socket\nours, theirs = socket.socketpair()\nvalue = lambda: 0",
    "database": "import sqlite3\ndb = sqlite3.connect(':memory:')\nvalue = lambda: 0",
    "mapped": "import mmap\nmemory = mmap.mmap(-1, 1)\ndef value():\n    memory[0] += 1\n    return memory[0]",
    "plugged": "import settings\nvalue = lambda: len(settings.forks)",
    "reading": "import pathlib\ntext = pathlib.Path('settings.py').read_text()\nvalue = lambda: text",
}
REPORTS = """
import json, os
os.environ["SETTING"] = "mine"
libraries = {{name: __import__(name) for name in {names}}}

def answer(request):
    return json.dumps({{name: [bool(each.forks), each.value()] for name, each in libraries.items()}})
"""


@pytest.fixture
def play(project, monkeypatch, tmp_path_factory):
    packages = tmp_path_factory.mktemp("libraries") / "site-packages"
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)

    def play(agent, libraries=(), trials=3, concurrency=1, world=None, **keys):
        for name, code in dict(libraries).items():
            project.write(f"{packages}/{name}.py", f"{COUNTS_FORKS}{code}\n")
        project.write("mine.py", agent)
        path = os.pathsep.join(filter(None, [str(packages), os.getenv("PYTHONPATH")]))
        declared = {"run": "python:mine:answer", "env": {"PYTHONPATH": path}, **keys}
        project.write("seatrial.yaml", {"agents": {"mine": declared}})
        scenario = project.scenario(world=world, expect={"says": "."})
        runs = list(project.run(scenario, agent="mine", trials=trials, concurrency=concurrency).runs())
        replies = [[event for event in project.events(run) if event.kind == "reply"] for run in runs]
        return [
            json.loads(each[0].answer.text) if each else run.verdict for run, each in zip(runs, replies, strict=True)
        ]

    return play


def test_only_what_behaves_as_in_a_new_process_is_shared(project, play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    project.write("settings.py", f"{COUNTS_FORKS}open('imports', 'a').write('.')")
    libraries = SHARED | DIFFERENT | SAME
    runs = play(REPORTS.format(names=list(libraries)), libraries, trials=4)
    assert [{name for name in run if run[name][0]} for run in runs] == [set(), *[set(SHARED)] * 3]
    distinct = {name: len({run[name][1] for run in runs}) for name in libraries}
    assert distinct == {name: 1 if name in (*SAME, "plain") else 4 for name in libraries}
    assert all(run["alias"][1] == run["constant"][1] for run in runs)
    assert (project.path / "imports").read_text() == "...."


def test_a_generator_that_a_library_seeds_stays_seeded(play):
    libraries = {"seeding": "import random\nrandom.seed(7)\nvalue = random.random"}
    runs = play(REPORTS.format(names=["seeding"]), libraries)
    assert {run["seeding"][1] for run in runs} == {random.Random(7).random()}


def test_a_library_that_the_agent_puts_first_on_the_search_path_is_the_one_it_gets(project, play):
    project.write("vendored/site-packages/plain.py", f"{COUNTS_FORKS}value = lambda: 'vendored'")
    first = "import sys\nsys.path.insert(0, 'vendored/site-packages')\n"
    runs = play(first + REPORTS.format(names=["plain"]), SHARED, trials=2)
    assert runs == [{"plain": [False, "vendored"]}] * 2


FORGETS_AN_IMPORT = """
import os
{imports}
def answer(request):
    if not os.path.exists("second"):
        open("second", "w").close()
        import {late}
    return [len({package}.forks), {package}.late.value]
"""


@pytest.mark.parametrize(
    ("imports", "late", "package"),
    [("import shelf as s", "shelf.late", "s"), ("from shelf import inner", "bringing", "inner")],
    ids=["itself", "through a library"],
)
def test_a_module_that_only_another_run_imported_is_missing(play, monkeypatch, imports, late, package):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    libraries = dict.fromkeys(["shelf/__init__", "shelf/late", "shelf/inner/__init__", "shelf/inner/late"], "value = 7")
    libraries["bringing"] = "import shelf.inner.late"
    agent = FORGETS_AN_IMPORT.format(imports=imports, late=late, package=package)
    assert play(agent, libraries, trials=2) == [[0, 7], "fail"]


def test_a_late_module_is_not_shared_with_code_that_cannot_be_read(project, play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    project.write("newer.py", "this is no Python that Seatrial knows")
    agent = FORGETS_AN_IMPORT.format(imports="import shelf", late="shelf.late", package="[shelf][0]")
    libraries = dict.fromkeys(["shelf/__init__", "shelf/late"], "value = 7")
    assert play(agent, libraries, trials=2, files=["newer.py"]) == [[0, 7], "fail"]


def test_a_module_that_comes_with_its_package_is_shared_however_late(play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    agent = "def answer(request):\n    import shelf\n    return [len(shelf.forks), len(shelf.late.forks)]"
    assert play(agent, {"shelf/__init__": "from . import late", "shelf/late": ""}, trials=2) == [[0, 0], [1, 1]]


def test_warm_starts_can_be_turned_off(play):
    runs = play(REPORTS.format(names=["plain"]), SHARED, trials=2, warm_start=False)
    assert runs == [{"plain": [False, 0]}] * 2


def test_the_hash_seed_differs_in_the_first_trials_and_goes_on_changing(play, monkeypatch):
    monkeypatch.setattr(warm_start, "RUNS_OF_A_SERVER", 2)
    hashes = play("def answer(request):\n    return hash('refund')", trials=15, concurrency=3)
    assert len(set(hashes[:6])) == 6
    assert len(set(hashes)) == 9


def test_an_agent_that_depends_on_the_order_of_a_set_is_flaky(play):
    orders = play("def answer(request):\n    return list(set('abcdefgh'))", trials=7, concurrency=3)
    assert len({tuple(order) for order in orders[1:]}) > 1


def test_no_run_sees_what_another_left_in_a_library(play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    libraries = {"cache": "seen = []\nvalue = lambda: seen.append(1) or len(seen)"}
    runs = play(REPORTS.format(names=["cache"]), libraries)
    assert [run["cache"] for run in runs] == [[False, 1], [True, 1], [True, 1]]


def test_a_library_that_kills_its_server_is_imported_cold(play):
    libraries = {"picky": "if not os.environ['SEATRIAL_RUN_TOKEN']:\n    os._exit(1)\nvalue = lambda: 0"}
    assert play(REPORTS.format(names=["picky"]), libraries, trials=4) == [{"picky": [False, 0]}] * 4


def test_a_killed_server_is_not_the_agents_fault_and_is_replaced(play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    agent = """
import os, time, plain
def answer(request):
    if plain.forks and not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(os.getppid(), 9)
        time.sleep(20)
    return len(plain.forks)
"""
    assert play(agent, SHARED) == [0, "error", 1]


def test_a_forked_run_has_its_own_exit_status_and_no_key_of_the_workers(play, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-key")
    agent = """
import os, plain
def answer(request):
    if plain.forks and "the-real-key" not in open("/proc/self/environ").read():
        os._exit(3)
    return 0
"""
    assert play(agent, SHARED, trials=2) == [0, "fail"]


@pytest.mark.parametrize("python", [sys.executable, "python3.10"], ids=["this", "oldest"])
def test_runs_are_forked_in_an_interpreter_without_our_dependencies(project, play, monkeypatch, python):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    if not shutil.which(python) or subprocess.run([python, "-m", "venv", "--without-pip", "own"]).returncode:
        pytest.skip(f"there is no {python}")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    runs = play(REPORTS.format(names=["constant"]), SHARED, python="own/bin/python")
    forked, ids = zip(*(run["constant"] for run in runs), strict=True)
    assert (forked, len(set(ids))) == ((False, True, True), 3)


def test_a_forked_run_has_its_own_copy_of_the_state_and_is_kept_from_the_original(project, play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    original = project.path / "notes.db"
    with closing(sqlite3.connect(original)) as database:
        database.execute("create table notes (id integer primary key)")
    monkeypatch.setenv("NOTES", str(original))
    project.write("beside.py", "")
    agent = f"""
import os, sqlite3, beside, located, plain
def answer(request):
    with sqlite3.connect(located.path) as database:
        row = database.execute("insert into notes default values").lastrowid
    if os.path.exists({str(project.path / "second")!r}):
        sqlite3.connect({str(original)!r})
    if plain.forks:
        open({str(project.path / "second")!r}, "w").close()
    places = {{os.getcwd(), os.path.dirname(beside.__file__), os.path.dirname(located.path)}}
    return [len(plain.forks), row, len(places)]
"""
    libraries = {"plain": "", "located": "path = os.environ['NOTES']"}
    source = {"database": "sqlite:///notes.db", "clone": True, "in_place": True, "settle": 0}
    world = {"name": "notes", "tools": {}, "source": source | {"collections": {"notes": "select * from notes"}}}
    assert play(agent, libraries, world=world) == [[0, 1, 1], [1, 1, 1], "indeterminate"]


def test_a_forked_run_shows_the_state_in_its_process(project, play):
    agent = """
import plain
notes = []
def state():
    return {"notes": notes}
def answer(request):
    notes.append({"id": 1})
    return [len(plain.forks), len(notes)]
"""
    world = {"name": "notes", "tools": {}, "source": {"python": "mine:state"}}
    assert play(agent, SHARED, trials=2, world=world) == [[0, 1], [1, 1]]


def test_an_edited_library_is_imported_again(play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    agent = """
versioned = __import__("VERSIONED".lower())  # The digest of the agent does not follow this.
def answer(request):
    with open(versioned.__file__, "a") as file:
        file.write("version += 1\\n" * len(versioned.forks))
    return [len(versioned.forks), versioned.version]
"""
    assert play(agent, {"versioned": "version = 1"}) == [[0, 1], [1, 1], [1, 2]]


def test_a_library_sees_what_the_agent_set_before_importing_it(play, monkeypatch):
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    libraries = {
        "prefixed": "names = [name for name in os.environ if name.startswith('MINE_')]",
        "briefly": "setting = os.getenv('BRIEF')",
        "placed": "folder = os.path.basename(os.getcwd())",
    }
    agent = """
import os
os.environ["MINE_A"] = os.environ["BRIEF"] = "set"
os.makedirs("inner", exist_ok=True)
os.chdir("inner")
import prefixed, briefly, placed
del os.environ["BRIEF"]
def answer(request):
    return [prefixed.names, briefly.setting, placed.folder]
"""
    assert play(agent, libraries, trials=2) == [[["MINE_A"], "set", "inner"]] * 2


@pytest.mark.parametrize(
    "patch",
    [
        "import wave\nwave.open = lambda: 'patched'",
        "import wave, unittest.mock\nwave.open = unittest.mock.Mock(return_value='patched')",
        "import sys, newer\nsys.modules['wave'] = sys.modules.pop('newer')",
    ],
    ids=["function", "mock", "module"],
)
def test_a_library_sees_what_the_agent_patched_before_importing_it(play, patch):
    libraries = {"taking": "from wave import open as value", "newer": "open = lambda: 'patched'"}
    agent = f"{patch}\nimport taking\ndef answer(request):\n    return [taking.value()]"
    assert play(agent, libraries, trials=2) == [["patched"]] * 2


def test_a_mock_that_a_library_made_itself_is_no_patch():
    """Pydantic AI imports such a library, and all its runs would start cold."""
    made = MagicMock()
    assert (patches._holds_a_patch([MagicMock, made], ()), patches._holds_a_patch([made], ())) == (False, True)


def test_a_variable_that_only_some_runs_have_is_right_in_each(play, monkeypatch):
    """So it is in a suite of which only some worlds give the agent a copy of a database."""
    monkeypatch.setattr(warm_start, "SERVERS", 1)
    monkeypatch.setattr(warm_start, "RUNS_OF_A_SERVER", 2)
    monkeypatch.setenv("NOTES", "original")
    runs = iter([{}, {"NOTES": "first copy", "ONCE": "set"}, {}, {}, {"NOTES": "second copy"}])
    usual = ExternalAgent._of_the_run.fget
    monkeypatch.setattr(ExternalAgent, "_of_the_run", property(lambda self: usual(self) | next(runs)))
    agent = "import os, located\ndef answer(request):\n    return [located.path, os.getenv('ONCE')]"
    paths, once = zip(*play(agent, {"located": "path = os.environ['NOTES']"}, trials=5), strict=True)
    assert paths == ("original", "first copy", "original", "original", "second copy")
    assert once == (None, "set", None, None, None)


@pytest.mark.slow
def test_a_server_that_hangs_is_killed_and_given_up(project, play, monkeypatch):
    monkeypatch.setattr(warm_start, "IDLE", 3.0)
    monkeypatch.setattr(warm_start, "LONGEST_WAIT", 3.0)
    start, servers = warm_start.ForkServer.start, []

    async def start_alone(*arguments):
        assert all(server.exit.done() for server in servers)
        servers.append(await start(*arguments))
        return servers[-1]

    monkeypatch.setattr(warm_start.ForkServer, "start", start_alone)
    libraries = {"waiting": "import time\nwhile not os.environ['SEATRIAL_RUN_TOKEN']:\n    time.sleep(1)\nvalue = int"}
    assert play(REPORTS.format(names=["waiting"]), libraries, trials=4) == [{"waiting": [False, 0]}] * 4
    assert len(servers) == 2


@pytest.mark.slow
def test_a_killed_worker_leaves_no_server_and_no_forked_run(project):
    agent = """
import os, time
def answer(request):
    if os.path.exists("first"):
        open("pids", "w").write(f"{os.getpid()} {os.getppid()}")
        os.kill(int(os.environ["WORKER"]), 9)
        time.sleep(60)
    open("first", "w").close()
"""
    project.write("mine.py", agent)
    project.write("seatrial.yaml", {"agents": {"mine": {"run": "python:mine:answer"}}})
    run = f"seatrial.run({str(project.scenario())!r}, in_process=True, agent='mine', trials=2, concurrency=1)"
    subprocess.run([sys.executable, "-c", f"import os, seatrial\nos.environ['WORKER'] = str(os.getpid())\n{run}"])
    deadline = time.monotonic() + 20
    for pid in map(int, (project.path / "pids").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)
