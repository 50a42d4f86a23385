"""One call wraps each real framework's tools, beneath their retries and without what the framework injects."""

import pytest

from kit import gym
from kit.model import calls
from kit.project import codes, ruled

pytestmark = pytest.mark.examples

SHARED = """
import seatrial
from tenacity import retry, stop_after_attempt

VISITS = []
twice = retry(stop=stop_after_attempt(2), reraise=True)

def state():
    return {"visits": VISITS}

def book(member):
    VISITS.append({"id": len(VISITS) + 1, "member": member})
    return VISITS[-1]
"""
LANGGRAPH = """
from typing import Annotated
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langchain_openai import ChatOpenAI

@tool("book_visit", description="Books.")
@twice
def booking(member: str, config: RunnableConfig, call: Annotated[str, InjectedToolCallId]) -> dict:
    assert call and config
    return book(member)

class Listing(BaseTool):
    name: str = "list_visits"
    description: str = "Lists."

    def _run(self, member: str, run_manager=None) -> list:
        return VISITS

    async def _arun(self, member: str) -> list:
        return self._run(member)

graph = create_agent(ChatOpenAI(model="m"), seatrial.wrap_tools([booking, Listing()]))

async def answer(request):
    return (await graph.ainvoke({"messages": [("user", request.text)]}))["messages"][-1].text
"""
OPENAI_AGENTS = """
from agents import Agent, RunContextWrapper, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)

@function_tool(name_override="book_visit")
@twice
async def booking(context: RunContextWrapper, member: str) -> dict:
    return book(member)

@function_tool
def list_visits(member: str) -> list:
    return VISITS

agent = Agent(name="desk", model="m", tools=seatrial.wrap_tools([booking, list_visits]))

async def answer(request):
    return (await Runner.run(agent, request.text)).final_output
"""
PYDANTIC_AI = """
from pydantic_ai import Agent, RunContext, Tool

@twice
def booking(context: RunContext, member: str) -> dict:
    return book(member)

def list_visits(context: RunContext, member: str) -> list:
    return VISITS

agent = Agent("openai-chat:m", tools=seatrial.wrap_tools([Tool(booking, name="book_visit"), list_visits]))

async def answer(request):
    return (await agent.run(request.text)).output
"""
AGENTS = {"langgraph": LANGGRAPH, "openai-agents": OPENAI_AGENTS, "pydantic-ai": PYDANTIC_AI}
LOST = {"tool": "book_visit", "call": 1, "phase": "after_commit", "effect": "timeout"}


def play(project, kind):
    tool = {kind: True, "public": True, "parameters": {"member": "string"}}
    tools = {"list_visits": tool | {"writes": False}, "book_visit": tool | {"writes": True}}
    world = {"name": "gym", "source": {"python": "desk:state", "holds": ["visits"]}, "tools": tools}
    expect = {"outcome": [{"count": "visits", "equals": 1}]}
    scenario = {"id": kind, "world": world, "request": gym.REQUEST, "faults": [LOST], "expect": expect}
    [run] = project.run(scenario, agent="python:desk:answer", max_tokens=10**6).runs()
    return run, [(event.tool, event.args) for event in project.events(run) if event.kind == "call"]


@pytest.mark.parametrize("framework", AGENTS)
def test_an_own_tools_retry_meets_the_fault_and_a_kept_one_counts_once(project, model, framework):
    project.write("desk.py", SHARED + AGENTS[framework])
    model.think = gym.scripted(calls("book_visit", member="m7"), calls("list_visits", member="m7"), gym.BOOKED)
    book, look = ("book_visit", {"member": "m7"}), ("list_visits", {"member": "m7"})

    run, made = play(project, "own")
    assert made == [book, book, look], run.findings
    assert "duplicate_effect" in codes(run)
    run, made = play(project, "kept")
    assert (made, ruled(run)) == ([book, look], ("pass", set()))
