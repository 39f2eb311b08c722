"""Server-sent events, read so that they can be relayed unchanged.

The `raw` bytes of the events that a parser yields, followed by `rest()`, are exactly its input.
Nothing waits for later bytes: an event is yielded at its blank line, and a comment
between events at its own line end.
"""

import re
from dataclasses import dataclass, replace

MEDIA_TYPE = "text/event-stream"

_BOM = b"\xef\xbb\xbf"
_LINE_ENDS = (b"\n", b"\r")
_USUAL_EVENT = re.compile(rb"(?:event: ([!-~]*+)\n)?data: ([^\n]*+)\n\n")
_USUAL_EVENT_OR_THE_REST = re.compile(_USUAL_EVENT.pattern + rb"|(.+)", re.DOTALL)


class EventTooLarge(ValueError):
    """An event outgrew the parser's limit before it ended."""


@dataclass(frozen=True, slots=True)
class ServerSentEvent:
    """One block of a stream. A field that the block lacks is None, so a keep-alive has no `data`."""

    data: bytes | None = None
    event: str | None = None
    id: str | None = None
    retry: int | None = None
    comments: tuple[bytes, ...] = ()
    raw: bytes = b""

    def with_data(self, data: bytes | None) -> "ServerSentEvent":
        """The same event (name, id, retry, comments) carrying other data."""
        return replace(self, data=data, raw=b"")

    def __bytes__(self) -> bytes:
        """The bytes as received, or a fresh encoding if the event was built or changed here."""
        return self.raw or encode(
            self.data, event=self.event, id=self.id, retry=self.retry, comments=self.comments
        )


def encode(
    data: bytes | str | None,
    *,
    event: str | None = None,
    id: str | None = None,
    retry: int | None = None,
    comments: tuple[bytes, ...] = (),
) -> bytes:
    """One event. Line breaks in `data` become further data lines; elsewhere they are refused."""
    lines = [b":" + comment for comment in comments]
    for name, value in ((b"event", event), (b"id", id), (b"retry", retry)):
        if value is not None:
            lines.append(name + b": " + str(value).encode("utf-8", "surrogateescape"))
    if any(b"\n" in line or b"\r" in line for line in lines):
        raise ValueError("only the data of an event may hold a line break")
    if data is not None:
        payload = data.encode() if isinstance(data, str) else data
        lines += [
            b"data: " + line for line in payload.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        ]
    return b"\n".join([*lines, b"", b""])


def parse(stream: bytes) -> list[ServerSentEvent]:
    """The finished events of a whole stream."""
    return Parser().feed(stream)


def parse_to_the_end(stream: bytes) -> list[ServerSentEvent]:
    """With a last event that lacks its blank line, which some clients read. No byte is left out."""
    parser = Parser()
    events, rest = parser.feed(stream), parser.rest()
    return [*events, _read_fields(rest.splitlines(), rest)] if rest else events


def data_in(stream: bytes) -> list[bytes]:
    """Of each event that has any, as `parse_to_the_end` reads them."""
    found = [] if b"\r" in stream else _USUAL_EVENT_OR_THE_REST.findall(stream)
    if found and not found[-1][2]:
        return [data for _, data, _ in found if data]
    return [event.data for event in parse_to_the_end(stream) if event.data]


class Parser:
    """Splits a stream into events, however it is chunked, in time linear in its size."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._lines: list[bytes] = []  # the open event's finished lines, with their ends
        self._pieces: list[bytes] = []  # its unfinished line
        self._size = 0
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> list[ServerSentEvent]:
        """The events that `chunk` finishes."""
        events: list[ServerSentEvent] = []
        start = 0
        if not (self._size or b"\r" in chunk) and (self._limit is None or len(chunk) <= self._limit):
            while usual := _USUAL_EVENT.match(chunk, start):
                name = None if usual[1] is None else usual[1].decode()
                events.append(ServerSentEvent(usual[2], name, None, None, (), usual[0]))
                start, self._at_start, self._after_cr = usual.end(), False, False
        for piece in chunk[start:].splitlines(keepends=True):
            self._size += len(piece)
            if self._limit is not None and self._size > self._limit:
                raise EventTooLarge(f"an event is larger than {self._limit} bytes")
            if self._take(piece):
                events.append(self._finish())
        return events

    def rest(self) -> bytes:
        """The bytes of the event that is still unfinished."""
        return b"".join(self._lines + self._pieces)

    def _take(self, piece: bytes) -> bool:
        """Adds a line or a part of one, and says whether that ends the event."""
        ends_split_crlf = self._after_cr and piece == b"\n"
        self._after_cr = piece.endswith(b"\r")
        if ends_split_crlf and self._lines:
            self._lines[-1] += piece
            return False
        self._pieces.append(piece)
        if not piece.endswith(_LINE_ENDS):
            return False
        line = b"".join(self._pieces)
        self._pieces.clear()
        self._lines.append(line)
        return line.startswith(_LINE_ENDS) or (line.startswith(b":") and len(self._lines) == 1)

    def _finish(self) -> ServerSentEvent:
        lines, self._lines, self._size = self._lines, [], 0
        raw = b"".join(lines)
        if self._at_start:
            self._at_start = False
            lines[0] = lines[0].removeprefix(_BOM)
        return _read_fields(lines, raw)


def _read_fields(lines: list[bytes], raw: bytes) -> ServerSentEvent:
    data: list[bytes] = []
    comments: list[bytes] = []
    event = id = retry = None
    for line in lines:
        name, colon, value = line.rstrip(b"\r\n").partition(b":")
        if colon and not name:
            comments.append(value)
            continue
        value = value.removeprefix(b" ")
        if name == b"data":
            data.append(value)
        elif name == b"event":
            event = value.decode("utf-8", "surrogateescape")
        elif name == b"id" and b"\0" not in value:
            id = value.decode("utf-8", "surrogateescape")
        elif name == b"retry" and value.isdigit() and len(value) < 20:
            retry = int(value)
    return ServerSentEvent(b"\n".join(data) if data else None, event, id, retry, tuple(comments), raw)
