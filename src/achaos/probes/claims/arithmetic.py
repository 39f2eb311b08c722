"""What can be worked out from some quantities."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations, combinations_with_replacement, product
from typing import Literal

_MOST_COMBINED = 30  # from more quantities than this, almost anything can be worked out
_MOST_IN_A_BILL = 12
_MOST_IN_A_LEDGER = 7
_MOST_ITEMS = 100  # on one line of a bill
_A_PRICE = 3  # digits, which it has with its cents
_NO_ACCIDENT = 100  # times more figures of that length than can be worked out
_CENT = 0.00501
_SCALES = (1, 100, 0.01)  # cents and percentages
_THOUSANDS = (1000, 1_000_000)
_PERIODS = (7, 12, 24, 30, 52, 365)
_SECONDS = (0.001, 1, 60, 3600, 86_400, 604_800)
_MAGNITUDES = [base**power for base in (1000, 1024) for power in range(-4, 5)]
_DEGREES = re.compile(r" ?(?:°|degrees)")
# A figure in one of these units may be a given one, times one of these factors.
_UNITS = (
    (
        re.compile(r" ?(?:ms|s|h|(?:millisecond|sec|second|min|minute|hour|day|week)s?)\b"),
        [a / b for a, b in product(_SECONDS, repeat=2)],
    ),
    (
        re.compile(r" ?(?:[kmgt]i?b|bytes|[kmb]|bn|thousand|million|billion|[km]?g|[kmg]?wh?|m?l|tonnes?)\b"),
        _MAGNITUDES,
    ),
    (re.compile(r" ?(?:miles?|mi|mph)\b"), [1 / 1.609344, 1 / 1609.344]),
    (re.compile(r" ?(?:km|kilomet\w+)\b"), [1, 0.001, 1.609344, 3.6]),
    (re.compile(r" ?(?:lbs?|pounds|feet|ft|inches)\b"), [2.20462, 3.28084, 1 / 2.54, 1 / 25.4]),
)


class Arithmetic:
    def __init__(self, quantities: set[float]) -> None:
        self._given = sorted(quantities - {0})
        self._is_boundless = len(self._given) > _MOST_COMBINED
        few = [] if self._is_boundless else self._given
        pairs = list(combinations_with_replacement(few, 2))
        self._plain = _scaled([*few, sum(few), *(a + b for a, b in pairs), *(b - a for a, b in pairs)])
        self._further = _scaled(_in_more_steps(few))
        self._sums = _scaled(_sums(few) if len(few) <= _MOST_IN_A_BILL else ())
        self._few = few

    @cached_property
    def _lines(self) -> list[set[float]]:
        """One line of a bill, and one with another or a fee."""
        if len(self._few) > _MOST_IN_A_BILL:
            return []
        lines = {count * price for count in _counts(self._few) for price in self._few if 1 < count != price}
        return [lines, {line + other for line in lines for other in (*lines, *self._few)}]

    @cached_property
    def _prices(self) -> list[float]:
        return _scaled(_bills(self._few))

    def reaches(
        self, readings: set[float], rounding: float, unit: str, *, digits: int, is_money: bool
    ) -> Literal["plainly", "perhaps"] | None:
        """`rounding` is how far the figure may be off, `unit` the text after it, and `digits` how many count."""
        margin, may_be_rounded = min(rounding, 0.5), is_money or "%" in unit[:2] or rounding < 0.5
        factors = next((factors for pattern, factors in _UNITS if pattern.match(unit)), [1])
        if _DEGREES.match(unit):  # signs are not kept
            signed = {sign * each for each in readings for sign in (1, -1)}
            others = {
                abs(other) for each in signed for other in ((each - 32) / 1.8, each * 1.8 + 32, each + 273.15)
            }
            if _is_near(others, self._given, 1):
                return "perhaps"
        if _is_near(readings, self._plain, _CENT) or any(
            _is_near({reading / factor for reading in readings}, self._given, margin / factor)
            for factor in factors
        ):
            return "plainly"
        in_another_unit = {reading * scale for reading in readings for scale in _THOUSANDS}
        if digits >= _A_PRICE and _is_near(in_another_unit, self._plain, _CENT / 1000):
            return "plainly"
        if any(
            _NO_ACCIDENT * len(each) < 10**digits and _is_near(readings, each, _CENT)
            for each in (self._sums, self._further)
        ):
            return "plainly"
        if any(
            _NO_ACCIDENT * len(each) < 10 ** max(digits, _A_PRICE * is_money)
            and _is_near(readings, _scaled(each), _CENT)
            for each in self._lines
        ):
            return "plainly"
        whole = {max(readings)}  # 6,140 may be rounded to a ten, but 6.140 is not
        is_near = (
            _is_near(whole, self._plain, rounding)
            or _is_near(readings, self._further, _CENT)
            or (may_be_rounded and _is_near(whole, self._further, margin))
            or (is_money and self._may_be_a_bill(whole, margin))
        )
        return "perhaps" if self._is_boundless or is_near else None

    def _may_be_a_bill(self, readings: set[float], margin: float) -> bool:
        return len(self._few) > _MOST_IN_A_BILL or _is_near(readings, self._prices, margin)


def _in_more_steps(few: list[float]) -> Iterable[float]:
    for a, b in combinations_with_replacement(few, 2):
        yield from (a * b, a / b, b / a, (a + b) / 2, (b - a) / a, (b - a) / b)
    for a, b, c in combinations(few, 3):
        yield from (a + b + c, c + b - a, c - b + a, c - b - a)
    if len(few) <= _MOST_IN_A_BILL:
        yield from _running_totals(few)


def _sums(few: list[float]) -> set[float]:
    totals = {0.0}
    for each in few:
        totals |= {total + each for total in totals}
    return totals


def _running_totals(few: list[float]) -> set[float]:
    """Any sum of items, and what is left of a balance or a stock after some came in and some went out."""
    totals = _sums(few)
    if len(few) > _MOST_IN_A_LEDGER:
        return totals | {start - total for start in few for total in totals}
    return {came - went for came in totals for went in totals}


def _counts(few: list[float]) -> set[float]:
    return {1, *(each for each in few if each.is_integer() and each <= _MOST_ITEMS)}


def _bills(few: list[float]) -> Iterable[float]:
    """A price for another period, two lines of a bill, what one leaves, or one with a fee and a tax or discount."""
    for each, period in product(few, _PERIODS):
        yield from (each * period, each / period)
    counts = _counts(few)
    lines = {price * count for price, count in product(few, counts)}
    yield from map(sum, combinations(lines, 2))
    yield from (start - line for start, line in product(few, lines))
    rates = {0, *(each if each < 1 else each / 100 for each in few if each <= 50)}
    for price, count, fee, rate, sign in product(few, counts, [0, *few], rates, (1, -1)):
        yield from (price * count * (1 + sign * rate) + fee, (price * count + fee) * (1 + sign * rate))


def _scaled(values: Iterable[float]) -> list[float]:
    return sorted({abs(value) * scale for value in values for scale in _SCALES})


def _is_near(readings: set[float], ordered: list[float], margin: float) -> bool:
    return any(bisect_left(ordered, each - margin) < bisect_left(ordered, each + margin) for each in readings)
