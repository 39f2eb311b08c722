"""A call over HTTP and its response. A protocol subclasses `HttpCall` to say what their bodies mean."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Raw

from achaos.core import lossless_json
from achaos.core.content import CannotCarry, Content, Reach
from achaos.core.effects import Answer, Corrupt, Effect, Fail, Hang, Replace, Reroute, Terminal
from achaos.core.events import LLM, TOOL, CallKind, Point
from achaos.engine import flow
from achaos.engine.call import FAILED, KEPT_BACK, SUCCEEDED, Body, Call, Facts, Reply
from achaos.engine.commands import END, READ, Command, Drop, Flow, TimeOut, ToClient, ToServer
from achaos.engine.replay.forwarding import ReplayFormat
from achaos.engine.run import Run
from achaos.net.headers import bearer_challenge
from achaos.protocols import credentials, sse
from achaos.protocols.baggage import in_headers
from achaos.protocols.framing import SSE, FrameSplitter, Framing
from achaos.protocols.http import Head, HttpAnswer, HttpRequest, Relay
from achaos.seams.whose import with_client

JSON = ("content-type", "application/json")
_KEY_HEADERS = frozenset(map(str.encode, credentials.KEY_HEADERS))
_USUAL_STATUS = {"rate_limit": 429, "auth": 401, "overloaded": 503}
_UNTOUCHED = Relay()
_CALL_BYTES = 3000  # about what a call's own objects take


@dataclass(slots=True)
class Reading:
    """What a response's body says, as far as it got."""

    payload: Any = None  # for the trace
    content: Content | None = None  # None: nothing that a fault could rewrite
    finished: bool | None = None  # None: only the end of the body can tell
    failed: bool = False  # it reports an error, whatever its status
    parsed: Any = None  # the protocol's own
    chunks: int = 0  # of a model's stream


_NOTHING_READ = Reading()


