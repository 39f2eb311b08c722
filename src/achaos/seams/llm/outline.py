"""What every request is asked: its model, its tools and its newest messages. No more of it is parsed."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Raw

from achaos.core import lossless_json
from achaos.core.limits import KIB
from achaos.core.openings import Opening, Openings
from achaos.engine.run import Run
from achaos.protocols.json_access import Json, as_object, as_objects, load
from achaos.protocols.providers import Codec

SHORT = 4 * KIB  # a request that is quicker to read whole than to read in part
_NEWEST = 6  # messages, which a host may still change, as by moving a cache mark
_ABSENT = Raw(b"null")

_items = msgspec.json.Decoder(list[Raw] | str | None).decode
_openings: WeakKeyDictionary[Run, Openings[None]] = WeakKeyDictionary()


class Outline(NamedTuple):
    model: Any
    tools: bytes
    backwards: Iterator[Json]  # its history


def outline_of(run: Run, codec: Codec, body: bytes) -> Outline | None:
    """None if it is not a JSON object."""
    openings = known = None
    if len(body) > SHORT:
        openings = _openings.get(run) or _openings.setdefault(run, Openings())
        known = next((each for each in openings.of(body) if each.name == codec.history), None)
    try:
        request, items = _parsed(codec, known.left_out_of(body) if known else body)
        if known and not items:
            known, (request, items) = None, _parsed(codec, body)
    except (ValueError, RecursionError):  # what only the lenient parser reads, or a history that is no list
        if not isinstance(whole := load(body), dict):
            return None
        tools = lossless_json.dumps(whole.get(codec.tools_key))
        return Outline(whole.get("model"), tools, reversed(as_objects(whole.get(codec.history))))
    if openings and len(items) >= 2 * _NEWEST:
        openings.note(body, known, codec.history, request.history, items[: 1 - _NEWEST], None)
    tools = request.functions if request.tools is _ABSENT else request.tools
    return Outline(request.model, bytes(tools), _backwards(codec, body, known, items))


def _backwards(codec: Codec, body: bytes, known: Opening[None] | None, items: list[Raw]) -> Iterator[Json]:
    yield from map(_message, reversed(items))
    if known:
        yield from map(_message, reversed(_parsed(codec, body)[1][: -len(items)]))


def _message(item: Raw) -> Json:
    return as_object(load(bytes(item)))


def _parsed(codec: Codec, body: bytes) -> tuple[Any, list[Raw]]:
    request = _decoder(codec.history, codec.tools_key).decode(body)
    items = _items(request.history)
    return request, items if isinstance(items, list) else []


@cache
def _decoder(history: str, tools: str) -> msgspec.json.Decoder[Any]:
    fields: list[Any] = [
        ("model", Any, None),
        *((name, Raw, _ABSENT) for name in ("history", "tools", "functions")),
    ]
    return msgspec.json.Decoder(
        msgspec.defstruct("RequestOutline", fields, rename={"history": history, "tools": tools})
    )
