"""Finds the messages in a record, and joins the Responses requests that continue each other."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...agent.dialects.base import Json
from ..conversations import LISTS
from ..files import Placed
from ..transcript import Unreadable
from . import adk
from .libraries import is_from_a_library
from .spellings import is_wrapped

DEEPEST = 4
OPEN_CHAINS = 100
"""A chain of requests is taken to be complete once this many other records have followed its last."""
REPLIES = ("response", "choices", "output")
"""The fields of a record that hold the model's reply, and not the conversation before it."""


def lists_of_messages(record: Json, path: str = "") -> Iterator[tuple[str, Json, list[Json]]]:
    """Yields each list of messages in a record, with its path and the object that holds it."""
    for key, value in record.items():
        if not path and key in REPLIES:
            continue
        if isinstance(value, list) and any(map(_is_spoken, value)):
            yield path + key, record, value
        elif isinstance(value, dict) and path.count(".") < DEEPEST:
            yield from lists_of_messages(value, f"{path}{key}.")


def _is_spoken(item: Any) -> bool:
    """A list of people may have a `role` too."""
    if not isinstance(item, dict):
        return False
    is_chat = "role" in item and "content" in item
    return is_chat or is_wrapped(item) or adk.is_event(item) or is_from_a_library(item)


def reply_in(record: Json) -> Any:
    """Returns a record's response. A log of HTTP traffic keeps it under `body`."""
    response = record.get("response")
    return response["body"] if isinstance(response, dict) and isinstance(response.get("body"), dict) else response


def responses_request(record: Any) -> Json | None:
    """Returns the request of a pair of the Responses API, with its input as a list. Any other record has none."""
    reply = reply_in(record) if isinstance(record, dict) else None
    if not isinstance(reply, dict) or not isinstance(reply.get("output"), list):
        return None
    beside = [value for key, value in record.items() if key not in REPLIES and isinstance(value, dict)]
    holders = [record, *beside, *(each["body"] for each in beside if isinstance(each.get("body"), dict))]
    requests = [each for each in holders if isinstance(each.get("input"), str | list)]
    if len(requests) != 1 or any(key in each for each in holders for key in LISTS if key != "input"):
        return None
    [request] = requests
    if isinstance(request["input"], str):
        return request | {"input": [{"role": "user", "content": request["input"]}]}
    return request


def why_it_failed(reply: Any) -> str | None:
    """Returns the error that a provider sent in place of an answer, if it did."""
    if not isinstance(reply, dict) or not reply.get("error"):
        return None
    if reply.get("status") != "failed" and not reply.keys() <= {"error", "type", "request_id"}:
        return None
    error = reply["error"]
    return str(error.get("message") or error) if isinstance(error, dict) else str(error)


def with_chains_joined(values: Iterable[Placed | Unreadable]) -> Iterator[Placed | Unreadable]:
    """Makes one pair of the pairs in which each request names an earlier reply as `previous_response_id`."""
    held: dict[str | int, Placed | Unreadable] = {}
    """Each chain under the id of its last reply, and whatever else has come since under its number."""
    for number, found in enumerate(values):
        request = None if isinstance(found, Unreadable) else responses_request(found[1])
        if isinstance(found, Unreadable) or request is None:
            held[number] = found
        else:
            previous = str(request.get("previous_response_id"))
            earlier = held.get(previous)
            chain = found
            if isinstance(earlier, tuple) and (joined := _joined(earlier[1], found[1])):
                chain = earlier[0], joined
                del held[previous]
            reply_id = reply_in(found[1]).get("id")
            held[reply_id if isinstance(reply_id, str) and reply_id not in held else number] = chain
        while held and (len(held) > OPEN_CHAINS or isinstance(next(iter(held)), int)):
            yield held.pop(next(iter(held)))
    yield from held.values()


def _joined(earlier: Json, later: Json) -> Json | None:
    first, second = responses_request(earlier), responses_request(later)
    reply = reply_in(earlier)
    if not (first and second and reply.get("id")) or second.get("previous_response_id") != reply["id"]:
        return None
    whole = {
        "input": [*first["input"], *reply["output"], *second["input"]],
        "previous_response_id": first.get("previous_response_id"),
    }
    beside = {key: value for key, value in later.items() if not isinstance(value, dict) and key != "input"}
    return beside | {"request": first | second | whole, "response": reply_in(later)}
