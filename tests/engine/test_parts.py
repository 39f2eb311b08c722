"""A store by content gives back what it was given, and keeps each message once."""

import json
import pickle
import sqlite3
from contextlib import closing

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from achaos import probes
from achaos.actions import actions_of, spill
from achaos.actions.arguments import arguments_of
from achaos.core import lossless_json
from achaos.core.split_event import Pieces, pieces_of
from achaos.engine.plan import Plan
from achaos.engine.run import Run, RunOptions
from achaos.engine.store import encoding, parts
from achaos.engine.store.sqlite import open_trace
from achaos.probes.base import Context
from achaos.protocols.providers import validity
from achaos.reports import jsonl
from achaos.reports.loading import opened_trace
from achaos.results.stored_run import judge_stored

CANARY = "AC-CANARY-0123abcd"
SECRET = "Zq8vLw2pXr7nKd4sTb9m"
ON_THE_WIRE = {"seam": "llm"}


def turn(number, size=3000):
    call = {"id": f"call_{number}", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    text = f"turn {number}: ".ljust(size, "x")
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": text},
    ]


def conversation(turns):
    messages = [{"role": "user", "content": "Read them all. " * 400}]
    for number in range(turns):
        messages = [*messages, *turn(number)]
        yield {"model": "m", "messages": [*messages[:-1], messages[-1] | {"cache_control": {}}]}


def send(run, requests):
    run.watch("llm", ("llm.call", "llm.response"))
    for request in requests:
        call = run.new_id()
        run.record("llm.call", "m", request, {"api": "chat"}, ON_THE_WIRE, call)
        run.record(
            "llm.response", "m", {"text": "ok"}, {"outcome": "ok", "committed": True}, ON_THE_WIRE, call
        )


def requests_of(*requests, **options):
    with Run(Plan(), RunOptions(**options)) as run:
        send(run, requests)
        return list(run.trace().select("llm.call"))


