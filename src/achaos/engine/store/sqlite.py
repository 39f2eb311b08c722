"""The run store: one SQLite file that any number of processes write to."""

import heapq
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec

from achaos.core import lossless_json
from achaos.core.errors import UserError
from achaos.core.events import RUN_JOINED, RUN_LEFT, RUN_ROTATED, Event
from achaos.core.processes import is_running
from achaos.core.textfiles import refuse_newer
from achaos.core.trace import EventSource, Trace
from achaos.engine.store.parts import Assembler, PartCache
from achaos.engine.store.presence import Writers, writers_in
from achaos.engine.store.rows import Batch, Damaged, PartRow, Row
from achaos.engine.store.series import Series, Stored, folder_of
from achaos.engine.store.state_dir import RUN_FILE

FORMAT_VERSION = 2
BUSY_SECONDS = 60
LOG_BYTES = 256 << 10  # at which the log is emptied. A larger one is no faster

_APPLICATION_ID = int.from_bytes(b"acha")
_KEPT_LOG_BYTES = 4 << 20  # the write-ahead log grows while a report is read, and shrinks back to this
_PAGE = 8192
_ROWS_AT_ONCE = 64  # 704 values; old SQLites allow 999
_PARTS_AT_ONCE = 4
# By the version that each leads to. A new store goes through them all.
_MIGRATIONS = {
    1: [
        """CREATE TABLE events (
            kind TEXT, target TEXT, time REAL, call TEXT, labels BLOB, data BLOB, payload BLOB,
            digest TEXT, canaries TEXT, flags INTEGER, seq INTEGER PRIMARY KEY
        )""",
        "CREATE INDEX events_by_kind ON events (kind, time)",
        "CREATE TABLE counters (key TEXT PRIMARY KEY, value) WITHOUT ROWID",
        "CREATE TABLE commands (seq INTEGER PRIMARY KEY, body BLOB)",
        "CREATE TABLE proxies (pid INTEGER PRIMARY KEY, seen REAL, status BLOB)",
        f"PRAGMA application_id = {_APPLICATION_ID}",
    ],
    2: [
        "ALTER TABLE events ADD COLUMN checksum INTEGER",
        "CREATE TABLE parts (key BLOB UNIQUE, body BLOB, name BLOB, checksum INTEGER)",
    ],
}
_KILLED = "a process of the run was killed or could not write, so its last events may be missing"
_BEHIND = "a process of the run cannot write to the store, so its latest events are missing"
_packed = msgspec.msgpack.Encoder().encode
_KINDS = """
WITH RECURSIVE kinds(kind) AS (
    SELECT min(kind) FROM events
    UNION ALL SELECT (SELECT min(kind) FROM events WHERE kind > kinds.kind) FROM kinds WHERE kind IS NOT NULL
) SELECT kind FROM kinds WHERE kind IS NOT NULL
"""


def _connect(address: str, *, uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(
        address, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=uri
    )


def connect_for_writing(folder: Path | None) -> sqlite3.Connection:
    """Create or join the store in `folder`; None keeps it in memory. Raises OSError or sqlite3.Error."""
    if folder is None:
        database = _connect(":memory:")
        _migrate(database, Path())
        return database
    folder.mkdir(0o700, parents=True, exist_ok=True)
    file = folder / RUN_FILE
    if not file.exists():
        # Not for a file that exists: closing any descriptor of it would drop this process's SQLite locks.
        os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
    database = _connect(str(file))
    # What was committed survives the process being killed, which is the loss that matters here.
    database.execute("PRAGMA synchronous = OFF")
    database.execute(f"PRAGMA wal_autocheckpoint = {LOG_BYTES // _PAGE}")
    database.execute(f"PRAGMA journal_size_limit = {_KEPT_LOG_BYTES}")
    if _version_of(database, file) < FORMAT_VERSION:
        database.execute(f"PRAGMA page_size = {_PAGE}")  # which only a new file heeds
        _switch_to_wal(database)
        _migrate(database, file)
    return database


def _migrate(database: sqlite3.Connection, file: Path) -> None:
    with transaction(database):
        for version in range(_version_of(database, file) + 1, FORMAT_VERSION + 1):
            for statement in (*_MIGRATIONS[version], f"PRAGMA user_version = {version}"):
                database.execute(statement)


def _switch_to_wal(database: sqlite3.Connection) -> None:
    # This one statement does not wait for a lock by itself.
    for attempts_left in reversed(range(500)):
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.01)


