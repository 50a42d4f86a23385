"""Finds where an agent passed work to another agent, from what its model asked for and was then sent.

Frameworks offer a hand-off to the model as a tool such as `transfer_to_billing`. A sub-agent is a tool of the agent's
own that opens a conversation of its own with a model.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..agent.ports import ToolCall
from .events import Call, Reply
from .prompts import PromptLog
from .record import RunRecord

HANDOFF = re.compile(r"(?:transfer|hand_?off|hand_?over|delegate)(?:_back)?_to_(\w+)", re.IGNORECASE)
TARGET_ARGUMENTS = ("agent_name", "agent", "subagent_type")


class Handoff(NamedTuple):
    """One passing of work, at the step where the model asked for it."""

    seq: int
    to: str
    sub_agent: bool
    """Whether the work comes back, as the result of a tool."""


def agent_name(written: str) -> str:
    """Returns a name as frameworks spell it in a tool's name, so that `Billing agent` is `billing_agent`."""
    return re.sub(r"\W+", "_", written.strip()).casefold()


def handoffs(run: RunRecord) -> Iterator[Handoff]:
    own, fresh = own_calls(run), _fresh_conversations(run)
    later_steps, replies = iter(run.steps[1:]), [reply.seq for reply in run.all(Reply)]
    for step in run.steps:
        following = next(later_steps, None)
        answered = following is None or any(step.seq < seq < following.seq for seq in replies)
        for call in own.get(step.seq, ()):
            if named := HANDOFF.fullmatch(call.name):
                yield Handoff(step.seq, agent_name(_target(call) or named[1]), sub_agent=False)
            elif following and following.seq in fresh and not answered:
                yield Handoff(step.seq, agent_name(_target(call) or call.name), sub_agent=True)


def own_calls(run: RunRecord) -> dict[int, list[ToolCall]]:
    """Returns the calls that each step asked for and that no tool of the world carried out."""
    # A transcript shows hand-offs among its calls.
    carried_out = {call.operation for call in run.all(Call) if not call.by_the_agent}
    kept = {call.tool for call in run.all(Call) if call.by_the_agent}
    world = set() if run.setting.recorded else set(run.setting.tools or ()) - kept
    asked = ((step.seq, step.reply.calls) for step in run.steps if step.reply)
    return {seq: [c for c in calls if c.id not in carried_out and c.name not in world] for seq, calls in asked}


def offered_agents(run: RunRecord) -> set[str]:
    """Returns every name under which the model could have passed work on."""
    tools = {tool.name for _, prompt in PromptLog().expand(run.events) for tool in prompt.tools}
    tools |= set(run.setting.tools or ()) if run.setting.recorded else set()
    return {agent_name(named[1] if (named := HANDOFF.fullmatch(name)) else name) for name in tools}


def _fresh_conversations(run: RunRecord) -> set[int]:
    """Returns the steps whose prompt holds no earlier call."""
    prompts = PromptLog().expand(run.events)
    return {step.seq for step, prompt in prompts if not any(message.calls for message in prompt.messages)}


def _target(call: ToolCall) -> str | None:
    with suppress(ValueError, AttributeError, RecursionError):
        arguments = json.loads(call.arguments)
        return next((value for name in TARGET_ARGUMENTS if isinstance(value := arguments.get(name), str)), None)
    return None
