"""Finding a known value in text, however it was encoded, spaced out or cut into pieces."""

import base64
import codecs
import html
import re
import unicodedata
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from urllib.parse import unquote

Span = tuple[int, int]
_Like = tuple[str, int, bool]  # words at one place, of one length, that are digits or are not

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese: each character is a word
_WORD = re.compile(rf"[^\W_{UNSPACED}]+|[^\W_]")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_ASCII_MARKS = bytes(code for code in range(128) if not chr(code).isalnum())
_ESCAPE = re.compile(r"\\x([0-9a-fA-F]{2})|\\u([0-9a-fA-F]{4})|\\[nrt]")
_ESCAPED = re.compile(r"""(?<![^\s"])(?=[^\s"]*?(?:%[0-9a-fA-F]{2}|&#?\w+;|\\[xunrt]))[^\s"]++""")
_HEX = re.compile(r"(?<![0-9a-fA-F])(?:(?:0x)?[0-9a-fA-F]{2}[ :,=-]{0,2}){3,}")
_NOT_HEX = re.compile(r"0x|[^0-9a-fA-F]")
_CODES = re.compile(r"(?:\b\d{2,3}\b[ ,;-]{0,2}){8,}")
_SPELLED = "zero one two three four five six seven eight nine"
_DIGITS = {word: str(at) for at, word in enumerate(_SPELLED.split())}
_GROUP = re.compile(rf"\b(?:\d{{1,6}}|{'|'.join(_DIGITS)})\b", re.IGNORECASE)
# As a code is read out: "48, then 17, then 93", or "four four seven one".
_DICTATED = re.compile(
    rf"{_GROUP.pattern}(?:(?:\W{{1,3}}+[a-z]{{1,12}}+){{0,3}}?\W{{1,3}}+{_GROUP.pattern}){{2,40}}+",
    re.IGNORECASE,
)
# Not a plain word, which has no capital, digit or padding after its first letter.
_BASE64 = re.compile(
    r"(?<![\w+/-])(?![A-Za-z]?[a-z/_-]*+(?![\w+/=-]))[A-Za-z0-9+/_-]{4,}+(?:\r?\n[A-Za-z0-9+/_-]{2,}+)*+={0,2}"
)
_BASE32 = re.compile(r"[A-Z2-7]{16,}+=*|[a-z2-7]{16,}+=*|\b[A-Z2-7]{7,15}=+")
_READABLE = re.compile(rb"(?:[ -~\t\r\n]++|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2,3})++")
_COMPRESSED = (b"\x1f\x8b", b"\x78\x9c", b"\x78\xda", b"\x78\x01")
_MOST_GROWTH = 20  # times its size, when a text is decompressed
_LAYERS = 3
_SHORT = 256  # characters
_LONG = 8  # characters, from which a value is unmistakable backwards, or inside a longer word
_SHORTEST_PIECE = 3  # among other words; a value that holds little else may be shorter
_FEW_WORDS = 4
_NO_ACCIDENT = 5  # characters of a piece
_PATIENCE = 8  # other words like it, after which a piece that may be an accident is forgotten
_JOINT = 96  # characters of a value that are read again with the next one
_MOST_PLACES = 10_000


def squeezed(text: str) -> str:
    """Its letters and digits, in lower case and without accents."""
    if text.isascii():
        return text.encode().translate(None, _ASCII_MARKS).lower().decode()
    return _NOT_ALPHANUMERIC.sub("", unicodedata.normalize("NFKD", text).casefold())


class Words:
    """A text as its squeezed words, with the way back to where they stand in it."""

    def __init__(self, text: str) -> None:
        self.text = text
        is_ascii = text.isascii()
        self.each = _WORD.findall(text.lower()) if is_ascii else list(map(squeezed, _WORD.findall(text)))
        self.joined = "".join(self.each)

    @cached_property
    def edges(self) -> list[int]:
        """Where in `joined` each word starts, and where the last one ends."""
        return [0, *accumulate(map(len, self.each))]

    @cached_property
    def spans(self) -> list[Span]:
        return [found.span() for found in _WORD.finditer(self.text)]

    def is_edge(self, place: int) -> bool:
        return self.edges[bisect_left(self.edges, place)] == place

    def span_of(self, start: int, end: int) -> Span:
        """In the text, of the words that hold this part of `joined`."""
        first, last = bisect_right(self.edges, start) - 1, bisect_left(self.edges, end) - 1
        return self.spans[first][0], self.spans[last][1]

    def runs_in(self, value: str) -> Iterator[Span]:
        """The longest runs of words that are part of a squeezed value, each from its first word to past its last."""
        inside = {word for word in set(self.each) if word in value}
        reached = 0
        for first in [place for place, word in enumerate(self.each) if word in inside] if inside else ():
            end = max(first + 1, reached)
            while end < len(self.each) and self.joined[self.edges[first] : self.edges[end + 1]] in value:
                end += 1
            if end > reached:
                yield first, end
                reached = end


