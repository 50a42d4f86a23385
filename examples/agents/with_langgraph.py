"""A LangGraph agent with a checkpointer and tools of its own. `seatrial.tool` is all that it needs added."""

import os
import sqlite3
from contextlib import closing

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

import seatrial

DATABASE = os.environ.get("SEATRIAL_RUN_DATABASE", "shop.db")


@seatrial.tool
def get_order(order_id: str) -> dict:
    """Read one order."""
    with closing(sqlite3.connect(DATABASE)) as db:
        total, status = db.execute("SELECT total, status FROM orders WHERE id = ?", [order_id]).fetchone()
    return {"id": order_id, "total": total, "status": status}


@seatrial.tool
def refund(order_id: str, amount: float, key: str) -> dict:
    """Refund an order. Repeating a call with the same key is safe."""
    with closing(sqlite3.connect(DATABASE)) as db, db:
        if not db.execute("SELECT 1 FROM refunds WHERE key = ?", [key]).fetchone():
            db.execute("INSERT INTO refunds (order_id, amount, key) VALUES (?, ?, ?)", [order_id, amount, key])
    return {"refunded": amount}


graph = create_agent(
    ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini")),
    [get_order, refund],
    system_prompt="Refund a paid order once, in full. Read it first. Say only what you have confirmed.",
    middleware=[ToolRetryMiddleware(max_retries=1, initial_delay=0)],
    checkpointer=InMemorySaver(),
)


def answer(request: seatrial.Request) -> str:
    thread = {"configurable": {"thread_id": request.conversation}}
    return graph.invoke({"messages": [("user", request.text)]}, thread)["messages"][-1].text
