"""A stand-in that holds each request to the providers' rules for tool calls and reasoning."""

from itertools import pairwise

from kit.model import ModelServer
from seatrial.agent.dialects import CHAT, GEMINI, MESSAGES, RESPONSES

THINKING = {"type": "thinking", "thinking": "One step at a time.", "signature": "signed"}
REASONING = {"type": "reasoning", "summary": [], "encrypted_content": "signed"}


class StrictProvider(ModelServer):
    """Reasons before each call. It refuses a call that comes back without its reasoning or its result."""

    def __init__(self):
        super().__init__()
        self.refused = []

    def respond(self, request):
        path = request.path.partition("?")[0]
        dialect = next((each for each in (CHAT, RESPONSES, MESSAGES) if path.endswith(each.path)), GEMINI)
        if problem := next(problems_in(dialect, request.body), None):
            self.refused.append((problem, request.body))
            return 400, {"error": {"message": problem}}, {}
        return super().respond(request)

    def written(self, dialect, response):
        number = len(self.requests)
        if dialect is GEMINI:
            response["candidates"][0]["content"]["parts"][0]["thoughtSignature"] = "signed"
            return response
        for position, call in enumerate(dialect.calls_in(response)):
            call[dialect.call_id] = f"call_{number}_{position}"
        if dialect is MESSAGES:
            return response | {"id": f"msg_{number}", "content": [THINKING, *response["content"]]}
        if dialect is RESPONSES:
            output = [item | {"id": f"item_{number}_{i}"} for i, item in enumerate([REASONING, *response["output"]])]
            return response | {"id": f"resp_{number}", "output": output}
        return response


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
