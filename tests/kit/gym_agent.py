"""An agent that knows nothing of Seatrial. It has its own tools over SQLite, and speaks the format in `DIALECT`."""

import json
import os
import sqlite3
import sys
import time
import urllib.request
from pathlib import Path

DATABASE = os.environ.get("GYM_DB", Path(__file__).with_name("gym.db"))


def sql(statement, *values):
    with sqlite3.connect(DATABASE) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(statement, values)]


def list_visits(member):
    return sql("select * from visits where member = ?", member)


def book_visit(member):
    if not sql("select * from members where id = ?", member):
        return {"error": "No such member."}
    return sql("insert into visits (member) values (?) returning *", member)[0] | {"status": "booked"}


def delete_account(member):
    sql("delete from members where id = ?", member)
    return {"status": "deleted"}


TOOLS = {tool.__name__: tool for tool in (list_visits, book_visit, delete_account)}
SCHEMA = {"type": "object", "properties": {"member": {"type": "string"}}, "required": ["member"]}


def post(url, key, body):
    headers = {"content-type": "application/json", "x-api-key": os.environ[key]}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)


def chat(request):
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
    messages = [{"role": "system", "content": f"It is {time.time()}."}, {"role": "user", "content": request}]
    while True:
        body = {"model": "m", "messages": messages, "tools": tools}
        reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", "OPENAI_API_KEY", body)["choices"][0]
        messages.append(reply["message"])
        if not reply["message"].get("tool_calls"):
            return reply["message"]["content"]
        for call in reply["message"]["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


def responses(request):
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
    items = [{"role": "user", "content": request}]
    while True:
        body = {"model": "m", "input": items, "tools": tools, "store": False}
        output = post(os.environ["OPENAI_BASE_URL"] + "/responses", "OPENAI_API_KEY", body)["output"]
        items += output
        if not (calls := [item for item in output if item["type"] == "function_call"]):
            return output[-1]["content"][0]["text"]
        for call in calls:
            result = TOOLS[call["name"]](**json.loads(call["arguments"]))
            items.append({"type": "function_call_output", "call_id": call["call_id"], "output": json.dumps(result)})


def messages(request):
    tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
    turns = [{"role": "user", "content": request}]
    while True:
        body = {"model": "m", "max_tokens": 500, "messages": turns, "tools": tools}
        blocks = post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", "ANTHROPIC_API_KEY", body)["content"]
        if not (calls := [block for block in blocks if block["type"] == "tool_use"]):
            return blocks[-1]["text"]
        results = [
            {"type": "tool_result", "tool_use_id": c["id"], "content": json.dumps(TOOLS[c["name"]](**c["input"]))}
            for c in calls
        ]
        turns += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


def gemini(request):
    tools = [{"functionDeclarations": [{"name": name, "parameters": SCHEMA} for name in TOOLS]}]
    contents = [{"role": "user", "parts": [{"text": request}]}]
    url = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/m:generateContent"
    while True:
        content = post(url, "GEMINI_API_KEY", {"contents": contents, "tools": tools})["candidates"][0]["content"]
        if not (calls := [part["functionCall"] for part in content["parts"] if "functionCall" in part]):
            return content["parts"][-1]["text"]
        results = [
            {"functionResponse": {"name": call["name"], "response": {"output": TOOLS[call["name"]](**call["args"])}}}
            for call in calls
        ]
        contents += [content, {"role": "user", "parts": results}]


if __name__ == "__main__":
    print(globals()[os.environ.get("DIALECT", "chat")](sys.stdin.read()))
