"""A body as the JSON events that it carries, and back. An event that was not changed keeps its bytes."""

import json
import re
from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from achaos.core import lossless_json
from achaos.protocols import sse
from achaos.protocols.json_access import Json, as_object, as_objects, as_text, load, load_each

Frame = sse.ServerSentEvent  # in every framing: its bytes, the JSON among them, and any name

_DATA_LINE = re.compile(rb"(?:^\xef\xbb\xbf|^|(?<=[\r\n]))data(?:: ?([^\r\n]*))?(\r\n|\r|\n|\Z)")
_NAME_LINE = re.compile(rb"(?:^|(?<=[\r\n]))(event: ?)[^\r\n]*")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_ENDS_A_LINE = re.compile("[\x85\u2028\u2029]")  # for readers that use `str.splitlines`


class Framed(Protocol):
    events: list[Json]  # what is no JSON object, such as a comment, stands here as an empty one

    def written(self, events: list[Json]) -> bytes:
        """The body for `events`: those that were read, some of them changed or left out, and new ones."""


class JsonBody:
    """One object, or an array of them."""

    def __init__(self, body: bytes) -> None:
        self._text, whole = body.decode("utf-8", "replace"), load(body)
        self._is_array = isinstance(whole, list)
        self.events = as_objects(whole if self._is_array else [whole])

    def written(self, events: list[Json]) -> bytes:
        return spelled_like(events if self._is_array else events[0], self._text)


class FrameSplitter(Protocol):
    """Finds the frames however the stream is chunked. Their bytes, followed by `rest()`, are exactly its input."""

    def feed(self, chunk: bytes) -> list[Frame]: ...

    def rest(self) -> bytes: ...


class Framing(ABC):
    """One way to carry JSON events in a stream."""

    media_type: ClassVar[str]

    @abstractmethod
    def splitter(self) -> FrameSplitter: ...

    @abstractmethod
    def with_data(self, frame: Frame, data: bytes) -> bytes:
        """The frame's bytes, with others in the place of its JSON."""

    @abstractmethod
    def new(self, event: Json, sample: Frame | None = None) -> bytes:
        """A frame, in the style of `sample`."""

    def frames(self, body: bytes) -> list[Frame]:
        """No byte is left out."""
        splitter = self.splitter()
        frames, rest = splitter.feed(body), splitter.rest()
        return [*frames, self._unfinished(rest)] if rest else frames

    def event(self, frame: Frame) -> Json:
        return as_object(load(frame.data)) if frame.data else {}

    def events(self, body: bytes) -> list[Json]:
        return self.read(body)[0]

    def read(self, body: bytes) -> tuple[list[Json], bytes | None]:
        """Its events, and the last of its data, which need not be JSON."""
        frames = self.frames(body)
        last = next((frame.data for frame in reversed(frames) if frame.data), None)
        return list(filter(None, map(self.event, frames))), last

    def changed(self, frame: Frame, event: Json) -> bytes:
        return self.with_data(frame, spelled_as(frame, event))

    def joined(self, frames: list[bytes], first: Frame | None) -> bytes:
        """`first` is the frame that held the first event, if there was one."""
        return b"".join(frames)

    def _unfinished(self, rest: bytes) -> Frame:
        return Frame(raw=rest)


class StreamBody:
    def __init__(self, body: bytes, framing: Framing) -> None:
        self._framing, frames = framing, framing.frames(body)
        self.events = list(map(framing.event, frames))
        self._read = {
            id(event): (frame, lossless_json.dumps(event))
            for event, frame in zip(self.events, frames, strict=True)
        }
        self._first = next((frame for frame in frames if frame.data), None)

    def written(self, events: list[Json]) -> bytes:
        return self._framing.joined(list(map(self._frame, events)), self._first)

    def _frame(self, event: Json) -> bytes:
        if id(event) not in self._read:
            return self._framing.new(event, self._first)
        frame, before = self._read[id(event)]
        return frame.raw if lossless_json.dumps(event) == before else self._framing.changed(frame, event)


class ServerSentEvents(Framing):
    media_type = sse.MEDIA_TYPE

    def splitter(self) -> FrameSplitter:
        return sse.Parser()

    def frames(self, body: bytes) -> list[Frame]:
        return sse.parse_to_the_end(body)

    def read(self, body: bytes) -> tuple[list[Json], bytes | None]:
        texts = sse.data_in(body)
        return list(filter(None, as_objects(load_each(texts)))), texts[-1] if texts else None

    def with_data(self, frame: Frame, data: bytes) -> bytes:
        return bytes(frame.with_data(data))

    def changed(self, frame: Frame, event: Json) -> bytes:
        data, raw = _one_line(event, frame), frame.raw
        first, *others = _DATA_LINE.finditer(raw)
        for line in reversed(others):
            raw = raw[: line.start()] + raw[line.end() :]
        start = raw[: first.start(1)] if first[1] is not None else raw[: first.start(2)] + b":"
        raw = start + data + raw[first.start(2) :]
        if frame.event is not None and frame.event == self.event(frame).get("type") != event.get("type"):
            return _NAME_LINE.sub(lambda line: line[1] + as_text(event["type"]).encode(), raw)
        return raw

    def new(self, event: Json, sample: Frame | None = None) -> bytes:
        sample = sample or Frame()
        raw = sse.encode(_one_line(event, sample), event=sample.event and event.get("type"))
        return raw.replace(b"\n", b"\r\n") if b"\r\n" in sample.raw else raw


SSE = ServerSentEvents()


def spelled_like(value: object, model: str) -> bytes:
    """JSON with the spacing of `model`, and in ASCII if that is."""
    escaped = _NOT_ASCII if model.isascii() else _ENDS_A_LINE
    text = lossless_json.dumps_like(value, model)
    return escaped.sub(lambda found: json.dumps(found[0])[1:-1], text).encode()


def spelled_as(frame: Frame, value: object) -> bytes:
    return spelled_like(value, (frame.data or b"").decode("utf-8", "replace"))


def _one_line(event: Json, frame: Frame) -> bytes:
    return spelled_like(event, (frame.data or b"").decode("utf-8", "replace").replace("\n", ""))
