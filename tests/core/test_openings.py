"""Openings are kept while they are of use, and little else is."""

import json

import msgspec

from achaos.core.limits import MIB
from achaos.core.openings import Openings


def request(name, first, last, size=10_000):
    return json.dumps({"messages": [{name: f"{number:{size}}"} for number in range(first, last)]}).encode()


def send(openings, text):
    """Whether its opening was known."""
    known = next(openings.of(text), None)
    rest = known.left_out_of(text) if known else text
    whole = msgspec.json.decode(rest, type=dict[str, msgspec.Raw])["messages"]
    openings.note(text, known, "messages", whole, msgspec.json.decode(whole, type=list[msgspec.Raw]), None)
    return known is not None


def test_a_history_that_slides_takes_little_room_and_none_from_one_that_grows():
    openings, slid = Openings(), [request("slides", turn, turn + 20) for turn in range(40)]
    assert [send(openings, request("grows", 0, turns)) for turns in (2, 3)] == [False, True]
    assert not any(send(openings, text) for text in slid)
    assert sum(len(text) for text in slid if any(openings.of(text))) < MIB + len(slid[-1])
    assert send(openings, request("grows", 0, 4))


def test_conversations_side_by_side_are_each_known():
    openings = Openings()
    known = [send(openings, request(f"talk {n}", 0, turns)) for turns in range(2, 6) for n in range(30)]
    assert known == [False] * 30 + [True] * 90


def test_a_conversation_that_has_ended_is_forgotten():
    openings = Openings()
    for name, turns in (("ended", 4), ("goes on", 100)):
        for turn in range(2, turns):
            send(openings, request(name, 0, turn, size=10))
    assert not any(openings.of(request("ended", 0, 5, size=10)))
