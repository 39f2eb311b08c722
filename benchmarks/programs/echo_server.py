"""Says each call's text back, a little late and so out of order: as MCP, Chat Completions and A2A.

With a port it serves HTTP. Without, it serves MCP over stdio, and dies on a text that says so.
"""

import asyncio
import contextlib
import json
import logging
import os
import random
import sys
import uuid

from quick_server import answer


async def think(text: str) -> None:
    await asyncio.sleep(0.5 if "wish-abandoned" in text else random.random() * 0.03)


def mcp_text(request: dict) -> str:
    return request.get("params", {}).get("arguments", {}).get("text", "")


def chat(request: dict) -> list[dict]:
    text = request["messages"][-1]["content"]
    head = {"id": "chatcmpl-1", "created": 1, "model": request["model"]}
    if not request["stream"]:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return [{**head, "object": "chat.completion", "choices": [choice]}]
    choices = [{"delta": {"role": "assistant", "content": text}}, {"delta": {}, "finish_reason": "stop"}]
    return [{**head, "object": "chat.completion.chunk", "choices": [{"index": 0, **c}]} for c in choices]


def serve_http(port: int) -> None:
    from aiohttp import web

    async def handle(http: web.Request) -> web.StreamResponse:
        if http.method != "POST":
            return web.Response(status=405 if http.method == "GET" else 200)
        text = await http.text()
        request, headers = json.loads(text), {}
        if http.path == "/a2a":
            message = {**request["params"]["message"], "role": "agent"}
            parts = [json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": message}).encode()]
            streams = request["method"] == "message/stream"
        elif http.path != "/mcp":
            streams = request["stream"]
            parts = [json.dumps(each).encode() for each in chat(request)] + [b"[DONE]"] * streams
        elif "id" in request:
            parts, streams = [answer(request).rstrip()], request["id"] % 2
            headers = {"mcp-session-id": uuid.uuid4().hex} if request["method"] == "initialize" else {}
        else:
            return web.Response(status=202)
        if not streams:
            await think(text)
            return web.Response(body=parts[0], content_type="application/json", headers=headers)
        response = web.StreamResponse(headers={**headers, "content-type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):  # its client may have left
            await response.prepare(http)
            for part in parts:
                await think(text)
                await response.write(b"data: %b\n\n" % part)
        return response

    def announce(_: str) -> None:
        print(f"listening on http://127.0.0.1:{port}", file=sys.stderr, flush=True)

    logging.disable()  # of requests that their clients broke off
    server = web.Application()
    server.router.add_route("*", "/{path:.*}", handle)
    web.run_app(
        server, host="127.0.0.1", port=port, reuse_port=True, print=announce, handler_cancellation=True
    )


async def serve_stdio() -> None:
    async def reply(request: dict) -> None:
        await think(mcp_text(request))
        if "wish-fatal" in mcp_text(request):
            os._exit(9)
        sys.stdout.buffer.write(answer(request))
        sys.stdout.buffer.flush()

    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async with asyncio.TaskGroup() as replies:
        async for line in lines:
            if "id" in (request := json.loads(line)):
                replies.create_task(reply(request))


if __name__ == "__main__":
    serve_http(int(sys.argv[1])) if sys.argv[1:] else asyncio.run(serve_stdio())
