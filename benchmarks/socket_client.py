"""An MCP client over one HTTP connection that costs next to nothing itself, and checks every reply."""

import json
import selectors
import socket
import time
from collections.abc import Sequence
from typing import Self
from urllib.parse import urlsplit

import httptools

from benchmarks.pipe_client import CALL, HELLO, QUESTION

HEAD = b"%b %b HTTP/1.1\r\nhost: %b\r\naccept: application/json, text/event-stream\r\n%b"


class SocketClient:
    """Opens a session of its own. It connects again whenever the other side will not keep the socket."""

    def __init__(self, url: str) -> None:
        self.url = urlsplit(url)
        self.calls = 0
        self._session = b""
        self._connect()
        for message in (
            {"id": "hello", "method": "initialize", "params": HELLO},
            {"method": "notifications/initialized"},
        ):
            self._post(json.dumps({"jsonrpc": "2.0", **message}).encode())
            self._await_reply()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"mcp-session-id":
            self._session = b"mcp-session-id: %b\r\nmcp-protocol-version: 2025-11-25\r\n" % value

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._complete = True
        self._keep = self._parser.should_keep_alive()

    def start_call(self, tool: bytes = b"echo") -> None:
        self.calls += 1
        self._post((CALL % (self.calls, tool, b'{"text":"%b"}' % (QUESTION % self.calls))).rstrip())

    def open_stream(self) -> None:
        self._send(b"GET", b"\r\n")
        while b": open" not in self._body:
            assert not self._receive()

    def round_trips(self, count: int) -> list[float]:
        """The seconds that each of `count` calls took, one after the other."""
        seconds = []
        for _ in range(count):
            started = time.perf_counter()
            self.start_call()
            self._await_reply()
            seconds.append(time.perf_counter() - started)
            assert QUESTION % self.calls in self._body, self._body
        return seconds

    def has_answer(self) -> bool:
        """Reads once."""
        complete = self._receive()
        assert not complete or QUESTION % self.calls in self._body, self._body
        return complete

    def _connect(self) -> None:
        self.socket = socket.create_connection((self.url.hostname, self.url.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parser = httptools.HttpResponseParser(self)
        self._keep = True

    def _post(self, body: bytes) -> None:
        self._send(
            b"POST", b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
        )

    def _send(self, method: bytes, rest: bytes) -> None:
        if not self._keep:
            self.socket.close()
            self._connect()
        self._body, self._complete = b"", False
        self.socket.sendall(
            HEAD % (method, self.url.path.encode(), self.url.netloc.encode(), self._session) + rest
        )

    def _receive(self) -> bool:
        if chunk := self.socket.recv(1 << 16):
            self._parser.feed_data(chunk)
        else:
            self._complete, self._keep = True, False
        return self._complete

    def _await_reply(self) -> None:
        while not self._receive():
            pass


def calls_per_second(clients: Sequence[SocketClient], seconds: float) -> float:
    """Each client calls again as soon as it has its answer."""
    with selectors.DefaultSelector() as selector:
        started, answered = time.perf_counter(), 0
        for client in clients:
            client.start_call()
            selector.register(client.socket, selectors.EVENT_READ, client)
        while selector.get_map():
            for key, _ in selector.select():
                if not key.data.has_answer():
                    continue
                answered += 1
                selector.unregister(key.fileobj)
                if time.perf_counter() - started < seconds:
                    key.data.start_call()
                    selector.register(key.data.socket, selectors.EVENT_READ, key.data)
        return answered / (time.perf_counter() - started)
