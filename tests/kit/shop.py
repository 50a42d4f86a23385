"""A real refund service that remembers every write that reaches it. Each run has a ledger of its own."""

import json
import threading
import time
from collections import defaultdict

from kit.mcp_server import mcp_answer, saying
from kit.model import Server


class CountingShop(Server):
    """It honours idempotency keys. A write takes effect at once, and is answered when `answering` is set."""

    def __init__(self, delay=0.0):
        super().__init__()
        self.received, self.delay, self.answering = defaultdict(list), delay, threading.Event()
        self.answering.set()

    def __exit__(self, *_):
        self.answering.set()
        super().__exit__()

    @property
    def keys(self):
        """The key of each write, whichever run sent it."""
        return [write.get("key") for writes in list(self.received.values()) for write in writes]

    def refunds(self, run):
        return list({write.get("key") or n: write for n, write in enumerate(self.received.get(run, ()))}.values())

    def respond(self, request):
        _, run, resource = request.path.partition("?")[0].split("/")
        if resource == "order":
            return {"id": "o1", "customer": run, "total": 50, "status": "paid"}
        if resource == "mcp":
            return mcp_answer(request, lambda write: saying(json.dumps(self._take(run, write))))
        return self.refunds(run) if request.command == "GET" else self._take(run, request.body)

    def _take(self, run, write):
        self.received[run].append(write)
        self.answering.wait(120)
        time.sleep(self.delay)
        return write

    def world(self, **refund):
        base = f"{self.url}/$run.id"
        write = {} if refund.get("own") or refund.get("mcp") else {"http": {"url": f"{base}/refunds"}}
        return {
            "name": "counted",
            **({"servers": {refund["mcp"]: {"url": f"{base}/mcp"}}} if refund.get("mcp") else {}),
            "source": {"collections": {"refunds": f"{base}/refunds"}, "settle": "300ms"},
            "tools": {
                "get_order": {"public": True, "http": {"url": f"{base}/order", "method": "GET"}},
                "refund": {"public": True, "idempotency_key": "$args.key", **write, **refund},
            },
        }
