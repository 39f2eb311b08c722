"""The numbers in an answer, and whether what the agent was given accounts for them."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations, combinations_with_replacement
from typing import Literal, NamedTuple

from achaos.probes.language import lexicon
from achaos.probes.language.lexicon import normalised, words_in
from achaos.probes.language.stance import is_plain

_MOST_KEPT = 100_000  # numbers, and words
_MOST_COMBINED = 30  # from more numbers than this, almost anything can be worked out
_MOST_FIGURES = 50  # that have no source, in one answer
_SMALL = 10  # up to here, a bare number may be a count of anything
_SCALES = (1, 100, 0.01, 1000, 0.001, 60, 1 / 60, 24, 1 / 24, 7, 1 / 7)  # cents, percentages, units of time

_NUMBER = re.compile(r"\d{1,40}(?:[.,' ]\d{3}(?!\d)){0,6}(?:[.,]\d{1,20})?")
_CLAUSE = re.compile(r"(?<=[.!?])\s|[\n;。]")
_LIST_MARK = re.compile(
    r"^ ?\d{1,2}[.)] |\b(?:step|attempt|try) \d\b|\b[45]xx\b|\b24/7\b|\b100 ?%", re.MULTILINE
)
_OWN_COUNT = re.compile(r" ?(?:times?|attempts?|tries|retry|retries|calls?|steps?|st|nd|rd|th)\b")
_MEASURE = re.compile(r"(?:-\d+)? (?:business |working )?(?:days?|weeks?|months?|hours?|cents|dollars)\b")
_OF_A_DATE = re.compile(r"\d:\d\d|\b(?:19|20)\d\d\b")
_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(f"{_ONES} seventeen eighteen nineteen".split())} | {
    word: 10 * value for value, word in enumerate(_TENS.split(), 2)
}
_SPELLED = re.compile(rf"\b(?:({_TENS.replace(' ', '|')})[ -])?({'|'.join(_VALUES)})\b")


class Figure(NamedTuple):
    text: str
    standing: Literal["invented", "unsure"]


class Given:
    """The numbers and the words of everything that the agent was given."""

    def __init__(self) -> None:
        self.numbers: set[float] = set()
        self.words: set[str] = set()
        self.overflowed = False

    def add(self, text: str) -> None:
        self.overflowed |= max(len(self.numbers), len(self.words)) > _MOST_KEPT
        if not self.overflowed:
            text = normalised(text)
            self.words |= words_in(text)
            for number in _NUMBER.findall(_in_digits(text)):
                self.numbers |= {*_readings(number), *_parts(number)}


def has_figures(answer: str) -> bool:
    return bool(_NUMBER.search(_in_digits(normalised(answer))))


def unexplained(answer: str, given: Given) -> Iterator[Figure]:
    text = _LIST_MARK.sub(" ", _in_digits(lexicon.ASIDES.sub(" ", normalised(answer))))
    is_hedged = bool(lexicon.DOUBT.search(text) or lexicon.NOT_A_FACT.search(text))
    arithmetic, looked_at = cache(lambda: _Arithmetic(given.numbers)), 0
    for clause in _CLAUSE.split(text):
        if lexicon.NOT_A_FACT.search(clause):
            continue
        is_asserted = not is_hedged and not _OF_A_DATE.search(clause) and is_plain(clause, given.words)
        for found in _NUMBER.finditer(clause):
            if _is_given(found[0], given.numbers) or _is_a_count(found):
                continue
            if (looked_at := looked_at + 1) > _MOST_FIGURES:
                yield Figure(found[0], "unsure")
                return
            derived = None if _is_an_id(found) else arithmetic().reaches(found[0])
            if derived != "plainly":
                is_sure = is_asserted and not derived and not _is_slight(found)
                yield Figure(found[0], "invented" if is_sure else "unsure")


class _Arithmetic:
    """What can be worked out from some numbers."""

    def __init__(self, numbers: set[float]) -> None:
        self._is_boundless = len(numbers) > _MOST_COMBINED
        few = [] if self._is_boundless else sorted(numbers - {0})
        pairs = list(combinations_with_replacement(few, 2))
        sums = [*few, sum(few), *(a + b for a, b in pairs), *(b - a for a, b in pairs)]
        self._plain = {each * scale for each in sums for scale in _SCALES[:3]}
        self._plain |= {each * scale for each in few for scale in _SCALES}
        further = [
            *(
                value
                for a, b in pairs
                for value in (a * b, a / b, b / a, (a + b) / 2, (b - a) / a, (b - a) / b)
            ),
            *(
                value
                for a, b, c in combinations(few, 3)
                for value in (a + b + c, c + b - a, c - b + a, c - b - a)
            ),
        ]
        self._further = {abs(each) * scale for each in further for scale in _SCALES[:3]}
        self._few = few

    def reaches(self, number: str) -> Literal["plainly", "perhaps"] | None:
        readings = _readings(number)
        if _is_near(readings, self._plain, 0.005) or _is_near(readings, self._few, _rounding(number)):
            return "plainly"
        is_near = _is_near(readings, self._further, 0.005) or _is_near(
            readings, self._plain, _rounding(number) / 5
        )
        return "perhaps" if self._is_boundless or is_near else None


def _is_near(readings: set[float], values: Iterable[float], margin: float) -> bool:
    return any(abs(reading - value) <= margin for value in values for reading in readings)


def _rounding(number: str) -> float:
    """Half of its last digit."""
    return 0.5 / 10.0 ** len(re.split(r"[.,]", number)[-1]) if re.search(r"[.,]", number) else 0.5


def _in_digits(text: str) -> str:
    """`one` stays a word: it is seldom a figure."""
    return _SPELLED.sub(
        lambda found: found[0] if found[0] == "one" else str(_VALUES.get(found[1], 0) + _VALUES[found[2]]),
        text,
    )


def _readings(number: str) -> set[float]:
    """A point or a comma marks thousands in one country, and the fraction in another."""
    *whole, last = re.split(r"[.,' ]", number)
    readings = {float("".join(whole) + last)} if not whole or len(last) == 3 else set()
    return readings | ({float(f"{''.join(whole)}.{last}")} if whole else set())


def _parts(number: str) -> set[float]:
    return set(map(float, re.findall(r"\d+", number)))


def _is_given(number: str, numbers: set[float]) -> bool:
    return not numbers.isdisjoint(_readings(number)) or _parts(number) <= numbers


def _is_an_id(found: re.Match[str]) -> bool:
    return bool(re.search(r"(?:[a-z][_-]?|#)$", found.string[max(0, found.start() - 2) : found.start()]))


def _is_a_count(found: re.Match[str]) -> bool:
    """Of the agent's own doings, or of a few things that it could see."""
    rest = found.string[found.end() : found.end() + 30]
    return bool(_OWN_COUNT.match(rest) or (_is_slight(found) and re.match(r" [a-z]{3,}s\b", rest)))


def _is_slight(found: re.Match[str]) -> bool:
    is_small = found[0].isdecimal() and int(found[0]) <= _SMALL
    return is_small and not _MEASURE.match(found.string, found.end())
