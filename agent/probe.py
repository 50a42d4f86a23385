"""This program tells where an agent's own interpreter finds the agent's module. It runs none of the agent's code.

It prints the module's files as JSON, or exits with a sentence on what is missing.
"""

import ast
import json
import os
import site
import sys
import sysconfig
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")  # noqa: PTH118
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)


def package_of(module: str) -> str:
    return module.partition(".")[0]


def module_files(module: str, search_path: list[str]) -> dict[str, Path]:
    """Finds a module without running any of its code. Where it is a package, all of the package's modules count."""
    top, *inner = module.split(".")
    PathFinder.invalidate_caches()
    spec = PathFinder.find_spec(top, search_path) or (None if top in sys.modules else find_spec(top))
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not (spec and spec.origin and spec.has_location):
        return {}
    name, file = module.replace(".", "/"), Path(spec.origin)
    if spec.submodule_search_locations is None:
        return {f"{name}.py": file}
    return {f"{name}/{path.relative_to(file.parent)}": path for path in file.parent.rglob("*.py") if path.is_file()}


def _missing_library(file: Path) -> str | None:
    """Looks for what a module imports at its top, up to the first of the user's code, which may change the path."""
    try:
        statements = ast.parse(file.read_bytes()).body
    except (SyntaxError, ValueError):
        return None
    for statement in statements:
        match statement:
            case ast.Expr(value=ast.Constant()):
                continue
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(name), level=0):
                names = [name]
            case _:
                return None
        for package in (package for package in map(package_of, names) if package not in sys.modules):
            if (spec := find_spec(package)) is None:
                return package
            if spec.has_location and not str(spec.origin).startswith(LIBRARY_FOLDERS):
                return None
    return None


def _report(module: str | None = None) -> None:
    files = module_files(module, sys.path) if module else {}
    if module and not files:
        sys.exit(f"there is no module {module} in the project's folder or in that environment")
    name = (module or "").replace(".", "/")
    if (file := files.get(f"{name}.py") or files.get(f"{name}/__init__.py")) and (missing := _missing_library(file)):
        sys.exit(f"{module} imports {missing}, which is not installed there")
    print(json.dumps(files, default=str))


if __name__ == "__main__":
    _report(*sys.argv[1:])
