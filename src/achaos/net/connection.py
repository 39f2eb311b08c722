"""One client socket: uvicorn's HTTP/1.1 protocol, with limits, a guard, and a way to hang up."""

import asyncio
from collections.abc import Callable
from typing import Any

import httptools
from starlette.types import Receive, Scope, Send
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

from achaos.core.limits import spelled
from achaos.net import headers, origin_check
from achaos.net.listen import Listen
from achaos.net.request import CONNECTION, DROP, TAKE_OVER, HttpError, Tunnel

# Closing a socket with unread input resets it, and the client would never see why it was refused.
_LINGER_SECONDS = 2
_GATHERED_BYTES = 1 << 14


class _Output:
    """What a response writes to. Small writes in one turn of the loop leave together: a system call each is dear."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self.is_closing = transport.is_closing
        self._transport, self._loop = transport, loop
        self._pending = bytearray()

    def write(self, data: bytes) -> None:
        if len(self._pending) + len(data) > _GATHERED_BYTES:
            self.flush()
            self._transport.write(data)
            return
        if not self._pending:
            self._loop.call_soon(self.flush)
        self._pending += data

    def flush(self) -> None:
        if self._pending:
            data, self._pending = bytes(self._pending), bytearray()
            if not self.is_closing():
                self._transport.write(data)

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    """Cancels the request's handler when the client leaves, which closes whatever it opened upstream."""

    def __init__(self, config: Config, state: ServerState, listen: Listen) -> None:
        super().__init__(config, state, {})
        self._listen = listen
        self._limits = listen.limits
        self._inner_app, self.app = self.app, self._run_app
        self._handler: asyncio.Task[Any] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._notes: dict[object, Any] = {}
        self._receiving = False
        self._refused = False
        self._framing_bytes = 0  # received since the last byte of a body
        self._body_bytes = 0
        self._pieces: list[bytes] | None = None  # of a body that its handler is given whole
        self._wants_websocket = False
        self._tunnel: Tunnel | None = None

    def drop(self) -> None:
        """Hangs up after what was already written, without ending the response."""
        if self.cycle is not None:
            self.cycle.disconnected = True
        self._output.close()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._output = _Output(transport, self.loop)
        self._set_deadline(self._limits.max_send_seconds, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._clear_deadline()
        self._unset_keepalive_if_required()
        self._cancel_handler()
        self._notes.clear()
        self._pieces = None

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        if self._tunnel is not None:
            self._tunnel.reader.feed_data(data)
            return
        self._unset_keepalive_if_required()
        self._framing_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            cause = error.__context__
            self._refuse(
                cause if isinstance(cause, HttpError) else HttpError(400, "This is not valid HTTP/1.1.")
            )
        else:
            self._watch_unfinished_request()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope[DROP] = self.drop  # type: ignore[literal-required]
        self.scope[CONNECTION] = self._notes  # type: ignore[literal-required]
        if self._wants_websocket:
            self.scope[TAKE_OVER] = self._take_over  # type: ignore[literal-required]
        self._clear_deadline()
        self._receiving, self._wants_websocket = True, False
        self._body_bytes = 0

    def on_headers_complete(self) -> None:
        if (
            len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
            > self._limits.max_header_bytes
        ):
            raise self._headers_too_large()
        self._admit()
        length = int(headers.find(self.headers, b"content-length") or 0)
        self._check_body_size(length)
        # uvicorn would copy each piece twice, and stop reading after it.
        self._pieces = [] if length > _GATHERED_BYTES and not self._listen.takes_uploads else None
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            self.cycle.transport = self._output  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        self._body_bytes += len(body)
        self._check_body_size(self._body_bytes)
        if self._pieces is None:
            super().on_body(body)
        elif not self.cycle.response_complete:
            self._pieces.append(body)

    def on_message_complete(self) -> None:
        self._receiving = False
        self._framing_bytes = 0
        self._clear_deadline()
        if pieces := self._pieces:
            self._pieces, self.cycle.body = None, b"".join(pieces)  # type: ignore[assignment]
        if not self.parser.should_upgrade():
            super().on_message_complete()
            if (
                not self.pipeline
            ):  # a large body has paused it, and only by reading do we see the client leave
                self.flow.resume_reading()

    def on_response_complete(self) -> None:
        self._output.flush()
        super().on_response_complete()

    def _admit(self) -> None:
        if reason := origin_check.objection(self.headers, self._listen):
            raise HttpError(403, reason)

    async def _run_app(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._refused or self.transport.is_closing():
            self.cycle.disconnected = True
            return
        task = self._handler = asyncio.current_task()
        cycle = self.cycle
        try:
            await self._inner_app(scope, receive, send)
        except asyncio.CancelledError:
            if not self._refused and not cycle.response_complete:
                self.drop()
        finally:
            if self._handler is task:
                self._handler = None

    def _cancel_handler(self) -> None:
        if self._handler is not None and not self.cycle.response_complete:
            self._handler.cancel()
        self._handler = None

    def _decline_upgrade(self, rest: bytes) -> None:
        """Serves it as plain HTTP/1.1: Java offers h2c, and the parser would skip the body."""
        if (wanted := headers.find(self.headers, b"upgrade")) is None:
            self._refuse(HttpError(405, "This is not a tunnel."))
            return
        self._wants_websocket = wanted.lower() == b"websocket" and self.parser.get_method() == b"GET"
        lines = [b"%s %s HTTP/1.1" % (self.parser.get_method(), self.url)]
        lines += [b": ".join(header) for header in headers.without(self.headers, {b"upgrade"})]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([*lines, b"", rest]))

    def _take_over(self) -> Tunnel:
        async def write(data: bytes) -> None:
            self._output.write(data)
            await self.flow.drain()

        self._tunnel = Tunnel(asyncio.StreamReader(), write)
        self.flow.resume_reading()
        self._tunnel.reader.set_transport(self.transport)  # which it pauses when it is full
        return self._tunnel

    def _watch_unfinished_request(self) -> None:
        if self._framing_bytes > self._limits.max_header_bytes:
            self._refuse(self._headers_too_large())
        elif self._receiving and self._deadline is None:
            seconds = self._limits.max_send_seconds
            late = HttpError(408, f"The request took over {seconds:g} s to arrive (ACHAOS_MAX_SEND_SECONDS).")
            self._set_deadline(seconds, lambda: self._refuse(late))

    def _check_body_size(self, size: int) -> None:
        if self._listen.takes_uploads:
            self._clear_deadline()
        elif size > self._limits.max_message_bytes:
            raise HttpError.too_large(self._limits.max_message_bytes)

    def _headers_too_large(self) -> HttpError:
        limit = self._limits.max_header_bytes
        return HttpError(431, f"The headers are larger than {spelled(limit)} (ACHAOS_MAX_HEADERS).")

    def _refuse(self, refusal: HttpError) -> None:
        self._refused = True
        self._output.flush()
        self._cancel_handler()
        unfinished = self.cycle is not None and not self.cycle.response_complete
        if unfinished:
            self.cycle.disconnected = True
        if self.transport.is_closing() or (unfinished and self.cycle.response_started):
            self.transport.close()
            return
        self.transport.write(refusal.as_last_response())
        if self.transport.can_write_eof():  # TLS cannot
            self.transport.write_eof()
        self.flow.resume_reading()
        self._set_deadline(_LINGER_SECONDS, self.transport.abort)

    def _set_deadline(self, seconds: float, action: Callable[[], None]) -> None:
        self._clear_deadline()
        self._deadline = self.loop.call_later(seconds, action)

    def _clear_deadline(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
