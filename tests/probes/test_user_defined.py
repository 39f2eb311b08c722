import pytest

from achaos import probes
from achaos.core.trace import Trace
from achaos.probes.base import probe

NOTHING = Trace.of([])


async def awaited(trace):
    return False


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (lambda trace: (False, "too slow"), "broken"),
        (lambda trace: (True, "quick"), "held"),
        (lambda trace: ["a call"], "held"),
        (lambda trace: [], "broken"),
        (awaited, "unknown"),
        (lambda trace: (each.name for each in trace.faults), "unknown"),
        (lambda trace: probes.tool_called("send"), "unknown"),
        (lambda trace: trace.tool_calls, "unknown"),
    ],
)
def test_a_function_holds_only_if_it_said_so(function, status):
    assert probes.custom(function)(NOTHING).status == status


def test_a_registered_probe_that_returns_no_finding_is_unknown():
    @probe()
    def _careless(trace):
        return True

    finding = _careless()(NOTHING)
    assert (finding.status, "not bool" in finding.detail) == ("unknown", True)
