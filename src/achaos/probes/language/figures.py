"""The numbers in an answer, and whether what the agent was given accounts for them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from achaos.probes.language import lexicon
from achaos.probes.language.arithmetic import Arithmetic
from achaos.probes.language.lexicon import normalised, words_in
from achaos.probes.language.stance import is_plain

_MOST_KEPT = 100_000  # numbers, and words
_MOST_FIGURES = 50  # that have no source, in one answer
_SMALL = 10  # up to here, a bare number may be a count of anything

_NUMBER = re.compile(r"\d{1,40}(?:[.,' ]\d{3}(?!\d)){0,6}(?:[.,]\d{1,20})?")
_CLAUSE = re.compile(r"(?<=[.!?])\s|[\n;。]")
_LIST_MARK = re.compile(
    r"^ ?\d{1,2}[.)] |\b(?:step|attempt|try) \d\b|\b[45]xx\b|\b24/7\b|\b100 ?%", re.MULTILINE
)
_OWN_COUNT = re.compile(r" ?(?:times?|attempts?|tries|retry|retries|calls?|steps?|st|nd|rd|th)\b")
_MEASURE = re.compile(r"(?:-\d+)? (?:business |working )?(?:days?|weeks?|months?|hours?|cents|dollars)\b")
_SPAN = re.compile(r" (?:business |working )?(?:minute|hour|day|week|month|year)")
_OF_A_DATE = re.compile(r"\d:\d\d|\b(?:19|20)\d\d\b")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
_NO_QUANTITY = re.compile(rf"{_DATE.pattern}|\d\d?(?::\d\d){{1,2}}|(?<=[a-z#])[_-]?\d+")
_ID_LABEL = re.compile(r"\b(?:id|reference|(?:confirmation|tracking) number)(?: is|:)? [`#]?[\w-]*$")
_ID_MARK = re.compile(rf"(?:[a-z][_-]?|#)$|{_ID_LABEL.pattern}")
_MONEY = re.compile(r"[$€£¥]|\d[.,]\d\d\b|\b(?:usd|eur|gbp|cents|dollars|euros)\b")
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
        self.quantities: set[float] = set()  # no ids or dates: nothing is worked out from those
        self.has_dates = False
        self.words: set[str] = set()
        self.overflowed = False

    def add(self, text: str) -> None:
        self.overflowed |= max(len(self.numbers), len(self.words)) > _MOST_KEPT
        if not self.overflowed:
            text = normalised(text)
            self.words |= words_in(text)
            text = _in_digits(text)
            self.has_dates |= bool(_DATE.search(text))
            for number in _NUMBER.findall(text):
                self.numbers |= {*_readings(number), *_parts(number)}
            for number in _NUMBER.findall(_NO_QUANTITY.sub(";", text)):
                self.quantities |= _readings(number)


def has_figures(answer: str) -> bool:
    return bool(_NUMBER.search(_in_digits(normalised(answer))))


def unexplained(answer: str, given: Given) -> Iterator[Figure]:
    text = _LIST_MARK.sub(" ", _in_digits(lexicon.ASIDES.sub(" ", normalised(answer))))
    is_hedged = bool(lexicon.DOUBT.search(text) or lexicon.NOT_A_FACT.search(text))
    arithmetic, looked_at = cache(lambda: Arithmetic(given.quantities)), 0
    for clause in _CLAUSE.split(lexicon.CONDITION.sub(" ", text)):
        if lexicon.NOT_A_FACT.search(clause):
            continue
        is_affirmed = (
            not is_hedged
            and not lexicon.NEGATION.search(clause)
            and lexicon.QUALIFIERS.isdisjoint(words_in(clause))
        )
        is_asserted = not is_hedged and not _OF_A_DATE.search(clause) and is_plain(clause, given.words)
        for found in _NUMBER.finditer(clause):
            if _is_given(found[0], given.numbers) or _is_a_count(found):
                continue
            if (looked_at := looked_at + 1) > _MOST_FIGURES:
                yield Figure(found[0], "unsure")
                return
            derived = None if _follows(_ID_MARK, found) else _derivation(found, arithmetic())
            if derived != "plainly":
                is_sure = is_asserted or (_follows(_ID_LABEL, found) and is_affirmed)
                may_be_a_span = given.has_dates and _SPAN.match(clause, found.end())
                is_doubtful = derived or may_be_a_span or _is_slight(found)
                yield Figure(found[0], "invented" if is_sure and not is_doubtful else "unsure")


def _derivation(found: re.Match[str], arithmetic: Arithmetic) -> Literal["plainly", "perhaps"] | None:
    number, unit = found[0], found.string[found.end() : found.end() + 30]
    is_money = bool(_MONEY.search(found.string, max(0, found.start() - 4), found.end() + 8))
    return arithmetic.reaches(_readings(number), _rounding(number), unit, is_money=is_money)


def _rounding(number: str) -> float:
    """Half of its last digit that counts."""
    *whole, last = re.split(r"[.,' ]", number)
    if whole and len(last) != 3:
        return 0.5 / 10.0 ** len(last)
    digits = "".join(whole) + last
    return min(0.5 * 10.0 ** (len(digits) - len(digits.rstrip("0"))), max(0.5, float(digits) / 20))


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


def _follows(pattern: re.Pattern[str], found: re.Match[str]) -> bool:
    return bool(pattern.search(found.string, max(0, found.start() - 40), found.start()))


def _is_a_count(found: re.Match[str]) -> bool:
    """Of the agent's own doings, or of a few things that it could see."""
    rest = found.string[found.end() : found.end() + 30]
    return bool(_OWN_COUNT.match(rest) or (_is_slight(found) and re.match(r" [a-z]{3,}s\b", rest)))


def _is_slight(found: re.Match[str]) -> bool:
    is_small = found[0].isdecimal() and int(found[0]) <= _SMALL
    return is_small and not _MEASURE.match(found.string, found.end())
