"""Rotation: a proxy's store is emptied into a complete run of its own, and the oldest such runs are removed.

The store stays the same file, so its other writers, counters and commands go on as they were. Events keep their `seq`.
"""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from achaos.core import events, lossless_json
from achaos.core.events import CALL_KINDS, RUN_ROTATED
from achaos.core.folders import remove_folder
from achaos.core.limits import KIB, MIB
from achaos.core.redaction.redactor import CUT as CUT_MARK
from achaos.engine.store import presence, sqlite
from achaos.engine.store.parts import leads_to, referred_to
from achaos.engine.store.rows import CUT, SHARED, SPLIT, Batch, PartRow, Row
from achaos.engine.store.series import EARLIER, earlier_runs, folder_of
from achaos.engine.store.state_dir import RUN_FILE

SMALLEST_CAP = 512 * KIB  # below it, an empty store is too much of each run

_COPYING = ".copying-"
_MOST_CARRIED = 5000  # rows of each sort
_LONGEST_CALL, _LONGEST_DELIVERY = 3600, 60  # seconds, after which neither is waited for
_SHARED_MEMORY = 32 * KIB
_SMALL_CACHE = (
    "cache_size = -256"  # KiB. Writing touches few pages, and the system has the file in memory anyway
)
_EXPERIMENTS = (events.RUN_CRITERIA, events.TARGET_STARTED, events.WORLD_OPENED)  # which must stay whole
_LABEL = "json_extract(CAST(labels AS TEXT), '$.{}')".format
_FACT = "json_extract(CAST(data AS TEXT), '$.{}')".format
# What was said once, and goes on being true. Of the events that agree in these columns, the last is carried on.
_LASTING = {
    events.RUN_WATCHING: "target, data",
    events.RUN_STOPPED: "target",
    events.FAULT_MATCHED: _FACT("rule"),
    events.TOOLS_OFFERED: "digest",
    "tool.describe": f"{_LABEL('server')}, target",
    "agent.discover": "target",
}
_REDEFINED = f"""
SELECT min(seq), max(seq) FROM events WHERE kind = 'tool.describe'
GROUP BY {_LABEL("server")}, {_LABEL("session")}, target HAVING count(DISTINCT digest) > 1 ORDER BY 2 DESC LIMIT 100
"""


def _listed(words: Iterable[str]) -> str:
    return f"({', '.join(map(repr, words))})"


# A table, since a subquery would have a cache whose size cannot be set.
_REPLIED = f"""
PRAGMA temp.{_SMALL_CACHE};
CREATE TEMP TABLE replied (call TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT OR IGNORE INTO replied SELECT call FROM events WHERE kind IN {_listed(kind.reply for kind in CALL_KINDS)}
"""
_UNDER_WAY = f"""
SELECT call, seq FROM events
WHERE kind IN {_listed(kind.call for kind in CALL_KINDS)} AND time > ? AND call NOT IN replied
UNION ALL SELECT call, seq FROM events WHERE kind = '{events.FAULT_FIRED}' AND time > ?
AND {_FACT("injection")} NOT IN (
    SELECT coalesce({_FACT("injection")}, '') FROM events
    WHERE kind IN {_listed((events.FAULT_DELIVERED, events.FAULT_FRAMED))}
)
ORDER BY seq DESC LIMIT {_MOST_CARRIED}
"""


