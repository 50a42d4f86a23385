"""A pydantic-ai agent that gets its tools over MCP."""

import os

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

from seatrial import Request


async def answer(request: Request) -> str:
    authorization = {"Authorization": f"Bearer {os.environ['SEATRIAL_RUN_TOKEN']}"}
    tools = MCPToolset(os.environ["SEATRIAL_MCP_URL"], headers=authorization)
    model = os.environ.get("MODEL", "gpt-4o-mini")
    agent = Agent(f"openai-chat:{model}", instructions=request.instructions, toolsets=[tools], retries=3)
    return (await agent.run(request.text)).output
