"""Recording, off the traffic's path: notes queue up, and a thread stores them in batches."""

import contextlib
import os
import sqlite3
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, count, repeat, starmap
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

from achaos.core import lossless_json
from achaos.core.events import FAULT_FIRED, FAULT_SKIPPED, RUN_GAP, Event
from achaos.core.limits import KIB, MIB, run_limit
from achaos.core.private_values import Lookout
from achaos.core.redaction.redactor import Redactor
from achaos.core.trace import Trace
from achaos.engine.store import remasking, sqlite
from achaos.engine.store.encoding import Note, RowMaker, gap_note, witness_for
from achaos.engine.store.folder import LIFE_CYCLE, RunFolder
from achaos.engine.store.memory import KeptEvents
from achaos.engine.store.rows import Row

NOTHING: Mapping[str, Any] = {}

_BATCH_SECONDS = 0.02  # a killed process loses one batch, or two where rows are made ahead
_LARGE_BATCH = 2 * MIB  # of payloads, which are then stored at once
_BACKLOG_LIMIT = 8 * MIB  # past it, whoever records does the storing: traffic slows, memory does not grow
_BACKLOG_IN_MEMORY = 64 * MIB  # such a run has no thread to store it, so the work waits until it is read
_RETRY_SECONDS = 10
_MOST_UNSTORED = 100
_STALL_SECONDS = 2  # that traffic waits, once, for a locked store before its events are given up
_COPIED = 64 * KIB
_NOTE_WEIGHT = (
    2400  # besides its payload: well over its memory, so that small ones never pile up to megabytes
)
_COUNTED_BY_RULE = (FAULT_FIRED, FAULT_SKIPPED)

# Wall-clock time that never steps back, so that the order of events is the order of their times.
_EPOCH = time.time() - time.perf_counter()


def now() -> float:
    """As an event would be stamped."""
    return _EPOCH + time.perf_counter()


class LazyPayload(msgspec.Struct):
    """A payload that takes work to make. When its event is stored, `make` gives it, and the event's data."""

    make: Callable[[], tuple[Any, Mapping[str, Any]]]
    size: int  # of what it keeps alive until then


