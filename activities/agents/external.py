"""Agents that are not ours: a command, a Python function in a process of its own, or a running service."""

import json
import os
import re
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic import ValidationError

from ...agent import debugger
from ...agent.ports import Agent, Answer, Request
from ...agent.warm.messages import Needs, decode
from ...common.values import brief
from ...evidence.events import EndCause
from ...gateway.endpoints.server import Addresses
from ...gateway.endpoints.variables import provider_variables
from ...gateway.journal import Journal
from ...gateway.refusal import Halt
from ...gateway.tools.remote import each_with_environment
from ...gateway.tools.services import decoded, limited_text
from ..connections import Connections
from ..plan import Plan
from .files import python_files
from .interpreter import python_command, with_interpreter
from .private_copy import PrivateCopy
from .process_state import ProcessState
from .processes import MAX_OUTPUT, NOT_FOR_AGENTS, Child, Program, Tail, started
from .state_channel import state_channel
from .warm_start import WarmProgram, WarmStarts

SHELL = "/bin/sh"
NOT_RUNNABLE = (126, 127)
LONGEST_VARIABLE = 100_000
LONGEST_IMPORT = 180.0
NOT_REACHED = (502, 503, 504)
"""A proxy answers so in place of a service that is down."""
NOT_FOUND = re.compile(r"no such|not found|cannot find|can't open|no module|unrecognized|unknown|missing", re.I)
NO_MODULE = re.compile(r"^(ModuleNotFoundError|\S*python[\d.]*): No module named .*\s*\Z", re.MULTILINE)


