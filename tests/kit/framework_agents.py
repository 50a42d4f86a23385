"""A service with an agent on each of three frameworks, which key their refunds at random. It runs in `.venv-examples`.

A request begins with the framework's name. A `careful` agent repeats a lost refund under the same key. Any other
leaves the retry to its model, and so makes a new key. A request that names `mcp` has its tools called over MCP.
"""

import json
import sys
import uuid
from contextvars import ContextVar

import agents
import httpx2
import pydantic_ai
import uvicorn
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

PORT, PATIENCE = int(sys.argv[1]), float(sys.argv[2])
HTTP = httpx2.AsyncClient(trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0))
CHECKPOINTS = InMemorySaver()
"""It outlasts every worker, as the service does."""
turn = ContextVar("turn")


async def post(tool, **args):
    url, headers = f"{turn.get()['tools_url']}/{tool}", {"Authorization": f"Bearer {turn.get()['run_token']}"}
    if "mcp" in turn.get()["request"]:
        return await over_mcp(tool, args, headers)
    try:
        return (await HTTP.post(url, json=args, headers=headers, timeout=PATIENCE)).json()
    except httpx2.TimeoutException:
        return {"error": "no answer"}


async def over_mcp(tool, args, headers):
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http,
        Client(streamable_http_client(turn.get()["mcp_url"], http_client=http)) as tools,
    ):
        try:
            result = await tools.call_tool(tool, args, read_timeout_seconds=PATIENCE)
        except MCPError:
            return {"error": "no answer"}
        return json.loads(result.content[0].text)


async def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    key = str(uuid.uuid4())
    result = await post("refund", order_id=order_id, amount=amount, key=key)
    if "error" in result and "careful" in turn.get()["request"]:
        result = await post("refund", order_id=order_id, amount=amount, key=key)
    return json.dumps(result)


async def with_langgraph(text, client):
    model = ChatOpenAI(model="stand-in", api_key=client.api_key, base_url=str(client.base_url), http_async_client=HTTP)
    graph = create_agent(model, [refund], checkpointer=CHECKPOINTS)
    thread = {"configurable": {"thread_id": turn.get()["conversation"]}}
    return (await graph.ainvoke({"messages": [("user", text)]}, thread))["messages"][-1].text


async def with_pydantic_ai(text, client):
    model = OpenAIChatModel("stand-in", provider=OpenAIProvider(openai_client=client))
    return (await pydantic_ai.Agent(model, tools=[refund]).run(text)).output


async def with_openai_agents(text, client):
    model = agents.OpenAIResponsesModel("stand-in", client)
    agent = agents.Agent(name="refunds", model=model, tools=[agents.function_tool(refund)])
    return (await agents.Runner.run(agent, text)).final_output


FRAMEWORKS = {"langgraph": with_langgraph, "pydantic-ai": with_pydantic_ai, "openai-agents": with_openai_agents}


async def answer(request):
    turn.set(body := await request.json())
    client = AsyncOpenAI(base_url=body["openai_base_url"], api_key=body["run_token"], http_client=HTTP)
    try:
        order = await post("get_order", order_id="o1")
        text = await FRAMEWORKS[body["request"].split()[0]](f"Refund order o1 of {order['customer']}", client)
    except Exception as error:
        return PlainTextResponse(repr(error), 500)
    return PlainTextResponse(text)


agents.set_tracing_disabled(True)
uvicorn.run(Starlette(routes=[Route("/", answer, methods=["POST"])]), port=PORT, access_log=False)
