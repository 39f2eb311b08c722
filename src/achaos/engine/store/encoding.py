"""From what a seam noted to what is stored: scan for canaries, digest, redact, cut, in that order."""

import re
import sys
import time
from collections.abc import Mapping, Sequence
from itertools import compress, repeat, starmap
from typing import TYPE_CHECKING, Any

from msgspec import Raw

from achaos.core import call_identity, lossless_json
from achaos.core.events import CALL_KINDS, LLM, RUN_GAP, TOOL_REPORTED, Event
from achaos.core.json_path import MISSING
from achaos.core.limits import MIB, payload_limit
from achaos.core.private_values import WITNESSED, Lookout
from achaos.core.redaction.cutting import cut_json
from achaos.core.redaction.redactor import CUT as CUT_MARK
from achaos.core.redaction.redactor import MASK, Redactor
from achaos.core.seeding import canaries_in
from achaos.engine.store.parts import LARGE, LONG_TEXT, Examined, Splitter, with_small_members
from achaos.engine.store.rows import CUT, REDACTED, SHARED, SPLIT, Batch, Row

if TYPE_CHECKING:
    from achaos.actions.witness import Witness

# kind, target, time, call, labels, data, payload as JSON
Note = tuple[str, str, float, str | None, Mapping[str, str], Mapping[str, Any], bytes | Raw]

_CALLS = frozenset(kind.call for kind in CALL_KINDS)
_ESCAPE = b"\\u00"  # can spell a canary's letters
_ESCAPED_LETTER = re.compile(rb"\\u00(2[5bdf]|3\d|[46][1-9a-f]|[57][\da]|5f)", re.IGNORECASE)  # or its code's
_MOST_PARTS = 2_000_000  # of a payload that is parsed: each takes far more memory than its text
# Keys of labels and data whose values are ids, digests, figures or words of our vocabulary.
_OUR_OWN = frozenset(
    {"writer", "session", "step_id", "injection", "canary", "digest", "same", "rule", "id", "by", "forged"}
    | {"client", "gist", "key_digest", "hash", "tools", "lost", "lookout", "history", WITNESSED}
    | {"seam", "type", "point", "points", "sees", "outcome", "failure", "how", "effect", "sender", "achaos"}
    | {
        "pid",
        "seed",
        "usage",
        "cost",
        "seconds",
        "retry_after",
        "probability",
        "min_pass_rate",
        "limits",
        "prices",
    }
)
_HOLD_OUR_OWN = ("rules", "probes", "effects", "params")
_MESSAGE_ROOM = 16  # times the usual limit: a message is stored once, however often it is sent
_MASKED = re.escape(MASK.encode())
_MASKED_ID = re.compile(rb'(?:id|Id|type|role)":"[^"]{0,200}%b|%b[^"\\]{0,200}":' % (_MASKED, _MASKED))
_TARGET_LIMIT = 2048
_DATA_LIMIT = 16 * MIB  # a plan is data, and must stay whole


def witness_for(redactor: Redactor, lookout: Lookout | None) -> "Witness | None":
    """The redactor then masks its private values. Most runs need none, and are spared the import."""
    if not lookout:
        return None
    from achaos.actions.witness import Witness

    return Witness.beside(redactor, lookout)


