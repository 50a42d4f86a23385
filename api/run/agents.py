"""From what `--agent` says to an agent's version."""

import base64
import pickle
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...activities.agents.files import file_digests, pickled_file_digests, pickled_named_data
from ...activities.plan import SCRIPT, AgentVersion
from ...common.digests import digest
from ...common.errors import BadInput
from ...common.inputs.declared import unknown_name
from ...common.inputs.user_code import local_modules
from ...evidence.secrets.redaction import Protected, environment_secrets
from ...scenarios.bundled.agents import BUNDLED_AGENTS, PLAYBOOKS
from ...scenarios.formats.config import Config, NamedAgent
from ...scenarios.formats.scenario import Case, Scenario
from ...scenarios.formats.world import World

FORMS = re.compile(r"(openai|anthropic|cmd):.*\S.*|python:[\w.]+:\w+|https?://[^\s/]+\S*", re.DOTALL)
WRITTEN = "openai:MODEL, anthropic:MODEL, python:MODULE:NAME, cmd:COMMAND or http://..."
AgentFunction = Callable[..., Any]


def agent_version(name: str | AgentFunction, config: Config, directory: Path) -> AgentVersion:
    if not isinstance(name, str):
        return _function_version(name, directory)
    declared = config.with_its_python(config.agents.get(name) or NamedAgent(run=name))
    if declared.run not in (SCRIPT, *BUNDLED_AGENTS) and not FORMS.fullmatch(declared.run):
        names = [*config.agents, *BUNDLED_AGENTS]
        raise BadInput(f"{unknown_name('agent', declared.run, names)}\nAn agent can also be {WRITTEN}")
    for secret, _ in Protected(environment_secrets()).exposures(name):
        name = name.replace(secret, "[redacted]")
    return AgentVersion.of(name, declared, directory)


def _function_version(function: AgentFunction, directory: Path) -> AgentVersion:
    """A function runs in a process of its own too. Where that could not import it by name, it is pickled."""
    if not callable(function):
        raise BadInput(f"an agent is a name or a function, and not {type(function).__name__}")
    module, name = getattr(function, "__module__", None) or "", getattr(function, "__name__", type(function).__name__)
    declared = NamedAgent(run=f"python:{module}:{name}")
    loaded, file = sys.modules.get(module), local_modules(module, directory).get(module)
    if (
        getattr(loaded, name, None) is function
        and module != "__main__"
        and file
        and file.samefile(getattr(loaded, "__file__", ""))
    ):
        return AgentVersion.of(declared.run, declared, directory)
    import cloudpickle

    try:
        pickled = cloudpickle.dumps(function)
    except Exception as error:
        advice = "make clients and connections inside the function, or put it in a module in this folder"
        raise BadInput(f"{name} cannot be sent to its own process ({error}); {advice}") from None
    # What is pickled by name brings no code along, so its module's counts too.
    code = [pickled.hex(), file_digests(declared, directory) if module != "__main__" else {}]
    if named := pickled_file_digests(pickled, directory):
        code.append(named)
    sent = base64.b64encode(pickle.dumps((sys.path, pickled))).decode()
    data = pickled_named_data(pickled, directory) or None
    return AgentVersion(name=name, declared=declared, digest=digest(code)[:12], files={}, pickled=sent, data_files=data)


def check_fit(agent: AgentVersion, cases: Sequence[Case], *, sweep: bool) -> None:
    if agent.form == SCRIPT and sweep:
        raise BadInput("a sweep needs an agent that reacts to what it sees, and a script does not: give --agent")
    for case in cases:
        _check_fits_scenario(agent, case.scenario)
        _check_fits_world(agent, case.world)


def _check_fits_scenario(agent: AgentVersion, scenario: Scenario) -> None:
    if agent.form == SCRIPT and not scenario.script:
        raise BadInput(f"{scenario.id} has no script: write one, or give --agent")
    if agent.form != SCRIPT and scenario.self_test:
        raise BadInput(f"{scenario.id} is a self-test, which plays its own script: leave out --agent")


def _check_fits_world(agent: AgentVersion, world: World) -> None:
    if world.kept_tools and not agent.outside:
        raise BadInput(f"the tools of {world.name} are kept by an agent of your own: give that as --agent")
    if world.source and world.source.python and agent.form != "python":
        raise BadInput(f"a state that {world.source.python} reads needs an agent that is run as python:...")
    if world.source and world.source.is_copied_in_place and agent.form == "http":
        raise BadInput(f"a running service cannot be given a copy in place, as {world.name} asks; use cmd:")
    if agent.form in BUNDLED_AGENTS and not PLAYBOOKS.keys() & world.tools.keys():
        raise BadInput(f"{agent.form} knows only the support-desk and on-call worlds, not {world.name}")
