"""JSON that survives a rewrite: `1.10`, `1e400`, `NaN` and lone surrogates come out as they went in."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import msgspec

from achaos.core.seeding import canaries_in


class _Spelled(float):
    """A number that Python would spell differently."""

    literal: str

    def __str__(self) -> str:
        return self.literal


def _number(literal: str) -> float:
    plain = float(literal)
    if repr(plain) == literal and "e" not in literal:
        return plain
    spelled = _Spelled(literal)
    spelled.literal = literal
    return spelled


def _by_value(literal: str) -> float:
    plain = float(literal)
    if not abs(plain) < 2**53:
        return _number(literal)
    return int(plain) if plain.is_integer() else plain


def with_canaries(stand_in: str, lost: str) -> str:
    """What is recorded in place of a value keeps the canaries that the value held."""
    return " ".join((stand_in, *canaries_in(lost.encode("utf-8", "replace"))))


def _encode_other(value: Any) -> Any:
    if isinstance(value, _Spelled):
        return msgspec.Raw(value.literal.encode())
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, str):
        return str.__str__(value)
    if type(value).__repr__ is _PLAIN_REPR:
        texts = (each for each in tuple(getattr(value, "__dict__", {}).values()) if type(each) is str)
        return with_canaries(repr(value), " ".join(texts))
    return repr(value)


_PLAIN_REPR: Any = object.__repr__  # says nothing of what the object holds
_SURROGATE = re.compile("[\ud800-\udfff]")
_decode = msgspec.json.Decoder(float_hook=_number).decode
_decode_by_value = msgspec.json.Decoder(float_hook=_by_value).decode
_encode = msgspec.json.Encoder(enc_hook=_encode_other).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_encode_other, order="sorted").encode
loads_if_easy = _decode  # where it raises, `loads` may still succeed
dumps_if_easy = _encode  # for the hottest paths: where it raises, `dumps` may still succeed


def loads(text: bytes | str) -> Any:
    """Parse, or raise ValueError."""
    try:
        try:
            return _decode(text)
        except ValueError:
            readable = text if isinstance(text, str) else bytes(text).decode("utf-8-sig", "replace")
            return json.loads(readable, parse_float=_number, parse_constant=_number)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def loads_by_value(text: bytes) -> Any:
    """For comparing: `8400`, `8400.0` and `8.4e3` are one number."""
    try:
        return _decode_by_value(text)
    except (ValueError, RecursionError):
        return loads(text)


def respelled_if_easy(texts: Iterable[bytes]) -> Iterator[bytes]:
    """Each by value and sorted, in loops that run in C. Where it raises, `loads_by_value` may still succeed."""
    return map(_encode_sorted, map(_decode_by_value, texts))


def container_in(text: str) -> Any:
    """The object or array that `text` spells, or None."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return loads(text)
    except ValueError:
        return None


def dumps(value: Any, *, sort: bool = False) -> bytes:
    """Compact JSON. What JSON has no form for is written as its `repr`."""
    encode = _encode_sorted if sort else _encode
    try:
        return encode(value)
    except (UnicodeEncodeError, TypeError):
        return encode(_encodable(value, sort))


def indented(value: Any) -> str:
    """As a file that people read holds it."""
    compact = dumps(value)
    try:
        return msgspec.json.format(compact).decode() + "\n"
    except ValueError:  # a lone surrogate
        return compact.decode() + "\n"


def dumps_like(value: Any, model: str) -> str:
    """JSON laid out as `model` is: indented, spaced or compact."""
    compact = dumps(value)
    lines = model.strip().split("\n", 2)
    try:
        if len(lines) > 1:
            return msgspec.json.format(compact, indent=len(lines[1]) - len(lines[1].lstrip()) or 2).decode()
        if '": ' in model or (", " in model and '"' not in model):
            return msgspec.json.format(compact, indent=0).decode()
    except ValueError:
        pass
    return compact.decode()


def strings(value: Any) -> Iterable[str]:
    """Every string value inside."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack.extend(reversed(item.values()))
        elif isinstance(item, list | tuple):
            stack.extend(reversed(item))


def _encodable(value: Any, sort: bool) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else msgspec.Raw(json.dumps(value).encode())
    if isinstance(value, dict):
        members = {str(key): _encodable(item, sort) for key, item in value.items()}
        if not any(map(_SURROGATE.search, members)):
            return members
        # Written here, since the encoder takes no such key.
        keys = sorted(members) if sort else members
        return msgspec.Raw(b"{%b}" % b",".join(dumps(k) + b":" + dumps(members[k], sort=sort) for k in keys))
    if isinstance(value, list | tuple | set | frozenset):
        return [_encodable(item, sort) for item in value]
    if isinstance(value, msgspec.Struct):
        return {
            field.encode_name: _encodable(getattr(value, field.name), sort)
            for field in msgspec.structs.fields(value)
        }
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: _encodable(getattr(value, field.name), sort) for field in fields(value)}
    return value


def as_text(value: Any, *, sort: bool = False) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else dumps(value, sort=sort).decode()
