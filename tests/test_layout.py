"""The shape of the source, where import-linter cannot hold it."""

import ast
import graphlib
import tomllib
from collections import Counter

import grimp

from kit.project import ROOT

FOLDERS = [path.parent for path in ROOT.glob("*/__init__.py")]
SOURCES = [path for folder in FOLDERS for path in folder.rglob("*.py") if path.parent.name != "starter"]


def test_every_folder_of_source_is_installed():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(packages) == {
        "seatrial",
        *(".".join(["seatrial", *path.parent.relative_to(ROOT).parts]) for path in SOURCES),
    }


def test_imports_inside_the_package_are_relative_and_a_class_name_has_one_meaning():
    nodes = [node for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert {module for module in imported if module.startswith("seatrial")} == set()
    classes = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    # An agent's process has plain forms of these, and another test holds them to the harness's.
    classes.subtract(["Answer", "Message", "Request", "ToolSpec"])
    assert [name for name, n in classes.items() if n > 1] == []


def test_no_modules_import_each_other_in_a_circle_even_lazily():
    graph = grimp.build_graph("seatrial", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # Sorting raises an error that names the circle, if there is one.
    assert "seatrial.cli.main" in list(graphlib.TopologicalSorter(imports).static_order())
