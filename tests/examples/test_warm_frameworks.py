"""The libraries that docs/performance.md takes to be shared between runs really are."""

import sys

import pytest

pytestmark = [pytest.mark.examples, pytest.mark.skipif(sys.platform != "linux", reason="each run starts cold")]

AGENT = """
import sys
was_there = {module!r} in sys.modules
import {module}

def answer(request):
    return "warm" if was_there else "cold"
"""


@pytest.mark.parametrize("module", ["pydantic_ai", "openai"])
def test_every_run_but_the_first_starts_with_the_library_imported(project, module):
    project.write("mine.py", AGENT.format(module=module))
    runs = project.run(project.scenario(expect={"says": "warm"}), agent="python:mine:answer", trials=3, concurrency=1)
    assert [run.verdict for run in runs.runs()] == ["fail", "pass", "pass"]
