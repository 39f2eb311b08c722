"""An MCP client at the level of lines, for tests that care about the exact bytes and their order."""

import contextlib
import itertools
import json
import os
import queue
import subprocess
import threading

from tests.support.waiting import PATIENCE

LEGACY = "2025-11-25"
MODERN = "2026-07-28"
ERAS = [LEGACY, MODERN]


class LineClient:
    """Starts `command` and talks to it over stdio. Use it as a context manager.

    Bytes: `write`, `read_line`. Messages: `send`, `receive`. Requests: `open`, `start`, `reply_to`,
    `request`, `call`, `tools`. What arrives while a reply is awaited is kept in `others`.
    """

    def __init__(self, command, era=LEGACY, capabilities=None, env=None, **popen):
        self.era = era
        self.capabilities = {"sampling": {}, "elicitation": {}} if capabilities is None else capabilities
        self.others = []
        self.process = subprocess.Popen(
            [str(part) for part in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **(env or {})},
            **popen,
        )
        self._ids = itertools.count(1)
        self._lines = queue.SimpleQueue()
        self._stderr = bytearray()
        self._readers = [threading.Thread(target=f, daemon=True) for f in (self._read_out, self._read_err)]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        try:
            if error_type is None:
                self.close()
        finally:
            self.process.kill()
            self.process.wait()

    def _read_out(self):
        with self.process.stdout as stream:
            for line in stream:
                self._lines.put(line)
        self._lines.put(b"")

    def _read_err(self):
        with self.process.stderr as stream:
            while chunk := stream.read1():
                self._stderr += chunk

    @property
    def stderr(self):
        return self._stderr.decode(errors="replace")

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def read_line(self):
        """The next line with its ending, or b"" once the output has ended."""
        try:
            line = self._lines.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"no line came; stderr:\n{self.stderr[-4000:]}") from None
        if not line:
            self._lines.put(line)
        return line

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def receive(self, wanted=lambda message: True):
        """The first message that `wanted` accepts, be it already in `others` or still to come."""
        for index, message in enumerate(self.others):
            if wanted(message):
                return self.others.pop(index)
        while line := self.read_line():
            if wanted(message := json.loads(line)):
                return message
            self.others.append(message)
        raise AssertionError(f"the output ended; stderr:\n{self.stderr[-4000:]}")

    def receive_method(self, method):
        return self.receive(lambda message: message.get("method") == method)

    def start(self, method, params=None, id=None):
        """Send a request that is valid for the era, and return its id."""
        id = next(self._ids) if id is None else id
        params = dict(params or {})
        if self.era == MODERN:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
        self.send({"id": id, "method": method, "params": params})
        return id

    def reply_to(self, id):
        return self.receive(lambda message: "method" not in message and message.get("id") == id)

    def request(self, method, params=None, id=None):
        """The whole reply: it holds `result` or `error`."""
        return self.reply_to(self.start(method, params, id))

    def open(self):
        """Do the era's opening, and return the server's result."""
        if self.era == MODERN:
            return self.request("server/discover")["result"]
        hello = {
            "protocolVersion": self.era,
            "capabilities": self.capabilities,
            "clientInfo": {"name": "line-client", "version": "1"},
        }
        result = self.request("initialize", hello)["result"]
        self.send({"method": "notifications/initialized"})
        return result

    def call(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def tools(self):
        """Every page of the tool list, by name."""
        found, params = {}, {}
        while True:
            page = self.request("tools/list", params)["result"]
            found |= {tool["name"]: tool for tool in page["tools"]}
            if page.get("nextCursor") is None:
                return found
            params = {"cursor": page["nextCursor"]}

    def end_input(self):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def wait(self):
        """The exit code, once the process has ended and its output is read."""
        code = self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join(PATIENCE)
        return code

    def close(self):
        self.end_input()
        return self.wait()
