"""A stand-in that holds each request to the providers' rules for tool calls and reasoning."""

from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, pairwise

from kit.model import ModelServer
from seatrial.agent.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from seatrial.agent.dialects.responses import input_of

ASKED = ContextVar("asked")
THINKING = {"type": "thinking", "thinking": "One step at a time.", "signature": "signed"}
REASONING = {"type": "reasoning", "summary": [], "encrypted_content": "signed"}


class StrictProvider(ModelServer):
    """Reasons before each call. It refuses a call that comes back without its reasoning or its result."""

    def __init__(self):
        super().__init__()
        self.refused = []
        self._items, self._conversations, self._numbers = {}, {}, count(1)

    def respond(self, request):
        path = request.path.partition("?")[0]
        dialect = next((each for each in (CHAT, RESPONSES, MESSAGES) if path.endswith(each.path)), GEMINI)
        try:
            request.body = self._written_out(request.body) if dialect is RESPONSES else request.body
            problem = next(problems_in(dialect, request.body), None)
        except KeyError as unknown:
            problem = f"Nothing is stored as {unknown}."
        if problem:
            self.refused.append((problem, request.body))
            return 400, {"error": {"message": problem}}, {}
        ASKED.set(request.body)
        return super().respond(request)

    def _written_out(self, body):
        """Puts in the items and the conversation that a request only refers to."""
        earlier = self._conversations[body["previous_response_id"]] if body.get("previous_response_id") else []
        items = [self._items[item["id"]] if item.get("type") == "item_reference" else item for item in input_of(body)]
        return body | {"input": [*earlier, *items]}

    def written(self, dialect, response):
        number = next(self._numbers)
        if dialect is GEMINI:
            response["candidates"][0]["content"]["parts"][0]["thoughtSignature"] = "signed"
            return response
        for position, call in enumerate(dialect.calls_in(response)):
            call[dialect.call_id] = f"call_{number}_{position}"
        if dialect is MESSAGES:
            return response | {"id": f"msg_{number}", "content": [THINKING, *response["content"]]}
        if dialect is RESPONSES:
            output = [item | {"id": f"item_{number}_{i}"} for i, item in enumerate([REASONING, *response["output"]])]
            self._items |= {item["id"]: item for item in output}
            self._conversations[f"resp_{number}"] = [*ASKED.get()["input"], *output]
            return response | {"id": f"resp_{number}", "output": output}
        return response


@contextmanager
def serving(monkeypatch):
    """Gives a stand-in that the environment names, and requires that it has had to refuse nothing."""
    with StrictProvider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider
    assert provider.refused == []


def problems_in(dialect, body):
    waiting = []
    for message, items in dialect.split(body):
        if message.role == "tool":
            if message.call_id not in waiting:
                yield "A result answers no call."
                return
            waiting.remove(message.call_id)
            continue
        if waiting:
            break
        waiting = [call.id for call in message.calls]
        if message.calls and dialect is not CHAT and not has_its_reasoning(items):
            yield "A call came back without its reasoning."
    if waiting:
        yield "A call is not followed by its result."
    if dialect is GEMINI:
        for turn, following in pairwise(body["contents"]):
            asked = sum("functionCall" in part for part in turn["parts"])
            if asked != sum("functionResponse" in part for part in following["parts"]):
                yield "A turn must have as many results as the turn before it has calls."


def has_its_reasoning(items):
    first = (items[0].get("content") or items[0]["parts"])[0] if items[0].get("role") else items[0]
    return "signed" in (first.get("signature"), first.get("encrypted_content"), first.get("thoughtSignature"))
