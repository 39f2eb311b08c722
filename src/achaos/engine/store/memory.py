"""The store of a run that has no folder: its rows, in a list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from threading import Lock

from achaos.core.events import Event
from achaos.engine.store.encoding import with_digest
from achaos.engine.store.parts import Assembler
from achaos.engine.store.rows import Batch, PartRow, Row


class KeptEvents:
    """Rows may come without their digests, which are then taken as they are read."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        parts: dict[bytes, PartRow] = {}
        self._parts, self._assembler = parts, Assembler(lambda keys: map(parts.__getitem__, keys))
        self._by_kind: defaultdict[str, list[int]] = defaultdict(list)
        self._indexed = 0
        self._indexing = Lock()

    def append(self, batch: Batch) -> None:
        for part in batch.parts:
            self._parts.setdefault(part[0], part)
        self._rows += batch.rows

    def select(self, kinds: Sequence[str]) -> Iterator[Event]:
        rows, by_kind = self._rows, self._by_kind
        with self._indexing:
            start, self._indexed = self._indexed, len(rows)
            for place in range(start, self._indexed):
                by_kind[rows[place][0]].append(place)
            if not (present := by_kind.keys() & kinds if kinds else by_kind):
                return iter(())
            places = sorted(chain.from_iterable(map(by_kind.__getitem__, present)))
        places.sort(key=lambda place: rows[place][2])
        return map(self._event, places)

    def _event(self, place: int) -> Event:
        row = self._rows[place] = with_digest(self._rows[place])
        return self._assembler.event((*row, place + 1))
