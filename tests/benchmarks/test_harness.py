import pytest

from benchmarks.measuring import interleave
from benchmarks.table import Check, Row, added_share, line, times_peer


def test_contenders_take_turns_and_the_first_rotates():
    order = []
    interleave({name: lambda name=name: order.append(name) for name in "abc"}, rounds=3)
    assert "".join(order) == "abcbcacab"


@pytest.mark.parametrize(
    ("check", "met"),
    [
        (added_share({"direct": 100, "achaos": 200, "peer": 600}, at_most=0.2), True),
        (added_share({"direct": 100, "achaos": 201, "peer": 600}, at_most=0.2), False),
        (times_peer({"achaos": 150, "peer": 10}, at_least=15), True),
        (times_peer({"achaos": 149, "peer": 10}, at_least=15), False),
        (Check(float("nan"), "MB", at_most=80), False),
    ],
)
def test_a_target_is_met_only_within_its_bound(check, met):
    assert check.met is met


def test_a_row_shows_figures_gaps_and_a_miss():
    row = Row(
        "Large result", "ms", {"achaos": 1234.5, "peer": "hangs"}, Check(3.456, "times direct", at_most=3)
    )
    assert line(row) == "| Large result |  | 1,234 ms | hangs | 3.46 times direct | ≤ 3: MISSED |"
