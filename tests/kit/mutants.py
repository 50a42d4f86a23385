"""`make mutants`: mutate a copy of the release and rollout decisions, and count what their table tests notice.

mutmut mutates functions and methods, those of dataclasses included, but not properties or a module's constants.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build" / "mutants"
LEAST_KILLED = 0.9
MODULES = [
    *(
        f"seatrial/evaluators/release/{name}.py"
        for name in ("gates", "baseline_gates", "decision", "scorecard", "waivers")
    ),
    *(f"seatrial/evaluators/rollout/{name}.py" for name in ("decision", "commands", "flagger", "state", "sequential")),
]
TESTS = [
    *(
        f"tests/evaluators/release/test_{name}.py"
        for name in ("gate_decisions", "gate_reasons", "signals", "scorecard", "waivers", "suite_gates")
    ),
    *(
        f"tests/evaluators/rollout/test_{name}.py"
        for name in ("decision", "commands", "flagger", "state", "sequential")
    ),
]
CONFIG = f"""
[tool.mutmut]
source_paths = ["seatrial"]
only_mutate = {json.dumps(MODULES)}
pytest_add_cli_args_test_selection = {json.dumps(TESTS)}

[tool.pytest.ini_options]
pythonpath = ["tests"]
addopts = "--import-mode=importlib --assert=plain --tb=no -p no:cacheprovider"
"""


def copy() -> None:
    """Lays the top-level folders out as the package that they install as, which then wins over the checkout."""
    shutil.rmtree(COPY, ignore_errors=True)
    for folder in (init.parent for init in ROOT.glob("*/__init__.py")):
        shutil.copytree(folder, COPY / "seatrial" / folder.name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "__init__.py", COPY / "seatrial")
    for name in (*TESTS, "tests/kit/decisions.py", "tests/kit/suites.py"):
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, COPY / name)
    (COPY / "pyproject.toml").write_text(CONFIG)


def mutate() -> None:
    log = COPY / "mutmut.log"
    print(f"Mutating; progress is in {log}", flush=True)
    with log.open("w") as output:
        command = [sys.executable, "-m", "mutmut", "run", "--max-children", os.environ.get("JOBS", "1")]
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        if subprocess.run(command, cwd=COPY, env=env, stdout=output, stderr=output).returncode:
            sys.exit(f"mutmut failed; see {log}")


def report() -> bool:
    """Prints the survivors and the figures. Only a failed test is a kill: a timeout or an untested mutant is none."""
    os.chdir(COPY)  # mutmut reads its settings from the working directory
    from mutmut.mutation.diff_apply import get_diff_for_mutant

    counts = {}
    for module in MODULES:
        exit_codes = json.loads((COPY / "mutants" / f"{module}.meta").read_text())["exit_code_by_key"]
        survivors = [name for name, code in exit_codes.items() if code != 1]
        counts[module] = len(exit_codes) - len(survivors), len(exit_codes)
        for name in survivors:
            print(name)
            for line in get_diff_for_mutant(name, path=module).splitlines()[2:]:
                if line.startswith(("-", "+")):
                    print(f"  {line[0]} {line[1:].strip()}")
    killed, total = map(sum, zip(*counts.values(), strict=True))
    for name, (some, of) in (counts | {"in all": (killed, total)}).items():
        print(f"{some:>5}/{of:<5} {some / of:6.1%} killed  {name}")
    return killed / total >= LEAST_KILLED


if __name__ == "__main__":
    copy()
    mutate()
    sys.exit(0 if report() else f"fewer than {LEAST_KILLED:.0%} of the mutants were killed")
