"""One way to call for each protocol. `call` gives all that came back, as text. Cancelling it leaves the call."""

import asyncio
import itertools
import json
import random
import re
from collections.abc import Sequence

import aiohttp

from benchmarks.pipe_client import HELLO
from benchmarks.programs import realistic

_numbers = itertools.count()


def request(id: int, method: str, params: object) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def tool_call(id: int, text: str) -> dict[str, object]:
    """Its result says `text` back, before source code or an API's JSON."""
    arguments = {"text": text, "number": next(_numbers)}
    return request(id, "tools/call", {"name": random.choice(["source", "records"]), "arguments": arguments})


def source() -> str:
    return json.loads(b'"%b"' % realistic.source(next(_numbers)))


INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


class HttpCaller:
    """A visit has connections of its own, and ids that start at 1, as every other visit's do."""

    def __init__(self, url: str) -> None:
        self.url, self.ids = url, itertools.count(1)
        self.http = aiohttp.ClientSession(headers={"accept": "application/json, text/event-stream"})

    async def open(self) -> None:
        pass

    async def post(self, body: object, path: str = "") -> str:
        async with self.http.post(self.url + path, json=body) as reply:
            if session := reply.headers.get("mcp-session-id"):
                self.http.headers.update({"mcp-session-id": session, "mcp-protocol-version": "2025-11-25"})
            return await reply.text()

    async def close(self) -> None:
        await self.http.close()


class McpCaller(HttpCaller):
    async def open(self) -> None:
        await self.post(request(0, "initialize", HELLO))
        await self.post(INITIALIZED)

    async def call(self, text: str) -> str:
        return await self.post(tool_call(next(self.ids), text))

    async def close(self) -> None:
        """Half of all clients go without a word."""
        try:
            if random.random() < 0.5:
                (await self.http.delete(self.url)).release()
        finally:
            await super().close()


class ModelCaller(HttpCaller):
    """Each visit is a conversation that grows by two files a call, until it is cut back to its last 20."""

    history: Sequence[dict[str, str]] = ()

    async def call(self, text: str) -> str:
        self.history = [*self.history[-18:], *({"role": "user", "content": source()} for _ in range(2))]
        body = {
            "model": "echo",
            "stream": next(self.ids) % 3 == 0,
            "messages": [*self.history, {"role": "user", "content": text}],
        }
        reply = await self.post(body, "/v1/chat/completions")
        return "".join(re.findall(r'"content": ?"([^"]*)"', reply)) or reply  # a stream may split any word


class AgentCaller(HttpCaller):
    async def call(self, text: str) -> str:
        id = next(self.ids)
        message = {
            "kind": "message",
            "role": "user",
            "messageId": str(id),
            "parts": [{"kind": "text", "text": text}, {"kind": "text", "text": source()}],
        }
        method = "message/send" if id % 3 else "message/stream"
        return await self.post(request(id, method, {"message": message}), "/a2a")


class StdioCaller:
    """One session for the whole soak, since a stdio proxy ends with its client. It cancels what it leaves."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process, self.ids = process, itertools.count(1)
        self.strays = 0
        self._awaited: dict[int, asyncio.Future[str]] = {}
        self._left: set[int] = set()
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def start(cls, command: Sequence[str]) -> "StdioCaller":
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        caller = cls(await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=nowhere))
        await caller._ask(request(0, "initialize", HELLO))
        caller._send(INITIALIZED)
        return caller

    async def open(self) -> None:
        pass

    close = open

    async def call(self, text: str) -> str:
        return await self._ask(tool_call(next(self.ids), text))

    async def stop(self) -> None:
        self.process.stdin.close()
        await self.process.wait()

    def _send(self, message: object) -> None:
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    async def _ask(self, message: dict) -> str:
        id = message["id"]
        self._awaited[id] = asyncio.get_running_loop().create_future()
        self._send(message)
        try:
            return await self._awaited[id]
        except asyncio.CancelledError:
            self._left.add(id)
            self._send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
            raise
        finally:
            del self._awaited[id]

    async def _read(self) -> None:
        async for line in self.process.stdout:
            id = json.loads(line).get("id")
            if (waiting := self._awaited.get(id)) and not waiting.done():
                waiting.set_result(line.decode())
            elif id is not None and id not in self._left and not (waiting and waiting.cancelled()):
                self.strays += 1
