"""The kinds of tool. To add one, give `KINDS` a function that returns its part of a world."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from kit.conformance.shop import SHOPS, WORDINGS

TOOLS = {
    "refund": {"writes": True, "idempotency_key": "$args.key"},
    "list_refunds": {"writes": False},
    "get_job": {"writes": False},
}
PARAMETERS = {"refund": ["order_id", "order_ids", "key"], "list_refunds": [], "get_job": ["job_id"]}
ASK = """
import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import seatrial


def ask(url, tool, **args):
    try:
        with urlopen(Request(f"{url}/{tool}", json.dumps(args).encode())) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            raise (seatrial.ToolError if error.code < 500 else RuntimeError)(json.load(error)) from None
"""
TOOLKITS = """
from asking import ask


def shop(case):
    from kit.conformance.shop import SHOPS

    return SHOPS[case]


class ShopError(Exception):
    pass


class InMemory:
    def __init__(self, db, case):
        self.db, self._case = db, case

    def refund(self, order_id=None, order_ids=None, key=None):
        answer = shop(self._case).refund(order_id, order_ids, key)
        for order in answer.added:
            self.db["refunds"].append({"id": len(self.db["refunds"]), "order_id": order})
        if answer.is_error:
            raise ShopError(answer.result)
        return answer.result

    def list_refunds(self):
        return self.db["refunds"]

    def get_job(self, job_id):
        return shop(self._case).get_job(job_id)


class Client:
    def __init__(self, db, url):
        self.db, self._url = db, url

    def refund(self, order_id=None, order_ids=None, key=None):
        return ask(self._url, "refund", order_id=order_id, order_ids=order_ids, key=key)

    def list_refunds(self):
        return ask(self._url, "list_refunds")

    def get_job(self, job_id):
        return ask(self._url, "get_job", job_id=job_id)
"""
OWN_AGENT = """
import json
from contextlib import suppress
from pathlib import Path

import seatrial
from asking import ask


def answer(request, tools):
    plan = json.loads(Path(__file__).with_name(request.text.split()[-1] + ".plan").read_text())

    @seatrial.tool
    def refund(**args):
        return ask(plan["url"], "refund", **args)

    @seatrial.tool
    def list_refunds():
        return ask(plan["url"], "list_refunds")

    @seatrial.tool
    def get_job(job_id):
        return ask(plan["url"], "get_job", job_id=job_id)

    own = {"refund": refund, "list_refunds": list_refunds, "get_job": get_job}
    for step in plan["script"][:-1]:
        with suppress(Exception):
            own[step["call"]](**step["args"])
    return plan["script"][-1]["say"]
"""
KEEPING_AGENT = """
import json
import os
import sys
from http.client import HTTPConnection


def post(url, body, headers):
    _, _, host, path = url.split("/", 3)
    connection = HTTPConnection(host)
    connection.request("POST", f"/{path}", json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, json.load(response)


request = sys.stdin.read()
with open(request.split()[-1] + ".plan") as plan:
    shop = json.load(plan)["url"]
tools = [{"type": "function", "function": {"name": name}} for name in ("refund", "list_refunds", "get_job")]
messages = [{"role": "user", "content": request}]
model = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
while True:
    reply = post(model, {"model": "m", "messages": messages, "tools": tools}, key)[1]["choices"][0]["message"]
    messages.append(reply)
    if not reply.get("tool_calls"):
        break
    for call in reply["tool_calls"]:
        status, result = post(f"{shop}/{call['function']['name']}", json.loads(call["function"]["arguments"]), {})
        text = result if isinstance(result, str) else json.dumps(result)
        content = text if status < 400 else f"Error: {text}"
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})
print(reply["content"])
"""
FILES = {"asking.py": ASK, "refund_kits.py": TOOLKITS, "own_agent.py": OWN_AGENT, "keeping_agent.py": KEEPING_AGENT}
KEEPER = "cmd:python3 -S keeping_agent.py"


@dataclass(frozen=True)
class Kind:
    world: Callable[[str, str], dict]
    """Takes a case's name and the address of its service."""
    has_state: bool = False
    agent: str | None = None
    """An agent that follows the case's plan. By default, the scenario's script is played."""
    shapes: tuple[str, ...] = tuple(WORDINGS)
    reaches_the_shop: bool = True
    is_kept: bool = False
    """Whether a model follows the plan, and the agent answers its calls by itself."""

    def can_play(self, behaviour):
        """Nothing stands between a kept tool and its agent that could deliver a call twice."""
        return behaviour.shape in self.shapes and not (self.is_kept and behaviour.fault == "delivered twice")