def _version_of(database: sqlite3.Connection, file: Path) -> int:
    """0 for an empty file."""
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != _APPLICATION_ID:
        raise UserError(f"{file} is not an achaos run.")
    refuse_newer(version, FORMAT_VERSION, file)
    return int(version) if tables else 0


def append(database: sqlite3.Connection, batch: Batch) -> None:
    with transaction(database):
        insert(database, batch)


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Other writers wait until it ends."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def insert(database: sqlite3.Connection, batch: Batch) -> None:
    # sqlite3 binds a bytearray at once, but first searches for an adapter for each `bytes`.
    if batch.parts:
        columns: list[Iterable[Any]] = list(zip(*batch.parts, strict=True))
        _insert(database, "OR IGNORE INTO parts", "(?,?,?,?)", batch.parts, columns, _PARTS_AT_ONCE)
    if batch.rows:
        columns = list(zip(*batch.rows, strict=True))
        facts = {text: bytearray(text) for text in {*columns[4], *columns[5]}}.__getitem__
        columns[4:7] = map(facts, columns[4]), map(facts, columns[5]), map(bytearray, columns[6])
        _insert(database, "INTO events", "(?,?,?,?,?,?,?,?,?,?,NULL,?)", batch.rows, columns, _ROWS_AT_ONCE)


def insert_at(database: sqlite3.Connection, row: Row, seq: int) -> None:
    database.execute("INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?,?,?,?)", (*row, seq, checksum(row)))


def _insert(
    database: sqlite3.Connection,
    into: str,
    each: str,
    rows: Sequence[Any],
    columns: Sequence[Iterable[Any]],
    at_once: int,
) -> None:
    width = len(columns) + 1
    values: list[Any] = [None] * (width * len(rows))
    for place, column in enumerate((*columns, map(crc32, map(_packed, rows)))):
        values[place::width] = column
    # Each statement gives up the GIL and must win it back from the traffic, so there should be few.
    # They come in few sizes, since sqlite3 keeps one of each, with a copy of its last values.
    start = 0
    while left := len(rows) - start:
        count = min(at_once, 1 << (left.bit_length() - 1))
        some = values[width * start : width * (start := start + count)]
        database.execute(f"INSERT {into} VALUES {','.join([each] * count)}", some)


def parts_of(database: sqlite3.Connection, keys: Sequence[bytes]) -> Iterator[PartRow]:
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        some = keys[start : start + _ROWS_AT_ONCE]
        query = f"SELECT * FROM parts WHERE key IN ({','.join('?' * len(some))})"
        yield from map(checked, database.execute(query, some).fetchall())


def checksum(values: tuple[Any, ...]) -> int:
    return crc32(_packed(values))


def checked(stored: tuple[Any, ...]) -> Any:
    """Without its checksum."""
    if checksum(values := stored[:-1]) != stored[-1]:
        raise Damaged("it is not as it was stored")
    return values


def size(database: sqlite3.Connection) -> int:
    """The bytes in use, with what every writer has stored."""
    query = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    pages, free, each = database.execute(query).fetchone()
    return int((pages - free) * each)


def _place_of(database: sqlite3.Connection) -> str:
    return str(database.execute("PRAGMA database_list").fetchone()[2]) or "memory"


class StoredEvents:
    """Reads a store through cursors. Raises UserError at a row that is damaged."""

    def __init__(self, database: sqlite3.Connection, cache: PartCache | None = None) -> None:
        self._database = database
        self._assembler = Assembler(lambda keys: parts_of(database, keys), cache)

    def select(self, kinds: Sequence[str]) -> Iterator[Event]:
        wanted = dict.fromkeys(kinds) or [kind for (kind,) in self._database.execute(_KINDS)]
        query = "SELECT * FROM events WHERE kind = ? ORDER BY time, seq"
        cursors = [map(self._sound, self._database.execute(query, (kind,))) for kind in wanted]
        return map(self._event, heapq.merge(*cursors, key=itemgetter(2, 10)))

    def stored_after(self, seq: int, limit: int) -> list[Event]:
        """For following a run while it is being written."""
        rows = self._database.execute("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?", (seq, limit))
        return [self._event(self._sound(row)) for row in rows]

    def _sound(self, row: tuple[Any, ...]) -> tuple[Any, ...]:
        """Rows of version 1 have no checksum."""
        if not (
            crc32(_packed(row[:10])) == row[11] if row[11:] and row[11] is not None else _is_readable(row)
        ):
            raise self._damaged(row, "it is not as it was stored")
        return row[:11]

    def _event(self, row: tuple[Any, ...]) -> Event:
        try:
            return self._assembler.event(row)
        except Damaged as error:
            raise self._damaged(row, str(error)) from None
        except (ValueError, TypeError, AttributeError):
            raise self._damaged(row, "it cannot be read") from None

    def _damaged(self, row: tuple[Any, ...], why: str) -> Damaged:
        return Damaged(f"The run at {_place_of(self._database)} is damaged at event {row[10]}: {why}.")


