"""Reading JSON of any shape without raising, and small pieces that every codec writes alike."""

import math
import re
import secrets
from collections.abc import Iterator
from typing import Any

from achaos.core import lossless_json
from achaos.protocols import sse

Json = dict[str, Any]

_WORD = re.compile(r"\s*\S{1,24}|\s+")
_MOST_DELTAS = 2000


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if type(value) is int and value > 0 else 0


def child(holder: Json, key: str) -> Json:
    """The object at `key`, put there if something else or nothing was."""
    holder[key] = found = as_object(holder.get(key))
    return found


def text_of(content: object) -> str:
    """The text of a string, or of a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in as_objects(content) if isinstance(block.get("text"), str))


def dump(value: object) -> str:
    return lossless_json.dumps(value).decode()


def load(text: str | bytes) -> Any:
    """The value of JSON text, or None."""
    try:
        return lossless_json.loads(text)
    except ValueError:
        return None


def load_each(texts: list[bytes]) -> list[Any]:
    """As `load`, for the many of a stream. Often the last alone is no JSON."""
    try:
        return [*map(lossless_json.loads_if_easy, texts[:-1]), *map(load, texts[-1:])]
    except (ValueError, RecursionError):
        return list(map(load, texts))


def deltas(text: str) -> Iterator[str]:
    """`text` in pieces of a word, as a model streams it; larger ones when it is very long."""
    words = _WORD.findall(text)
    step = max(1, math.ceil(len(words) / _MOST_DELTAS))
    return ("".join(words[start : start + step]) for start in range(0, len(words), step))


def named_frame(event: Json) -> bytes:
    return sse.encode(dump(event), event=event["type"])


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def whole_seconds(seconds: float) -> str:
    return str(math.ceil(seconds))
