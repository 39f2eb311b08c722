"""From what a seam noted to what is stored: scan for canaries, digest, redact, cut, in that order."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from achaos.core import jsontext
from achaos.core.events import CALL_KINDS
from achaos.core.limits import MIB, payload_limit
from achaos.core.redaction import Redactor
from achaos.core.seeding import canaries_in
from achaos.engine.store import CUT, REDACTED, Row

# kind, target, time, call, labels, data, payload as JSON
Note = tuple[str, str, float, str | None, Mapping[str, str], Mapping[str, Any], bytes]

_CALLS = frozenset(kind.call for kind in CALL_KINDS)
_ESCAPE = b"\\u00"  # can spell a canary's letters
_TARGET_LIMIT = 2048
_DATA_LIMIT = 16 * MIB  # a plan is data, and must stay whole


class RowMaker:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._limit = payload_limit()

    def rows(self, notes: Sequence[Note]) -> list[Row]:
        """Nearly all traffic holds no canary and no secret, so the whole batch is cleared at once if it can be."""
        dumps, limit = jsontext.dumps, self._limit
        rows: list[Row] = [
            (kind, target, time, call, dumps(labels), dumps(data), payload, _digest(kind, payload), "", 0)
            for kind, target, time, call, labels, data, payload in notes
        ]
        targets = {row[1] for row in rows}
        facts = {row[4] for row in rows} | {row[5] for row in rows}
        blob = b"\n".join([dumps(list(targets)), *facts, *[row[6] for row in rows if len(row[6]) <= limit]])
        plain_targets = all(target.isascii() and len(target) <= _TARGET_LIMIT for target in targets)
        if plain_targets and not (_ESCAPE in blob or canaries_in(blob) or self._redactor.suspects(blob)):
            return [row if len(row[6]) <= limit else self._inspected(row) for row in rows]
        return [self._inspected(row) for row in rows]

    def _inspected(self, row: Row) -> Row:
        kind, target, time, call, labels, data, payload, digest, _, _ = row
        target = target.encode("utf-8", "backslashreplace").decode()
        canaries = canaries_in(_respelled(payload) if _ESCAPE in payload else payload)
        canaries += tuple(found for found in canaries_in(target.encode()) if found not in canaries)
        payload, flags = self._cleaned(payload, self._limit)
        if self._redactor.suspects(target.encode()):
            target = self._redactor.text(target)
        labels, data = self._cleaned(labels, _DATA_LIMIT)[0], self._cleaned(data, _DATA_LIMIT)[0]
        return (
            kind,
            target[:_TARGET_LIMIT],
            time,
            call,
            labels,
            data,
            payload,
            digest,
            " ".join(canaries),
            flags,
        )

    def _cleaned(self, text: bytes, limit: int) -> tuple[bytes, int]:
        if len(text) <= limit and not self._redactor.suspects(text):
            return text, 0
        try:
            value = jsontext.loads(text)
        except ValueError:
            value = text.decode("utf-8", "replace")
        value, redacted, cut = self._redactor.value(value, limit)
        if not (redacted or cut):
            return text, 0
        return jsontext.dumps(value), REDACTED * redacted | CUT * cut


def _respelled(text: bytes) -> bytes:
    """The same JSON with its keys sorted, and with no spacing or escape that it does not need."""
    try:
        return jsontext.dumps(jsontext.loads(text), sort=True)
    except (ValueError, RecursionError):
        return text


def _digest(kind: str, payload: bytes) -> str:
    return sha256(_respelled(payload) if kind in _CALLS else payload).hexdigest()[:16]
