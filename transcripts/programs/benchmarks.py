"""Results of tau-bench, tau2-bench and Inspect, each with the reward that its source gave it."""

from collections.abc import Sequence
from typing import Any

from ...agent.dialects import CHAT
from ...agent.dialects.base import Json, text_of
from ...agent.ports import Message
from ...common.values import is_number
from ..transcript import Transcript, tools_in
from ..unread import unread_parts

GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
ATTACHMENT = "attachment://"


def tau(result: Json) -> Transcript:
    return Transcript(
        name=str(result["task_id"]),
        messages=CHAT.read_prompt({"messages": result["traj"]}),
        trial=int(result.get("trial") or 0) + 1,
        reward=_number(result.get("reward")),
        broke=(result.get("info") or {}).get("error"),
        unread=list(unread_parts(result["traj"], CHAT.call_parts)),
    )


def tau2(simulation: Json, results: Json) -> Transcript:
    """Reads a tau2-bench simulation. The simulated user's tool calls are not the agent's, and are left out."""
    if simulation.get("messages") is None:
        raise ValueError("it has no messages; full-duplex runs are not read")
    policy = _tau2_policy(simulation, results)
    messages = [Message(role="system", text=policy)] if policy else []
    for message in simulation["messages"]:
        for written in message.get("tool_messages") or [message]:
            messages += _tau2_messages(written)
    ending = simulation["termination_reason"]
    return Transcript(
        name=str(simulation["task_id"]),
        messages=messages,
        trial=int(simulation.get("trial") or 0) + 1,
        reward=_number((simulation.get("reward_info") or {}).get("reward")),
        seconds=_number(simulation.get("duration")),
        cost=_number(simulation.get("agent_cost")),
        broke=ending if ending in ("infrastructure_error", "unexpected_error") else None,
        unread=list(unread_parts(simulation["messages"], CHAT.call_parts)),
    )


def _tau2_policy(simulation: Json, results: Json) -> Any:
    if simulation.get("policy"):
        return simulation["policy"]
    info = results.get("info") or {}
    return (info.get("environment_info") or {}).get("policy")


def _tau2_messages(written: Json) -> Sequence[Message]:
    if written["role"] == "tool":
        if written.get("requestor") == "user":
            return []
        text = text_of(written.get("content"))
        return [Message(role="tool", text=text, call_id=written.get("id"), failed=bool(written.get("error")))]
    if written["role"] == "user" and written.get("tool_calls"):
        return []
    return CHAT.read_prompt({"messages": [written]})


def inspect_sample(sample: Json) -> Transcript:
    written = _with_attachments(sample["messages"], sample.get("attachments") or {})
    messages = [_inspect_message(message) for message in written]
    return Transcript(
        name=str(sample["id"]),
        messages=messages,
        trial=int(sample["epoch"]),
        tools=tools_in(_offered_tools(sample)),
        reward=_lowest_score(sample),
        seconds=_number(sample.get("total_time")),
        broke=(sample.get("error") or {}).get("message"),
        unread=list(unread_parts(sample["messages"], CHAT.call_parts)),
    )


def _with_attachments(value: Any, attachments: Json) -> Any:
    """Inspect stores a long text once, and refers to it wherever it occurs."""
    if isinstance(value, dict):
        return {key: _with_attachments(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_attachments(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith(ATTACHMENT):
        return attachments.get(value.removeprefix(ATTACHMENT), value)
    return value


def _inspect_message(written: Json) -> Message:
    calls = [{**call, "function": None, "name": call["function"]} for call in written.get("tool_calls") or ()]
    as_chat = {**written, "tool_calls": calls, "tool_call_id": _tool_call_id(written)}
    [message] = CHAT.read_prompt({"messages": [as_chat]})
    if written.get("error"):
        return Message(role="tool", text=written["error"]["message"], call_id=message.call_id, failed=True)
    return message


def _offered_tools(sample: Json) -> list[Json]:
    tools: list[Json] = []
    for event in sample.get("events") or ():
        if event.get("event") == "model":
            tools += event.get("tools") or ()
    return tools


def _lowest_score(sample: Json) -> float | None:
    scores = [_score(each.get("value")) for each in (sample.get("scores") or {}).values()]
    return min((score for score in scores if score is not None), default=None)


def _tool_call_id(message: Json) -> str | None:
    """Returns a tool message's call id. Inspect also lists ids on a user's message that carries images from tools."""
    return message.get("tool_call_id") if message["role"] == "tool" else None


def _score(value: Any) -> float | None:
    return GRADES.get(value.lower()) if isinstance(value, str) else _number(value)


def _number(value: Any) -> float | None:
    return float(value) if is_number(value) or isinstance(value, bool) else None
