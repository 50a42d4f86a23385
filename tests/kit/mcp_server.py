"""A real tool behind MCP."""

from kit.model import Server


def mcp_server(first, **described):
    """An MCP server whose first call ends as given, and whose later ones succeed.

    `first` holds a result or an error, or is a whole HTTP answer as `Server` takes it.
    """
    answers = iter([first])
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "refund", "inputSchema": {"type": "object"}, **described}]},
        "tools/call": {"content": [{"type": "text", "text": "refunded"}]},
    }

    def respond(request):
        if not request.body or "id" not in request.body:
            return 202 if request.body else 405, None, {}
        method = request.body["method"]
        usual = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": method}}
        answer = next(answers, usual) if method == "tools/call" else usual
        if not isinstance(answer, dict):
            return answer
        return 200, {"jsonrpc": "2.0", "id": request.body["id"], **answer}, {"mcp-session-id": "s1"}

    return Server(respond)
