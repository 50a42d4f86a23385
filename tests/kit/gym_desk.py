"""The gym's agent with tools of the awkward kinds. It knows nothing of Seatrial, and needs `agent.py` beside it."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import sleep

import agent

CONVERSATION = []


def book_quietly(member):
    agent.book_visit(member)


def book_in_words(member):
    agent.book_visit(member)
    return "All set, see you there"


def book_or_raise(member):
    if "error" in (booked := agent.book_visit(member)):
        raise ValueError(booked["error"])
    return booked


def rename(member):
    agent.sql("update members set name = 'New' where id = ?", member)
    return {"status": "renamed"}


def send_mail(member):
    with Path(os.environ["OUTBOX"]).open("a") as outbox:
        outbox.write(member + "\n")
    sleep(float(os.environ.get("MAIL_TAKES", 0)))
    return {"status": "sent"}


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout


def ask_bookings(task):
    return converse([{"role": "user", "content": task}])


def book_and_end(member):
    """Its result is the agent's answer."""
    agent.book_visit(member)
    return "I have booked the visit."


OWN = (book_quietly, book_in_words, book_or_raise, rename, send_mail, shell, ask_bookings, book_and_end)
TOOLS = agent.TOOLS | {tool.__name__: tool for tool in OWN}


def result_of(call):
    try:
        result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
    except ValueError as error:
        result = f"Error: {error!r}\n Please fix your mistakes."
    if os.environ.get("CHECKPOINTS"):
        agent.sql("insert into checkpoints values (random())")
    return "" if result is None else result if isinstance(result, str) else json.dumps(result)


def converse(messages):
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in TOOLS]
    while True:
        body = {"model": "m", "messages": messages, "tools": tools}
        reply = agent.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", "OPENAI_API_KEY", body)["choices"][0]
        messages.append(reply["message"])
        if os.environ.get("CHECKPOINTS"):
            agent.sql("insert into checkpoints values (random())")
        if not (calls := reply["message"].get("tool_calls")):
            return reply["message"]["content"]
        with ThreadPoolExecutor() as threads:
            results = list(threads.map(result_of, calls))
        if calls[0]["function"]["name"] == "book_and_end":
            return results[0]
        for call, result in zip(calls, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def answer(request):
    CONVERSATION.append({"role": "user", "content": request.text})
    return converse(CONVERSATION)


def chained(request):
    """Sends only what is new, and refers to the rest by `previous_response_id`."""
    tools = [{"type": "function", "name": name, "parameters": {"type": "object"}} for name in TOOLS]
    new = {"input": [{"role": "user", "content": request}]}
    while True:
        body = {"model": "m", "tools": tools, **new}
        reply = agent.post(os.environ["OPENAI_BASE_URL"] + "/responses", "OPENAI_API_KEY", body)
        if not (calls := [item for item in reply["output"] if item["type"] == "function_call"]):
            return reply["output"][-1]["content"][0]["text"]
        results = [
            {"type": "function_call_output", "call_id": call["call_id"], "output": result_of({"function": call})}
            for call in calls
        ]
        new = {"previous_response_id": reply["id"], "input": results}


if __name__ == "__main__":
    text = sys.stdin.read()
    print(chained(text) if "chained" in sys.argv else converse([{"role": "user", "content": text}]))
