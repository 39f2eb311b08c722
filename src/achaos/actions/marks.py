"""The parts of a text that are distinctive enough to be known again elsewhere, and the search for them."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from typing import Literal, NamedTuple

from achaos.actions.encodings import UNSPACED, Words, disguises, squeezed
from achaos.actions.numbers import AMOUNT, digits_in

Sort = Literal["address", "id", "number", "name", "field", "passage", "wording"]

_START, _LONG_START = (
    4,
    8,
)  # characters by which a mark is looked up; a large index has nearly every short start
_LONGEST = 64
_GLUED = 12  # characters, from which a word may hold a mark among other things

_ADDRESS = re.compile(
    r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+|(?<=://)[\w.-]++(?::\d+)?/[^\s\"'<>)\]\\]{4,}+"
)
_COMPOUND = re.compile(r"(?<![^\W_])[A-Za-z0-9]++(?:[-_./+][A-Za-z0-9]++)*+", re.ASCII)
_GROUPED = re.compile(r"(?<![\w.,:-])(\+\d{1,3}[ .-]?)?(\(?\d{2,}+\)?(?:[ .-]\d++){1,7}+)(?![\w:])")
_TIME = re.compile(
    r"\b(?:19|20)\d\d([-/.]?)[01]\d\1[0-3]\d(?:[T _-]?\d\d:?\d\d(?::?\d\d(?:[.,]\d+)?)?(?:Z| ?[+-]\d\d:?\d\d)?)?(?!\d)"
    r"|\b[0-3]?\d[-/.][0-3]?\d[-/.](?:19|20)\d\d\b|\b\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: [+-]\d{4})?"
    r"|\b(?:19|20)\d\d ?[-–] ?(?:19|20)\d\d\b"
)
_VERSION = re.compile(r"(?:[a-z]++[-_]?)*+\d{1,2}(?:\.\d++){1,2}(?:[-.+]?[a-z]++\d*+)*+", re.IGNORECASE)
_DOTTED = re.compile(r"\d{1,4}(?:\.\d{1,4}){1,3}")
_STANDARD = re.compile(
    r"(?:rfc|iso|ieee|pep|ansi|ecma|cp|windows|sha|rsa|utf|ed|0x[0f]|u0)[-_]?\w?\d", re.IGNORECASE
)
_SWITCH = re.compile(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_CELL = re.compile(r"""[^\n\t,;|"'`:=()\[\]{}<>]++(?!["']?\s?[:=(])""")
# What stands before a value in a record, or after the first of a row. Prose has a space after its commas.
_OPENS_CELL = re.compile(r"""(?:["']|[\t|:=>] {0,8}|[,;])\Z""")
_ENDS_CELL = re.compile(r" {0,8}[\t|]|[,;]\S")
_PLAIN_CELL = re.compile(r"[^\W\d_]+(?:[ -][^\W\d_]+){0,4}|\d{1,5}[a-z]?(?: [^\W\d_]+){2,4}")
_NAME = re.compile(
    r"(?<![\w.])(?=([^\W\d_a-z][^\W\d_A-Z]++)(?: [A-Z]\.?)? ([^\W\d_a-z][^\W\d_]++(?:['’][A-Z]\w+)?)(-[A-Z]\w+)?)"
)
_PROSE = re.compile(
    rf"(?:[^\W_]++(?:['’-][^\W_]++)*+(?![_(=\[]|\.\w)(?:[,.;:!?，。、]?\s{{1,12}}|[，。、])?|[{UNSPACED}]){{4,}}+"
)
_SORTS_A_RECORD = re.compile(r"(?:^|_)(?:product|category|class|model|part|tier|genre|department)$")
_SUMS_IT_UP = re.compile(r"(?:^|_)(?:plan|status|stage|title|heading)$")
_NAMES_SOMEONE = re.compile(r"^(?:(?:full|customer|patient|client|employee|candidate)_)?name$")
# Followed however short they are.
_IS_PRIVATE = re.compile(
    r"(?:^|_)(?:pin|passcode|combination|otp|cvv|(?:access|alarm|door|entry|gate|lock|safe|security)_code"
    r"|dob|birth(?:day|_?date)?|diagnosis|medication)$"
)
_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match
# Powers of two and their neighbours, and spans of time in seconds.
_WELL_KNOWN = frozenset(
    str(each)
    for each in (
        *(2**n + d for n in range(13, 65) for d in (-1, 0)),
        86400,
        604800,
        31536000,
        3600000,
        86400000,
    )
)

# A word counts by how rare it is, in bits beyond those of the commonest hundred or so.
_FREE_BITS, _MOST_BITS = 6.5, 8.0
_PASSAGE_BITS, _PASSAGE_WORDS = 19.0, 4
_FIELD_BITS = 10.0
# Code, logs and tables have rare words everywhere, so only a long stretch of them tells.
_EXCERPT_CHARACTERS, _EXCERPT_STEP, _EXCERPT_BITS = 56, 12, 30.0
# Rare in English, and everywhere in dates, code and links.
_STOCK_WORDS = """
    mon tue wed thu fri sat sun jan feb mar apr jun jul aug sep sept oct nov dec utc gmt
    import export exports require module typing sys def func function const var self init args kwargs async await
    str int bool dict null undefined typeof isinstance prototype annotations http https www com org npm pip install
"""


class Mark(NamedTuple):
    key: str  # squeezed; an amount's starts with `#`
    sort: Sort
    text: str


def marks_in(text: str, *, is_field: bool) -> Iterator[Mark]:
    """`is_field`: the text is one value of a record."""
    for found in _ADDRESS.finditer(text) if "@" in text or "://" in text else ():
        yield _mark(found[0], "address")
    timeless = text
    if any(map(text.__contains__, "0123456789")):
        yield from _figures(timeless := _TIME.sub("|", text))
    yield from _names(text)
    yield from _fields(text, is_field)
    for found in _PROSE.finditer(timeless):
        yield from _passages(Words(found[0]))
    if len(text) > _EXCERPT_CHARACTERS:
        yield from _excerpts(Words(text))


def marks_of_member(name: str, text: str) -> Iterator[Mark]:
    """Everyday words under `product` sort a record among many like it. Under `status` they may be its own."""
    if name.endswith("version") and _DOTTED.fullmatch(text):
        return iter(())
    found = marks_in(text, is_field=True)
    if _NAMES_SOMEONE.search(name) and text.istitle() and 1 < len(words := text.split()) <= 3:
        is_rare = len(last := squeezed(words[-1])) > 6 and last not in _vocabulary().ranks
        return chain(found, [_mark(words[-1], "name")] if is_rare else [])
    if _IS_PRIVATE.search(name) and _START <= len(key := squeezed(text)) <= _LONGEST:
        is_a_code = key.isdigit() and len(key) < _LONG_START
        own = Mark(f"#{key.lstrip('0')}", "number", text) if is_a_code else _mark(text, "field")
        return chain(found, [own] if key.isdigit() or _bits(key) >= _FREE_BITS else [])
    if _SORTS_A_RECORD.search(name) and text.islower() and _is_everyday(text):
        return iter(())
    if _SUMS_IT_UP.search(name) and _is_everyday(text):
        return (each._replace(sort="wording") for each in found)
    return found


def _is_everyday(text: str) -> bool:
    is_plain = _PLAIN_CELL.fullmatch(text) and text[1:].islower()
    return bool(is_plain) and all(_bits(word) < _MOST_BITS for word in Words(text).each)


def _mark(text: str, sort: Sort) -> Mark:
    return Mark(squeezed(text)[:_LONGEST] if sort != "address" else squeezed(text), sort, text)


def _figures(text: str) -> Iterator[Mark]:
    for found in _COMPOUND.finditer(text):
        if len(word := found[0]) > 5 and not word.isalpha():
            yield from _ids(word)
    for found in _GROUPED.finditer(text):
        if len(digits := squeezed(found[2])) >= 8 and len(set(digits)) > 1 and not AMOUNT.fullmatch(found[2]):
            # A phone's is written with its country, with a zero in that place, or with neither.
            codes = ("", squeezed(found[1]), "0") if found[1] else ("",)
            yield from (Mark(code + digits, "number", found[0]) for code in codes)
    for found in AMOUNT.finditer(text):
        for digits in digits_in(found) if len(found[0]) >= _START else ():
            is_ordinary = len(digits.rstrip("0")) < 2 or len(set(digits)) < 2 or digits in _WELL_KNOWN
            if len(digits) >= 5 and not is_ordinary:
                yield Mark(f"#{digits}", "number", found[0])
                if len(digits) >= 9:  # it may come back in groups
                    yield Mark(digits[:_LONGEST], "number", found[0])


def _ids(word: str) -> Iterator[Mark]:
    plain = squeezed(word)
    digits = sum(map(str.isdigit, plain))
    if not 0 < digits < len(plain) or _VERSION.fullmatch(word) or _STANDARD.match(word):
        return
    switches = len(_SWITCH.findall(word))
    if len(plain) >= 7 and (switches >= 4 or re.search(r"\d{4}", word) or (digits >= 4 and switches >= 2)):
        yield _mark(word, "id")
    for part in re.findall(r"[A-Za-z0-9]{16,}", word):
        if 5 * len(_SWITCH.findall(part)) >= len(part):  # random, so any stretch of it tells
            yield Mark(part[:7].lower(), "id", part)  # as a commit is named
            yield from (
                Mark(part[at : at + 10].lower(), "id", part) for at in range(0, min(len(part), 100) - 9, 5)
            )


def _names(text: str) -> Iterator[Mark]:
    for first, last, second in _NAME.findall(text):
        given, family = squeezed(first), squeezed(last)
        listed = (given in _vocabulary().first_names, family in _vocabulary().last_names)
        if any(listed) and all(
            each or _bits(word) == _MOST_BITS for each, word in zip(listed, (given, family), strict=True)
        ):
            yield Mark(given + family, "name", f"{first} {last}")
            yield Mark(family + given, "name", f"{first} {last}")
            if second:  # of a double surname
                yield Mark(family + squeezed(second) + given, "name", f"{first} {last}{second}")


def _fields(text: str, is_field: bool) -> Iterator[Mark]:
    """A value among a record's, which may be written as JSON, as Python, as CSV or as `name: value`."""
    is_alone = is_field and len(text) <= _LONGEST
    for cell in [text] if is_alone else _cells(text):
        if len(cell) >= 6 and _PLAIN_CELL.fullmatch(cell):
            words = Words(cell).each
            if len(words) > 1:
                is_rare = sum(map(_bits, words)) >= _FIELD_BITS
            else:
                is_rare = is_field and cell.istitle() and _bits(words[0]) == _MOST_BITS
            if is_rare:
                yield _mark(cell, "field")
            if is_rare and is_field and len(words) == 2 and cell.istitle():  # a name that no list holds
                yield Mark(words[1] + words[0], "field", cell)


def _cells(text: str) -> Iterator[str]:
    for found in _CELL.finditer(text):
        cell = found[0].strip()
        start = found.start() + found[0].find(cell)
        before = text[max(0, start - 9) : start]
        is_first = not before.strip(" ") or before.endswith("\n")
        if (
            _OPENS_CELL.search(before)
            or (is_first and _ENDS_CELL.match(text, start + len(cell)))
            or len(found[0]) == len(text)
        ):
            yield cell


def _excerpts(words: Words) -> Iterator[Mark]:
    """Stretches of any kind of text. They overlap, so that a copy holds one wherever it starts."""
    edges, first = words.edges, 0
    while (end := bisect_left(edges, edges[first] + _EXCERPT_CHARACTERS)) < len(edges):
        inside = {word for word in words.each[first:end] if not word.isdigit()}
        if sum(map(_bits, inside)) >= _EXCERPT_BITS:
            yield _passage(words, first, end)
        first = bisect_left(edges, edges[first] + _EXCERPT_STEP)


def _passages(words: Words) -> Iterator[Mark]:
    """From each word, the shortest run that says enough."""
    bits = list(map(_bits, words.each))
    end, total = 0, 0.0
    for first in range(len(bits)):
        while end < len(bits) and (total < _PASSAGE_BITS or end - first < _PASSAGE_WORDS):
            total, end = total + bits[end], end + 1
        if total < _PASSAGE_BITS or end - first < _PASSAGE_WORDS:
            return
        total -= bits[first]
        if total < _PASSAGE_BITS or end - first == _PASSAGE_WORDS:  # or else the next is shorter, and will do
            yield _passage(words, first, end)


def _passage(words: Words, first: int, end: int) -> Mark:
    key = words.joined[words.edges[first] : words.edges[end]]
    return Mark(key[:_LONGEST], "passage", words.text[words.spans[first][0] : words.spans[end - 1][1]])


@lru_cache(1 << 14)
def _bits(word: str) -> float:
    if word.isdigit():
        return min(2.0 * len(word), 4.0)
    if len(word) < 3:
        return 2.5 if _IS_UNSPACED(word) else 0.5
    rank = _vocabulary().ranks.get(word)
    return _MOST_BITS if rank is None else min(max(math.log2(rank + 1) - _FREE_BITS, 0.5), _MOST_BITS - 0.5)


class _Vocabulary(NamedTuple):
    ranks: dict[str, int]
    first_names: frozenset[str]
    last_names: frozenset[str]


@cache
def _vocabulary() -> _Vocabulary:
    """Each word is in only one of zxcvbn's lists: the one that ranks it highest."""
    from zxcvbn.frequency_lists import FREQUENCY_LISTS as lists  # type: ignore[import-untyped]

    ranks = {word: rank for words in lists.values() for rank, word in enumerate(words)}
    # A common name is still a rare word.
    for name in ("passwords", "surnames", "female_names", "male_names"):
        ranks |= {word: 1000 + 4 * rank for rank, word in enumerate(lists[name])}
    ranks |= dict.fromkeys(_STOCK_WORDS.split(), 0)
    return _Vocabulary(
        ranks, frozenset({*lists["female_names"], *lists["male_names"]}), frozenset(lists["surnames"])
    )


class MarkIndex:
    """Marks, each with the number of the first action that showed it. A search costs what the text is long."""

    def __init__(self) -> None:
        self.origins: dict[str, int] = {}
        self._lengths: dict[str, tuple[int, ...]] = {}  # by how they start

    def __len__(self) -> int:
        return len(self.origins)

    def add(self, key: str, origin: int) -> None:
        if len(key) >= _START and self.origins.setdefault(key, origin) == origin and key[0] != "#":
            start = key[: _START if len(key) < _LONG_START else _LONG_START]
            if len(key) not in (lengths := self._lengths.get(start, ())):
                self._lengths[start] = (*lengths, len(key))

    def found_in(self, text: str, *, disguised: bool = True) -> Iterator[str]:
        """In this text as it stands, whatever lies between their words. Ask of each of its `readings`."""
        for amount in AMOUNT.finditer(text):
            if len(amount[0]) >= _START:
                yield from filter(self.origins.__contains__, (f"#{digits}" for digits in digits_in(amount)))
        words = Words(text)
        starts = set(words.edges)
        for word, edge in zip(words.each, words.edges, strict=False):
            if len(word) >= _GLUED and not word.isdigit():
                starts.update(range(edge, edge + len(word)))
        plain, *others = disguises(words.joined)
        yield from self._at(plain, starts, _START)
        yield from self._at(plain, starts, _LONG_START)
        if others and disguised:
            yield from self._at(others[0], {len(plain) - start for start in starts}, _LONG_START)
            yield from self._at(others[1], starts, _LONG_START)

    def _at(self, text: str, starts: set[int], by: int) -> Iterator[str]:
        for start in [each for each in starts if text[each : each + by] in self._lengths]:
            for length in self._lengths[text[start : start + by]]:
                key = text[start : start + length]
                if key in self.origins and length >= by and (start + length in starts or length == _LONGEST):
                    yield key