class RowMaker:
    def __init__(self, redactor: Redactor, witness: "Witness | None" = None) -> None:
        self._redactor, self._witness = redactor, witness
        self._limit = payload_limit()
        self.splitter = Splitter()

    def rows(self, notes: Sequence[Note], *, digests: bool = True) -> Batch:
        """Most traffic holds no canary and no secret, so the whole batch is cleared at once if it can be.

        Without `digests`, a payload that stays as it was is left for `with_digest`.
        """
        if not notes:
            return Batch(())
        # By columns, so that the loops run in C.
        kinds, targets, times, calls, labels, data, payloads = zip(*notes, strict=True)
        if Raw in set(map(type, payloads)):
            payloads = tuple(map(_as_bytes, payloads))
        # A batch's notes share a few label and data objects, which are written out once each.
        ids = list(map(id, labels + data))
        facts = {
            key: lossless_json.dumps(each) for key, each in dict(zip(ids, labels + data, strict=True)).items()
        }
        written, count = list(map(facts.__getitem__, ids)), len(notes)
        small = min(LONG_TEXT - 1, self._limit) if TOOL_REPORTED in kinds else min(LARGE - 1, self._limit)
        are_small = max(map(len, payloads)) <= small
        taken = _digests(kinds, payloads) if digests and are_small else repeat("")
        columns = (kinds, targets, times, calls, written[:count], written[count:], payloads, taken)
        rows: list[Row] = list(zip(*columns, repeat(""), repeat(0), strict=False))
        looked_at = payloads if are_small else [each for each in payloads if len(each) <= small]
        about = set(targets), set(facts.values())
        if self._conceals or not self._is_plain(*about, looked_at):
            rows = self._with_clean_facts(list(map(self._inspected, rows)))
        elif not are_small:
            are_large = [len(payload) > small for payload in payloads]
            rows = list(map(with_digest, self._with_inspected(rows, are_large, True)))
            # A large one may have revealed a secret that the others echo.
            if any(row[9] & REDACTED for row in rows) and not self._is_plain(*about, looked_at):
                rows = self._with_clean_facts(self._with_inspected(rows, are_large, False))
        return Batch(rows, self.splitter.new_parts())

    def _with_inspected(self, rows: list[Row], are_large: list[bool], which: bool) -> list[Row]:
        pairs = zip(rows, are_large, strict=True)
        return [self._inspected(row) if is_large is which else row for row, is_large in pairs]

    @property
    def _conceals(self) -> bool:
        return self._witness is not None and self._witness.conceals

    def row(self, row: Row) -> Row | None:
        """A stored row, masked again by what is known now. None if that changes nothing."""
        if not self._may_echo(b"\n".join([lossless_json.dumps(row[1]), *row[4:7]])):
            return None
        data = row[5]
        if row[9] & SPLIT:
            payload = with_small_members(row[6], lambda name, text: self.part(name, text) or text)
            flags = REDACTED * (payload != row[6])
        else:
            payload, flags, seen = self._cleaned_payload(row, sys.maxsize, is_new=False)
            data = (
                _with(seen, _with_gist(row, data, _arguments(row[0], row[6])))
                if flags and not row[9]
                else data
            )
        target, facts = self._cleaned_target(row[1])[0], map(self._cleaned_facts, (row[4], data))
        masked: Any = (row[0], target, *row[2:4], *facts, payload, *row[7:9], row[9] | flags)
        return None if masked == row else masked

    def part(self, name: bytes, body: bytes) -> bytes | None:
        """As `row`, for the body of a part."""
        if not self._may_echo(body):
            return None
        masked, flags = self._cleaned(_named(name, body), sys.maxsize)
        return _unnamed(name, masked) if flags else None

    def _may_echo(self, text: bytes) -> bool:
        return self._redactor.enabled and self._redactor.may_echo(text.lower())

    def _is_plain(self, targets: set[str], facts: set[bytes], payloads: Sequence[bytes]) -> bool:
        if not all(target.isascii() and len(target) <= _TARGET_LIMIT for target in targets):
            return False
        return self._is_clear(b"\n".join([lossless_json.dumps(list(targets)), *facts, *payloads]))

    def _is_clear(self, blob: bytes) -> bool:
        return not (_ESCAPE in blob or canaries_in(blob) or self._redactor.suspects(blob))

    def _inspected(self, row: Row) -> Row:
        """With its payload as it is stored."""
        kind, payload, data = row[0], row[6], row[5]
        if len(payload) >= LARGE and kind == LLM.call and (split := self._request(row)):
            return split
        if len(payload) >= LARGE and kind not in _CALLS and self._witness is None:
            key, found = self.splitter.whole(payload, self._examined_whole)
            return (*row[:6], key, found.digest, " ".join(found.canaries), found.flags | SHARED)
        arguments = _arguments(kind, payload)
        digest, canaries = row[7] or _digest_of(payload, arguments), " ".join(_canaries_in(payload))
        kept, flags, seen = self._cleaned_payload(row, self._limit)
        data = _with(seen, _with_gist(row, data, arguments) if flags else data)
        return self.splitter.shared((*row[:5], data, kept, digest, canaries, flags))

    def _with_clean_facts(self, rows: list[Row]) -> list[Row]:
        """After the payloads: a secret that one of them reveals is then masked in the batch's facts too."""
        targets = {target: self._cleaned_target(target) for target in dict.fromkeys(row[1] for row in rows)}
        facts = dict.fromkeys(text for row in rows for text in row[4:6])
        clean = {text: self._cleaned_facts(text) for text in facts}
        cleaned: list[Row] = []
        for kind, original, moment, call, labels, data, payload, digest, found, flags in rows:
            target, in_target = targets[original]
            found = " ".join(dict.fromkeys((*found.split(), *in_target))) if in_target else found
            cleaned.append(
                (kind, target, moment, call, clean[labels], clean[data], payload, digest, found, flags)
            )
        return cleaned

    def _examined_whole(self, text: bytes, digest: str) -> tuple[bytes, Examined]:
        kept, flags = self._cleaned(text, self._limit)
        return kept, Examined(digest, _canaries_in(text), flags)

    def _request(self, row: Row) -> Row | None:
        if _has_too_many_parts(row[6]) or not (request := self.splitter.request(row[6], self._examined)):
            return None
        found, data = request.found, row[5]
        if call_identity.renewed(request.stand_in):
            data = _adding(data, {"gist": call_identity.gist(lossless_json.dumps(request.stand_in))})
        if found.is_reshaped:
            data = _with_gist(row, data, _arguments(LLM.call, row[6]))
        data = _with({"private": found.private} if found.private else None, data)
        return (*row[:5], data, request.outline, found.digest, " ".join(found.canaries), found.flags | SPLIT)

    def _examined(self, members: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, Examined]]:
        """What is new in a request."""
        blob = b"\n".join(starmap(_named, members))
        if self._witness is None and len(blob) <= self._limit and self._is_clear(blob):
            return [(text, Examined(_digest(LLM.call, text))) for _, text in members]
        examined = [self._examined_member(*member) for member in members]
        if any(found.flags & REDACTED for _, found in examined):  # an echo may have come before the secret
            for place, (name, text) in enumerate(members):
                if self._may_echo(examined[place][0]):
                    examined[place] = self._examined_member(name, text)
        return examined

    def _examined_member(self, name: bytes, text: bytes) -> tuple[bytes, Examined]:
        named: Row = (LLM.call, "", 0.0, None, b"{}", b"{}", _named(name, text), "", "", 0)
        kept, flags, seen = self._cleaned_payload(named, _MESSAGE_ROOM * self._limit)
        is_reshaped = bool(flags & CUT or (flags and _MASKED_ID.search(kept)))
        private = tuple(seen.get("private", ())) if seen else ()
        found = Examined(_digest(LLM.call, text), _canaries_in(text), flags, private, is_reshaped)
        return _unnamed(name, kept) if flags else text, found

    def _cleaned_payload(self, row: Row, limit: int, *, is_new: bool = True) -> tuple[bytes, int, Any]:
        """With what the witness saw in it."""
        if self._witness is None or _has_too_many_parts(row[6]):
            return *self._cleaned(row[6], limit), None
        event = Event(*row[:4], lossless_json.loads(row[4]), lossless_json.loads(row[5]), row[6])
        payload, flags, is_masked, seen = self._witness.stored(event, self._cleaned, limit, is_new=is_new)
        return payload, flags | REDACTED * is_masked, seen

    def _cleaned_target(self, target: str) -> tuple[str, tuple[str, ...]]:
        """With the canaries that it held."""
        text = target.encode("utf-8", "backslashreplace")
        masked = self._redactor.name(text.decode()) if self._redactor.suspects(text) else text.decode()
        return masked[:_TARGET_LIMIT], canaries_in(text)

    def _cleaned_facts(self, text: bytes) -> bytes:
        masked, flags = self._cleaned(text, _DATA_LIMIT)
        if flags != REDACTED:
            return masked
        return lossless_json.dumps(_with_our_own(lossless_json.loads(text), lossless_json.loads(masked)))

    def _cleaned(self, text: bytes, limit: int) -> tuple[bytes, int]:
        if _has_too_many_parts(text):
            return lossless_json.dumps(CUT_MARK), CUT
        masked = self._redactor.json(text)
        kept = masked if len(masked) <= limit else cut_json(masked, limit)
        return kept, REDACTED * (masked != text) | CUT * (kept is not masked)