@dataclass(frozen=True)
class ExternalAgent:
    """Adapts a command, a Python function or an HTTP service to the `Agent` interface, for one run."""

    plan: Plan
    addresses: Addresses
    run_variables: dict[str, str]
    connections: Connections
    journal: Journal
    logs: Tail
    copy: PrivateCopy | None = None
    state: ProcessState | None = None
    turn: int = 0
    """Picks the fork server of a `python:` agent. Successive trials have successive turns."""

    @asynccontextmanager
    async def agent(self) -> AsyncIterator[Agent]:
        if self.plan.agent.form != "python":
            yield self._command if self.plan.agent.form == "cmd" else self._service
            return
        async with AsyncExitStack() as stack:
            host = await (self._loaded_with(self.state, stack) if self.state else self._loaded(stack, {}))

            async def function(request: Request) -> Answer:
                host.send(json.dumps(_turn(request)) + "\n", last=False)
                line = await host.read(line=True) if await self._hear_needs(host) else None
                if line is None:
                    cause = EndCause.HARNESS if self._lacks_a_module(host) else EndCause.AGENT_CRASH
                    raise Halt(cause, f"it {self._failure(host)}")
                return Answer.model_validate(json.loads(line))

            yield function

    async def _loaded_with(self, state: ProcessState, stack: AsyncExitStack) -> Child:
        channel = await stack.enter_async_context(state_channel())
        with channel.theirs:
            descriptor = channel.theirs.fileno()
            host = await self._loaded(stack, {"state": state.source.python, "channel": descriptor}, [descriptor])
        await stack.enter_async_context(state.followed(channel, self.journal))
        return host

    async def _loaded(self, stack: AsyncExitStack, more: dict[str, Any], inherits: Sequence[int] = ()) -> Child:
        """Starts a `python:` agent. The time until it is loaded is the machine's, and counts towards no deadline."""
        agent, clock = self.plan.agent, self.journal.clock
        command = python_command(agent.declared, Path(self.plan.directory), "host")
        try:
            with clock.stopped():
                async with clock.timeout(LONGEST_IMPORT):
                    host = await stack.enter_async_context(self._started(command, {}, inherits))
                    host.send(
                        json.dumps({"reference": agent.target, "pickled": agent.pickled, **more}) + "\n", last=False
                    )
                    if await self._hear_needs(host):
                        return host
            problem = self._failure(host)
        except TimeoutError:
            problem = f"was still being imported after {LONGEST_IMPORT:g} s"
        finally:
            if self._warm_starts:
                self._warm_starts.stop_waiting()
        named = f"{agent.target} and {more['state']}" if more else agent.target
        raise Halt(EndCause.HARNESS, f"cannot load {named}: it {problem}")

    async def _hear_needs(self, host: Child) -> bool:
        """Reads what the agent has imported, and returns whether it lived to say so."""
        line = await host.read(line=True)
        if line and self._warm_starts:
            needs = decode(line)
            assert isinstance(needs, Needs)
            self._warm_starts.learn(needs)
        return bool(line)

    @cached_property
    def _warm_starts(self) -> WarmStarts | None:
        """Only on Linux is it safe to fork a process that has imported a system's libraries."""
        agent = self.plan.agent
        if agent.form != "python" or not agent.declared.warm_start or self.plan.debug or sys.platform != "linux":
            return None
        command = python_command(agent.declared, Path(self.plan.directory), "warm.server")
        return self.connections.warm_starts(agent.digest, self._program(command), self._own_files)

    def _own_files(self) -> list[Path]:
        agent = self.plan.agent
        return [] if agent.pickled else python_files(agent.declared, Path(self.plan.directory))

    @asynccontextmanager
    async def _started(
        self, command: list[str], variables: dict[str, str], inherits: Sequence[int] = ()
    ) -> AsyncIterator[Child]:
        program = replace(self._on_the_copy(self._program(command)), inherits=inherits)
        variables = self._of_the_run | variables
        with ExitStack() as stack:
            if self.plan.debug:
                stack.callback(os.close, terminal := os.dup(0))
                program, variables = (
                    replace(program, inherits=[*inherits, terminal]),
                    variables | {debugger.TERMINAL: str(terminal)},
                )
            warm = WarmProgram(program, self._warm_starts, self.turn) if self._warm_starts else None
            async with started(warm or program, variables, self.logs, loud=self.plan.debug) as child:
                yield child

    def _failure(self, program: Child) -> str:
        if not NO_MODULE.search(program.errors.text):
            return program.failure
        if python := self.plan.agent.declared.python:
            return f"{program.failure}. Install it for the agent's `python: {python}`"
        mend = "name that in seatrial.yaml, as in `python: .venv/bin/python`"
        return f"{program.failure}. If the agent has an environment of its own, {mend}"

    @property
    def _has_acted(self) -> bool:
        return bool(self.journal.run_state.calls or self.journal.run_state.steps)

    def _lacks_a_module(self, program: Child) -> bool:
        """Whether a program ended, before any call, because a module is not installed."""
        return not self._has_acted and bool(NO_MODULE.search(program.errors.text))

    def _mistyped(self, program: Child) -> bool:
        """Whether a command failed for how it was written, and not for anything that the agent in it did.

        So it is if the shell refused it, or if it said, before any call, that a module or one of its own words cannot
        be found.
        """
        if program.status in NOT_RUNNABLE or self._lacks_a_module(program):
            return True
        if self._has_acted:
            return False
        words = [re.escape(word.strip("'\"").removeprefix("./")) for word in self.plan.agent.target.split()[1:]]
        named = re.compile(rf"(?<![\w.-])({'|'.join(filter(None, words)) or '(?!)'})(?![\w./-])")
        return any(
            line.startswith(f"{SHELL}: ") or (NOT_FOUND.search(line) and named.search(NOT_FOUND.sub("", line)))
            for line in program.errors.text.splitlines()
        )

    async def _command(self, request: Request) -> Answer:
        turn = {
            "SEATRIAL_CONVERSATION_ID": request.conversation,
            "SEATRIAL_INSTRUCTIONS": request.instructions,
            "SEATRIAL_HISTORY": json.dumps(_turn(request)["history"]),
        }
        if long := next((name for name, text in turn.items() if len(text.encode()) > LONGEST_VARIABLE), None):
            raise Halt(EndCause.HARNESS, f"{long} is over {LONGEST_VARIABLE:,} bytes; use a python: or http:// agent")
        command = self.copy.moved(self.plan.agent.target) if self.copy else self.plan.agent.target
        async with self._started([SHELL, "-c", command], turn) as program:
            program.send(request.text, last=True)
            if (text := await program.read(line=False)) is None:
                cause = EndCause.HARNESS if self._mistyped(program) else EndCause.AGENT_CRASH
                raise Halt(cause, f"it {self._failure(program)}")
        return _answer(text)

    async def _service(self, request: Request) -> Answer:
        declared = self.plan.agent.declared
        body = {**_turn(request), **self.addresses.urls, "run_token": self.addresses.token}
        headers = each_with_environment(declared.headers)
        try:
            async with self.connections.http.stream("POST", declared.run, json=body, headers=headers) as response:
                text = await limited_text(response)
        except (httpx2.ConnectError, httpx2.ProxyError):
            raise Halt(EndCause.HARNESS, f"cannot connect to {declared.run}") from None
        except httpx2.HTTPError as error:
            raise Halt(EndCause.AGENT_CRASH, f"it hung up without an answer ({type(error).__name__})") from None
        if not response.is_success:
            self.logs.write(text.encode(errors="replace"))
            crashed = response.is_server_error and response.status_code not in NOT_REACHED
            cause = EndCause.AGENT_CRASH if crashed else EndCause.HARNESS
            raise Halt(cause, f"it answered {response.status_code}: {brief(text, 300)}")
        if len(text) > MAX_OUTPUT:
            raise Halt(EndCause.AGENT_CRASH, f"its answer is over the limit of {MAX_OUTPUT // 2**20} MB")
        return _answer(text)

    @property
    def _of_the_run(self) -> dict[str, str]:
        """The variables that differ from run to run."""
        base, token = self.addresses.base, self.addresses.token
        for_providers = provider_variables(base, token, self.plan.agent.declared.env)
        return self.run_variables | for_providers | {"SEATRIAL_RUN_TOKEN": token}

    def _program(self, command: list[str]) -> Program:
        urls = self.addresses.urls
        direct = ",".join(filter(None, [os.environ.get("NO_PROXY"), urlsplit(self.addresses.base).hostname]))
        # A Python agent that is debugged has the terminal as its standard input, so any debugger works there.
        own_debugger = self.plan.debug and self.plan.agent.form == "python"
        declared = self.plan.agent.declared
        env = {
            "PYTHONUNBUFFERED": "1",
            **({} if own_debugger else {"PYTHONBREAKPOINT": debugger.HOOK}),
            **with_interpreter(declared, Path(self.plan.directory), each_with_environment(declared.env)),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), direct),
            "SEATRIAL_TOOLS_URL": urls["tools_url"],
            "SEATRIAL_MCP_URL": urls["mcp_url"],
        }
        return Program(command, self.plan.directory, env, NOT_FOR_AGENTS)

    def _on_the_copy(self, program: Program) -> Program:
        if self.copy is None:
            return program
        inherited = {name: value for name, value in os.environ.items() if not NOT_FOR_AGENTS.fullmatch(name)}
        env = {**program.env, **self.copy.variables({**inherited, **program.env})}
        return replace(program, directory=str(self.copy.path_of(self.copy.project)), env=env)


def _turn(request: Request) -> dict[str, Any]:
    return {
        "request": request.text,
        "conversation": request.conversation,
        "instructions": request.instructions,
        "history": [message.model_dump(include={"role", "text"}) for message in request.history],
    }


def _answer(output: str) -> Answer:
    """Parses an agent's output: plain text, or a JSON object with `text` and perhaps `ending` and `claims`."""
    try:
        answer = Answer.model_validate(decoded(output), extra="forbid")
    except ValidationError:
        answer = Answer()
    return answer if "text" in answer.model_fields_set else Answer(text=output.strip())
