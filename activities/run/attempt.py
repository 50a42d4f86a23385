"""One attempt at a run: the agent, wired to its model and tools through the journal."""

import asyncio
import zlib
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any

from ...agent.dialects.base import Destination, Json
from ...agent.loop import ReferenceAgent
from ...agent.ports import Agent, Answer, Model, ModelReply, Prompt, Request, ToolSpec, Usage
from ...agent.retry import RetryPolicy
from ...agent.supervisor import Supervisor, Unsupervised
from ...common.values import Row, brief
from ...evaluators.run.actions import is_forbidden
from ...evaluators.run.tool_names import looks_like_a_read
from ...evidence.events import EndCause, ModelTurn
from ...evidence.prompts import PromptLog
from ...evidence.record import RunRecord
from ...evidence.store.runlog import RunLog
from ...gateway.clock import RunClock
from ...gateway.gateway import CommitLock, Gateway
from ...gateway.journal import Journal
from ...gateway.model_gateway import ModelGateway
from ...gateway.policy.approvals import Approvals
from ...gateway.policy.authorize import Authorizer
from ...gateway.policy.rules import OperatingMode
from ...gateway.refusal import Halt
from ...gateway.run_state import RunState
from ...gateway.seam.calls import ToolSeam
from ...gateway.tools.arguments import parse_arguments
from ...gateway.tools.contract import StateReader
from ...gateway.tools.own_functions import run_unguarded
from ...gateway.tools.remote import variables
from ...scenarios.bundled.agents import BUNDLED_AGENTS
from ...scenarios.formats.scenario import Case
from ...scenarios.formats.world import WorldTool
from ...scenarios.simulation.fault_schedule import FaultSchedule
from ...scenarios.simulation.scripted_model import ScriptedModel
from ..agents.private_copy import PrivateCopy
from ..agents.processes import Tail
from ..connections import Connections
from ..models.live_model import LiveModel
from ..models.metering import PROVIDER_DIALECTS, Meter
from ..models.own_keys import require_a_working_key
from ..models.shared_replies import SharedReplies
from ..plan import SCRIPT, PlanKind
from .approvals import Approver
from .conversation import ConversationDriver
from .monitor import RunMonitor
from .trials.sweep import scenario_shared_with
from .world.backends import tools_of
from .world.shared_world import SharedWorldSession


@dataclass(frozen=True)
class AgentPorts:
    """The tools and the model as the agent has them. Every call goes through the run's monitor."""

    gateway: Gateway
    model: ModelGateway
    monitor: RunMonitor
    seam: ToolSeam | None = None
    """It stands before the model of an outside agent."""

    @property
    def specs(self) -> Sequence[ToolSpec]:
        return self.gateway.specs

    async def call(self, name: str, arguments: str) -> Any:
        if self.seam and self.seam.is_waiting_for(name):
            return await run_unguarded(name, parse_arguments(arguments) or {})
        real_write = self.gateway.writes_for_real(name)
        return await self.monitor.guard(lambda: self.gateway.call(name, arguments), real_write=real_write)

    async def __call__(self, prompt: Prompt) -> ModelReply:
        if self.seam:
            # The seam goes on if the agent hangs up, as a guarded call does.
            return await self.monitor.guard(partial(self.seam, prompt))
        return await self.monitor.guard(lambda: self.model(prompt))


