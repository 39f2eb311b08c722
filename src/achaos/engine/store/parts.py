"""Storing by content. A model is sent its whole conversation on every turn, yet each message is dealt with once.

A large payload is a part, under a key that is a hash of it. A large request to a model is an outline: its small
members as they are, and keys for the others. A list of objects, such as messages or tools, has a key for each item,
and for each full group of items one key in their place. A long text in a message is a part of its own, since it comes
again when a cache mark moves on, and as a tool's result.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import accumulate, chain
from threading import Lock
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from achaos.core import call_identity, lossless_json
from achaos.core.events import LLM, TOOL_REPORTED, Event
from achaos.core.limits import KIB, MIB
from achaos.core.openings import Opening, Openings
from achaos.core.redaction.json_outline import without_escaped_quotes
from achaos.core.split_event import Member, Pieces, SplitEvent
from achaos.engine.store.rows import CUT, REDACTED, SHARED, SPLIT, Batch, Damaged, PartRow, Row

LARGE = 4 * KIB  # a smaller payload stays in its row
LONG_TEXT = KIB
_LARGE_MEMBER = 512
_MOST_MEMBERS, _MOST_ITEMS = 64, 50_000  # past either, it is no conversation
_GROUP = 16
_KEY = 12  # bytes
_REMEMBERED = 16_000  # parts, and as many again that are older
_CACHED = 32 * MIB
_INLINE, _ONE, _LIST = range(3)  # how an outline holds a member
_PATCHWORK = b"\0"  # starts a body that is a list: JSON, the key of a text, JSON, and so on

_patches = msgspec.msgpack.Decoder(list[bytes]).decode
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_outline = msgspec.msgpack.Decoder(list[tuple[bytes, int, bytes]]).decode


class Examined(NamedTuple):
    """What was found in a text, and what was done to it."""

    digest: str = ""
    canaries: tuple[str, ...] = ()
    flags: int = 0
    private: tuple[str, ...] = ()  # the labels of private values
    is_reshaped: bool = False  # an id, a role or a name may be gone, so a history cannot be checked from it


class _Known(NamedTuple):
    key: bytes
    found: Examined


class _Member(NamedTuple):
    """A large one of a request."""

    text: Raw
    how: int
    keys: bytes
    found: Examined


class Request(NamedTuple):
    outline: bytes
    found: Examined
    stand_in: dict[str, Any]  # the request, with a digest in place of each large member


Fetch = Callable[[Sequence[bytes]], Iterable[PartRow]]
# Given members, each as its name (empty for none) and its JSON, it gives what to store of each.
Examine = Callable[[Sequence[tuple[bytes, bytes]]], Sequence[tuple[bytes, Examined]]]
_Id = tuple[bytes, bytes]  # a name, and a hash of the text as it came
_Opening = Opening[list[_Id]]  # as far as the last full group of a conversation


class Splitter:
    """For one store: it remembers what it has given that store, until it is told to `forget`."""

    def __init__(self) -> None:
        self._known: dict[_Id, _Known] = {}
        self._older: dict[_Id, _Known] = {}
        self._new: dict[bytes, PartRow] = {}
        self._openings = Openings[list[_Id]]()
        self._last: dict[str, _Member] = {}  # its tools and its system prompt come again as a rule

    def forget(self) -> None:
        self._known, self._older, self._openings, self._last = {}, {}, Openings(), {}

    def new_parts(self) -> list[PartRow]:
        """Since it was last asked."""
        new, self._new = self._new, {}
        return list(new.values())

    def shared(self, row: Row) -> Row:
        """With its payload as a part, if that is large."""
        if len(row[6]) < (LONG_TEXT if row[0] == TOOL_REPORTED else LARGE) or row[9] & SPLIT:
            return row
        return (*row[:6], self._add(row[6], b""), row[7], row[8], row[9] | SHARED)

    def whole(self, text: bytes, examine: Callable[[bytes, str], tuple[bytes, Examined]]) -> _Known:
        """`examine` is given the text and its digest, unless it has seen them."""
        self._make_room()
        id = _id(b"", text)
        if (known := self._recall(id)) is None:
            kept, found = examine(text, id[1].hex()[:16])
            known = self._known[id] = _Known(self._add(kept, b"", id[1] if kept is text else None), found)
        return known

    def request(self, text: bytes, examine: Examine) -> Request | None:
        """None if it has no large member, or is no object."""
        self._make_room()
        opening, members, lists = self._past_opening(text)
        large = {
            name: value for name, value in members.items() if len(value) >= _LARGE_MEMBER or name in lists
        }
        same = {
            name: last
            for name, last in self._last.items()
            if name not in lists and large.get(name) == last.text
        }
        changed = {name: value for name, value in large.items() if name not in same}
        lists = {
            name: items for name, value in changed.items() if (items := lists.get(name) or _objects_in(value))
        }
        if not large or len(members) > _MOST_MEMBERS or sum(map(len, lists.values())) > _MOST_ITEMS:
            return None
        names = {name: lossless_json.dumps(name) for name in members}
        fresh: dict[_Id, bytes] = {}
        groups: dict[_Id, list[_Id]] = {}
        ids = {
            name: self._identify(names[name], lists.get(name) or [value], fresh, groups)
            for name, value in changed.items()
        }
        if opening:
            ids[opening.name][:0] = opening.passed
        # The rest is examined as one object, since a name can say that its neighbour is a secret.
        rest = b"{%b}" % b",".join(
            b"%b:%b" % (names[name], b"null" if name in large else value) for name, value in members.items()
        )
        (kept, in_rest), *examined = examine([(b"", rest), *((id[0], each) for id, each in fresh.items())])
        for (id, given), (body, found) in zip(fresh.items(), examined, strict=True):
            self._known[id] = _Known(self._add(body, id[0], id[1] if body is given else None), found)
        for id, inside in groups.items():
            keys, found = self._together(inside)
            self._known[id] = _Known(self._add(keys, None), found)
        if groups:
            name = max(lists, key=lambda name: sum(id in groups for id in ids[name]))
            self._note_opening(text, opening, name, members[name], lists[name], ids[name])
        stored = same | {
            name: _Member(value, _LIST if name in lists else _ONE, *self._together(ids[name]))
            for name, value in changed.items()
        }
        self._last = {name: each for name, each in stored.items() if not (opening and name == opening.name)}
        outline, stand_in, findings = [], lossless_json.loads_by_value(rest), [in_rest]
        shown = _members_of(kept) if in_rest.flags else members
        for name, (label, value) in zip(members, shown.items(), strict=False):
            if name in large:
                _, how, keys, found = stored[name]
                outline.append((lossless_json.dumps(label), how, keys))
                stand_in[name] = found.digest
                findings.append(found)
            else:
                outline.append((lossless_json.dumps(label), _INLINE, bytes(value)))
        digest = call_identity.digest(lossless_json.dumps(stand_in, sort=True))
        return Request(msgspec.msgpack.encode(outline), _summed(findings)._replace(digest=digest), stand_in)

    def packed(self, rows: Iterable[Row]) -> Batch:
        """For rows that were made elsewhere: they are only split."""
        return Batch([self.shared(self._split(row)) for row in rows], self.new_parts())

    def _split(self, row: Row) -> Row:
        if row[0] == LLM.call and len(row[6]) >= LARGE and (request := self.request(row[6], _as_they_are)):
            return (*row[:6], request.outline, row[7], row[8], row[9] | SPLIT)
        return row

    def _past_opening(self, text: bytes) -> tuple[_Opening | None, dict[str, Raw], dict[str, list[Raw]]]:
        """If it starts as an earlier one did, its members and that list's items, less the groups that it shares."""
        for opening in self._openings.of(text):
            if all(map(self._recall, opening.passed)):
                members = _members_of(opening.left_out_of(text))
                if items := _objects_in(members.get(opening.name, Raw(b"null"))):
                    return opening, members, {opening.name: items}
        return None, _members_of(text), {}

    def _note_opening(
        self, text: bytes, known: _Opening | None, name: str, whole: Raw, items: list[Raw], ids: list[_Id]
    ) -> None:
        """`whole` is the list of `items`, and lacks what `known` covers."""
        if count := (len(items) - 1) // _GROUP:  # an item must follow them
            groups = ids[: count + len(known.passed if known else ())]
            self._openings.note(text, known, name, whole, items[: count * _GROUP + 1], groups)

    def _identify(
        self, name: bytes, items: Sequence[Raw], fresh: dict[_Id, bytes], groups: dict[_Id, list[_Id]]
    ) -> list[_Id]:
        """The ids of its full groups, then of the items after them. Adds those that are not known."""

        def of_item(item: Raw) -> _Id:
            if self._recall(id := _id(name, item)) is None:
                fresh[id] = bytes(item)
            return id

        ids, grouped = [], len(items) - len(items) % _GROUP
        for start in range(0, grouped, _GROUP):
            group = items[start : start + _GROUP]
            ids.append(id := _id(name, b",".join(group)))
            if self._recall(id) is None:
                groups[id] = list(map(of_item, group))
        return [*ids, *map(of_item, items[grouped:])]

    def _together(self, ids: Sequence[_Id]) -> tuple[bytes, Examined]:
        keys, findings = zip(*map(self._known.__getitem__, ids), strict=True)
        return b"".join(keys), _summed(findings)

    def _recall(self, id: _Id) -> _Known | None:
        if (known := self._known.get(id)) is None and (known := self._older.get(id)) is not None:
            self._known[id] = known
        return known

    def _make_room(self) -> None:
        if len(self._known) > _REMEMBERED:
            self._known, self._older = {}, self._known

    def _add(self, body: bytes, name: bytes | None, hashed: bytes | None = None) -> bytes:
        key = (hashed or sha256(body).digest())[:_KEY]
        if key not in self._new:  # a text comes as a result, and in its message with a cache mark and without
            is_message = name and len(body) > LONG_TEXT and body[:1] == b"{"
            self._new[key] = key, self._patchwork(body) if is_message else body, name
        return key

    def _patchwork(self, body: bytes) -> bytes:
        patches, position = [], 0
        for start, end in _long_strings(body):
            text = body[start:end]
            if b"\\u" in text:  # spelled as we would, so that it is the same in a tool's result
                text = lossless_json.dumps(lossless_json.loads(text))
            patches += [body[position:start], self._add(text, b"")]
            position = end
        return _PATCHWORK + msgspec.msgpack.encode([*patches, body[position:]]) if patches else body


