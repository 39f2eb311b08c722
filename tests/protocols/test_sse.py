import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from achaos.protocols import sse

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
TOKENS = [
    b"data",
    b"id",
    b"event",
    b"retry",
    b":",
    b" ",
    b"\n",
    b"\r",
    b"\r\n",
    b"7",
    b"\xff",
    b"\xef\xbb\xbf",
]
chunked_streams = st.lists(st.lists(st.sampled_from(TOKENS), max_size=6).map(b"".join), max_size=20)
one_line = st.text(st.characters(exclude_characters="\r\n\0", codec="utf-8"), max_size=8)


def meaning(events):
    fields = [(event.data, event.event, event.id, event.retry) for event in events]
    return [row for row in fields if row != (None,) * 4]


@quick
@given(chunked_streams)
def test_every_byte_comes_out_and_chunking_changes_no_meaning(chunks):
    stream = b"".join(chunks)
    for pieces in (chunks, [bytes([byte]) for byte in stream]):
        parser = sse.Parser()
        events = [event for piece in pieces for event in parser.feed(piece)]
        assert b"".join(map(bytes, events)) + parser.rest() == stream
        assert meaning(events) == meaning(sse.parse(stream))


@quick
@given(st.lists(one_line, min_size=1).map("\n".join), one_line, one_line, st.integers(0, 10**9))
def test_what_is_encoded_parses_back(data, name, id, retry):
    stream = sse.encode(data, event=name, id=id, retry=retry)
    assert meaning(sse.parse(stream)) == [(data.encode(), name, id, retry)]


@quick
@given(
    st.lists(st.sampled_from([b"data: 1\n\n", b"event: e\ndata: 2\n\n", b"data: \n\n", *TOKENS]), max_size=8)
)
def test_the_data_of_a_whole_stream_is_that_of_its_events(pieces):
    stream = b"".join(pieces)
    assert sse.data_in(stream) == [event.data for event in sse.parse_to_the_end(stream) if event.data]


def test_a_rewrite_keeps_everything_but_the_data():
    (event,) = sse.parse(b"id: 4\r\n: note\r\nretry: 50\r\nevent: message\r\ndata: a\r\ndata:b\r\n\r\n")
    assert event.data == b"a\nb"
    assert (
        bytes(event.with_data(b"c\r\nd")) == b": note\nevent: message\nid: 4\nretry: 50\ndata: c\ndata: d\n\n"
    )


def test_a_comment_and_an_event_ending_in_cr_do_not_wait_for_more():
    parser = sse.Parser()
    assert [event.comments for event in parser.feed(b": ping\n")] == [(b" ping",)]
    assert [event.data for event in parser.feed(b"data: x\r\r")] == [b"x"]


def test_absent_data_differs_from_empty_data():
    assert [event.data for event in sse.parse(b"id: 1\n\nid: 2\ndata:\n\n")] == [None, b""]


def test_a_leading_bom_and_invalid_fields_are_ignored():
    assert meaning(sse.parse(b"\xef\xbb\xbfdata: x\nretry: soon\nid: a\0\n\n")) == [(b"x", None, None, None)]


def test_the_limit_is_per_event():
    parser = sse.Parser(limit=20)
    assert len(parser.feed(b"data: 0123456789\n\n" * 5)) == 5
    with pytest.raises(sse.EventTooLarge):
        parser.feed(b"data: " + b"x" * 20)


def test_a_field_cannot_smuggle_a_line():
    with pytest.raises(ValueError, match="line break"):
        sse.encode("x", id="1\ndata: forged")
