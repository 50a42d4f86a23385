"""Makes a scenario's reference calls with its real tools, on a clone that no agent sees."""

import json
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....agent.ports import ToolError
from ....common.runtime.timeouts import awake_timeout
from ....common.values import Row, State, brief, fill
from ....evidence.events import CallStatus, EndCause, ReferenceOutcome, Sight
from ....evidence.fate.decision import Observation, Response, decide_fate
from ....evidence.secrets.redaction import Redactor, protected_values
from ....evidence.state import changed
from ....gateway.endpoints.variables import provider_variables
from ....gateway.refusal import Halt
from ....gateway.tools.contract import Effect, Invocation, Tool
from ....gateway.tools.remote import RealBackend, each_with_environment, variables
from ....gateway.tools.schemas import violation
from ....scenarios.formats.scenario import Case
from ....scenarios.simulation.expected_changes import Solution, touches_a_row_twice
from ....scenarios.simulation.reference_calls import problems_with_times
from ...agents.external import LONGEST_IMPORT
from ...agents.interpreter import python_command, with_interpreter
from ...agents.processes import NOT_FOR_AGENTS, Child, Program, started
from ...plan import Plan
from ..world.backends import tools_of
from ..world.real_state import RealState
from .stored import reference_digest

NO_MODEL = "http://seatrial.invalid"
"""An agent's module may make its model client when it is imported. This address leads nowhere."""


@dataclass(frozen=True)
class HostedFunction(RealBackend):
    """One of the agent's own functions, in a process that has imported the agent and does not run it."""

    host: Child

    async def perform(self, call: Invocation) -> Effect:
        self.host.send(json.dumps({"tool": call.name, "args": call.args}) + "\n", last=False)
        line = await self.host.read(line=True)
        outcome = json.loads(line) if line else {"error": f"the agent's process {self.host.failure}"}
        if "error" in outcome:
            raise ToolError(outcome["error"])
        return Effect(outcome["result"])


@dataclass(frozen=True)
class RealReference:
    """The reference calls of a scenario on a cloned source. Whatever is wrong with them raises `Halt`."""

    case: Case
    plan: Plan
    of_the_run: RealState
    redactor: Redactor

    async def outcome(self) -> ReferenceOutcome:
        clone = replace(self.of_the_run, name=f"{self.of_the_run.name}_reference")
        try:
            solution = await self._solution(clone)
        finally:
            await clone.clean_up()
        self.redactor.protect(protected_values([solution.initial, solution.final], self.case.setting.sensitive))
        for problem in problems_with_times(solution):
            if problem.fatal:
                raise _refusal(problem.message)
        outcome = [each.model_dump(mode="json", by_alias=True, exclude_unset=True) for each in solution.assertions()]
        return ReferenceOutcome(calls=reference_digest(self.case), outcome=outcome)

    async def _solution(self, clone: RealState) -> Solution:
        initial = (await clone.set_up()).state or {}
        stack = AsyncExitStack()
        try:
            states, arguments = await self._make_calls(await self._tools(clone, stack), clone, initial)
            final = await clone.settle(lambda state: not arguments or state != initial)
        finally:
            # Closed without the exception, which the MCP client's task groups would wrap in one of their own.
            await stack.aclose()
        if final.state is None:
            raise _refusal(f"the state cannot be read after the calls: {final.error}")
        if arguments and final.state == initial:
            raise _refusal("the writes changed nothing in the clone; see that the tools use $run.database_url")
        partial = states[1:-1] if touches_a_row_twice(states) else ()
        return Solution(self.case, initial, arguments, final.state, partial=partial)

    async def _make_calls(
        self, tools: dict[str, Tool], clone: RealState, initial: State
    ) -> tuple[list[State], list[Row]]:
        """Returns the state at the start and after each write, and the arguments of those writes."""
        caller, performed = self.case.scenario.caller, Counter[str]()
        states, arguments = [initial], []
        result: Any = None
        for call in self.case.scenario.expect.same_state_as or ():
            tool, args = tools[call.call], fill(call.args, {"result": result, "caller": caller.facts})
            invocation = Invocation(tool.name, args, caller, states[-1], None, performed[tool.name], 0, 1)
            effect = await _perform(tool, invocation)
            result = effect.result
            performed[tool.name] += 1
            if tool.backend.writes:
                effect = replace(effect, changes=await clone.changes_since(states[-1]))
                self._require_success(invocation, effect)
                states.append(changed(states[-1], effect.changes or ()))
                arguments.append(fill(call.args, {"caller": caller.facts}))
        return states, arguments

    def _require_success(self, write: Invocation, effect: Effect) -> None:
        said = effect.failure.message if effect.failure else effect.result
        seen = Observation(write.name, write.args, True, effect.response, said, effect.changes, Sight.PARTIAL)
        fate = decide_fate(seen, self.case.world.result_rules)
        was_refused = fate.status in (CallStatus.FAILED_BEFORE_COMMIT, CallStatus.PARTLY_COMMITTED)
        if effect.failure or fate.broke_off or was_refused:
            raise _refusal(f"the call of {write.name} fails: {brief(said, 300)}")

    async def _tools(self, clone: RealState, stack: AsyncExitStack) -> dict[str, Tool]:
        tools = await tools_of(self.case, clone.facts, lambda: clone.http, stack, lambda tool: False)
        called = {call.call for call in self.case.scenario.expect.same_state_as or ()}
        own = sorted(name for name in called if self.case.world.tools[name].own)
        if not own:
            return tools
        if self.plan.agent.form != "python":
            raise _refusal(f"{own[0]} is the agent's own function, and only a python: agent's can be called without it")
        host = await self._imported_agent(clone, stack)
        for name in own:
            tools[name] = replace(tools[name], backend=HostedFunction(tools[name].backend.writes, host))
        return tools

    async def _imported_agent(self, clone: RealState, stack: AsyncExitStack) -> Child:
        agent, directory = self.plan.agent, Path(self.plan.directory)
        declared = agent.declared
        env = with_interpreter(declared, directory, each_with_environment(declared.env))
        env = env | {"SEATRIAL_TOOLS_URL": NO_MODEL}
        program = Program(python_command(declared, directory, "tool_host"), str(directory), env, NOT_FOR_AGENTS)
        of_the_run = variables(clone.facts) | provider_variables(NO_MODEL, "none", declared.env)
        host = await stack.enter_async_context(started(program, of_the_run))
        host.send(json.dumps({"reference": agent.target, "pickled": agent.pickled}) + "\n", last=False)
        async with awake_timeout(LONGEST_IMPORT):
            if not await host.read(line=True):
                raise _refusal(f"cannot load {agent.target}: it {host.failure}")
        return host


async def _perform(tool: Tool, call: Invocation) -> Effect:
    problem = violation(tool.contract.parameters, call.args)
    if problem:
        raise _refusal(f"the call of {tool.name} has invalid arguments: {problem}")
    try:
        async with awake_timeout(tool.contract.timeout):
            return await tool.backend.perform(call)
    except ToolError as error:
        return Effect.of_error(error, Response.CRASH)
    except TimeoutError:
        raise _refusal(f"the call of {tool.name} timed out") from None


def _refusal(reason: str) -> Halt:
    return Halt(EndCause.HARNESS, f"same_state_as: {reason}")
