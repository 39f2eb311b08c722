"""Whoever reads a run is told if it may lack events, and no call waits long for the store."""

import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from achaos.core.errors import UserError
from achaos.engine.plan import Plan
from achaos.engine.run import Run, RunOptions
from achaos.engine.store import folder, locks, sqlite, writer
from achaos.engine.store.sqlite import open_trace
from tests.support.cli import achaos
from tests.support.paths import ROOT
from tests.support.waiting import wait_until


def state(path):
    with open_trace(path) as trace:
        return [event.target for event in trace.select("tool.call")], " ".join(trace.gaps), trace.live


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path / "run.sqlite", isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_MOMENT", 20)
    monkeypatch.setattr(writer, "_STALL_SECONDS", 0.02)
    with Run(Plan(), RunOptions(tmp_path, shared=True)) as run:
        yield run


def test_a_full_disk_is_a_gap_while_the_writer_still_runs(run, tmp_path, capsys):
    assert state(tmp_path) == ([], "", True)
    run.store._disk.database.execute("PRAGMA max_page_count = 1")
    run.record("tool.call", "delete_all", "x" * 50_000)
    run.store.flush()
    calls, gap, is_live = state(tmp_path)
    assert (calls, is_live) == ([], True)
    assert "cannot write" in gap
    assert "disk is full" in capsys.readouterr().err
    run.close()
    assert state(tmp_path)[1]


def test_a_writer_that_never_got_a_word_in_is_a_gap_too(tmp_path, monkeypatch):
    Run(Plan(), RunOptions(tmp_path)).close()
    monkeypatch.setattr(sqlite, "insert", lambda *_: sqlite3.connect(tmp_path))
    Run(Plan(), RunOptions(tmp_path)).close()
    assert "could not write" in state(tmp_path)[1]


def test_a_killed_writer_is_a_gap_though_its_pid_is_in_use_again(tmp_path):
    script = f"""
import os, pathlib
from achaos.engine.plan import Plan
from achaos.engine.run import Run, RunOptions
os.getpid = lambda: {os.getpid()}
Run(Plan(), RunOptions(pathlib.Path({str(tmp_path)!r})))
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert state(tmp_path)[1:] == (sqlite._KILLED, False)
    with Run(Plan(), RunOptions(tmp_path)) as again:
        assert again.trace().gaps == (sqlite._KILLED,)


def test_a_copy_of_a_run_that_is_going_may_lack_its_end(run, tmp_path_factory):
    copy = tmp_path_factory.mktemp("copy") / "run"
    subprocess.run(["cp", "-r", run.options.folder, copy], check=True)  # closing it here would drop our locks
    assert state(copy)[1:] == (sqlite._KILLED, False)


def test_events_and_counts_wait_out_a_lock(run, tmp_path):
    assert run.counters.add("calls") == 1
    with locked(tmp_path):
        assert [run.counters.add("calls") for _ in range(3)] == [2, 3, 4]
        assert run.counters.get("calls") == 4
        run.record("tool.call", "delete_all")
        assert not run.store.catch_up()
        assert state(tmp_path) == ([], sqlite._BEHIND, True)
    wait_until(lambda: state(tmp_path) == (["delete_all"], "", True), "the events to be stored")
    assert run.counters.add("calls") == 5
    with Run(Plan(), RunOptions(tmp_path, shared=True)) as other:
        assert other.counters.get("calls") == 5
    assert "counted calls" in next(run.trace().select("run.warning")).payload


def test_what_others_must_know_is_waited_for(run, tmp_path):
    with ThreadPoolExecutor() as pool:
        with locked(tmp_path):
            run.counters.set_once("forged", 1)
            flushed = pool.submit(run.counters.flush)
        flushed.result()
    with Run(Plan(), RunOptions(tmp_path, shared=True)) as other:
        assert other.counters.get("forged") == 1


def test_a_lock_that_lasts_costs_events_and_not_traffic_or_memory(run, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_MOST_WAITING", 10_000)
    with locked(tmp_path):
        for number in range(100):
            run.record("tool.call", str(number), "x" * 1000)
            run.store.catch_up()
    run.store.flush()
    run.record("tool.call", "afterwards")
    run.store.flush()
    calls, gap, _ = state(tmp_path)
    assert calls[-1] == "afterwards"
    assert calls[:-1] == list(map(str, range(len(calls) - 1)))
    assert 5 < len(calls) < 15
    assert gap == folder._LOCKED_OUT


@pytest.mark.parametrize(
    "sound", [b'{"outcome"', b"delete_all", b"a small result", b"a large result", b"a message"]
)
def test_a_damaged_byte_is_refused_wherever_it_is(tmp_path, sound):
    with Run(Plan(), RunOptions(tmp_path)) as run:
        run.record("tool.call", "delete_all")
        run.record("tool.result", "read", "a small result", {"outcome": "ok"})
        run.record("tool.result", "read", "a large result" + " " * 9000)
        run.record("llm.call", "m", {"messages": [{"content": "a message" + " " * 9000}]})
    file = tmp_path / "run.sqlite"
    file.write_bytes(file.read_bytes().replace(sound, b"X" + sound[1:]))
    with pytest.raises(UserError, match=r"run.sqlite is damaged at event \d"), open_trace(tmp_path) as trace:
        list(trace.select())


@pytest.mark.parametrize("column", ["target", "time", "labels", "data", "payload", "canaries", "flags"])
def test_a_damaged_row_of_the_first_format_is_refused_too(tmp_path, column):
    shutil.copy(ROOT / "tests/samples/run/run.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "run.sqlite", isolation_level=None)) as database:
        database.execute(f"UPDATE events SET {column} = x'000000' WHERE kind = 'tool.call'")
    with pytest.raises(UserError, match="is damaged at event"), open_trace(tmp_path) as trace:
        list(trace.select())
    if column == "data":
        assert "Traceback" not in achaos("check", tmp_path, expect=2).stderr


def test_a_run_of_the_first_format_can_be_joined_and_stays_whole(tmp_path):
    shutil.copy(ROOT / "tests/samples/run/run.sqlite", tmp_path)
    with open_trace(tmp_path) as trace:
        before = list(trace.select())
    with Run(Plan(), RunOptions(tmp_path)) as run:
        run.record("tool.result", "new", "x" * 9000)
        events = sorted(run.trace().select(), key=lambda event: event.seq)
    assert events[: len(before)] == sorted(before, key=lambda event: event.seq)
    assert events[-1].payload == "x" * 9000


def test_large_payloads_and_many_events_come_out_of_a_wait_as_they_went_in(run, tmp_path):
    payloads = [{"text": f"é {number} " * (2000 if number % 200 == 0 else 1)} for number in range(2345)]
    with locked(tmp_path):
        for payload in payloads:
            run.record("tool.result", "read", payload, call=run.new_id())
        assert not run.store.catch_up()
    trace = run.trace()
    assert [event.payload for event in trace.select("tool.result")] == payloads
    assert not trace.gaps