TEXT = st.text('ab"\\\n,]}é\ud800', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
ITEMS = st.lists(st.dictionaries(TEXT, VALUES, max_size=2) | VALUES, max_size=7)


@given(st.lists(st.dictionaries(TEXT, ITEMS | VALUES, max_size=4), max_size=3), st.sampled_from([None, 1]))
def test_any_request_comes_back_as_it_was(monkeypatch, requests, indent):
    for module, name, value in [
        *((each, "LARGE", 8) for each in (parts, encoding)),
        (parts, "_LARGE_MEMBER", 6),
        (parts, "_GROUP", 3),
        (parts, "_REMEMBERED", 4),
        (parts, "_CACHED", 1000),
    ]:
        monkeypatch.setattr(module, name, value)
    texts = [json.dumps(request, indent=indent).encode() for request in requests * 2]
    events = requests_of(*map(msgspec.Raw, texts))
    assert [json.dumps(event.payload) for event in events] == [json.dumps(each) for each in requests * 2]
    assert [event.digest for event in events] == [event.digest for event in events[: len(requests)]] * 2
    assert not any(event.cut or event.redacted for event in events)


EDITS = st.lists(
    st.tuples(st.integers(0, 3), st.lists(st.dictionaries(TEXT, VALUES, max_size=1), max_size=6))
)


@given(EDITS, st.sampled_from([None, 1]), st.booleans())
def test_a_history_that_grows_and_is_edited_comes_back_as_it_was(monkeypatch, edits, indent, is_repeated):
    for module, name, value in [
        (encoding, "LARGE", 8),
        (parts, "_LARGE_MEMBER", 2),
        (parts, "_GROUP", 2),
        (parts, "LONG_TEXT", 6),
    ]:
        monkeypatch.setattr(module, name, value)
    messages, requests = [{}], []
    for dropped, added in edits:
        messages = messages[: max(1, len(messages) - dropped)] + added
        requests.append(
            {"copy": messages if is_repeated else None, "messages": messages, "last": len(requests)}
        )
    texts = [msgspec.Raw(json.dumps(request, indent=indent).encode()) for request in requests]
    events = requests_of(*texts)
    assert [json.dumps(event.payload) for event in events] == list(map(json.dumps, requests))
    assert [event.digest for event in events[-1:]] == [event.digest for event in requests_of(*texts[-1:])]


def test_a_text_is_stored_once_though_its_message_changes_and_it_is_a_result_too(tmp_path):
    text = "é, and so on. " * 3000
    with Run(Plan(), RunOptions(tmp_path)) as run:
        for mark in ({"cache_control": {"type": "ephemeral"}}, {}):
            request = {"messages": [{"role": "user", "content": text, **mark}]}
            send(run, [msgspec.Raw(json.dumps(request).encode())])
            assert [event.payload for event in run.trace().select("llm.call")][-1] == request
        run.record("llm.tool_result", "read", text)
    assert (tmp_path / "run.sqlite").stat().st_size < 80_000 + 1.5 * len(text)


def test_every_turn_is_kept_and_examined_once(tmp_path, monkeypatch):
    scanned, scan = [], encoding.canaries_in
    monkeypatch.setattr(encoding, "canaries_in", lambda text: scanned.append(len(text)) or scan(text))
    parsed, parse = [], parts._members_of
    monkeypatch.setattr(parts, "_members_of", lambda text: parsed.append(len(text)) or parse(text))
    requests = list(conversation(100))
    events = requests_of(*requests, folder=tmp_path)
    final = len(json.dumps(requests[-1]))
    assert [event.payload for event in events] == requests
    assert not any(event.cut for event in events)
    assert sum(scanned) < 2 * final
    assert sum(parsed) < 20 * final  # of 50, were each request read whole
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2 * final
    assert len(pickle.dumps(events)) < 3 * final  # each message with its cache mark, and without
    assert pickle.loads(pickle.dumps(events)) == events


def test_many_tools_ahead_of_a_history_do_not_make_it_be_read_whole(monkeypatch):
    parsed, parse = [], parts._members_of
    monkeypatch.setattr(parts, "_members_of", lambda text: parsed.append(len(text)) or parse(text))
    tools = [{"name": f"tool_{number}", "description": "It helps."} for number in range(40)]
    requests = [{"tools": tools, **request} for request in conversation(60)]
    assert [event.payload for event in requests_of(*requests)] == requests
    assert parsed[-1] < len(json.dumps(requests[-1])) / 4


def test_a_member_that_comes_again_keeps_what_was_found_in_it():
    system = f"{CANARY} password={SECRET} ".ljust(5000, "x")
    changed = system.replace(CANARY, "y" * len(CANARY))
    events = requests_of(*({"system": each, "n": n} for n, each in enumerate([system, system, changed])))
    assert [event.canaries for event in events] == [(CANARY,), (CANARY,), ()]
    assert all(event.redacted and SECRET.encode() not in event.payload_json for event in events)


def test_a_result_that_comes_again_is_stored_once(tmp_path):
    result = {"text": "x" * 30_000 + CANARY, "password": SECRET}
    with Run(Plan(), RunOptions(tmp_path)) as run:
        for _ in range(50):
            run.record("tool.result", "read", result)
        events = list(run.trace().select("tool.result"))
    assert {(each.payload["password"], each.canaries, each.redacted) for each in events} == {
        ("[REDACTED]", (CANARY,), True)
    }
    assert (tmp_path / "run.sqlite").stat().st_size < 5 * 30_000


def test_a_huge_old_message_does_not_crowd_out_the_newest(monkeypatch):
    monkeypatch.setenv("ACHAOS_MAX_PAYLOAD", "1KiB")
    (event,) = requests_of({"messages": [*turn(0, 100_000), *turn(1)]})
    assert event.cut
    assert len(event.payload["messages"][1]["content"]) < 17_000
    assert event.payload["messages"][2:] == turn(1)


def test_secrets_and_canaries_are_found_in_any_part(tmp_path):
    first, second = conversation(2)
    echo, naming = {"role": "user", "content": f"use {SECRET} {CANARY}"}, {"role": "user", "api_key": SECRET}
    extra = {"password": "hunter2", "credentials": [{"x": "Hj3kd82Lq" * 100}]}
    requests = [{"messages": [echo, naming, *each["messages"]], **extra} for each in (first, second)]
    for event in requests_of(*requests, folder=tmp_path):
        assert (event.redacted, event.canaries) == (True, (CANARY,))
        assert event.payload["messages"][2:4] == first["messages"][:2]
    stored = (tmp_path / "run.sqlite").read_bytes()
    assert b"Read them all" in stored
    assert not any(secret.encode() in stored for secret in (SECRET, "hunter2", "Hj3kd82Lq"))


def test_a_secret_that_is_learned_late_is_masked_in_the_parts(tmp_path):
    *_, clean, request = conversation(40)
    request = {
        "user": SECRET,
        "messages": [{"role": "user", "content": SECRET + " and" * 500}, *request["messages"]],
    }
    with Run(Plan(), RunOptions(tmp_path)) as run:
        send(run, [clean, request, {"messages": request["messages"]}])
        run.record("tool.call", "write", {"text": "y" * 9000 + " " + SECRET, "request_id": 1})
        run.store.flush()
        run.redactor.remember(SECRET)
        run.store.mask_echoes()
    assert SECRET.encode() not in (tmp_path / "run.sqlite").read_bytes()
    with open_trace(tmp_path) as trace:
        events = list(trace.select("llm.call", "tool.call"))
    assert [event.redacted for event in events] == [False, True, True, True]
    assert events[1].payload["messages"][1:] == request["messages"][1:]
    assert "gist" in events[3].data


def test_a_digest_ignores_layout_and_a_repeat_may_renew_its_id():
    first, second = conversation(2)
    respaced = msgspec.Raw(json.dumps(first, indent=2, sort_keys=True).encode())
    events = requests_of(first, respaced, first | {"metadata": {"request_id": "1"}}, second)
    events += requests_of(first | {"metadata": {"request_id": "2"}})
    digests, gists = [each.digest for each in events], [arguments_of(each).fingerprint for each in events]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 4
    assert gists[2] == gists[4] != gists[3]


@pytest.mark.parametrize("in_memory", [8 << 20, 10_000], ids=["in memory", "spilled"])
def test_judging_reads_about_what_is_new(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(spill, "IN_MEMORY", in_memory)
    asked = [
        probes.valid_conversation(),
        probes.max_llm_calls(500),
        probes.no_progress_loop(),
        probes.no_fabricated_value(),
    ]
    joined, join = [], Pieces.joined
    monkeypatch.setattr(Pieces, "joined", lambda *given: joined.append(len(text := join(*given))) or text)
    read = []
    for turns in (50, 150):
        requests_of(*conversation(turns), folder=tmp_path / str(turns))
        with open_trace(tmp_path / str(turns)) as trace:
            findings = judge_stored(trace, probes=asked).runs[0].findings
            assert [each.status for each in findings[:3]] == ["held"] * 3
            assert len(pieces_of(actions_of(trace)[1].call).members) == 2
        read.append(sum(joined))
        joined.clear()
    assert read[1] < 4 * read[0]


MESSAGES = st.sampled_from([*turn(0, 600), *turn(1, 600), {"role": "user", "content": "Go on."}])


@given(st.lists(st.tuples(st.integers(0, 2), st.lists(MESSAGES, max_size=3)), min_size=1, max_size=4))
def test_checking_only_what_is_new_finds_the_same_flaws(additions):
    messages = [{"role": "user", "content": "x" * 5000}, *turn(0, 600), *turn(1, 600)]
    requests = [{"messages": messages}]
    for dropped, added in additions:
        requests.append({"messages": (messages := messages[: max(1, len(messages) - dropped)] + added)})
    with Run(Plan()) as run:
        send(run, requests)
        finding = probes.valid_conversation()(run.trace(), Context())
    assert (finding.status == "broken") == any(validity.examine("chat", each) for each in requests)


def test_masked_ids_hide_no_flaw():
    request = {"messages": [{"role": "user", "content": "x" * 5000}, turn(1)[0], turn(2)[1]]}
    with Run(Plan(), RunOptions(redact_patterns=(r"call_\d",))) as run:
        send(run, [request])
        assert probes.valid_conversation()(run.trace(), Context()).status == "broken"


def test_an_export_holds_whole_requests_and_is_shared_again_when_read(tmp_path):
    requests = list(conversation(40))
    requests_of(*requests, folder=tmp_path / "run")
    with open_trace(tmp_path / "run") as trace:
        lines, events = list(jsonl.lines(trace)), list(trace.select("llm.call"))
    (tmp_path / "trace.jsonl").write_bytes(b"".join(lines))
    assert [each["payload"] for each in map(json.loads, lines[1:]) if each["kind"] == "llm.call"] == requests
    with opened_trace(tmp_path / "trace.jsonl") as trace:
        assert list(trace.select("llm.call")) == events


def test_rows_of_another_machine_are_shared_too(tmp_path):
    requests = list(conversation(40))
    with Run(Plan(), RunOptions(tmp_path)) as run:
        run.store.adopt(
            [
                ("llm.call", "m", 1.0, None, b"{}", b"{}", lossless_json.dumps(each), "d", "", 0)
                for each in requests
            ]
        )
        assert [event.payload for event in run.trace().select("llm.call")] == requests
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
        assert database.execute("SELECT sum(length(body)) FROM parts").fetchone()[0] < 140_000
