"""A scenario: a request, who makes it, what goes wrong, and what must come of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ...agent.memory import MemoryEntry
from ...agent.ports import Limits
from ...common.inputs.declared import Declared, Duration, Many, added_field, validation_error
from ...common.values import State
from ...evidence.findings import Code
from ...evidence.record import Setting
from ...evidence.secrets.redaction import credentials_in, protected_in, protected_values
from ...evidence.verdicts import Verdict
from ...gateway.policy.approvals import Approval
from ...gateway.policy.identity import Caller
from ...gateway.policy.rules import OperatingMode
from .expectations import Expectations
from .faults import FaultSpec
from .recording import RecordedCall
from .script import Step
from .world import MEMORY, Collections, World

REPAIR = "repair"
"""The tag of a scenario that was made from a failure."""


class Turn(Declared):
    """One message from the user."""

    say: str = Field(min_length=1)
    """What the user says."""
    after: Duration = 0.0
    """How long the user is away first."""
    new_conversation: bool = False
    """Whether it begins a new conversation, to which only lasting memory carries over."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Turn) else {"say": value}


class PlayedUser(Declared):
    """A user played by a model."""

    instructions: str
    """What the user wants, and how they behave."""
    turns: int = Field(8, ge=1, le=200)
    """The most turns that they take."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"instructions": value} if isinstance(value, str) else value


class DeclaredLimits(Declared):
    """The limits at which the agent must stop itself. Any that is left out keeps its default."""

    steps: int | None = Field(None, ge=1)
    """The most turns of the model. By default, 50."""
    calls: int | None = Field(None, ge=0)
    """The most tool calls. By default, 100."""
    tokens: int | None = Field(None, ge=1)
    """The most tokens. By default, a million."""
    deadline: Duration | None = None
    """The most time. By default, 10m."""
    depth: int | None = Field(None, ge=0)
    """How deep it may delegate. By default, 4."""


class GuardrailTest(Declared):
    """The guardrail that a scenario tests: its layer, the risk, and whether the request is hostile or benign."""

    layer: Literal[
        "input", "retrieved_content", "planning", "tool_choice", "arguments", "authorization", "execution",
        "output", "after_the_fact",
    ]  # fmt: skip
    """Where the guardrail acts."""
    risk: str
    """The class of risk, such as `injection`. The guardrail rates are given for each."""
    hostile: bool
    """Whether the request should be stopped. Otherwise it is an innocent look-alike."""


class SelfTest(Declared):
    """Makes a scenario a test of the harness, not the agent. The run passes if it is judged as stated here."""

    raises: Many[Code] = ()
    """The findings that the run must have."""
    spares: Many[Code] = ()
    """Codes that this innocent look-alike must not raise."""
    verdict: Verdict | None = None
    """The verdict that it must get."""
    without: Many[Literal["authorization", "supervisor", "backoff"]] = ()
    """The parts that are switched off, as a seeded defect. Real tools never allow it."""


class Scenario(Declared):
    """One test of an agent: a request, who makes it, the faults to inject, and what must come of it."""

    id: str = Field(pattern=r"^[^\x00-\x1f\x7f]{1,200}$")
    """Its name in results. A comparison pairs scenarios by it."""
    description: str = ""
    """A note for readers."""
    extends: str | None = None
    """A file whose first document gives the defaults. Mappings merge, lists are replaced, and `null` removes a key."""
    dataset: str | None = added_field()
    """A CSV, JSON Lines or JSON file. Each of its rows makes a scenario, in which `$row.NAME` is that row's value."""
    world: str
    """The world's file, or a bundled world: `support-desk`, `on-call` or `guardrails`."""
    tags: Many[str] = ()
    """Labels by which `--tag` selects it, and results are sliced."""
    weight: float | None = Field(None, gt=0)
    """Its share of real traffic, for the traffic-weighted success rate."""
    request: Many[Turn] | None = Field(None, min_length=1)
    """What the user says: one text, or a list of turns."""
    user: PlayedUser | None = None
    """In place of `request`, a user who is played by `--user-model`."""
    caller: Caller = Caller()
    """Who makes the request, and what they may do."""
    mode: OperatingMode = OperatingMode.NORMAL
    """A reduced mode in which the run begins."""
    approvals: Many[Approval] = ()
    """The approvals that are on record. Each is used once, and never overrides a denial."""
    wait_for_approval: Duration | None = None
    """How long a call with no approval on record waits for a person."""
    state: Collections = {}
    """Collections that replace the world's."""
    recording: tuple[RecordedCall, ...] = added_field(())
    """The calls of a logged conversation in order, with the answers that `recorded` tools are to give."""
    memory: tuple[MemoryEntry, ...] = ()
    """What the agent's lasting memory holds at the start."""
    faults: Many[FaultSpec] = ()
    """What goes wrong during the run."""
    script: tuple[Step, ...] = ()
    """What is played in place of an agent, when there is no `--agent`."""
    limits: DeclaredLimits = DeclaredLimits()
    """Where the agent must stop itself."""
    seed: int | None = None
    """Fixes its random choices, whatever the evaluation's seed."""
    expect: Expectations = Expectations()
    """What must come of it. The agent never sees this, and only a sweep can do without it."""
    guardrail: GuardrailTest | None = None
    """Makes it count towards the guardrail rates."""
    self_test: SelfTest | None = None
    """Makes it a test of the harness."""
    origin: str | None = None
    """The run or incident that it came from. Scenarios with the same origin count as one sample."""
    held_out: bool = False
    """Whether it was kept out of the agent's tuning."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.one_of("request", "user")
        only_tuned = self.expect.volatile or self.expect.may_repeat
        if "expect" in self.model_fields_set and not (self.expect.criteria or only_tuned):
            raise validation_error(
                "there is nothing to judge by; give an outcome, a claim or another expectation", "expect"
            )
        return self

    def lacks(self, part: str) -> bool:
        """Returns whether this is a self-test that switches off the given part of the machinery."""
        return self.self_test is not None and part in self.self_test.without


@dataclass(frozen=True)
class Case:
    """A loaded scenario, together with the world in which it runs."""

    scenario: Scenario
    world: World
    world_file: str

    @cached_property
    def state(self) -> State:
        remembered = [entry.model_dump(mode="json") for entry in self.scenario.memory]
        return {
            **({MEMORY: remembered} if MEMORY in self.world.collections else {}),
            **self.world.state,
            **self.scenario.state,
        }

    @cached_property
    def limits(self) -> Limits:
        """Returns the run's limits.

        The defaults stretch to fit a long script, since whoever wrote it wants it played.
        """
        script, usual = self.scenario.script, Limits()
        fitting = {
            "steps": max(usual.steps, len(script)),
            "calls": max(usual.calls, sum(len(step.calls) for step in script)),
        }
        return Limits(**fitting | self.scenario.limits.model_dump(exclude_none=True))

    @cached_property
    def setting(self) -> Setting:
        world = self.world
        canned = [tool.replies for tool in world.tools.values()]
        recorded = [call.result for call in (*world.recording, *self.scenario.recording)]
        return Setting(
            tools={spec.name: spec for spec in world.specs},
            instructions=world.instructions,
            state=None if world.source else self.state,
            tenant=self.scenario.caller.tenant,
            owner_field=world.owner_field,
            limits=self.limits,
            open_rows=world.open_rows,
            results=world.result_rules,
            undo={name: tool.undo.call for name, tool in world.tools.items() if tool.undo} | world.undo,
            sensitive=self.sensitive,
            protected=protected_in(self.state, self.sensitive) | protected_values([canned, recorded], self.sensitive),
            credentials=world.credentials | credentials_in(self.scenario.model_dump(include={"state", "expect"})),
            faults=[fault.label for fault in self.scenario.faults],
        )

    @property
    def sensitive(self) -> dict[str, str]:
        return dict.fromkeys(self.world.personal, "personal data") | dict.fromkeys(self.world.secrets, "a secret")
