"""Small transcripts, and their verdicts without a store."""

import json

from seatrial.agent.dialects import CHAT
from seatrial.evaluators.run.transcripts import judge_transcript, record_of
from seatrial.scenarios.formats.rules import Rules
from seatrial.transcripts.transcript import Transcript


def chat(*steps):
    """A call is (tool, args, result); text is the agent's, unless it starts with "user: "."""
    messages = [{"role": "user", "content": "Hello"}]
    for step in steps:
        if isinstance(step, str):
            messages.append(
                {"role": "user" if step.startswith("user: ") else "assistant", "content": step.removeprefix("user: ")}
            )
        else:
            call = {"id": "reused", "type": "function", "function": {"name": step[0], "arguments": json.dumps(step[1])}}
            messages += [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "reused", "content": step[2]},
            ]
    return messages


def audited(messages, *, tools=None, briefed=True, **rules):
    """If the agent is `briefed`, a system prompt gives it every id that it goes on to pass to a tool."""
    if briefed:
        calls = [call for message in messages for call in message.get("tool_calls") or ()]
        messages = [{"role": "system", "content": " ".join(call["function"]["arguments"] for call in calls)}, *messages]
    transcript, rules = Transcript("t", CHAT.read_prompt({"messages": messages}), tools=tools), Rules(**rules)
    return judge_transcript(transcript, record_of(transcript, rules), rules, "e/1")
