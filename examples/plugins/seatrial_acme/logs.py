import json

from seatrial import LogFormat, LogRecord, Message, ToolCall, Transcript


def read_ticket(record: LogRecord) -> Transcript:
    """Reads {"ticket": 7, "asked": "...", "actions": [[tool, arguments, result]], "answered": "..."}."""
    ticket = record.value
    messages = [Message(role="user", text=ticket["asked"])]
    for number, (tool, arguments, result) in enumerate(ticket["actions"]):
        call = ToolCall(id=str(number), name=tool, arguments=json.dumps(arguments))
        messages.append(Message(role="assistant", calls=(call,)))
        messages.append(Message(role="tool", call_id=call.id, text=json.dumps(result)))
    messages.append(Message(role="assistant", text=ticket["answered"]))
    return Transcript(f"ticket-{ticket['ticket']}", messages)


HELPDESK = LogFormat("helpdesk", read_ticket)
