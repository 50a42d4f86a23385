"""Writes a log that holds one transcript of a given size, in each of the ways in which logs are laid out."""

import json
from itertools import chain

from seatrial.transcripts.files import zipfile

TEXT = 'The order is "paid" [1], and {nothing} is left to do.\n' * 200
COMPRESSIONS = {"Inspect, Deflate": zipfile.ZIP_DEFLATED, "Inspect, Zstandard": zipfile.ZIP_ZSTANDARD}


def message(number):
    return {"role": "assistant" if number % 2 else "user", "content": TEXT}


def claude_code(number):
    return {"type": message(number)["role"], "sessionId": "s", "uuid": str(number), "message": message(number)}


def codex(number):
    if number == 0:
        return {"type": "session_meta", "payload": {"id": "s"}}
    role = message(number)["role"]
    content = [{"type": "input_text" if role == "user" else "output_text", "text": TEXT}]
    return {"type": "response_item", "payload": {"type": "message", "role": role, "content": content}}


def span(number):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look", "gen_ai.tool.call.result": TEXT}
    one = {
        "traceId": "a" * 32,
        "spanId": f"{number + 1:016x}",
        "name": "execute_tool look",
        "startTimeUnixNano": str(number + 1),
        "endTimeUnixNano": str(number + 2),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}


RECORD = '{"id": "t", "epoch": 1, "messages": ['
FORMATS = {
    "a line": ("log.jsonl", message, '{"messages": [', ",", "]}\n"),
    "a JSON file": ("log.json", message, '{\n"messages": [', ",\n", "]}"),
    "a list's item": ("log.json", message, '[{"messages": [', ",", "]}]"),
    "a list of messages": ("log.json", message, "[\n", ",\n", "]"),
    "a message a line": ("log.jsonl", message, "", "\n", "\n"),
    "Claude Code": ("log.jsonl", claude_code, "", "\n", "\n"),
    "Codex": ("log.jsonl", codex, "", "\n", "\n"),
    "OpenTelemetry": ("log.jsonl", span, "", "\n", "\n"),
    **dict.fromkeys(COMPRESSIONS, ("log.eval", message, RECORD, ",", "]}")),
}
"""Each layout's file name, what makes its parts, and the text before, between and after them."""


def write_log(folder, kind, size):
    name, part, opening, between, closing = FORMATS[kind]
    count = size // len(json.dumps(part(1))) + 2
    parts = ((between if number else "") + json.dumps(part(number)) for number in range(count))
    pieces = map(str.encode, chain([opening], parts, [closing]))
    if kind in COMPRESSIONS:
        archive = zipfile.ZipFile(folder / name, "w", COMPRESSIONS[kind])
        with archive, archive.open("samples/t_epoch_1.json", "w") as sample:
            sample.writelines(pieces)
    else:
        with (folder / name).open("wb") as file:
            file.writelines(pieces)
    return folder / name
