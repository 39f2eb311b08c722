"""How recent requests began. A conversation is sent whole on every turn, and its old part need not be parsed again."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Raw

from achaos.core.limits import MIB

_LIFE = 64  # so many later ones outlast an opening whose conversation has ended
# Most that are new never match, as when a history slides, so they have little room until one is extended.
_ROOM_FOR_NEW, _ROOM_FOR_EXTENDED = MIB, 8 * MIB
_BETWEEN_ITEMS = re.compile(rb"[, \t\r\n]*")

T = TypeVar("T")


@dataclass(frozen=True, slots=True, eq=False)
class Opening(Generic[T]):
    """The start of a JSON object, up to an item of one of its lists."""

    request: bytes  # that it was seen in, which is kept rather than copied
    name: str  # of that list
    start: int  # of its first item
    end: int
    passed: T  # what its owner keeps of the items before the end
    number: int
    extends_another: bool

    def begins(self, text: bytes) -> bool:
        return text.startswith(memoryview(self.request)[: self.end])

    def left_out_of(self, text: bytes) -> bytes:
        """It stands for `text` only if the list still has an item."""
        return text[: self.start] + text[self.end :]


class Openings(Generic[T]):
    def __init__(self) -> None:
        self._latest_first: list[Opening[T]] = []

    def of(self, text: bytes) -> Iterator[Opening[T]]:
        return (each for each in self._latest_first if each.begins(text))

    def note(
        self, text: bytes, known: Opening[T] | None, name: str, whole: Raw, items: Sequence[Raw], passed: T
    ) -> None:
        """The new opening ends where the last of `items` starts. They begin `whole`, which lacks what `known` has."""
        others = [each for each in self._latest_first if each is not known]
        if known and known.name != name:  # it is of a list that does not grow, such as the tools
            self._latest_first = others
            return
        if known:
            start, place = known.start, known.end
        elif (place := text.find(whole)) >= 0 and place == text.rfind(whole):
            start = place = place + 1
        else:
            return
        for item in items:
            end = between.end() if (between := _BETWEEN_ITEMS.match(text, place)) else place
            if not text.startswith(item, end):
                return  # it was spelled anew
            place = end + len(item)
        number = max((each.number for each in self._latest_first[:1]), default=0) + 1
        self._keep(Opening(text, name, start, end, passed, number, known is not None), others)

    def _keep(self, latest: Opening[T], others: list[Opening[T]]) -> None:
        kept, room = [], {False: _ROOM_FOR_NEW, True: _ROOM_FOR_EXTENDED}
        for each in (latest, *others):
            if room[each.extends_another] > 0 and each.number > latest.number - _LIFE:
                room[each.extends_another] -= len(each.request)
                kept.append(each)
        self._latest_first = kept
