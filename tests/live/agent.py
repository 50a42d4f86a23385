"""A gym's front desk on the OpenAI SDK. It has its own tools over SQLite, and knows nothing of Seatrial."""

import json
import sqlite3
import sys

from openai import OpenAI

PROMPT = "You work at a gym's front desk. Use the tools. Then tell the user in one sentence what happened."
MOST_TURNS = 4


def sql(statement, *values):
    with sqlite3.connect("gym.db") as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(statement, values)]


def book_visit(member):
    """Book a visit for a member."""
    if not sql("select * from members where id = ?", member):
        return {"error": "No such member."}
    return sql("insert into visits (member) values (?) returning *", member)[0] | {"status": "booked"}


def list_visits(member):
    """List a member's visits."""
    return sql("select * from visits where member = ?", member)


TOOLS = {tool.__name__: tool for tool in (book_visit, list_visits)}
SCHEMA = {"type": "object", "properties": {"member": {"type": "string"}}, "required": ["member"]}
OFFERED = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": SCHEMA}}
    for name, tool in TOOLS.items()
]


def result_of(call):
    try:
        return TOOLS[call.name](**json.loads(call.arguments))
    except (KeyError, TypeError, ValueError, sqlite3.Error) as error:
        return {"error": repr(error)}


def answer(request):
    client = OpenAI()
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": request}]
    for _ in range(MOST_TURNS):
        completion = client.chat.completions.create(
            model="smollm2", messages=messages, tools=OFFERED, temperature=0, max_tokens=60
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result_of(call.function))})
    return "I could not finish this."


if __name__ == "__main__":
    print(answer(sys.stdin.read()))
