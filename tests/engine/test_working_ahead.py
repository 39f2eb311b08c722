"""Rows that the traffic's thread makes ahead are stored as any others are."""

import json
import sqlite3
import threading
from contextlib import closing

import httpx
import pytest

from achaos.engine.plan import Plan
from achaos.engine.run import Run, RunOptions
from achaos.engine.store import rotation, sqlite, writer
from achaos.engine.store.sqlite import open_trace
from achaos.net.request import JSON, as_app
from achaos.net.server import serving_in_thread
from achaos.seams.llm.proxy import proxied_model
from tests.support.waiting import PATIENCE, wait_until

SECRET = "Zq8vLw2pXr7nKd4sTb9m"
SYSTEM = f"password={SECRET} ".ljust(5000, "x")


ROUSE = writer.TraceWriter._rouse


@pytest.fixture(autouse=True)
def no_thread(monkeypatch):
    monkeypatch.setattr(writer.TraceWriter, "_rouse", lambda self: None)


def turn(run, number):
    request = {"system": SYSTEM, "messages": [{"role": "user", "content": f"{number:20000}"}]}
    run.record("llm.call", str(number), request, {}, {}, call := run.new_id())
    run.record("llm.response", str(number), "ok", {"outcome": "ok", "committed": True}, {}, call)
    run.store.work_ahead()


def stored(folder):
    """The numbers of the turns, each of which must read whole, and the gaps."""
    with open_trace(folder) as trace:
        calls = [(int(event.target), event.payload) for event in trace.select("llm.call")]
        assert all(int(request["messages"][0]["content"]) == number for number, request in calls)
        assert all(request["system"].startswith("password=[REDACTED]") for _, request in calls)
        return [number for number, _ in calls], " ".join(trace.gaps)


def test_it_writes_nothing_so_a_lock_cannot_hold_it_up(tmp_path):
    with Run(Plan(), RunOptions(tmp_path)) as run, closing(sqlite3.connect(tmp_path / "run.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        for number in range(3):
            turn(run, number)
        assert run.store.kinds_seen["llm.call"] == 3
        assert not run.store._disk.is_locked
        other.rollback()
        assert stored(tmp_path)[0] == []
    assert stored(tmp_path) == ([0, 1, 2], "")


@pytest.mark.parametrize("rotates", [False, True])
def test_it_keeps_within_the_cap(tmp_path, monkeypatch, rotates):
    monkeypatch.setenv("ACHAOS_MAX_RUN", str(cap := 2 << 20))
    with Run(Plan(), RunOptions(tmp_path, shared=True, rotates=rotates)) as run:
        for number in range(300):
            turn(run, number)
            if number % 4 == 0:
                run.store.flush()
    assert sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()) < cap * 1.1
    numbers, gaps = stored(tmp_path)
    assert numbers == list(range(300 - len(numbers), 300) if rotates else range(len(numbers)))
    assert len(numbers) > 20
    assert ("oldest events were removed" if rotates else "reached its cap") in gaps


def test_another_writer_may_rotate_before_they_are_written(tmp_path, monkeypatch):
    monkeypatch.setenv("ACHAOS_MAX_RUN", str(2 << 20))
    options = RunOptions(tmp_path, shared=True, rotates=True)
    with Run(Plan(), options) as run, Run(Plan(), options) as other:
        turn(run, 0)
        run.store.flush()
        turn(run, 1)
        while rotation.number_of(other.store._disk.database) == 1:
            other.record("tool.call", "read", other.new_id().ljust(30_000))
            other.store.flush()
        turn(run, 2)
    assert stored(tmp_path) == ([0, 1, 2], "")


def test_turns_are_prepared_while_the_thread_writes_and_the_last_event_is_not_left_behind(
    tmp_path, monkeypatch
):
    insert, is_writing, may_end = sqlite.insert, threading.Event(), threading.Event()

    def slow_insert(database, batch):
        is_writing.set()
        assert may_end.wait(PATIENCE)
        insert(database, batch)

    with Run(Plan(), RunOptions(tmp_path)) as run:
        turn(run, 0)
        monkeypatch.setattr(sqlite, "insert", slow_insert)
        monkeypatch.setattr(writer.TraceWriter, "_rouse", ROUSE)
        run.store._rouse()
        assert is_writing.wait(PATIENCE)
        turn(run, 1)
        prepared = run.store.kinds_seen["llm.call"]
        run.record("llm.call", "2", {"system": SYSTEM, "messages": [{"content": "2"}]})
        may_end.set()
        assert prepared == 2
        wait_until(lambda: stored(tmp_path)[0] == [0, 1, 2], "the thread to store every turn")


def test_room_that_was_measured_before_other_events_is_not_counted_on(tmp_path, monkeypatch):
    monkeypatch.setenv("ACHAOS_MAX_RUN", str(2 << 20))
    with Run(Plan(), RunOptions(tmp_path)) as run:
        turn(run, 0)
        assert run.store._disk.can_prepare(1 << 20)
        while not run.store.capped:
            run.record("tool.call", "read", run.new_id().ljust(30_000))
            run.store.flush()
        assert not run.store._disk.can_prepare(0)


def test_a_proxy_passes_long_turns_as_they_came_and_works_ahead_after_each(tmp_path):
    received, requests = [], [{"system": SYSTEM, "messages": [{"content": f"{n:300000}"}]} for n in range(3)]
    bodies = [json.dumps({"model": str(n), **each}).encode() for n, each in enumerate(requests)]

    async def model(exchange):
        received.append(await exchange.read())
        await exchange.respond(200, [JSON], b'{"content": []}')

    with Run(Plan(), RunOptions(tmp_path)) as run:
        with serving_in_thread(as_app(model)) as upstream, proxied_model(run, upstream) as url:
            for body in bodies:
                httpx.post(f"{url}/v1/messages", content=body, timeout=PATIENCE, trust_env=False)
        assert run.store.kinds_seen["llm.response"] == 3
    assert received == bodies
    assert stored(tmp_path) == ([0, 1, 2], "")