def _is_readable(row: tuple[Any, ...]) -> bool:
    if type(row[2]) is not float or any(type(row[place]) is not str for place in (0, 1, 7, 8)):
        return False
    try:
        lossless_json.loads(row[6])
    except (ValueError, TypeError) as error:
        return isinstance(error.__context__, RecursionError)  # so it came
    return True


def trace_of(
    events: EventSource, gaps: Iterable[str] = (), folder: Path | None = None, before: Writers | None = None
) -> Trace:
    """A writer that neither closed its record nor still runs may have taken its last events with it.

    If `events` is a snapshot, `before` says who was writing just before it was taken.
    """
    if isinstance(events, Series):
        gaps = (*gaps, *events.gaps)
    if any(edge.data["edge"] == "end" for edge in events.select([RUN_ROTATED])):
        return Trace(events, gaps)  # its writers went on in the next run, and its gaps are among its events
    # In this order, so that a writer that starts or ends meanwhile is not taken for lost.
    joined = {event.data["writer"]: event.data for event in events.select([RUN_JOINED])}
    writers = writers_in(folder) if folder else Writers()
    left = {event.data["writer"] for event in events.select([RUN_LEFT])}
    holding = writers.running | (before or writers).running
    running = [
        writer in holding if data.get("holds_lock") and folder else is_running(data["pid"])
        for writer, data in joined.items()
        if writer not in left
    ]
    behind = (before or writers).behind
    if not all(running) or behind - holding:
        gaps = (*gaps, _KILLED)
    if behind & holding:
        gaps = (*gaps, _BEHIND)
    return Trace(events, gaps, live=any(running))


def connect_for_reading(path: Path) -> sqlite3.Connection:
    """`path` is a run's folder, or the file in it."""
    file = (path / RUN_FILE if path.is_dir() else path).absolute()
    if not file.is_file():
        raise UserError(f"There is no run at {path}.")
    # A run on a read-only disk, such as a CI artefact, has nowhere to keep its locks.
    mode = (
        "mode=ro"
        if os.access(file.parent, os.W_OK) or file.with_name(f"{file.name}-shm").exists()
        else "immutable=1"
    )
    database = _connect(f"{file.as_uri()}?{mode}", uri=True)
    if not _version_of(database, file):
        raise UserError(f"The run at {path} is empty: nothing could be stored in it.")
    return database


def all_events(database: sqlite3.Connection, folder: Path, stack: ExitStack) -> Stored:
    """Those in the folder's store, and those that were rotated out of it. `stack` closes what is opened."""
    runs = [StoredEvents(database, cache := PartCache())]
    edges = {edge.data["edge"]: edge.data["run"] for edge in runs[0].select([RUN_ROTATED])}
    if not edges or "end" in edges:
        return runs[0]
    first = edges["start"]
    while (earlier := folder_of(folder, first - 1)).exists():
        try:
            runs.append(StoredEvents(stack.enter_context(closing(connect_for_reading(earlier))), cache))
        except (UserError, sqlite3.Error):
            if (earlier / RUN_FILE).exists():
                raise
            break  # it has just been removed
        first -= 1
    return Series(runs[::-1], first)


@contextmanager
def open_trace(path: Path) -> Iterator[Trace]:
    """The run as it stands at this moment. A folder stands for its earlier runs too, and a file for itself."""
    try:
        with closing(connect_for_reading(path)) as database, ExitStack() as stack:
            folder = path if path.is_dir() else path.parent
            before = writers_in(folder)
            database.execute("BEGIN")
            events = all_events(database, path, stack) if path.is_dir() else StoredEvents(database)
            yield trace_of(events, (), folder, before)
    except sqlite3.DatabaseError as error:
        raise UserError(f"Cannot read the run at {path}: {error}.") from None