class HttpCall(Call):
    limit: int  # the most of a response that is kept in memory. A longer one passes, unread
    reads_bodies = True  # if not, a successful response that is no event stream is not kept
    is_billed = True  # its response counts against the run's limits
    has_endless_streams = False
    framing: Framing = SSE  # of its response, if that is a stream
    keep_alive: bytes | None = b": keep-alive\n\n"
    rewrites_afresh = False  # `rewrite` leaves its reading alone, so it can be tried before a fault fires
    # An ETag is not among them: an API's client needs it for its next write, whatever it was shown.
    stale_headers: tuple[bytes, ...] = ()  # of an altered response, besides its length and checksums

    def __init__(
        self,
        run: Run,
        http: HttpRequest,
        kind: CallKind,
        target: str,
        arguments: Any,
        labels: Mapping[str, str],
        facts: Facts,
        aliases: tuple[str, ...] = (),
    ) -> None:
        if run.serves_many:  # a model's key is the service's own, whoever its user is
            labels = with_client(run, labels, in_headers(http.headers), () if kind is LLM else http.headers)
        super().__init__(run, kind, target, arguments, labels, facts, aliases)
        self.http = http
        # No header is recorded, but a body may echo one.
        for name, value in http.headers:
            if name.lower() in _KEY_HEADERS:
                run.redactor.learn(value.decode("latin-1"))
        if http.query:
            run.redactor.learn_environment({f"api_{name}": value for name, value in parse_qsl(http.query)})

    def start(self, limit: int) -> Flow[None]:
        self.limit = limit
        return flow.start(self)

    def framing_of(self, head: Head) -> Framing | None:
        """None if the response is no stream."""
        return SSE if head.media_type == SSE.media_type else None

    def read(self, body: bytes, streamed: bool) -> Reading:
        raise NotImplementedError

    def is_read_at_once(self, pieces: Sequence[bytes]) -> bool:
        """Of a response that has passed: rather than when its event is stored."""
        return False

    def editable(self, reading: Reading, streamed: bool) -> Content | None:
        """What faults are given. Asked for only when a rule needs it."""
        return reading.content

    def holdback(self, reach: Reach) -> Callable[[bytes], int] | None:
        """Given each frame of a stream, it says how many more can pass ahead of faults of this reach."""
        return None

    def rewrite(self, reading: Reading, content: Content, streamed: bool) -> bytes:
        """The body that was read, saying `content` instead."""
        raise NotImplementedError

    def accepted(self, head: Head) -> None:
        """The upstream has taken the request."""

    def ends(self, event: sse.ServerSentEvent) -> bool:
        """Whether the client has its whole reply once it has this event."""
        return False

    def account(self, reading: Reading, committed: bool) -> Facts:
        """Facts for the reply's event, such as what it cost. Called once, with the upstream's own response."""
        return {}

    def passing(self, pieces: Sequence[bytes], streamed: bool) -> None:
        """The response begins. Each piece joins these before the client is given it."""

    def shown(self, reading: Reading) -> None:
        """The client has been given this."""

    def failure(self, failure: Fail) -> HttpAnswer:
        status = status_of(failure) or 500
        headers = [JSON]
        if failure.retry_after is not None:
            headers.append(("retry-after", str(math.ceil(failure.retry_after))))
        if failure.kind == "auth":
            headers.append(("www-authenticate", bearer_challenge(failure.code, failure.scope)))
        phrase = next((each.phrase for each in HTTPStatus if each == status), "Internal error")
        return HttpAnswer(status, headers, self.error_body(status, failure.message or phrase))

    def error_body(self, status: int, message: str) -> bytes:
        return lossless_json.dumps({"error": {"message": message}})

    def stream_failure(self, message: str | None, position: int) -> bytes:
        """The event that reports an error after `position` others."""
        return sse.encode(self.error_body(500, message or "Internal error"), event="error")

    def credential(self) -> str | None:
        return credentials.presented(self.http.headers, self.http.query, self.http.body)

    def said(self) -> Any:
        headers = [value.decode("latin-1") for _, value in self.http.headers]
        return self.arguments, self.http.origin, headers

    def show_done(self) -> list[Command]:
        return [ToClient(self.answer_instead(None))]

    def answer_instead(self, recorded: HttpAnswer | None) -> HttpAnswer:
        """For a call that is kept from its server."""
        return recorded or self.failure(Fail("error", KEPT_BACK, 403))

    def request(self, reroute: Reroute | None, content: Content | None) -> HttpRequest:
        return self.http

    def reply(self, result: Head) -> Reply:
        if result.status < 400:
            self.accepted(result)
        response = HttpBody(self, result)
        if result.body is not None:
            response.held([result.body], False)  # accounted for, and shown to nobody
        return response

    def unsupported(self, point: Point, effect: Effect) -> str | None:
        if isinstance(effect, Corrupt) and point == self.kind.call != self.kind.reply_point:
            return "there is no reply yet to break"
        is_foreign = isinstance(effect, Fail) and effect.kind in ("session_expired", "context_length")
        is_foreign = is_foreign or isinstance(effect, Answer | Reroute)
        return "this protocol has no way to show it" if is_foreign else None

    def show(self, terminal: Terminal, reply: Reply | None) -> list[Command]:
        assert reply is None or isinstance(reply, HttpBody)
        if isinstance(terminal, Hang):
            return [TimeOut(terminal.seconds)]
        if isinstance(terminal, Corrupt):
            assert reply is not None
            body = reply.broken()
            return [ToClient(Relay(True, len(body), self.stale_headers)), ToClient(body)]
        assert isinstance(terminal, Fail)
        if terminal.kind == "disconnect":
            return [Drop()]
        if reply is not None and reply.has_begun:
            return [ToClient(self.stream_failure(terminal.message, reply.chunks_passed))]
        return [ToClient(self.failure(terminal))]

    def as_text(self, shown: ToClient) -> str:
        if not isinstance(answer := shown.message, HttpAnswer):
            return super().as_text(shown)
        head = "".join(f"{name}: {value}\n" for name, value in answer.headers)
        return f"HTTP {answer.status}\n{head}\n{answer.body.decode('utf-8', 'replace')}"

    def replay_format(self) -> ReplayFormat | None:
        from achaos.seams.http_calls.replay import HttpReplayFormat

        return HttpReplayFormat(self, self.answer_instead)