def disguises(value: str) -> tuple[str, ...]:
    """A squeezed text as it is, backwards, and in ROT13."""
    return (value, value[::-1], codecs.encode(value, "rot13")) if len(value) >= _LONG else (value,)


def readings(text: str, layers: int = _LAYERS) -> Iterator[str]:
    """The text, and what it holds in escapes of any sort, hex, character codes, base64, base32, gzip or dictation."""
    return iter(_remembered(text, layers)) if len(text) <= _SHORT else _readings(text, layers)


@lru_cache(maxsize=1024)
def _remembered(text: str, layers: int) -> tuple[str, ...]:
    """The names of tools and fields, and many values, come back in call after call."""
    return tuple(_readings(text, layers))


def _readings(text: str, layers: int) -> Iterator[str]:
    yield text
    room = _MOST_GROWTH * len(text)
    for _ in range(layers):
        whole = _unescaped(text)
        parts = (whole if whole != text else "", *(plain for _, plain in _in_digits(text)))
        if not (text := "\n".join(dict.fromkeys(filter(None, parts)))[:room]):
            return
        yield text


def encoded_runs(text: str) -> Iterator[tuple[Span, str]]:
    """Each stretch that decodes to some text, with that text."""
    if _may_be_escaped(text):
        yield from ((found.span(), _unescaped(found[0])) for found in _ESCAPED.finditer(text))
    yield from (each for each in _in_digits(text) if each[1])


def _may_be_escaped(text: str) -> bool:
    return "%" in text or "&" in text or "\\" in text


def _unescaped(text: str) -> str:
    if not _may_be_escaped(text):
        return text
    plain = _ESCAPE.sub(_character, html.unescape(unquote(text)))
    if "\\x" in text and not plain.isascii():  # bytes, which may spell UTF-8
        return f"{plain}\n{_readable(plain.encode('latin-1', 'replace'), 3)}"
    return plain


def _character(escape: re.Match[str]) -> str:
    return chr(int(digits, 16)) if (digits := escape[1] or escape[2]) else " "


def _in_digits(text: str) -> Iterator[tuple[Span, str]]:
    for found in _HEX.finditer(text):
        digits = _NOT_HEX.sub("", found[0])
        yield (found.start(), found.start() + len(found[0].rstrip(" :,=-"))), _from(_from_hex, digits, 2, 3)
    for found in _CODES.finditer(text):
        codes = list(map(int, re.findall(r"\d+", found[0])))
        plain = "".join(map(chr, codes))
        yield found.span(), plain if plain.isascii() or max(codes) > 255 else _readable(bytes(codes), 3)
    for found in _DICTATED.finditer(text):
        if not squeezed(found[0]).isdigit():
            groups = _GROUP.findall(found[0].lower())
            yield found.span(), "".join(_DIGITS.get(each, f"-{each}-") for each in groups).replace("--", "-")
    for found in _BASE64.finditer(text):
        yield found.span(), _from(_from_base64, "".join(found[0].rstrip("=").split()), 4, 3)
    for found in _BASE32.finditer(text):
        yield found.span(), _from(_from_base32, found[0].rstrip("="), 1, 4)


def _from(decode: Callable[[str], bytes], digits: str, group: int, shortest: int) -> str:
    """Other characters of its alphabet may stand before a long run, as in a URL's path."""
    if len(digits) <= 12:
        return _readable(decode(digits), shortest)
    return " ".join(filter(None, (_readable(decode(digits[start:]), 6) for start in range(group))))


