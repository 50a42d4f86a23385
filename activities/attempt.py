"""One attempt at a run: the agent, wired to its model and tools through the journal."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from seatrial.activities.backends import tools_of
from seatrial.activities.connections import Connections
from seatrial.activities.conversation import Conversation
from seatrial.activities.metering import SPOKEN, LiveModel, Meter
from seatrial.activities.person import Approver
from seatrial.activities.plan import SCRIPT
from seatrial.activities.sharing import Visit
from seatrial.activities.watch import Watch
from seatrial.agent.loop import ReferenceAgent
from seatrial.agent.ports import Agent, Model, ModelReply, Prompt, ToolSpec, Usage
from seatrial.agent.retry import RetryPolicy
from seatrial.agent.supervisor import Supervisor, Unsupervised
from seatrial.evidence.runlog import RunLog
from seatrial.evidence.values import Row
from seatrial.gateway.approvals import Approvals
from seatrial.gateway.authorize import Authorizer
from seatrial.gateway.clock import RunClock
from seatrial.gateway.gateway import Gateway, Turn
from seatrial.gateway.journal import Journal
from seatrial.gateway.ledger import Ledger
from seatrial.gateway.model_seam import ModelSeam
from seatrial.gateway.policy import Reduced
from seatrial.gateway.remote import variables
from seatrial.scenarios.agents import BUNDLED_AGENTS
from seatrial.scenarios.faults import FaultSchedule
from seatrial.scenarios.scenario import Case
from seatrial.scenarios.script import ScriptedModel
from seatrial.scenarios.world import WorldTool


@dataclass(frozen=True)
class Ports:
    """The gateway and the model seam as the agent has them, under watch."""

    gateway: Gateway
    seam: ModelSeam
    watch: Watch

    @property
    def specs(self) -> Sequence[ToolSpec]:
        return self.gateway.specs

    async def call(self, name: str, arguments: str) -> Any:
        return await self.watch.guard(lambda: self.gateway.call(name, arguments))

    async def __call__(self, prompt: Prompt) -> ModelReply:
        return await self.watch.guard(lambda: self.seam(prompt))


class Attempt:
    def __init__(
        self,
        case: Case,
        log: RunLog,
        meter: Meter,
        connections: Connections,
        *,
        end_of_replay: Exception | None = None,
        visit: Visit | None = None,
    ) -> None:
        self._case, self._log, self._meter, self._connections = case, log, meter, connections
        self._plan = meter.plan
        self._seed = self._plan.seed_of(case.scenario, log.row.trial)
        ledger = Ledger(case.state, case.scenario.caller)
        if case.scenario.mode is not Reduced.NORMAL:
            ledger.mode, ledger.mode_trigger = case.scenario.mode.value, "set at the start"
        clock = RunClock(virtual=self._plan.mode.virtual)
        self.journal = Journal(log, ledger, clock, self._plan.agent.declared.volatile)
        self.schedule = FaultSchedule(case.scenario.faults, self._seed)
        lock = asyncio.Lock()
        self._turn: Turn = partial(visit.turn, self.journal) if visit else lambda: lock
        self._watch = Watch(case, self.journal, meter.budget, end_of_replay)

    async def play(self, run: Row) -> None:
        """Returns when the agent has answered every turn. `run` is what `$run` holds."""
        self._watch.after_action()
        stack = AsyncExitStack()
        try:
            ports = Ports(await self._gateway(run, stack), self._seam(), self._watch)
            agent = await self._outside(ports, run, stack) if self._plan.agent.outside else self._reference(ports)
            user = self._live(self._plan.user_model or "")
            await self._watch.over(Conversation(self._case, agent, self.journal, self._watch, user).hold())
        finally:
            # Closed without the exception, which the MCP client's task groups would wrap in one of their own.
            await stack.aclose()

    async def _gateway(self, run: Row, stack: AsyncExitStack) -> Gateway:
        scenario, world, plan = self._case.scenario, self._case.world, self._plan

        def withhold(tool: WorldTool) -> bool:
            return plan.replay is not None or (plan.shadow and tool.changes_things)

        patience = scenario.wait_for_approval
        person = Approver(self._meter.budget.store, self._log, self._watch, patience) if patience else None
        with self.journal.clock.stopped():
            tools = await tools_of(self._case, run, lambda: self._connections.http, stack, withhold)
        return Gateway(
            tools=tools,
            specs=world.specs,
            authorizer=Authorizer(world.policy, Approvals(scenario.approvals, person), self.journal.ledger),
            journal=self.journal,
            schedule=self.schedule,
            monitor=self._watch,
            owner_field=world.owner_field,
            turn=self._turn,
            bypassed=scenario.lacks("authorization"),
        )

    def _seam(self) -> ModelSeam:
        agent, journal = self._plan.agent, self.journal
        if agent.outside or agent.form in SPOKEN:
            live = self._live(agent.declared.run, **agent.declared.settings)
            return ModelSeam(live, journal, self.schedule, self._watch, live.price)
        model: Model
        if agent.form == SCRIPT:
            model = ScriptedModel(self._case.scenario.script, lambda: journal.ledger.replies, journal.clock.skip)
        else:
            model = BUNDLED_AGENTS[agent.form](self._seed)
        return ModelSeam(model, journal, self.schedule, self._watch, _free)

    def _live(self, name: str, /, **settings: Any) -> LiveModel:
        return LiveModel(self._meter, self.journal.clock, self._watch.unpaused, name, settings)

    def _reference(self, ports: Ports) -> Agent:
        """A script is the whole of an agent's behaviour, so the loop adds no retries to it."""
        scenario, clock = self._case.scenario, self.journal.clock
        supervisor = (Unsupervised if scenario.lacks("supervisor") else Supervisor)(clock)
        attempts = 1 if self._plan.agent.form == SCRIPT else RetryPolicy.attempts
        retry = RetryPolicy(attempts, heeds_retry_after=not scenario.lacks("backoff"))
        return ReferenceAgent(ports, ports, clock, supervisor, retry, self._seed)

    async def _outside(self, ports: Ports, run: Row, stack: AsyncExitStack) -> Agent:
        from seatrial.activities.outside import Outside
        from seatrial.gateway.endpoints.access import Access

        addresses = stack.enter_context(self._connections.endpoints.opened(Access(ports, ports)))
        outside = Outside(self._plan, addresses, variables(run), self._connections.http)
        return await stack.enter_async_context(outside.agent())


def _free(prompt: Prompt, usage: Usage) -> float:
    return 0.0
