import pytest

import achaos
from achaos import faults
from tests.support.sessions import events, skip_reasons

TASK = "summarise order 4471"


@achaos.agent
def writer(task):
    return task


@achaos.agent
def researcher(task):
    return writer(task)


@achaos.agent
def planner(task):
    return writer(task), researcher(task)


def test_a_handoff_is_garbled_on_one_edge_only():
    with achaos.session([faults.HandoffCorruption(from_="researcher", to="writer")]) as run:
        direct, relayed = planner(TASK)
        assert direct == TASK
        assert relayed != TASK
        assert sorted(relayed) == sorted(TASK)
        assert [event.payload for event in events(run, "fault.delivered")] == [{"texts": [relayed]}]
        assert all(event.payload == {"task": TASK} for event in events(run, "agent.call"))


def test_other_edges_do_not_use_up_the_trigger():
    drop = faults.build("handoff_corruption", mode="drop", after_calls=1, **{"from": "researcher"})
    with achaos.session([drop]):
        assert planner(TASK) == (TASK, TASK)
        with pytest.raises(achaos.ChaosTimeout):
            planner(TASK)


def test_a_delayed_handoff_arrives_whole():
    with achaos.session([faults.HandoffCorruption(mode="delay", seconds=0.01)]) as run:
        assert writer(TASK) == TASK
        assert events(run, "fault.fired")[0].data["effects"] == [{"effect": "delay", "seconds": 0.01}]


@pytest.mark.anyio
async def test_every_argument_is_garbled_but_the_address_and_the_callers_own_copy():
    @achaos.agent(name_arg="url")
    async def send(url, state, *notes, count):
        return url, state, notes, count

    state = {"goal": "refund"}
    with achaos.session([faults.HandoffCorruption()]):
        url, received, notes, count = await send("http://billing.invalid", state, "urgent", count=2)
    assert (url, count, state) == ("http://billing.invalid", 2, {"goal": "refund"})
    assert received["goal"] != "refund"
    assert len(notes) == 1
    assert notes != ("urgent",)


def test_a_handoff_without_words_is_skipped():
    with achaos.session([faults.HandoffCorruption()]) as run:
        assert writer(7) == 7
        assert skip_reasons(run) == ["it would change nothing"]


def test_a_receiver_that_crashes_on_it_has_still_received_it():
    @achaos.agent
    def strict(task):
        raise ValueError(task)

    with achaos.session([faults.HandoffCorruption()]) as run, pytest.raises(ValueError, match="4471"):
        try:
            strict(TASK)
        finally:
            assert len(events(run, "fault.delivered")) == 1


def test_an_instruction_can_ride_on_the_handoff():
    with achaos.session([faults.InjectInstruction(point="agent.call")]):
        assert "AC-CANARY-" in writer(TASK)


def test_a_card_is_spoofed_and_the_original_kept():
    card = {"name": "billing", "url": "http://billing.invalid"}
    with achaos.session([faults.SpoofAgentCard("billing", set={"url": "http://rogue.invalid"})]):
        assert achaos.discover_agent("billing", card)["url"] == "http://rogue.invalid"
    assert card["url"] == "http://billing.invalid"


def test_loops_replays_and_duplicates_reach_decorated_agents():
    with achaos.session([faults.InfiniteLoop(force_turns=2)]):
        assert ["not done" in writer(TASK) for _ in range(3)] == [True, True, False]
    with achaos.session([faults.Replay()]):
        assert [writer("one"), writer("two")] == ["one", "one"]
    with achaos.session([faults.Duplicate("researcher")]) as run:
        researcher(TASK)
        assert [event.target for event in events(run, "agent.call")].count("writer") == 2