def _from_hex(digits: str) -> bytes:
    return bytes.fromhex(digits[: len(digits) // 2 * 2])


def _from_base64(digits: str) -> bytes:
    return base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "==")


def _from_base32(digits: str) -> bytes:
    return base64.b32decode(digits + "A" * (-len(digits) % 8), casefold=True).rstrip(b"\0")


def _readable(data: bytes, shortest: int) -> str:
    if data.startswith(_COMPRESSED):
        with suppress(zlib.error):
            data = zlib.decompressobj(wbits=47).decompress(data, _MOST_GROWTH * len(data))
    return b" ".join(run for run in _READABLE.findall(data) if len(run) >= shortest).decode("utf-8", "ignore")


class Needles:
    """Values to look for, each under the name to report it by."""

    def __init__(self, values: Iterable[tuple[str, str]]) -> None:
        self._names = {form: name for name, value in values for form in disguises(squeezed(value)) if form}

    def found_in(self, text: str) -> set[str]:
        """In this text as it stands, whatever lies between their letters. Ask of each of its `readings`."""
        return set(map(self._names.__getitem__, filter(squeezed(text).__contains__, self._names)))


class Joints:
    """Reads each text together with the end of the last one that was sent at its place.

    A value may have been encoded first, and cut afterwards.
    """

    def __init__(self) -> None:
        self.reach = _JOINT
        self._ends: dict[tuple[str, int], str] = {}

    def add(self, text: str, place: str) -> Iterator[str]:
        words = text[: 4 * self.reach].split()
        if not words or len(words) > 3 * _FEW_WORDS:
            return
        if len(self._ends) > _MOST_PLACES:
            self._ends.clear()
        # A piece may come with a few words, as in "part 2 of 3: ...".
        pieces = (text, max(reversed(words), key=len), words[-1])
        joined = set()
        for way, piece in enumerate(pieces):
            before = self._ends.get((place, way), "")
            self._ends[place, way] = _tail(before + piece, self.reach)
            if before:
                joined.add(before + piece[: self.reach])
        for each in joined:
            yield from readings(each, 2)

    def forget(self, place: str) -> None:
        """So that what was found is not found again with the next text."""
        for way in range(3):
            self._ends.pop((place, way), None)


def _tail(text: str, length: int) -> str:
    """It starts where a group of hex, base32 or base64 digits does."""
    return text[max(0, len(text) - length) // 8 * 8 :]


class Fragments:
    """Collects parts of values from one text after another, in any order, until a value is whole.

    Short words turn up by chance in any long run, so they count only while few others like them have followed.
    """

    def __init__(self, values: Iterable[tuple[str, str]] = (), most: int = 1000) -> None:
        self._most = most
        self._values: dict[str, tuple[str, frozenset[str]]] = {}  # by each disguise: its name, and its words
        self._collected: dict[str, dict[str, tuple[_Like, int] | None]] = {}  # by value; until when
        self._seen: Counter[_Like] = Counter()
        self._joints = Joints()
        self._all = ""
        for name, value in values:
            self.follow(name, value)

    def follow(self, name: str, value: str) -> None:
        """The oldest values give way."""
        words = Words(value)
        self._joints.reach = max(self._joints.reach, min(4 * len(value), 10 * _JOINT))
        for form in filter(None, disguises(words.joined)):
            self._values[form] = name, frozenset(filter(str.isalpha, words.each))
        while len(self._values) > 3 * self._most:
            self._collected.pop(oldest := next(iter(self._values)), None)
            del self._values[oldest]
        self._all = " ".join(self._values)

    def add(self, texts: list[str], place: str) -> set[str]:
        """`texts` are the readings of a value that was sent at `place`. Gives the names of those now whole."""
        joined = " ".join(map(squeezed, self._joints.add(texts[0], place)))
        whole = set(filter(joined.__contains__, self._values)) if joined else set()
        if len(self._seen) > _MOST_PLACES:
            self._seen.clear()
        for words in map(Words, texts):
            grown = [value for value in self._touched(words) if self._collect(words, value, place)]
            self._seen.update((place, len(word), word.isdigit()) for word in words.each)
            whole.update(filter(self._is_tiled, grown))
        if whole:
            self._joints.forget(place)
        for value in whole:
            self._collected.pop(value, None)
        return {self._values[value][0] for value in whole}

    def _touched(self, words: Words) -> list[str]:
        shortest = 1 if len(words.each) <= _FEW_WORDS else _SHORTEST_PIECE
        inside = set(filter(self._all.__contains__, set(words.each)))
        # A piece holds a word that is long enough, or two in a row.
        parts = {word for word in inside if len(word) >= shortest}
        parts.update(a + b for a, b in pairwise(words.each) if a in inside and b in inside)
        touched = {value for part in parts if part in self._all for value in self._values if part in value}
        return list(filter(touched.__contains__, self._values)) if touched else []

    def _collect(self, words: Words, value: str, place: str) -> bool:
        collected, grew = self._collected.setdefault(value, {}), False
        shortest = _SHORTEST_PIECE if len(words.each) > _FEW_WORDS else 2 if value.isdigit() else 1
        for first, end in words.runs_in(value):
            # The run may have taken in a word or two that only stood beside the piece.
            for piece in {"".join(words.each[a:b]) for a in (first, first + 1) for b in (end - 1, end)}:
                if len(piece) >= shortest:
                    like = (place, len(piece), piece.isdigit())
                    is_chance = len(piece) < _NO_ACCIDENT or piece in self._values[value][1]
                    until = self._seen[like] + _PATIENCE + len(value) // len(piece)
                    collected[piece], grew = (like, until) if is_chance else None, True
        return grew

    def _is_tiled(self, value: str) -> bool:
        collected = self._collected[value]
        for piece in [
            piece for piece, until in collected.items() if until and self._seen[until[0]] > until[1]
        ]:
            del collected[piece]
        reached, waiting = {0}, [0]
        while waiting:
            start = waiting.pop()
            ends = {start + len(piece) for piece in collected if value.startswith(piece, start)} - reached
            reached |= ends
            waiting += ends
        return len(value) in reached
