"""The example application, on OpenFeature's own client."""

import ast
import runpy

import pytest

from kit.project import ROOT, until
from kit.routes import Route
from kit.service import Served
from seatrial.api import tokens

APPLICATION = ROOT / "examples/release/application.py"


def test_it_has_at_most_ten_lines_besides_its_imports_and_docstrings():
    statements = (node for node in ast.walk(ast.parse(APPLICATION.read_text())) if isinstance(node, ast.stmt))
    code = [
        node
        for node in statements
        if not isinstance(node, ast.Import | ast.ImportFrom)
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]
    assert len({node.lineno for node in code}) <= 10


@pytest.mark.slow
def test_while_the_service_is_down_everybody_gets_the_live_version_also_after_a_restart(project, versions, monkeypatch):
    route = Route(project, versions, {"router": {"ofrep": {"flag": "support"}}})
    route.release("v2", control="v1")
    route.begin("v3")
    token, served = tokens.create(project.store, "app", "default", "outcomes", "admin"), Served(project)
    monkeypatch.setenv("SEATRIAL_SERVER", served.url)
    monkeypatch.setenv("SEATRIAL_TOKEN", token)
    project.write("live-version", "v1\n")

    application = runpy.run_path(APPLICATION)
    served_by = {f"c{i}": application["version_for"](f"c{i}") for i in range(20)}
    assert set(served_by.values()) == {"v2", "v3"}
    for conversation, version in served_by.items():
        application["report"](id=conversation, version=version, success=True)
    until(lambda: route.stored.under_way.state.evidence.candidate.of == list(served_by.values()).count("v3"))

    project.kill(served.process)
    for running in (application, runpy.run_path(APPLICATION)):
        assert {running["version_for"](conversation) for conversation in served_by} == {"v2"}
