"""An OpenAI Agents SDK agent. It streams from the responses API, and gets its tools over MCP."""

import os

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp

from seatrial import Request

set_tracing_disabled(True)


async def answer(request: Request) -> str:
    authorization = {"Authorization": f"Bearer {os.environ['SEATRIAL_RUN_TOKEN']}"}
    address = {"url": os.environ["SEATRIAL_MCP_URL"], "headers": authorization}
    async with MCPServerStreamableHttp(address, client_session_timeout_seconds=60) as tools:
        model = os.environ.get("MODEL", "gpt-4o-mini")
        agent = Agent(name="refunds", instructions=request.instructions, model=model, mcp_servers=[tools])
        result = Runner.run_streamed(agent, request.text)
        async for _ in result.stream_events():
            pass
        return result.final_output
