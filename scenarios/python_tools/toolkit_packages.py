"""Lets a toolkit, which runs in Seatrial's process, import the packages of the user's own environment."""

import json
import site
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

from ...common.errors import BadInput
from ...common.inputs.user_code import imported_by, local_modules
from ...common.values import brief, last_lines

LONGEST_START = 60
DESCRIBE = (
    "import json, site, sys; "
    "folders = [*site.getsitepackages(), site.getusersitepackages()]; "
    "print(json.dumps(['%d.%d' % sys.version_info[:2], [each for each in sys.path if each in folders]]))"
)
INSTEAD = "install Seatrial in that environment, or leave the tools to the agent with `init --from-agent`"

_borrowed: dict[Path, list[str]] = {}
"""The folders of packages that were added, for each interpreter."""


def borrow_packages(interpreter: str, module: str, folder: Path) -> None:
    """Puts an interpreter's packages after Seatrial's own, or says why the toolkit in `module` cannot have them."""
    # The last link is not followed, since a virtual environment's interpreter is one.
    written = folder / Path(interpreter).expanduser()
    executable = written.parent.resolve() / written.name
    if executable in _borrowed:
        return
    theirs = _package_folders(executable)
    if earlier := next((other for other, folders in _borrowed.items() if folders != theirs), None):
        raise BadInput(f"this process has the packages of {earlier} already, so use another for those of {executable}")
    for name, path in local_modules(module.partition(":")[0], folder).items():
        for imported in imported_by(path, name):
            _require_the_same_major_version(imported.partition(".")[0], theirs)
    for packages in theirs:
        site.addsitedir(packages)
    _borrowed[executable] = theirs


def _package_folders(executable: Path) -> list[str]:
    try:
        command = [str(executable), "-E", "-c", DESCRIBE]
        done = subprocess.run(command, input="", capture_output=True, errors="replace", timeout=LONGEST_START)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BadInput(f"{executable} cannot be run: {error}") from None
    try:
        version, folders = json.loads(done.stdout)
    except (ValueError, TypeError):
        said = brief(last_lines(done.stderr) or done.stdout) or "it said nothing"
        raise BadInput(f"{executable} is no Python, or it prints as it starts: {said}") from None
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    if version != ours:
        raise BadInput(
            f"a toolkit runs in Seatrial's process, which is Python {ours}, and {executable} is {version}; {INSTEAD}"
        )
    return list(folders)


def _require_the_same_major_version(package: str, folders: list[str]) -> None:
    """A process holds one version of a package, and where Seatrial has it too, that is Seatrial's."""
    theirs = next((each.version for each in distributions(name=package, path=folders)), None)
    ours = next((each.version for each in distributions(name=package)), None)
    if theirs and ours and theirs.partition(".")[0] != ours.partition(".")[0]:
        raise BadInput(f"the toolkit would get Seatrial's {package} {ours} in place of its own {theirs}; {INSTEAD}")
