"""Checks that this process can make a run as it was planned: with the same code, folders and variables."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...agent.accounts import unconfigured
from ...common.errors import BadInput
from ...evaluators.run import judge
from ...gateway.tools.remote import VARIABLE
from ...scenarios.formats.scenario import Case
from ..agents.interpreter import probe
from ..models.metering import PROVIDER_DIALECTS
from ..plan import Plan
from ..plugins import plugin_problem
from ..versions import check_digests, tool_digests

FINISHED_BY_ANY_RELEASE = ("1", "2")
"""The releases with these versions of the evaluators promised that their evaluations go on after an upgrade."""


def preflight_error(plan: Plan, case: Case) -> str | None:
    """Returns a sentence on what keeps this process from making the run, or None."""
    return next(_errors(plan, case), None)


def variables_named(plan: Plan, case: Case) -> list[str]:
    """Returns the variables that the run's files name, whether Seatrial or a shell fills them in."""
    source, agent = case.world.source, plan.agent
    commands = [agent.target if agent.form == "cmd" else None, *([source.setup, source.cleanup] if source else [])]
    return [*_required_variables(plan, case), *VARIABLE.findall(" ".join(filter(None, commands)))]


def _required_variables(plan: Plan, case: Case) -> list[str]:
    """Returns the names in each `${NAME}` of the agent and of the world's real parts."""
    agent, world = plan.agent.declared, case.world
    parts = [world.source, *world.servers.values(), *(t.http for t in world.tools.values())] if plan.makes_calls else []
    # Commands are run by a shell, which has variables and defaults of its own.
    written = [part.model_dump_json(exclude={"setup", "cleanup"}) for part in parts if part]
    return VARIABLE.findall(" ".join([*agent.env.values(), *agent.headers.values(), *written]))


def _errors(plan: Plan, case: Case) -> Iterator[str]:
    if plan.evaluators not in (judge.VERSION, *FINISHED_BY_ANY_RELEASE):
        yield (
            f"it is judged by version {plan.evaluators} of the evaluators, and this Seatrial has {judge.VERSION}; "
            "resume it with the release that started it, or start a new evaluation"
        )
    if problem := plugin_problem(plan):
        yield problem
    if not plan.rejudged:
        yield from _errors_before_playing(plan, case)
    try:
        found = {
            **check_digests([case.scenario.expect]),
            **({} if plan.rejudged else tool_digests([case], plan.checks)),
        }
    except (BadInput, ImportError) as unreadable:
        yield f"the code of a check or a tool cannot be read: {unreadable}"
        return
    planned = {**plan.checks, **plan.tools}
    for name in (name for name in found if planned.get(name, found[name]) != found[name]):
        yield f"the code of {name} here is not as it was at the start; put it back, or start a new evaluation"
    for model in (
        *([plan.agent.declared.run, plan.user_model] if plan.makes_calls else []),
        plan.judge_model,
        plan.reader,
    ):
        dialect = PROVIDER_DIALECTS.get((model or "").partition(":")[0])
        if dialect and (problem := unconfigured(dialect.provider)):
            yield f"{model}: {problem}"


def _errors_before_playing(plan: Plan, case: Case) -> Iterator[str]:
    agent, world = plan.agent, case.world
    folders = [Path(plan.directory)] if agent.form in ("python", "cmd") or agent.declared.files else []
    if world.has_code or any(server.command for server in world.servers.values()):
        folders.append(Path(case.world_file).parent)
    for folder in (folder for folder in folders if not folder.is_dir()):
        yield f"it was started in {folder}, and there is no such folder here"
    try:
        if agent.declared.python:
            probe(agent.declared, Path(plan.directory))
    except BadInput as unusable:
        yield str(unusable)
    try:
        if changed := agent.changed_files(Path(plan.directory)):
            mend = "put that version back, or start a new evaluation"
            yield f"{', '.join(changed)} here is not as in version {agent.digest} of {agent.name}; {mend}"
    except BadInput as unreadable:
        yield f"a file of {agent.name} cannot be read: {unreadable}"
    for name in (name for name in _required_variables(plan, case) if name not in os.environ):
        yield f"the environment variable {name} is not set"
