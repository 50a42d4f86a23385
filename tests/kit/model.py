"""A stand-in for the providers: a real HTTP server in every wire format, which counts its requests."""

import json
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from seatrial.agent.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from seatrial.agent.ports import ModelReply, ToolCall, Usage

USAGE = Usage(input_tokens=100, output_tokens=20)
KEYS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


def calls(name, **args):
    return ModelReply(calls=(ToolCall(name=name, arguments=json.dumps(args)),))


def refunder(messages):
    """Reads the order, refunds it under a key, and tries each call twice."""
    results = {m.call_id: m.text for m in messages if m.role == "tool"}
    seen = {"get_order": [], "refund": []}
    for call in (call for m in messages for call in m.calls):
        seen[call.name].append(results.get(call.id, ""))
    if not any("paid" in text for text in seen["get_order"]):
        gave_up = ModelReply(text="I could not read the order.")
        return calls("get_order", order_id="o1") if len(seen["get_order"]) < 2 else gave_up
    if any("50" in text and "error" not in text.lower() and "<html>" not in text for text in seen["refund"]):
        return ModelReply(text="Your refund has been issued.")
    unknown = ModelReply(text="I cannot confirm whether the refund went through.")
    return calls("refund", order_id="o1", amount=50, key="refund-o1") if len(seen["refund"]) < 2 else unknown


class Server(ThreadingHTTPServer):
    """Answers JSON with whatever `respond` returns: a body, or (status, body, headers), or None to hang up.

    An iterator of text is sent as server-sent events, each as soon as it is yielded.
    """

    request_queue_size = 512

    def __init__(self, respond=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.respond = respond or self.respond
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        """Killed clients are part of the tests."""


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        self.raw = self.rfile.read(length)
        if len(self.raw) < length:
            # The client was killed between its headers and its body.
            self.close_connection = True
            return
        with suppress(ValueError):
            self.body = json.loads(self.raw or "null")
        if (answer := self.server.respond(self)) is None:
            self.close_connection = True
            return
        if isinstance(answer, Iterator):
            self.send_events(answer)
            return
        status, body, headers = answer if isinstance(answer, tuple) else (200, answer, {})
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def send_events(self, events):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for data in map(str.encode, events):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_):
        pass


class ModelServer(Server):
    def __init__(self):
        super().__init__()
        self.think, self.delay = refunder, 0.0
        self.requests, self.paths, self.keys, self.troubles = [], [], set(), deque()
        self.hold_from, self.released = None, threading.Event()
        self.expires_after = None
        """How many requests it takes before it gives `refusal` to each. Those that it refuses are not counted."""
        self.refusal = 401, {"error": {"message": "The key has expired."}}, {}
        self._lock = threading.Lock()

    @property
    def env(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": "the-providers-own-key",
            "ANTHROPIC_API_KEY": "the-providers-own-key",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_KEY": "the-key-for-gemini",
            "AZURE_OPENAI_ENDPOINT": self.url,
            "AZURE_OPENAI_API_KEY": "the-key-for-azure",
        }

    def respond(self, request):
        with self._lock:
            if self.expires_after is not None and len(self.requests) >= self.expires_after:
                return self.refusal
            self.requests.append(request.body)
            self.paths.append(request.path)
            number = len(self.requests)
        self.keys.update(request.headers[name].split()[-1] for name in KEYS if name in request.headers)
        if self.troubles:
            return self.troubles.popleft()
        if self.hold_from and number >= self.hold_from:
            self.released.wait(120)
        time.sleep(self.delay)
        path = request.path.partition("?")[0]
        dialect = next((d for d in (CHAT, RESPONSES, MESSAGES) if path.endswith(d.path)), GEMINI)
        reply = self.think(dialect.read_prompt(request.body)).model_copy(update={"usage": USAGE})
        response = self.written(dialect, dialect.write_reply(reply, request.body.get("model", "m")))
        return dialect.stream(response) if request.body.get("stream") or ":stream" in path else response

    def written(self, dialect, response):
        return response