def _long_strings(body: bytes) -> Iterator[tuple[int, int]]:
    pieces = without_escaped_quotes(body).split(b'"')
    after_quotes = list(accumulate(len(piece) + 1 for piece in pieces[:-1]))
    spans = zip(after_quotes[::2], after_quotes[1::2], strict=False)
    return ((start - 1, end) for start, end in spans if end - start >= LONG_TEXT - 1)


def _id(name: bytes, text: bytes | Raw) -> _Id:
    return name, sha256(text).digest()


def _members_of(text: bytes) -> dict[str, Raw]:
    with contextlib.suppress(ValueError, RecursionError):
        return _members(text)
    with contextlib.suppress(ValueError, RecursionError):  # it may hold NaN, or half a character
        if isinstance(value := lossless_json.loads(text), dict):
            return {name: Raw(lossless_json.dumps(each)) for name, each in value.items()}
    return {}


def _objects_in(text: Raw) -> list[Raw]:
    """No other list is split: in one of words, a word can say that the next is a secret."""
    if _opening(text) != b"[":
        return []
    try:
        items = _items(text)
    except (ValueError, RecursionError):
        items = [Raw(lossless_json.dumps(each)) for each in lossless_json.loads(bytes(text))]
    return items if items and _opening(items[0]) == b"{" else []