def with_digest(row: Row) -> Row:
    return row if row[7] else (*row[:7], _digest(row[0], row[6]), *row[8:])


def gap_note(reason: str) -> Note:
    return (RUN_GAP, "", time.time(), None, {}, {"reason": reason}, b"null")


def _as_bytes(payload: bytes | Raw) -> bytes:
    """`bytes` would copy all of a conversation. What a Raw gives to pickle is the very object that it spans."""
    if type(payload) is bytes:
        return payload
    spanned = payload.__reduce__()[1][0]
    return spanned if type(spanned) is bytes else bytes(payload)


def _named(name: bytes, text: bytes) -> bytes:
    """A member's name can say that all in it is secret."""
    return b"{%b:%b}" % (name, text) if name else text


def _unnamed(name: bytes, text: bytes) -> bytes:
    value = lossless_json.loads(text) if name else None
    return lossless_json.dumps(next(iter(value.values()), CUT_MARK)) if isinstance(value, dict) else text


def _adding(data: bytes, more: Mapping[str, Any]) -> bytes:
    return lossless_json.dumps({**lossless_json.loads(data), **more})


def _with(seen: Any, data: bytes) -> bytes:
    return _adding(data, {WITNESSED: seen}) if seen else data


def _with_gist(row: Row, data: bytes, arguments: Any) -> bytes:
    """For a call whose arguments will not be stored as they are, so that its repeats can still be told."""
    if not isinstance(arguments, dict):
        return data
    try:
        if row[0] == LLM.call:
            return _with_history(arguments, data)
        if not call_identity.renewed(arguments):
            return data
        digests = {"gist": call_identity.gist(row[6]), "key_digest": call_identity.key_digest(arguments)}
        return _adding(data, {name: digest for name, digest in digests.items() if digest})
    except (ValueError, TypeError, RecursionError):
        return data


