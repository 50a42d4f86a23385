"""Some agents have no tool calls: they write commands in code fences, and the output comes back as the user's turn."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from ...agent.ports import Message, ToolCall
from ..transcript import Transcript
from .layout import decoded

MARKS = ("```", "~~~")
ON_ONE_LINE = re.compile(r"```([^`]+)```")
TAG = re.compile(r"<[\w-]+")
LABEL = re.compile(r"(\[[^\]\n]{1,30}\]|\w[\w ]{0,30}:)")
BARE_LABEL = re.compile(r"(\[[^\]\n]{1,30}\]|\w+:)[ \t\r]*\n|\w[\w ]{0,30}: ?-?\d{1,3}( \(|\r?\n|$)")
"""A heading on a line of its own, or a label with an exit status."""
NO_WORD = re.compile(r"[\d/_=*]|\w\.\w", re.ASCII)


def blocks_in(text: str) -> list[str]:
    """Returns what stands in each code fence of a text."""
    if not any(each in text for each in MARKS):
        return []
    blocks: list[str] = []
    mark, lines = None, list[str]()
    for line in text.splitlines():
        bare = line.strip()
        if mark is None:
            blocks += (each.strip() for each in ON_ONE_LINE.findall(bare))
            mark, lines = next((each for each in MARKS if bare.count(each) == 1), None), []
        elif bare.endswith(mark) or bare.startswith(f"{mark}<"):
            blocks.append("\n".join([*lines, line.partition(mark)[0]]).strip())
            mark = None
        else:
            lines.append(line)
    # A stop sequence may have cut the closing mark off.
    return [*blocks, "\n".join(lines).strip()] if mark and lines else blocks


def with_fenced_calls(transcript: Transcript, tool: str) -> Transcript:
    messages: list[Message] = []
    for message in transcript.messages:
        blocks = blocks_in(message.text) if message.role == "assistant" and not message.calls else []
        asked = messages[-1].calls if messages else ()
        if blocks:
            arguments = json.dumps({"command": "\n".join(blocks)}, ensure_ascii=False)
            call = ToolCall(id=f"fence-{len(messages)}", name=tool, arguments=arguments)
            messages.append(message.model_copy(update={"calls": (call,)}))
        elif asked and asked[0].id == f"fence-{len(messages) - 1}" and message.role != "assistant":
            messages.append(Message(role="tool", text=message.text, call_id=asked[0].id, failed=message.failed))
        else:
            messages.append(message)
    return replace(transcript, messages=messages)


def has_fenced_commands(transcript: Transcript) -> bool:
    """Returns whether a program, and not a person, seems to answer the code in a transcript that has no calls.

    It goes by the form of the answers, so code that is only shown to a person does not count.
    """
    messages = transcript.messages
    if any(message.calls for message in messages):
        return False
    answered = [pair for pair in pairwise(messages) if pair[0].role == "assistant" and pair[1].role != "assistant"]
    exchanges = [(said.text.strip(), reply.text.strip()) for said, reply in answered if blocks_in(said.text)]
    if not exchanges:
        return False
    request = next((message.text.strip() for message in messages if message.role == "user"), "")
    if any(_is_output(said, reply, request, transcript.instructions) for said, reply in exchanges):
        return True
    return len(exchanges) == len(answered) > 1 and _is_a_routine(exchanges, request, transcript.instructions)


def _is_output(said: str, reply: str, request: str, instructions: str) -> bool:
    opening = TAG.match(reply) or LABEL.match(reply)
    if opening and request.startswith(opening[0]):
        # The application writes each of the user's turns in this way.
        return False
    if (TAG.match(reply) and reply.endswith(">")) or BARE_LABEL.match(reply) or isinstance(decoded(reply), dict):
        return True
    if opening and opening[0] in instructions:
        return True
    words = reply.split()
    is_data = 2 * sum(bool(NO_WORD.search(word)) for word in words) >= len(words) and not reply.endswith("?")
    return said.endswith(MARKS) and is_data


def _is_a_routine(exchanges: Sequence[tuple[str, str]], request: str, instructions: str) -> bool:
    """Whether turns that all hold code are answered by one template, or each stop at their code to wait for it."""
    replies = [reply for _, reply in exchanges]
    label = LABEL.match(replies[0])
    if label and not request.startswith(label[0]) and all(reply.startswith(label[0]) for reply in replies):
        return True
    if len({(*blocks_in(said), reply) for said, reply in exchanges}) < len(exchanges):
        return True
    if not all(said.endswith(MARKS) for said, _ in exchanges) or any(reply.endswith("?") for reply in replies):
        return False
    return bool(blocks_in(instructions)) or all("\n" in reply for reply in replies)
