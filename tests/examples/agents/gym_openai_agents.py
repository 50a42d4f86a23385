"""An OpenAI Agents SDK desk that knows nothing of Seatrial. It hands off to the agent that has the tools."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from agents import Agent, Runner, function_tool, set_tracing_disabled


def sql(statement, *values):
    with closing(sqlite3.connect(Path(__file__).with_name("gym.db"))) as database, database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(statement, values)]


@function_tool
def list_visits(member: str) -> list[dict]:
    """Lists a member's visits."""
    return sql("select * from visits where member = ?", member)


@function_tool
def book_visit(member: str) -> dict:
    """Books a visit for a member."""
    return sql("insert into visits (member) values (?) returning *", member)[0]


bookings = Agent(name="bookings", instructions="You book visits.", tools=[list_visits, book_visit])
desk = Agent(name="desk", instructions="You work at a gym.", handoffs=[bookings])

if __name__ == "__main__":
    set_tracing_disabled(True)
    print(Runner.run_sync(desk, sys.stdin.read()).final_output)
