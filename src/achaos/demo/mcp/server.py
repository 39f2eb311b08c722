"""The shop as a stdio MCP server. It does without the SDK, whose import would be most of each run's time."""

import json
import sys

from achaos.demo.assistant.shop import DEFINITIONS, FUNCTIONS, Json

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {"listChanged": True}},
    "serverInfo": {"name": "shop", "version": "1"},
}


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        return {"result": HELLO}
    if method == "ping":
        return {"result": {}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": name, **tool} for name, tool in DEFINITIONS.items()]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    try:
        data = FUNCTIONS[params["name"]](**params.get("arguments", {}))
    except (KeyError, TypeError):
        return {"error": {"code": -32602, "message": "Unknown tool, or wrong arguments"}}
    return {"result": {"content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin.buffer):
        if "id" in message and "method" in message:
            reply = answer(message["method"], message.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
