"""Collect scenario files as tests: `pytest --seatrial scenarios/`, or `seatrial = true` in pytest's settings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pathlib import Path

    from ..scenarios.formats.scenario import Case


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("seatrial")
    group.addoption("--seatrial", action="store_true", help="collect Seatrial scenario files as tests")
    group.addoption("--seatrial-agent", help="the agent under test; implies --seatrial")
    group.addoption("--seatrial-trials", type=int, help="trials of each scenario")
    parser.addini("seatrial", "collect Seatrial scenario files as tests", type="bool", default=False)


def pytest_collect_file(file_path: "Path", parent: pytest.Collector) -> pytest.File | None:
    config = parent.config
    asked = config.getoption("seatrial") or config.getoption("seatrial_agent") or config.getini("seatrial")
    if file_path.suffix not in (".yaml", ".yml", ".json") or not (asked or parent.session.isinitpath(file_path)):
        return None
    return ScenarioFile.from_parent(parent, path=file_path)


class ScenarioFile(pytest.File):
    """A pytest collector that makes a test of each scenario in a file."""

    def collect(self) -> Iterator[pytest.Item]:
        from ..common.errors import BadInput
        from ..scenarios.loader import Loader

        try:
            cases = Loader().cases([self.path])
        except BadInput as problem:
            raise self.CollectError(str(problem)) from None
        return (ScenarioTest.from_parent(self, name=case.scenario.id, case=case) for case in cases)


class ScenarioTest(pytest.Item):
    """A pytest item that runs one scenario in process, and fails unless the evaluation passes."""

    def __init__(self, *, case: "Case", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._case = case
        self.extra_keyword_matches.update(case.scenario.tags)

    def runtest(self) -> None:
        from ..common.errors import BadInput
        from ..common.runtime.blocking import wait_for
        from .home import open_store
        from .run import planning, running
        from .run.evaluation import Evaluation

        options = {name: self.config.getoption(f"seatrial_{name}") for name in ("agent", "trials")}
        try:
            [template] = planning.templates_for(store := open_store(), lambda *_: [self._case], [options])
            wait_for(running.run_evaluation(store, name := planning.create(store, template, None, "in_process")))
        except BadInput as problem:
            raise pytest.fail.Exception(str(problem), pytrace=False) from None
        if (evaluation := Evaluation(store, name)).verdict != "pass":
            run = next(run for run in evaluation.runs() if run.verdict != "pass")
            lines = [f"{finding.code}: {finding.message}" for finding in run.failures]
            pytest.fail("\n".join([f"{run.verdict}", *lines, f"seatrial show {run.id}"]), pytrace=False)

    def reportinfo(self) -> tuple["Path", int, str]:
        return self.path, 0, self.name