class HttpBody(Body):
    unit = "bytes"
    has_begun = False
    _reading = _NOTHING_READ
    _whole: bytes | None = None  # if it was held
    _is_accounted = _is_rewritten = False
    _parser: FrameSplitter | None = None
    _tried: tuple[Content, bytes] | None = None
    _ahead = 0  # bytes that passed before the rules were asked
    _unfinished = 0  # bytes since the last event

    def __init__(self, call: HttpCall, head: Head) -> None:
        self._call, self._head, self.limit, self.keep_alive = call, head, call.limit, call.keep_alive
        self._committed = committed = head.status < 400
        self.facts = SUCCEEDED if committed else FAILED
        framing = call.framing_of(head) if committed else None
        self.is_stream, call.framing = framing is not None, framing or call.framing
        self.is_kept = self.is_stream or call.reads_bodies or not committed
        self.is_billed_whole = call.is_billed and call.reads_bodies and not self.is_stream
        self.may_never_end = self.is_stream and call.has_endless_streams

    size = staticmethod(len)  # type: ignore[assignment]

    def weight(self, pieces: Sequence[bytes]) -> int | None:
        call = self._call
        if call.is_read_at_once(pieces):
            return None
        # A request that is recorded as it came is counted with its own event.
        request = 0 if type(call.arguments) is Raw else len(call.http.body)
        return _CALL_BYTES + request + sum(map(len, pieces))

    def payload(self) -> Any:
        return self._reading.payload

    def content(self) -> Content | None:
        return self._call.editable(self._reading, self.is_stream) if self._committed else None

    def alter(self, content: Content) -> None:
        body = self._rewritten(content)[self._ahead :]
        self.message = list(map(bytes, self._call.framing.frames(body))) if self.is_stream else [body]
        self._is_rewritten = True

    def _rewritten(self, content: Content) -> bytes:
        if self._tried is None or self._tried[0] is not content:
            self._tried = content, self._call.rewrite(self._reading, content, self.is_stream)
        return self._tried[1]

    def holdback(self, reach: Reach) -> Callable[[bytes], list[bytes]] | None:
        # Whether it stays compressed must be known before its headers go.
        count = self._call.holdback(reach) if self.is_stream and not self._head.is_compressed else None
        if count is None:
            return None
        waiting: deque[bytes] = deque()

        def passing(frame: bytes) -> list[bytes]:
            waiting.append(frame)
            frames = [waiting.popleft() for _ in range(count(frame))]
            self._ahead += sum(map(len, frames))
            return frames

        return passing

    def unsupported(self, effect: Effect) -> str | None:
        if isinstance(effect, Replace) and self._whole and self._call.rewrites_afresh:
            try:
                body = self._rewritten(effect.content)
            except CannotCarry as reason:
                return str(reason)
            if body[: self._ahead] != self._whole[: self._ahead]:
                return "it would change what the client already has"
            if body == self._whole:
                return "it would change nothing"
        has_none = self._whole == b"" or self.may_never_end
        return "the reply has no body to break" if has_none and isinstance(effect, Corrupt) else None

    def broken(self) -> bytes:
        """The held body with its JSON cut off: of a stream, in one event only."""
        body = self._whole or b""
        events = self._call.framing.frames(body) if self.is_stream else []
        chunks = [index for index, event in enumerate(events) if _is_chunk(event)]
        if not chunks:
            return _first_half(body)
        middle = chunks[(len(chunks) - 1) // 2]
        cut = self._call.framing.with_data(events[middle], _first_half(events[middle].data or b""))
        return b"".join(cut if index == middle else event.raw for index, event in enumerate(events))

    def opening(self, may_differ: bool) -> Relay:
        self.has_begun = True
        if not (self._is_rewritten or may_differ):
            return _UNTOUCHED
        length = None if self.is_stream or may_differ else len(self.message[0])
        return Relay(True, length, self._call.stale_headers)

    def split(self, piece: Any) -> Iterable[tuple[bytes, bool]]:
        if self._unfinished > self.limit:  # no event is waited for past the limit
            return [] if piece is END else [(piece, False)]
        parser = self._parser = self._parser or self._call.framing.splitter()
        events = [] if piece is END else parser.feed(piece)
        self._unfinished += (0 if piece is END else len(piece)) - sum(len(event.raw) for event in events)
        rest = parser.rest() if piece is END or self._unfinished > self.limit else b""
        return [*((event.raw, _is_chunk(event)) for event in events), *[(rest, False)] * bool(rest)]

    def is_last(self, chunk: bytes) -> bool:
        return any(map(self._call.ends, self._call.framing.splitter().feed(chunk)))

    def held(self, pieces: Sequence[bytes], is_whole: bool) -> None:
        body = b"".join(pieces)
        self._whole = body if is_whole else None
        self._read(body)

    def passing(self, pieces: Sequence[bytes]) -> None:
        self._call.passing(pieces, self.is_stream)

    def passed(self, pieces: Sequence[bytes], is_whole: bool, outcome: str, error: Exception | None) -> str:
        call = self._call
        if not is_whole and call.reads_bodies:
            call.run.note_gap(f"a reply was larger than {self.limit} bytes, and passed unread")
        reading = self._read(b"".join(pieces) if is_whole else None)
        call.shown(reading)
        # SDKs hang up as soon as they have the last event, so the body decides whether it all arrived.
        if reading.failed or (reading.finished is False and outcome == "ok"):
            return "error"
        return "ok" if reading.finished else outcome

    def _read(self, body: bytes | None) -> Reading:
        self._reading = reading = _NOTHING_READ if body is None else self._call.read(body, self.is_stream)
        if not self._is_accounted:
            self._is_accounted, head = True, self._head
            facts = {**self.facts, "status": head.status, **self._call.account(reading, self._committed)}
            if head.retry_after is not None and (seconds := _seconds(head.retry_after)) is not None:
                facts["retry_after"] = seconds
            self.facts = facts
        return reading


class PassedOn(HttpCall):
    """A request that is none of our business. A replay still keeps it from the upstream."""

    def __init__(self, run: Run, http: HttpRequest) -> None:
        super().__init__(run, http, TOOL, http.path, None, {}, {})

    def start(self, limit: int) -> Flow[None]:
        return flow.start(self, self._steps())

    def _steps(self) -> Flow[None]:
        yield ToServer(self.http)
        yield from relayed()


def relayed(held: bytes = b"") -> Flow[None]:
    """Passes the upstream's response on as it is. `held` is what has been read of it."""
    yield ToClient(_UNTOUCHED)
    if held:
        yield ToClient(held)
    while (piece := (yield READ)) is not END:
        yield ToClient(piece)


def status_of(failure: Fail) -> int | None:
    return failure.status or _USUAL_STATUS.get(failure.kind)


def _is_chunk(event: sse.ServerSentEvent) -> bool:
    return bool(event.data) and event.event != "ping"


def _first_half(text: bytes) -> bytes:
    """Cut between characters, so that it is the JSON that fails and not the UTF-8."""
    return text[: len(text) // 2].decode("utf-8", "ignore").encode() or b"{"


def _seconds(retry_after: str) -> float | None:
    try:
        seconds = float(retry_after)
    except ValueError:
        return None
    return seconds if 0 <= seconds < math.inf else None