def _opening(text: Raw) -> bytes:
    return bytes(memoryview(text)[:1])


def _summed(findings: Sequence[Examined]) -> Examined:
    digests, canaries, flags, private, reshaped = zip(*findings, strict=True)
    digest = call_identity.digest("".join(digests).encode())
    if not (any(canaries) or any(flags) or any(private) or any(reshaped)):
        return Examined(digest)
    return Examined(
        digest,
        tuple(dict.fromkeys(chain.from_iterable(canaries))),
        sum(bit for bit in (CUT, REDACTED) if any(each & bit for each in set(flags))),
        tuple(sorted(set(chain.from_iterable(private)))),
        any(reshaped),
    )


def _as_they_are(texts: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, Examined]]:
    return [(text, Examined()) for _, text in texts]


def _keys_in(body: bytes) -> list[bytes]:
    return [body[start : start + _KEY] for start in range(0, len(body), _KEY)]


def leads_to(part: PartRow) -> list[bytes]:
    """The keys in a group or a patchwork."""
    _, body, name = part
    return _keys_in(body) if name is None else _patches(body[1:])[1::2] if body[:1] == _PATCHWORK else []


def text_of(body: bytes, fetch: Fetch) -> bytes:
    """Of a part that is no group."""
    if body[:1] != _PATCHWORK:
        return body
    patches = _patches(body[1:])
    texts = _all_of(patches[1::2], fetch)
    patches[1::2] = [texts[key][1] for key in patches[1::2]]
    return b"".join(patches)


