"""The numbers that triggers depend on. A run that several processes share keeps them in its store."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from achaos.engine.store.locks import Locked, Patience
from achaos.engine.store.sqlite import BUSY_SECONDS, transaction

TURN = "\nturn"

_UPSERT = "INSERT INTO counters VALUES (?, ?) ON CONFLICT DO UPDATE SET value = {} RETURNING value"
_ADD, _SET_ONCE = _UPSERT.format("value + excluded.value"), _UPSERT.format("value")
_CLEAR = "DELETE FROM counters WHERE instr(key, ?) = 1"


class Counters:
    """While the store is locked, this process counts by itself, and makes up for it afterwards."""

    def __init__(
        self,
        shared: sqlite3.Connection | None,
        on_failure: Callable[[Exception], None],
        on_lock: Callable[[], None] = lambda: None,
    ) -> None:
        self._shared = shared
        self._patience = Patience(shared) if shared else None
        self._on_failure, self._on_lock = on_failure, on_lock
        self._values: dict[str, float] = {}
        self._owed: dict[tuple[str, str], float] = {}  # by statement and key, in order
        self._is_alone = self.has_failed = False
        self._lock = threading.Lock()

    def add(self, key: str, amount: float = 1) -> float:
        """The new total."""
        with self._lock:
            stored = None if self._shared is None else self._change(_ADD, key, amount)
            self._values[key] = total = self._values.get(key, 0) + amount if stored is None else stored
            if not (self._owed or self._is_alone):
                return total
            is_news, self._is_alone = bool(self._owed) and not self._is_alone, bool(self._owed)
        if is_news:
            self._on_lock()
        return total

    def set_once(self, key: str, value: float) -> None:
        if key in self._values:
            return
        with self._lock:
            if key not in self._values:
                stored = self._change(_SET_ONCE, key, value)
                self._values[key] = value if stored is None else stored

    def get(self, key: str) -> float | None:
        if self._shared is None:
            return self._values.get(key)
        with self._lock:
            stored = None
            if self._owed:
                self._settle()
            if self._shared is not None and not self._owed:
                try:
                    stored = _ask(self._shared, "SELECT value FROM counters WHERE key = ?", _stored(key))
                except sqlite3.Error as error:
                    self._fail(error)
            return self._values.get(key) if stored is None else stored

    def turn(self) -> int:
        """Of a conversation."""
        return int(self.get(TURN) or 1)

    def clear(self, prefix: str) -> None:
        with self._lock:
            self._owed = {owed: each for owed, each in self._owed.items() if not owed[1].startswith(prefix)}
            self._change(_CLEAR, prefix, 0)
            self._values = {key: value for key, value in self._values.items() if not key.startswith(prefix)}

    def flush(self) -> None:
        """For what other processes must know before this one goes on. It waits for a lock."""
        deadline = time.monotonic() + BUSY_SECONDS
        while self._owed:
            time.sleep(0.02)
            with self._lock:
                if self._owed and time.monotonic() > deadline:
                    self._fail(sqlite3.OperationalError("another process keeps it locked"))
                elif self._owed:
                    self._settle()

    def close(self) -> None:
        with self._lock:
            if self._owed:
                self._settle()
            if self._shared is not None:
                self._shared.close()
                self._shared = None

    def _change(self, statement: str, key: str, value: float) -> float | None:
        """The stored value, if the store could be reached."""
        if self._shared is None:
            return None
        self._owed[statement, key] = self._owed.pop((statement, key), 0) + value
        return self._settle()

    def _settle(self) -> float | None:
        if self._shared is None or self._patience is None:
            return None
        try:
            stored = self._patience.attempt(partial(self._pay, self._shared))
        except Locked:
            return None
        except sqlite3.Error as error:
            self._fail(error)
            return None
        self._owed.clear()
        return stored

    def _pay(self, database: sqlite3.Connection) -> float | None:
        stored = None
        with transaction(database) if len(self._owed) > 1 else nullcontext():
            for (statement, key), value in self._owed.items():
                stored = _ask(database, statement, _stored(key), *([] if statement == _CLEAR else [value]))
        return stored

    def _fail(self, error: sqlite3.Error) -> None:
        """Traffic goes on, from the last numbers that this process saw."""
        self._shared, self.has_failed = None, True
        self._owed.clear()
        self._on_failure(error)


def _ask(database: sqlite3.Connection, statement: str, *values: object) -> float | None:
    rows: list[tuple[float]] = database.execute(statement, values).fetchall()
    return rows[0][0] if rows else None


def _stored(key: str) -> str:
    return key.encode("utf-8", "backslashreplace").decode()