class Attempt:
    """One attempt at a run. It builds the journal, the gateways and the agent, and plays the conversation."""

    def __init__(
        self,
        case: Case,
        log: RunLog,
        meter: Meter,
        connections: Connections,
        *,
        end_of_replay: Exception | None = None,
        session: SharedWorldSession | None = None,
    ) -> None:
        self._case, self._log, self._meter, self._connections = case, log, meter, connections
        self._plan = meter.plan
        self._seed = self._plan.seed_of(case.scenario, log.row.trial)
        run_state = RunState(case.state, case.scenario.caller)
        if case.scenario.mode is not OperatingMode.NORMAL:
            run_state.mode, run_state.mode_trigger = case.scenario.mode.value, "set at the start"
        clock = RunClock(virtual=self._plan.mode.virtual, debugging=self._plan.debug)
        self.journal = Journal(log, run_state, clock, self._plan.agent.declared.volatile)
        self.schedule = FaultSchedule(case.scenario.faults, self._seed)
        self.logs = Tail()
        self._unserved: list[str] = []
        self._refused_keys: list[str] = []
        lock = asyncio.Lock()
        self._commit_lock: CommitLock = partial(session.commit_lock, self.journal) if session else lambda: lock
        self._monitor = RunMonitor(case, self.journal, meter.budget, end_of_replay)

    async def play(self, run: Row, source: StateReader | None, copy: PrivateCopy | None = None) -> None:
        """Returns when the agent has answered every turn. `run` is what `$run` holds."""
        self._monitor.after_action()
        stack = AsyncExitStack()
        try:
            ports = AgentPorts(await self._gateway(run, source, stack), self._model_gateway(), self._monitor)
            agent = await self._outside(ports, run, copy, stack) if self._plan.agent.outside else self._reference(ports)
            user = self._live(self._plan.user_model or "")
            driver = ConversationDriver(self._case, agent, self.journal, self._monitor, user, self._plan.agent.outside)
            await self._monitor.over(driver.hold())
            self._require_a_reply()
            self._require_a_working_key(None)
            if self._unserved and not (self.journal.run_state.replies or self.journal.run_state.calls):
                raise self._not_served("the agent answered without its model or any tool")
        except Halt as halt:
            if halt.cause is EndCause.AGENT_CRASH:
                self._require_a_reply()
                self._require_a_working_key(str(halt))
            if halt.cause is EndCause.AGENT_CRASH and self._unserved:
                raise self._not_served(str(halt)) from None
            raise
        finally:
            # Closed without the exception, which the MCP client's task groups would wrap in one of their own.
            await stack.aclose()

    def _not_served(self, sequel: str) -> Halt:
        route = brief(self._unserved[-1])
        return Halt(EndCause.HARNESS, f"the model proxy does not serve {route}, and after asking for that, {sequel}")

    def _require_a_reply(self) -> None:
        """An agent whose provider refused it and never replied has not been tested, whatever it did next."""
        turns = [event for event in self._log.events if isinstance(event, ModelTurn)]
        refusals = [turn.failure.message for turn in turns if turn.failure and turn.failure.status]
        if refusals and not any(turn.reply and not turn.injected for turn in turns):
            raise Halt(EndCause.PROVIDER, f"the provider refused every request: {brief(refusals[-1], 300)}")

    def _require_a_working_key(self, crash: str | None) -> None:
        if self._plan.agent.outside:
            run = RunRecord(self._log.events, self._case.setting).attempts()[-1]
            require_a_working_key(run, crash, proxy_refused_a_key=bool(self._refused_keys))

    async def _gateway(self, run: Row, source: StateReader | None, stack: AsyncExitStack) -> Gateway:
        scenario, world, plan = self._case.scenario, self._case.world, self._plan

        def withhold(tool: WorldTool) -> bool:
            return plan.replay is not None or (plan.shadow and tool.changes_things)

        patience = scenario.wait_for_approval
        person = Approver(self._meter.budget, self._log, self._monitor, patience) if patience else None
        with self.journal.clock.stopped():
            tools = await tools_of(self._case, run, lambda: self._connections.http, stack, withhold)
        return Gateway(
            tools=tools,
            specs=world.specs,
            authorizer=Authorizer(
                world.policy, Approvals(scenario.approvals, person), self.journal.run_state, self._forbids
            ),
            journal=self.journal,
            schedule=self.schedule,
            monitor=self._monitor,
            result_rules=world.result_rules,
            source=source,
            owner_field=world.owner_field,
            commit_lock=self._commit_lock,
            bypassed=scenario.lacks("authorization"),
        )

    def _forbids(self, tool: str, args: Row) -> bool:
        """A kept tool has no policy of its own between the model and the agent's real function."""
        expect, earlier = self._case.scenario.expect, self.journal.run_state.calls
        return tool in self._case.world.kept_tools and is_forbidden(expect, tool, args, earlier)

    def _model_gateway(self) -> ModelGateway:
        agent, journal = self._plan.agent, self.journal
        prompts = None if agent.form == SCRIPT else PromptLog.after(self._log.events)
        if agent.outside or agent.form in PROVIDER_DIALECTS:
            live = self._live(agent.declared.run, **agent.declared.settings)
            return ModelGateway(live, journal, self.schedule, self._monitor, live.price, prompts)
        model: Model
        if agent.form == SCRIPT:
            model = ScriptedModel(self._case.scenario.script, lambda: journal.run_state.replies, journal.clock.skip)
        else:
            model = BUNDLED_AGENTS[agent.form](self._seed)
        return ModelGateway(model, journal, self.schedule, self._monitor, _free, prompts)

    def _live(self, name: str, /, **settings: Any) -> LiveModel:
        return LiveModel(self._meter, self.journal.clock, self._monitor.unpaused, name, settings, self._shared_replies)

    @cached_property
    def _shared_replies(self) -> SharedReplies | None:
        store, log, plan = self._meter.budget.store, self._log, self._plan
        scenario = scenario_shared_with(store, log) if plan.sweep and plan.makes_calls else None
        if scenario is None:
            return None
        return SharedReplies(
            store, log.run.evaluation, scenario, log.row.trial, self.journal, self._monitor.unpaused, plan.model_timeout
        )

    def _reference(self, ports: AgentPorts) -> Agent:
        """Builds the reference agent.

        A script is the whole of an agent's behaviour, so the loop adds no retries to it.
        """
        scenario, clock = self._case.scenario, self.journal.clock
        supervisor = (Unsupervised if scenario.lacks("supervisor") else Supervisor)(clock)
        attempts = 1 if self._plan.agent.form == SCRIPT else RetryPolicy.attempts
        retry = RetryPolicy(attempts, heeds_retry_after=not scenario.lacks("backoff"))
        return ReferenceAgent(ports, ports, clock, supervisor, retry, self._seed)

    async def _outside(self, ports: AgentPorts, run: Row, copy: PrivateCopy | None, stack: AsyncExitStack) -> Agent:
        # The servers take a second to import, which must hold up neither other runs nor the agent's first request.
        with self.journal.clock.stopped():
            await asyncio.to_thread(import_module, "seatrial.activities.agents.external")
        from ...gateway.endpoints.access import RunAccess
        from ..agents.external import ExternalAgent
        from ..agents.process_state import ProcessState

        world = self._case.world
        guessed = {name for name in world.kept_tools if world.tools[name].guessed}
        seam = ToolSeam(ports.model, ports.gateway, self._monitor.guard, world.kept_tools, guessed, looks_like_a_read)
        ports = replace(ports, seam=seam)
        # A load test measures what its agents do when they are kept waiting.
        listener = None if self._plan.kind is PlanKind.LOAD_TEST else self._monitor.hear_hang_ups()
        pass_on = self._pass_on if self._plan.replay is None else None
        access = RunAccess(ports, ports, pass_on, listener, unserved=self._unserved, refused_keys=self._refused_keys)
        addresses = stack.enter_context(self._connections.endpoints.opened(access))
        state = ports.gateway.source if isinstance(ports.gateway.source, ProcessState) else None
        turn = zlib.crc32(self._case.scenario.id.encode()) + self._log.row.trial
        outside = ExternalAgent(
            self._plan, addresses, variables(run), self._connections, self.journal, self.logs, copy, state, turn
        )
        agent = await stack.enter_async_context(outside.agent())

        async def answer(request: Request) -> Answer:
            try:
                answered = await agent(request)
            except Halt:
                await seam.end_turn()
                raise
            await seam.end_turn()
            return answered

        return answer

    async def _pass_on(self, to: Destination, body: Json, billed_model: str | None) -> Json:
        async def ask() -> Json:
            await self._monitor.before_action()
            return await self._live("").pass_on(to, body, billed_model)

        return await self._monitor.guard(ask)


def _free(prompt: Prompt, usage: Usage) -> float:
    return 0.0