def tools(backend):
    def described(name):
        parameters = {"type": "object", "properties": {each: {} for each in PARAMETERS[name]}}
        return {"public": True, "parameters": parameters, **TOOLS[name], **backend(name)}

    return {name: described(name) for name in TOOLS}


def simulated(case, url):
    insert = {"insert": {"into": "refunds", "values": {"order_id": "$args.order_id"}}}
    listing = {"list": {"from": "refunds"}}
    return {"state": {"refunds": []}, "tools": tools(lambda name: insert if name == "refund" else listing)}


def toolkit(python, args, state):
    return {
        "state": state,
        "toolkit": {"python": f"refund_kits:{python}", "writes": ["refund"], "args": args},
        "tools": {"refund": {"idempotency_key": "$args.key"}},
        "tool_errors": ["ShopError", "RuntimeError"],
    }


def own(case, url):
    return {"tools": tools(lambda name: {"own": True})}


def kept(case, url):
    return {"tools": tools(lambda name: {"kept": True})}


def http(case, url):
    return {"tools": tools(lambda name: {"http": {"url": f"{url}/{name}"}})}


def mcp(case, url):
    return {"servers": {"shop": {"url": f"{url}/mcp"}}, "tools": tools(lambda name: {"mcp": "shop"})}


def with_source(world, rows="rows?run=$run.id"):
    """A source that does not name the run may be shared with others, so it is not read around each write."""

    def with_rows(case, url):
        return world(case, url) | {"source": {"collections": {"refunds": f"{url}/{rows}"}, "settle": "50ms"}}

    return with_rows


KINDS = {
    "simulated": Kind(simulated, has_state=True, shapes=("object",), reaches_the_shop=False),
    "toolkit": Kind(lambda case, url: toolkit("InMemory", {"case": case}, {"refunds": []}), has_state=True),
    "toolkit-client": Kind(lambda case, url: toolkit("Client", {"url": url}, {"orders": [{"id": "o1"}]})),
    "own": Kind(own, agent="python:own_agent:answer"),
    "own-source": Kind(with_source(own), has_state=True, agent="python:own_agent:answer"),
    "kept": Kind(kept, agent=KEEPER, is_kept=True),
    "kept-source": Kind(with_source(kept), has_state=True, agent=KEEPER, is_kept=True),
    "http": Kind(http),
    "http-source": Kind(with_source(http), has_state=True),
    "http-shared-source": Kind(with_source(http, "rows")),
    "mcp": Kind(mcp),
    "mcp-source": Kind(with_source(mcp), has_state=True),
}


def respond(request):
    """Serves every case's shop, over HTTP and MCP."""
    _, case, route = request.path.partition("?")[0].split("/")
    shop = SHOPS[case]
    if route == "mcp":
        return _as_mcp(shop, request.body)
    if route != "refund":
        return getattr(shop, route)(**request.body or {})
    answer = shop.refund(**request.body)
    status = {"refused": 422, "broke off": 500}[answer.means] if answer.is_error else 200
    return status, answer.result, {}


def _as_mcp(shop, message):
    if not message or "id" not in message:
        return 202 if message else 405, None, {}
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] == "initialize":
        server = {"name": "shop", "version": "1"}
        return reply | {"result": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server}}
    if message["method"] != "tools/call":
        return reply | {"error": {"code": -32601, "message": "no such method"}}
    tool = message["params"]["name"]
    answer = getattr(shop, tool)(**message["params"].get("arguments") or {})
    result, is_error = (answer.result, answer.is_error) if tool == "refund" else (answer, False)
    text = result if isinstance(result, str) else json.dumps(result)
    return reply | {
        "result": {"content": [] if result is None else [{"type": "text", "text": text}], "isError": is_error}
    }