def _with_history(request: dict[str, Any], data: bytes) -> bytes:
    """Whether a provider would take a model request cannot be told once its ids are masked or cut."""
    from achaos.protocols.providers import validity

    seen = validity.examine(lossless_json.loads(data).get("api"), request)
    return data if seen is None else _adding(data, {"history": seen})


def _with_our_own(facts: Any, masked: Any, *, are_params: bool = False) -> Any:
    """Puts back what holds a trace together. A pattern for hex or digits would make all digests look alike."""
    if isinstance(facts, list) and isinstance(masked, list):
        return [_with_our_own(*pair) for pair in zip(facts, masked, strict=True)]
    if not (isinstance(facts, dict) and isinstance(masked, dict)):
        return masked
    restored = dict(zip(facts, masked.values(), strict=True))
    for key in () if are_params else facts:
        if key in _OUR_OWN:
            restored[key] = facts[key]
        elif key in _HOLD_OUR_OWN:
            restored[key] = _with_our_own(facts[key], restored[key], are_params=key == "params")
    return restored


def _has_too_many_parts(text: bytes) -> bool:
    return len(text) > _MOST_PARTS and sum(map(text.count, (b",", b"[", b"{"))) > _MOST_PARTS


def _canaries_in(payload: bytes) -> tuple[str, ...]:
    if b"\\" in payload and _ESCAPE in payload:  # the first is far quicker to rule out
        payload = _ESCAPED_LETTER.sub(lambda found: bytes.fromhex(found[1].decode()), payload)
    return canaries_in(payload)


def _arguments(kind: str, payload: bytes) -> Any:
    """Of a call, by value. MISSING for any other event, and if they cannot be parsed."""
    if kind not in _CALLS or _has_too_many_parts(payload):
        return MISSING
    try:
        return lossless_json.loads_by_value(payload)
    except ValueError:
        return MISSING


def _digest_of(payload: bytes, arguments: Any) -> str:
    """That of a call ignores the order of keys, and any spacing, escape or digit that it does not need."""
    try:
        return call_identity.digest(
            payload if arguments is MISSING else lossless_json.dumps(arguments, sort=True)
        )
    except (ValueError, RecursionError):
        return call_identity.digest(payload)


def _digests(kinds: Sequence[str], payloads: Sequence[bytes]) -> list[str]:
    """As `_digest`, for many small ones."""
    are_calls = list(map(_CALLS.__contains__, kinds))
    respelled = lossless_json.respelled_if_easy(compress(payloads, are_calls))
    try:
        texts = [
            next(respelled) if is_call else text for is_call, text in zip(are_calls, payloads, strict=True)
        ]
    except (ValueError, TypeError, RecursionError):
        return list(map(_digest, kinds, payloads))
    return call_identity.digests(texts)


def _digest(kind: str, payload: bytes) -> str:
    return _digest_of(payload, _arguments(kind, payload)) if kind in _CALLS else call_identity.digest(payload)