class Rotation:
    """Methods raise OSError, sqlite3.Error or Locked."""

    def __init__(self, folder: Path, writer: str, database: sqlite3.Connection, cap: int) -> None:
        self._folder, self._database, self._cap = folder, database, cap
        self._copy = folder / EARLIER / f"{_COPYING}{writer}"
        self._share = max(cap // 16, min(cap // 5, MIB))
        self._log = min(self._share // 2, 4 * MIB)
        self.limit = self._share  # the size at which it is time
        (page,) = database.execute("PRAGMA page_size").fetchone()
        database.execute(f"PRAGMA wal_autocheckpoint = {min(self._log, sqlite.LOG_BYTES) // page}")
        database.execute(f"PRAGMA journal_size_limit = {self._log}")
        database.execute(f"PRAGMA {_SMALL_CACHE}")  # a copy is made with as much again
        database.execute("PRAGMA secure_delete = FAST")  # or all that is moved out would be written over

    def is_possible(self) -> bool:
        query = f"SELECT 1 FROM events WHERE kind IN {_listed(_EXPERIMENTS)}"
        return self.limit <= self._cap // 2 and not self._database.execute(query).fetchall()

    def rotate(self, number: int) -> None:
        """Ends that run, unless another writer does. The store is locked only once the copy has been made."""
        folder, writers = self._folder, presence.writers_in(self._folder)
        for other in (folder / EARLIER).glob(f"{_COPYING}*"):
            if other != self._copy and other.name.removeprefix(_COPYING) in writers.running:
                return
            remove_folder(other)
        try:
            with closing(self._copied()) as copy:
                if number_of(copy) != number:
                    return
                gaps = sqlite.trace_of(sqlite.StoredEvents(copy), (), folder, writers).gaps_unrecorded
                (last,) = copy.execute("SELECT max(seq) FROM events").fetchone()
                running = writers.running | presence.writers_in(folder).running
                moved = _under_way(copy, running, self._share // 4)
                kept = moved | _lasting(copy, running)
                copy.executemany("DELETE FROM events WHERE seq = ?", zip(moved))
                with sqlite.transaction(self._database):
                    if number_of(self._database) != number:
                        return
                    self._hand_over(copy, number, gaps, kept, last)
        finally:
            remove_folder(self._copy)
        for writer in writers.all - running:  # their gaps are now in the run that they were part of
            presence.clear_away(folder, writer)
        self.limit = max(self._share, sqlite.size(self._database) + self._share // 2)

    def _copied(self) -> sqlite3.Connection:
        self._copy.parent.mkdir(0o700, exist_ok=True)
        self._copy.mkdir(0o700)
        self._prune()
        file = self._copy / RUN_FILE
        os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
        self._database.execute("VACUUM INTO ?", (str(file),))
        copy = sqlite3.connect(file, isolation_level=None)
        copy.execute(f"PRAGMA {_SMALL_CACHE}")
        copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; DELETE FROM proxies")
        return copy

    def _prune(self) -> None:
        """Makes room for the copy, and for the store and its log to fill up again."""
        size = sqlite.size(self._database)
        store = max(size, self.limit, (self._folder / RUN_FILE).stat().st_size)
        room = self._cap - size - store - 3 * self._log - _SHARED_MEMORY
        for _, run in reversed(earlier_runs(self._folder)):
            with contextlib.suppress(FileNotFoundError):
                room -= (run / RUN_FILE).stat().st_size
            if room < 0:
                remove_folder(run)

    def _hand_over(
        self, copy: sqlite3.Connection, number: int, gaps: Sequence[str], kept: set[int], last: int
    ) -> None:
        database = self._database
        later = [seq for (seq,) in database.execute("SELECT seq FROM events WHERE seq > ?", (last,))]
        seq = max(later, default=last)
        for kind, data in (*((events.RUN_GAP, {"reason": gap}) for gap in gaps), _edge(number, "end")):
            sqlite.insert_at(copy, _row(kind, data), seq := seq + 1)
        copy.close()
        rows = list(_rows_at(database, [*kept, *later]))
        parts = list(_parts_behind(database, (key for row in rows for key in referred_to(row[:10]))))
        database.execute("DELETE FROM events")
        database.execute("DELETE FROM parts")
        database.executemany(f"INSERT INTO events VALUES ({','.join('?' * 12)})", rows)
        sqlite.insert(database, Batch((), parts))
        sqlite.insert_at(database, _row(*_edge(number + 1, "start")), seq + 1)
        # If we are killed between this and the commit, readers pass over that run, and it is made again.
        remove_folder(run := folder_of(self._folder, number))
        self._copy.rename(run)


def number_of(database: sqlite3.Connection) -> int:
    """Of the run that the store holds now, from 1."""
    found = database.execute("SELECT data FROM events WHERE kind = ?", (RUN_ROTATED,)).fetchall()
    return int(lossless_json.loads(found[0][0])["run"]) if found else 1


def made_whole(batch: Batch, database: sqlite3.Connection, folder: Path) -> Batch:
    """For a batch that was made before a rotation: with the parts that have been moved out since."""
    parts = {part[0]: part for part in batch.parts}

    def lacking(keys: Iterable[bytes]) -> Iterator[bytes]:
        for key in keys:
            if key not in parts:
                yield key
            else:
                yield from lacking(leads_to(parts[key]))

    def wanted() -> set[bytes]:
        return {key for row in batch.rows for key in lacking(referred_to(row))}

    parts |= {part[0]: part for part in _parts_behind(database, wanted())}
    for _, run in reversed(earlier_runs(folder)):
        if not (keys := wanted()):
            break
        with closing(sqlite.connect_for_reading(run)) as earlier:
            parts |= {part[0]: part for part in _parts_behind(earlier, keys)}
    rows = [_emptied(row) if any(lacking(referred_to(row))) else row for row in batch.rows]
    return Batch(rows, list(parts.values()))


def _emptied(row: Row) -> Row:
    return (*row[:6], lossless_json.dumps(CUT_MARK), row[7], row[8], row[9] & ~(SHARED | SPLIT) | CUT)


def _lasting(run: sqlite3.Connection, running: frozenset[str]) -> set[int]:
    """The events that both runs need: plans, what is watched, and tools."""
    store = sqlite.StoredEvents(run)
    plans = {each.data["writer"]: each.seq for each in store.select([events.RUN_JOINED])}
    kept = {seq for writer, seq in plans.items() if writer in running}
    kept |= {each.seq for each in store.select([events.RUN_LEFT]) if each.data["writer"] in running}
    for kind, columns in _LASTING.items():
        query = f"SELECT max(seq) FROM events WHERE kind = ? GROUP BY {columns} ORDER BY 1 DESC LIMIT ?"
        kept.update(seq for (seq,) in run.execute(query, (kind, _MOST_CARRIED)))
    for stop in store.select([events.RUN_STOPPED]):  # calls are still refused, and not seen
        kept.update(
            gap.seq for gap in store.select([events.RUN_GAP]) if stop.data["reason"] in gap.data["reason"]
        )
    return kept.union(*run.execute(_REDEFINED))


def _under_way(run: sqlite3.Connection, running: frozenset[str], room: int) -> set[int]:
    """The events of calls with no reply yet, and of faults not yet delivered: the newest that fit in `room`."""
    now = time.time()
    run.executescript(_REPLIED)
    found = run.execute(_UNDER_WAY, (now - _LONGEST_CALL, now - _LONGEST_DELIVERY)).fetchall()
    calls = {call: [seq] for call, seq in found if call and call.partition("-")[0] in running}
    query = "SELECT call, seq FROM events WHERE call IN (SELECT value FROM json_each(?))"
    for call, seq in run.execute(query, (lossless_json.dumps(list(calls)).decode(),)) if calls else ():
        calls[call].append(seq)
    moved: set[int] = set()
    counted: set[bytes] = set()
    for seqs in (*([seq] for call, seq in found if not call), *calls.values()):
        if room < 0:
            break
        moved.update(seqs)
        for row in _rows_at(run, seqs):
            parts = [part for part in _parts_behind(run, referred_to(row[:10])) if part[0] not in counted]
            counted.update(part[0] for part in parts)
            room -= sum(map(len, row[4:7])) + sum(len(part[1]) for part in parts)
    return moved


def _rows_at(database: sqlite3.Connection, seqs: Sequence[int]) -> Iterator[Any]:
    query = "SELECT * FROM events WHERE seq IN (SELECT value FROM json_each(?))"
    return iter(database.execute(query, (lossless_json.dumps(seqs).decode(),)).fetchall())


def _parts_behind(database: sqlite3.Connection, keys: Iterable[bytes]) -> Iterator[PartRow]:
    parts = list(sqlite.parts_of(database, list(set(keys))))
    yield from parts
    if parts:
        yield from _parts_behind(database, (key for part in parts for key in leads_to(part)))


def _edge(number: int, edge: str) -> tuple[str, dict[str, Any]]:
    return RUN_ROTATED, {"run": number, "edge": edge}


def _row(kind: str, data: dict[str, Any]) -> Row:
    return kind, "", time.time(), None, b"{}", lossless_json.dumps(data), b"null", "", "", 0
