"""A request's outline is the same whether or not its opening was seen before."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from achaos.engine.plan import Plan
from achaos.engine.run import Run
from achaos.protocols.providers import recognise
from achaos.seams.llm import outline

CODEC = recognise("/v1/messages")
MESSAGES = st.lists(st.dictionaries(st.sampled_from('ab"'), st.text('[]{},"\\é ', max_size=4)), max_size=6)
EDITS = st.lists(st.tuples(st.integers(0, 4), MESSAGES), max_size=8)


def request_with(messages, **options):
    return json.dumps({"messages": messages, "model": f"m-{len(messages)}"}, **options).encode()


@given(EDITS, st.sampled_from([None, 1]))
def test_a_history_that_grows_and_is_edited_is_read_whole(monkeypatch, edits, indent):
    monkeypatch.setattr(outline, "_NEWEST", 2)
    monkeypatch.setattr(outline, "SHORT", 0)
    messages = []
    with Run(Plan()) as run:
        for dropped, added in edits:
            messages = messages[: max(0, len(messages) - dropped)] + added
            read = outline.outline_of(run, CODEC, request_with(messages, indent=indent))
            assert (read.model, list(read.backwards)) == (f"m-{len(messages)}", messages[::-1])


def test_the_old_part_of_a_conversation_is_not_parsed_again(monkeypatch):
    parsed, parse = [], outline._parsed
    monkeypatch.setattr(
        outline, "_parsed", lambda codec, body: parsed.append(len(body)) or parse(codec, body)
    )
    messages = [{"role": "user", "content": f"{turn:1000}"} for turn in range(200)]
    with Run(Plan()) as run:
        for turn, message in enumerate(messages):
            assert (
                next(outline.outline_of(run, CODEC, request_with(messages[: turn + 1])).backwards) == message
            )
    assert max(parsed) < 15_000


@pytest.mark.parametrize("end", [b"]}", b"", b"{]}"])
def test_a_known_opening_does_not_mend_broken_json(end):
    body = request_with([{"n": number} if number else {"text": "x" * outline.SHORT} for number in range(20)])
    with Run(Plan()) as run:
        outline.outline_of(run, CODEC, body)
        assert outline.outline_of(run, CODEC, body[: body.index(b'{"n": 14}')] + end) is None
