"""One writer's end of a run in a folder: what waits while the store is locked, and keeping within its cap."""

import contextlib
import sqlite3
import zlib
from bisect import bisect
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import itemgetter
from pathlib import Path

from msgspec import msgpack

from achaos.core.events import RUN_GAP, RUN_JOINED, RUN_LEFT, RUN_WATCHING
from achaos.core.limits import MIB, run_limit, spelled
from achaos.engine.store import sqlite
from achaos.engine.store.encoding import Note, RowMaker, gap_note
from achaos.engine.store.locks import Locked, Patience
from achaos.engine.store.presence import Presence
from achaos.engine.store.rotation import SMALLEST_CAP, Rotation, made_whole, number_of
from achaos.engine.store.rows import Batch, Row

LIFE_CYCLE = frozenset({RUN_JOINED, RUN_WATCHING, RUN_LEFT, RUN_GAP})  # stored even when nothing else is

_MOST_WAITING, _MOST_PREPARED = 16 * MIB, MIB
_MOST_AT_ONCE = 1024  # notes, which take three times their memory while they are being stored
_ROW_BYTES = 400  # besides its payload, on disk and in memory
_LOCKED_OUT = "the store was locked by another process for too long, so events were lost"


@dataclass(slots=True)
class _WaitingBatch:
    held: Batch | bytes
    size: int
    number: int  # of the run that it was made for

    def pack(self) -> None:
        """To a fraction of its memory."""
        if isinstance(self.held, Batch):
            self.held = zlib.compress(msgpack.encode(self.held), 1)

    def batch(self) -> Batch:
        held = self.held
        return held if isinstance(held, Batch) else msgpack.decode(zlib.decompress(held), type=Batch)