class TraceWriter:
    """If the store fails or reaches its cap, traffic goes on: there is one warning, and the trace has a gap.

    One that `rotates` is meant to last: it makes room within its cap, and tries again after a failure.
    """

    def __init__(
        self,
        folder: Path | None,
        redactor: Redactor,
        lookout: Lookout | None = None,
        *,
        rotates: bool = False,
    ) -> None:
        self.folder, self.redactor = folder, redactor
        self.id = os.urandom(3).hex()
        self._ids = count(1)
        self.failure: str | None = None
        self._warned_of = ""
        self.kinds_seen: Counter[str] = Counter()
        self.rules_seen: Counter[tuple[str, str]] = Counter()  # by kind and rule
        run_limit()  # a bad one is refused, with a folder or without
        self._rows = RowMaker(redactor, witness_for(redactor, lookout))
        self._notes: deque[Note] = deque()
        self._unmade: deque[tuple[Note, LazyPayload]] = deque()
        self._backlog = 0
        self._backlog_limit = _BACKLOG_LIMIT if folder else _BACKLOG_IN_MEMORY
        self._large_batch = _LARGE_BATCH if folder else _BACKLOG_IN_MEMORY
        # For making rows, and for the database. Whoever needs both takes them in this order.
        self._storing, self._writing = threading.RLock(), threading.RLock()
        self._wake, self._hurry = threading.Event(), threading.Event()
        self._awake = self._closed = self._has_help = False
        self._thread: threading.Thread | None = None
        self._kept = KeptEvents()  # of a run in a folder, only enough to report that it could not be stored
        self._unstored: deque[Note] = deque(maxlen=_MOST_UNSTORED)  # of the life cycle, since a failure
        self._rotates, self._retry_at = rotates, 0.0
        self._opened = contextlib.ExitStack()
        self._disk: RunFolder | None = None
        try:
            self._disk = RunFolder(folder, self.id, self._rows, _warn, rotates=rotates) if folder else None
        except (OSError, sqlite3.Error) as error:
            self.fail(error)

    @property
    def capped(self) -> str | None:
        return self._disk.capped if self._disk else None

    @property
    def holds_lock(self) -> bool:
        """Whether readers can tell by its file that this writer is running."""
        return self._disk is not None and self._disk.presence.is_locked

    @property
    def is_behind(self) -> bool:
        """Recording may soon have to store, so an event loop should do it from a thread."""
        return self._backlog > self._backlog_limit // 2

    def record(
        self,
        kind: str,
        target: str = "",
        payload: Any = None,
        data: Mapping[str, Any] = NOTHING,
        labels: Mapping[str, str] = NOTHING,
        call: str | None = None,
    ) -> None:
        """`payload` is copied now; pass `msgspec.Raw` for JSON as it came. `data` and `labels` must not change."""
        if self._backlog > self._large_batch:
            # A finalizer may record on the store's own thread, which must not wait for its locks out of order.
            if self._backlog > self._backlog_limit and threading.current_thread() is not self._thread:
                self._make_room()
            elif (
                self._backlog - len(self._notes) * _NOTE_WEIGHT > self._large_batch
                and not self._hurry.is_set()
            ):
                self._hurry.set()
        text: bytes | msgspec.Raw
        if type(payload) is LazyPayload:
            self._unmade.append(
                ((kind, target, _EPOCH + time.perf_counter(), call, labels, data, b""), payload)
            )
            self._backlog += payload.size + _NOTE_WEIGHT
        else:
            if type(payload) is not msgspec.Raw:
                try:
                    text = lossless_json.dumps_if_easy(payload)
                except Exception:
                    text = _snapshot(payload)
            else:
                # A Raw keeps its whole message alive, so a small one is copied. Copying a large one can wait.
                text = bytes(payload) if len(payload) < _COPIED else payload
            self._notes.append((kind, target, _EPOCH + time.perf_counter(), call, labels, data, text))
            self._backlog += len(text) + _NOTE_WEIGHT
        if not self._awake:
            self._rouse()

    def note_gap(self, reason: str) -> None:
        self.record(RUN_GAP, data={"reason": reason})

    def new_id(self) -> str:
        """For a call or an injection; unique in the run."""
        return f"{self.id}-{next(self._ids)}"

    def has_given_ids(self) -> bool:
        return next(self._ids) > 1

    def catch_up(self) -> bool:
        """Stores what has been recorded. False if the store is locked: then that waits, and is tried again."""
        with self._storing, self._writing:
            self._backlog = 0
            try:
                notes = self._taken() if self._notes or self._unmade else []
                if (notes or self.folder) and not self._closed:  # in a folder, earlier ones may be waiting
                    self._store(notes)
            except Exception as error:
                self.fail(error)
            if self.failure is not None and self._disk:
                self._disk.give_up()
            if self._disk is None or not self._disk.is_locked:
                return True
        self._rouse()
        return False

    def work_ahead(self) -> None:
        """For the traffic's thread, when it has nothing else to do: all of `catch_up` but the writing.

        The store's thread would do the same work during later calls, which would wait for the GIL.
        """
        self._has_help = True
        if self._disk is None or not self._storing.acquire(blocking=False):
            return
        try:
            if self.failure is None and not self._closed and self._can_prepare(self._disk):
                self._backlog = 0
                self._note_life_cycle(notes := self._taken())
                self._count(notes)
                self._disk.prepare(notes)
        except Exception as error:
            self.fail(error)
        finally:
            self._storing.release()

    def flush(self) -> None:
        """As `catch_up`, but it waits for a lock. So it is not for the traffic's path."""
        deadline = time.monotonic() + sqlite.BUSY_SECONDS
        while not self.catch_up():
            if time.monotonic() > deadline:
                self.fail(TimeoutError(0, "another process keeps it locked"))
            time.sleep(_BATCH_SECONDS)

    def finish(self) -> None:
        """Stores the last of a record. The trace can still be read."""
        with self._storing, self._writing:
            self.flush()
            if self._disk and self.failure is None and not self._closed:
                self._disk.tidy_up()

    def adopt(self, rows: Sequence[Row]) -> None:
        """Store what another machine's writer made. Only for a run in a folder."""
        with self._storing, self._writing:
            if self._disk and self.failure is None:
                try:
                    self._disk.adopt(rows)
                except (OSError, sqlite3.Error) as error:
                    self.fail(error)
        self.flush()

    def mask_echoes(self) -> None:
        """In what any writer has stored, of the secrets that are known by now."""
        with self._storing, self._writing:
            self.flush()
            if self._disk and not self._closed:
                try:
                    with contextlib.closing(sqlite.connect_for_writing(self.folder)) as database:
                        remasking.rewrite(database, self._rows)
                except (OSError, sqlite3.Error) as error:
                    self.fail(error)

    def fail(self, error: Exception) -> None:
        """It takes no lock, since its caller may hold one that storing needs."""
        if self.failure is None:
            cause = error.strerror if isinstance(error, OSError) else str(error) or type(error).__name__
            self.failure = f"the run could not be stored in {self.folder or 'memory'} ({cause})"
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if self.failure != self._warned_of:
                _warn(self.failure)
            self._warned_of = self.failure
            self._rouse()

    def trace(self) -> Trace:
        """All that has been recorded so far. It can be read until `close`."""
        self.flush()
        if self._disk and self.failure is None:
            if self._rotates:  # as it stands now, since another proxy may rotate it while it is read
                return self._opened.enter_context(sqlite.open_trace(self._disk.path))
            events = sqlite.all_events(self._disk.database, self._disk.path, self._opened)
            return sqlite.trace_of(events, (), self.folder)
        return sqlite.trace_of(self, [self.failure] if self.failure else ())

    def select(self, kinds: Sequence[str]) -> Iterator[Event]:
        """From memory. A trace may be taken early and read late, and nothing else stores what came between."""
        self.flush()
        return self._kept.select(kinds)

    def close(self) -> None:
        with self._storing, self._writing:
            self._opened.close()
            self.flush()
            if self._disk and not self._closed:
                if self.failure is not None:
                    with contextlib.suppress(sqlite3.Error):
                        sqlite.append(self._disk.database, self._rows.rows([gap_note(self.failure)]))
                self._disk.close()
            self._closed = True
        self._wake.set()

    def _can_prepare(self, disk: RunFolder) -> bool:
        if not disk.has_prepared and self._writing.acquire(blocking=False):
            try:
                disk.measure_room()
            finally:
                self._writing.release()
        return disk.can_prepare(self._backlog)

    def _write_prepared(self) -> bool:
        """False if nothing is. The traffic's thread can go on preparing meanwhile."""
        with self._writing:
            if self._disk is None or not self._disk.has_prepared or self.failure or self._closed:
                return False
            try:
                self._disk.add_prepared()
            except Exception as error:
                self.fail(error)
        self._rouse()  # for what has been recorded since, in case nobody prepares it
        return True

    def _taken(self) -> list[Note]:
        # These first: making one may record more, such as a gap.
        unmade = [self._unmade.popleft() for _ in range(len(self._unmade))]
        made = list(starmap(_made, unmade))
        notes = list(starmap(self._notes.popleft, repeat((), len(self._notes))))
        return sorted(notes + made, key=itemgetter(2)) if made else notes

    def _count(self, notes: list[Note]) -> None:
        kinds = list(map(itemgetter(0), notes))
        self.kinds_seen.update(kinds)
        if FAULT_FIRED in kinds or FAULT_SKIPPED in kinds:
            self.rules_seen.update(
                (note[0], note[5].get("rule", "")) for note in notes if note[0] in _COUNTED_BY_RULE
            )

    def _store(self, notes: list[Note]) -> None:
        self._count(notes)
        if self.folder is None:
            self._kept.append(self._rows.rows(notes, digests=False))
            return
        life_cycle = self._note_life_cycle(notes)
        if self._disk and self.failure is not None and self._rotates and time.monotonic() > self._retry_at:
            self._resume(self._disk, self.failure)
        if self.failure is not None:
            self._unstored += life_cycle
        elif self._disk:
            self._disk.add(notes)

    def _note_life_cycle(self, notes: list[Note]) -> list[Note]:
        life_cycle = list(compress(notes, map(LIFE_CYCLE.__contains__, map(itemgetter(0), notes))))
        # Gaps may come without end, and a failure is one itself.
        self._kept.append(self._rows.rows([note for note in life_cycle if note[0] != RUN_GAP]))
        return life_cycle

    def _resume(self, disk: RunFolder, failure: str) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        with contextlib.suppress(OSError, sqlite3.Error):
            disk.resume([*self._unstored, gap_note(failure)])
            if not disk.is_locked:
                self.failure = None
                self._unstored.clear()

    def _make_room(self) -> None:
        """As `catch_up`. But before any event is given up for a lock, that has a last moment to lift."""
        deadline, disk = time.monotonic() + _STALL_SECONDS, self._disk
        with self._storing, self._writing:
            while (
                disk and disk.is_full and not (disk.is_losing or self.failure or time.monotonic() > deadline)
            ):
                time.sleep(_BATCH_SECONDS)
                self._retry(disk)
            self.catch_up()

    def _retry(self, disk: RunFolder) -> None:
        try:
            disk.add([])
        except (OSError, sqlite3.Error) as error:
            self.fail(error)

    def _rouse(self) -> None:
        self._awake = True
        if self.folder is None or self._closed:
            return  # nobody else can read a store in memory, so it is filled when it is asked for
        if self._thread is None:
            self._thread = threading.Thread(target=self._keep_storing, name="achaos-recorder", daemon=True)
            self._thread.start()
        self._wake.set()

    def _keep_storing(self) -> None:
        while not self._closed:
            self._wake.wait()
            if self._has_help:  # in a hurry it would take all the work, and never let go of it
                self._has_help = False
                time.sleep(_BATCH_SECONDS)
            else:
                self._hurry.wait(_BATCH_SECONDS)
            self._hurry.clear()
            self._wake.clear()
            self._awake = False
            if not self._write_prepared():
                self._make_room()


def _made(note: Note, later: LazyPayload) -> Note:
    payload, data = later.make()
    return (*note[:5], data, _snapshot(payload))


def _warn(reason: str) -> None:
    with contextlib.suppress(OSError):
        print(f"achaos: warning: {reason}. Traffic goes on, unrecorded.", file=sys.stderr)


def _snapshot(payload: Any) -> bytes:
    try:
        return lossless_json.dumps(payload)
    except Exception:
        # A cycle, or an object whose own serializer fails: recording must never break the call.
        said = f"<{type(payload).__name__} that cannot be written as JSON>"
        with contextlib.suppress(Exception):
            said = lossless_json.with_canaries(said, repr(payload))
        return lossless_json.dumps(said)
