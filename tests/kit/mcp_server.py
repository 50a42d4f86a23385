"""A real tool behind MCP."""

from kit.model import Server

INITIALIZED = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "shop", "version": "1"},
}


def saying(text):
    return {"result": {"content": [{"type": "text", "text": text}]}}


def mcp_answer(request, call, **described):
    """Answers as a server with the one tool `refund`. `call` takes its arguments, and returns what `first` may be."""
    if not request.body or "id" not in request.body:
        return 202 if request.body else 405, None, {}
    match method := request.body["method"]:
        case "initialize":
            answer = {"result": INITIALIZED}
        case "tools/list":
            answer = {"result": {"tools": [{"name": "refund", "inputSchema": {"type": "object"}, **described}]}}
        case "tools/call":
            answer = call(request.body["params"].get("arguments"))
        case _:
            answer = {"error": {"code": -32601, "message": method}}
    if not isinstance(answer, dict):
        return answer
    return 200, {"jsonrpc": "2.0", "id": request.body["id"], **answer}, {"mcp-session-id": "s1"}


def mcp_server(first, **described):
    """An MCP server whose first call ends as given, and whose later ones succeed.

    `first` holds a result or an error, or is a whole HTTP answer as `Server` takes it.
    """
    answers = iter([first])
    return Server(lambda request: mcp_answer(request, lambda _: next(answers, saying("refunded")), **described))