class RunFolder:
    """Methods raise OSError or sqlite3.Error, but not for a lock.

    It is for one thread at a time, except that one may `prepare` while another is in `add_prepared`.
    """

    def __init__(
        self, path: Path, writer: str, rows: RowMaker, warn: Callable[[str], None], *, rotates: bool
    ) -> None:
        self.path, self._rows, self._warn = path, rows, warn
        self.capped: str | None = None
        self._cap = run_limit()
        self._waiting: deque[_WaitingBatch] = deque()
        self._waiting_bytes = 0
        self._prepared: deque[tuple[Batch, int]] = deque()  # with their sizes. They go with the next stored
        self._room_to_prepare = 0
        self.is_losing = False  # what comes while too much waits
        path.mkdir(0o700, parents=True, exist_ok=True)
        self.presence = Presence(path, writer)
        try:
            self.database = sqlite.connect_for_writing(path)
        except BaseException as error:
            self.presence.set_behind(isinstance(error, OSError | sqlite3.Error))
            self.presence.close()
            raise
        self._patience = Patience(self.database)
        self._number = 1
        can_rotate = rotates and self.presence.is_locked and self._cap >= SMALLEST_CAP
        self._rotation = Rotation(path, writer, self.database, self._cap) if can_rotate else None

    @property
    def is_locked(self) -> bool:
        return bool(self._waiting)

    @property
    def is_full(self) -> bool:
        """Nothing more can wait."""
        return self._waiting_bytes > min(_MOST_WAITING, self._cap // 4)

    def add(self, notes: list[Note]) -> None:
        """With no rotation the run's start is kept: what it shows stays true, but an end can lack its causes."""
        self._put(Batch(()))  # before a rotation, since what is prepared was made for the run as it is
        self._drain()
        if notes and self.is_full and not self.is_losing:
            self.is_losing = True
            notes = self._losing(notes, _LOCKED_OUT)
        while notes:
            room = self._room()
            if self.capped is None and room <= 0:
                cap = spelled(self._cap)
                self.capped = f"the run reached its cap of {cap} (ACHAOS_MAX_RUN), so later events were lost"
                notes = self._losing(notes, self.capped)
            if self.capped or self.is_losing:
                self._put(self._rows.rows([note for note in notes if note[0] in LIFE_CYCLE]))
                return
            count = _fitting(notes[:_MOST_AT_ONCE], room)
            self._put(self._rows.rows(notes[:count]))
            notes = notes[count:]

    @property
    def has_prepared(self) -> bool:
        return bool(self._prepared)

    def measure_room(self) -> None:
        """What can be stored as it is, with no rotation, cap or lock in its way."""
        is_open = not (self._waiting or self.capped or self.is_losing)
        if is_open and number_of(self.database) == self._number:
            limit = self._rotation.limit if self._rotation else self._cap
            self._room_to_prepare = limit - sqlite.size(self.database)
        else:
            self._room_to_prepare = 0

    def can_prepare(self, size: int) -> bool:
        """By the room as last measured."""
        prepared = sum(map(itemgetter(1), self._prepared.copy()))
        return prepared <= _MOST_PREPARED and prepared + size < self._room_to_prepare

    def prepare(self, notes: list[Note]) -> None:
        """As `add`, but the writing is left to the next of those, or to `add_prepared`."""
        batch = self._rows.rows(notes)
        self._prepared.append((batch, _size_of(batch)))

    def add_prepared(self) -> None:
        self._put(Batch(()))
        self.measure_room()

    def _room(self) -> int:
        """Rotates, if it is time."""
        number, size, rotation = number_of(self.database), sqlite.size(self.database), self._rotation
        if rotation and size >= rotation.limit and not self._waiting:
            if rotation.is_possible():
                with contextlib.suppress(Locked):
                    self._patience.attempt(partial(rotation.rotate, number))
                number, size = number_of(self.database), sqlite.size(self.database)
            else:
                rotation = self._rotation = None
        if number != self._number:
            self._number = number
            self._rows.splitter.forget()
        if rotation is None:
            return self._cap - size - self._waiting_bytes
        return max(rotation.limit - size, rotation.limit // 16)

    def adopt(self, rows: Sequence[Row]) -> None:
        self._put(self._rows.splitter.packed(rows))

    def give_up(self) -> None:
        """What waits is lost."""
        self._waiting.clear()
        self._prepared.clear()
        self._waiting_bytes = self._room_to_prepare = 0
        self._rows.splitter.forget()
        self.presence.set_behind(True)

    def resume(self, notes: list[Note]) -> None:
        """After `give_up`. It stays behind unless these are stored."""
        self._put(self._rows.rows(notes))

    def tidy_up(self) -> None:
        """Once the record is complete: a run that is only left may never be closed."""
        self.presence.close()
        with contextlib.suppress(sqlite3.Error):
            self._patience.stop_waiting()
            self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        self.database.close()
        self.presence.close()

    def _losing(self, notes: list[Note], reason: str) -> list[Note]:
        self._warn(reason)
        return [gap_note(reason), *notes]

    def _put(self, batch: Batch) -> None:
        if batch.rows:
            self._room_to_prepare = 0  # until it is measured again
        if self._prepared:
            taken = [self._prepared.popleft() for _ in range(len(self._prepared))]
            self._room_to_prepare -= sum(size for _, size in taken)
            batches = [*(each for each, _ in taken), batch]
            batch = Batch(
                [row for each in batches for row in each.rows],
                [part for each in batches for part in each.parts],
            )
        if batch.rows:
            size = _size_of(batch)
            self._waiting.append(_WaitingBatch(batch, size, self._number))
            self._waiting_bytes += size
            self._drain()

    def _drain(self) -> None:
        while self._waiting:
            try:
                self._patience.attempt(self._store_oldest)
            except Locked:
                self.presence.set_behind(True)
                self._waiting[-1].pack()
                return
            self._waiting_bytes -= self._waiting.popleft().size
        self.is_losing = False
        self.presence.set_behind(False)

    def _store_oldest(self) -> None:
        oldest = self._waiting[0]
        with sqlite.transaction(self.database):
            batch, is_stale = oldest.batch(), number_of(self.database) != oldest.number
            sqlite.insert(self.database, made_whole(batch, self.database, self.path) if is_stale else batch)


def _size_of(batch: Batch) -> int:
    size = sum(map(len, map(itemgetter(6), batch.rows))) + _ROW_BYTES * len(batch.rows)
    return size + sum(map(len, map(itemgetter(1), batch.parts)))


def _fitting(notes: list[Note], room: int) -> int:
    """How many surely fit, or else one. Only once they are stored is it known what they took."""
    if sum(map(len, map(itemgetter(6), notes))) + _ROW_BYTES * len(notes) <= room:
        return len(notes)
    return max(1, bisect(list(accumulate(len(note[6]) + _ROW_BYTES for note in notes)), room))