def _all_of(keys: Sequence[bytes], fetch: Fetch) -> dict[bytes, PartRow]:
    parts = {part[0]: part for part in fetch(keys)}
    if len(parts) < len(set(keys)):
        raise Damaged("a part of its payload is missing")
    return parts


def referred_to(row: Row) -> Iterator[bytes]:
    """The keys in its payload. They may lead to more."""
    if row[9] & SHARED:
        yield row[6]
    elif row[9] & SPLIT:
        yield from (key for _, how, body in _outline(row[6]) if how != _INLINE for key in _keys_in(body))


def with_small_members(outline: bytes, change: Callable[[bytes, bytes], bytes]) -> bytes:
    """`change` is given each one's name and value."""
    return msgspec.msgpack.encode(
        [(name, how, change(name, body) if how == _INLINE else body) for name, how, body in _outline(outline)]
    )


class PartCache(OrderedDict[bytes, tuple[bytes, ...]]):
    """The texts behind each key, the least lately used first."""

    def __init__(self) -> None:
        super().__init__()
        self.size, self.lock = 0, Lock()


class Assembler:
    """Makes events of rows. Those that refer to the same parts share them in memory."""

    def __init__(self, fetch: Fetch, cache: PartCache | None = None) -> None:
        self._fetch, self._cache = fetch, PartCache() if cache is None else cache
        self._fetched = 0

    def event(self, row: Sequence[Any]) -> Event:
        """Its `seq` follows the row's own columns."""
        kind, target, moment, call, labels, data, payload, digest, canaries, flags, seq = row
        found, cut, redacted = tuple(canaries.split()), bool(flags & CUT), bool(flags & REDACTED)
        labels, data = _facts(labels), _facts(data)
        if flags & SPLIT:
            return SplitEvent(
                kind,
                target,
                moment,
                call,
                labels,
                data,
                b"",
                digest,
                found,
                cut,
                redacted,
                seq,
                self(payload),
            )
        if flags & SHARED:
            payload = text_of(_all_of([payload], self._fetch)[payload][1], self._fetch)
        return Event(kind, target, moment, call, labels, data, payload, digest, found, cut, redacted, seq)

    def __call__(self, outline: bytes) -> Pieces:
        members: list[Member] = []
        with self._cache.lock:
            self._fetched = len(outline)
            for name, how, body in _outline(outline):
                texts = (body,) if how == _INLINE else self._texts(_keys_in(body))
                members.append((name, texts if how == _LIST else texts[0]))
                self._fetched += 8 * len(texts)
            while self._cache.size > _CACHED:
                self._cache.size -= _size(self._cache.popitem(last=False)[1])
            return Pieces(tuple(members), self._fetched, self, outline)

    def _texts(self, keys: Sequence[bytes]) -> tuple[bytes, ...]:
        cache = self._cache
        if missing := [key for key in keys if key not in cache]:
            for key, body, name in _all_of(missing, self._fetch).values():
                cache[key] = texts = (
                    self._texts(_keys_in(body)) if name is None else (text_of(body, self._fetch),)
                )
                cache.size += _size(texts)
                self._fetched += len(body if name is None else texts[0])
        for key in keys:
            cache.move_to_end(key)
        return tuple(chain.from_iterable(map(cache.__getitem__, keys)))


def _size(texts: tuple[bytes, ...]) -> int:
    return 200 + sum(map(len, texts))


_object = msgspec.json.Decoder(dict).decode


def _facts(text: bytes) -> Mapping[str, Any]:
    try:
        return _object(text)
    except ValueError:
        return dict(lossless_json.loads(text))
