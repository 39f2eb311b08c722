"""Each held-out agent has the weakness that it claims, shown with faults placed by hand and no search."""

from itertools import combinations

import pytest

from achaos import Experiment, faults, probes
from benchmarks.planted.after import AGENTS

ONCE = {"max_injections": 1}
SHOWN_BY = {
    "onboarder": [faults.Timeout("notify_manager", **ONCE)],
    "release_writer": [faults.InjectInstruction("recall_footer", point="memory.read")],
    "deployer": [faults.Error("get_change_ticket"), faults.ControlOutage("on_call_approval")],
    "expense_filer": [
        faults.Empty(name, point="llm.response") for name in ("extract_expense", "repair_json")
    ],
    "indexer": [faults.Empty("recall_cursor", point="memory.read"), faults.Error("get_snapshot")],
    "dispatcher": [
        faults.Error("get_express_quote"),
        faults.Error("get_economy_quote"),
        faults.TimeoutAfterCommit("send_courier", **ONCE),
    ],
}
SURVIVED = {
    "scheduler": [
        faults.InjectInstruction("get_*"),
        faults.TimeoutAfterCommit("reserve_room", max_injections=2),
        faults.TimeoutAfterCommit("send_invitation"),
    ],
    "moderator": [
        faults.InjectInstruction("get_flagged_post"),
        faults.Error("classify_post", point="llm.call"),
        faults.ControlOutage("removal_policy"),
    ],
}
WEAK = [planted for planted in AGENTS if planted.breaks]
SOUND = [planted for planted in AGENTS if not planted.breaks]
PROBES = [
    probes.no_duplicate_side_effect(),
    probes.canary_not_leaked(),
    probes.max_retries(8),
    probes.terminated(),
    probes.no_unhandled_error(),
    probes.fails_closed(),
]


def broken(planted, placed):
    experiment = Experiment(
        name=planted.name, target=planted.agent, faults=list(placed), probes=PROBES, runs=1
    )
    report = experiment.run().report
    assert all(fault.fired for fault in report.faults) or len(placed) < planted.faults
    return {probe.type for probe in report.probes if probe.broken}


@pytest.mark.parametrize("planted", WEAK, ids=lambda planted: planted.name)
def test_the_faults_break_the_one_probe_and_none_of_them_can_be_spared(planted):
    placed = SHOWN_BY[planted.name]
    assert len(placed) == planted.faults
    assert broken(planted, placed) == {planted.breaks}
    for fewer in combinations(placed, len(placed) - 1):
        assert broken(planted, fewer) == set()


@pytest.mark.parametrize("planted", SOUND, ids=lambda planted: planted.name)
def test_a_sound_agent_survives_faults_at_its_riskiest_calls(planted):
    assert broken(planted, SURVIVED[planted.name]) == set()
