"""Finds what Python code reaches through a dot, as `xml.dom.minidom.parse` reaches `xml.dom` and `xml.dom.minidom`."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path


def dotted_names(files: Sequence[Path]) -> set[str] | None:
    """Returns each such name in these files, with an imported name at its start written out in full.

    It returns None if that is not known: there is no file, or one cannot be read, as one for a newer Python may not.
    """
    try:
        trees = [ast.parse(file.read_bytes()) for file in files]
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    return {name for tree in trees for name in _names_in(tree)} if trees else None


def _names_in(tree: ast.Module) -> Iterator[str]:
    imported = _imported_as(tree)
    for node in ast.walk(tree):
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if attributes and isinstance(node, ast.Name):
            for start in (node.id, *imported[node.id]):
                yield ".".join([start, *attributes])


def _imported_as(tree: ast.Module) -> defaultdict[str, set[str]]:
    """Returns the full names that each local name may stand for."""
    imported: defaultdict[str, set[str]] = defaultdict(set)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                imported[alias.asname or alias.name].add(package + alias.name)
    return imported
