"""A LangGraph agent that knows nothing of Seatrial. Its tools answer in plain text, and raise where they cannot."""

import sqlite3
import sys
from contextlib import closing
from datetime import datetime

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def sql(statement, *values):
    with closing(sqlite3.connect("gym.db")) as database, database:
        return database.execute(statement, values).fetchall()


@tool
def list_visits(member: str) -> str:
    """Lists a member's visits."""
    return str(sql("select * from visits where member = ?", member))


@tool
def book_visit(member: str) -> str:
    """Books a visit for a member."""
    if not sql("select * from members where id = ?", member):
        raise ValueError("No such member.")
    sql("insert into visits (member) values (?)", member)
    return f"Visit successfully booked for {member}."


TOOLS = [list_visits, book_visit]
model = ChatOpenAI(model="gpt-4o-mini").bind_tools(TOOLS)


def assistant(state):
    return {"messages": [model.invoke([("system", f"You work at a gym. It is {datetime.now()}."), *state["messages"]])]}


graph = StateGraph(MessagesState).add_node(assistant).add_node("tools", ToolNode(TOOLS, handle_tool_errors=True))
graph.add_edge(START, "assistant").add_conditional_edges("assistant", tools_condition).add_edge("tools", "assistant")

if __name__ == "__main__":
    print(graph.compile().invoke({"messages": [("user", sys.stdin.read())]})["messages"][-1].text)
