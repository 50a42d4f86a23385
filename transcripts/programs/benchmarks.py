"""Results of tau-bench, tau2-bench and Inspect, each with the reward that its source gave it."""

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
    policy = simulation.get("policy") or ((results.get("info") or {}).get("environment_info") or {}).get("policy")
    messages = [Message(role="system", text=policy)] if policy else []
    for written in (part for message in simulation["messages"] for part in message.get("tool_messages") or [message]):
        if written["role"] == "tool" and written.get("requestor") != "user":
            text, failed = text_of(written.get("content")), bool(written.get("error"))
            messages.append(Message(role="tool", text=text, call_id=written.get("id"), failed=failed))
        elif written["role"] != "tool" and not (written["role"] == "user" and written.get("tool_calls")):
            messages += CHAT.read_prompt({"messages": [written]})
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


def inspect_sample(sample: Json) -> Transcript:
    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        if isinstance(value, str) and value.startswith(ATTACHMENT):
            return (sample.get("attachments") or {}).get(value.removeprefix(ATTACHMENT), value)
        return [resolved(item) for item in value] if isinstance(value, list) else value

    messages = []
    for written in resolved(sample["messages"]):
        calls = [{**call, "function": None, "name": call["function"]} for call in written.get("tool_calls") or ()]
        [message] = CHAT.read_prompt(
            {"messages": [{**written, "tool_calls": calls, "tool_call_id": _tool_call_id(written)}]}
        )
        if error := written.get("error"):
            message = Message(role="tool", text=error["message"], call_id=message.call_id, failed=True)
        messages.append(message)
    offered = (
        tool
        for event in sample.get("events") or ()
        if event.get("event") == "model"
        for tool in event.get("tools") or ()
    )
    scores = [
        score for each in (sample.get("scores") or {}).values() if (score := _score(each.get("value"))) is not None
    ]
    return Transcript(
        name=str(sample["id"]),
        messages=messages,
        trial=int(sample["epoch"]),
        tools=tools_in(list(offered)),
        reward=min(scores, default=None),
        seconds=_number(sample.get("total_time")),
        broke=(sample.get("error") or {}).get("message"),
        unread=list(unread_parts(sample["messages"], CHAT.call_parts)),
    )


def _tool_call_id(message: Json) -> str | None:
    """Returns a tool message's call id. Inspect also lists ids on a user's message that carries images from tools."""
    return message.get("tool_call_id") if message["role"] == "tool" else None


def _score(value: Any) -> float | None:
    return GRADES.get(value.lower()) if isinstance(value, str) else _number(value)


def _number(value: Any) -> float | None:
    return float(value) if is_number(value) or isinstance(value, bool) else None
