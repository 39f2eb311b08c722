"""Finding one's way in JSON text without parsing it."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from achaos.core.redaction.allowance import Allowance

_SCALAR = rb'"[^"]*+"|-?[0-9][0-9.eE+-]*+'
SCALARS = re.compile(_SCALAR)
TOKENS = re.compile(_SCALAR + rb"|[\[\]{}]")
COLON = re.compile(rb"\s*+:\s*+")
_PARTS = re.compile(_SCALAR + rb"|[\[\]{}]|true|false|null")
_NESTING = re.compile(rb'"[^"]*+"|[\[\]{}]')
_STEP = 0.01  # of a close look


class Child(NamedTuple):
    key: str  # empty in a list
    start: int


def without_escaped_quotes(blob: bytes) -> bytes:
    """As long as the JSON, with no quotes but those that open and close its strings."""
    return blob.replace(b"\\\\", b"__").replace(b'\\"', b"__")


class JsonOutline:
    def __init__(self, blob: bytes, allowance: Allowance) -> None:
        self._blob, self._allowance = blob, allowance

    @cached_property
    def text(self) -> bytes:
        return without_escaped_quotes(self._blob)

    @cached_property
    def _backwards(self) -> bytes:
        return self.text[::-1]

    def is_list(self, start: int) -> bool:
        return start >= 0 and self.text.startswith(b"[", start)

    def parent(self, start: int) -> int:
        """Where the list or object opens that holds the value at `start`, or -1."""
        depth = 0
        for token in _NESTING.finditer(self._backwards, len(self.text) - start) if start > 0 else ():
            depth += (token[0] in b"]}") - (token[0] in b"[{")
            if not self._allowance.take(_STEP):
                break
            if depth < 0:
                return len(self.text) - token.end()
        return -1

    def children(self, opening: int) -> Iterator[Child]:
        depth, key = 0, ""
        for token in _PARTS.finditer(self.text, opening + 1) if opening >= 0 else ():
            if not self._allowance.take(_STEP):
                return
            if token[0] in b"]}":
                if (depth := depth - 1) < 0:
                    return
            elif depth == 0 and COLON.match(self.text, token.end()):
                key = token[0][1:-1].decode("latin-1")
            else:
                if depth == 0:
                    yield Child(key, token.start())
                depth += token[0] in b"[{"
