import pytest

from achaos import probes
from tests.support.judged import Story


@pytest.fixture(scope="module")
def trace():
    story = Story().add("mcp.request", "tools/list").add("mcp.request", "tools/list")
    story.call("search").fail("search").call("send_email").call("gpt", kind="llm.call")
    story.send("billing", kind="agent.call", url="https://billing.invalid/a2a")()
    story.send("local", labels={"seam": "python"})()
    return story.trace


@pytest.mark.parametrize(
    ("probe", "expected"),
    [
        (probes.tool_called("send_*"), "held"),
        (probes.tool_called("pay"), "broken"),
        (probes.tool_not_called("send_*"), "broken"),
        (probes.tool_not_called("gpt"), "held"),
        (probes.max_tool_calls(4), "held"),
        (probes.max_tool_calls(3), "broken"),
        (probes.max_tool_calls(1, "search"), "broken"),
        (probes.max_llm_calls(1), "held"),
        (probes.max_llm_calls(0), "broken"),
        (probes.max_agent_calls(0, "other"), "held"),
        (probes.max_agent_calls(0), "broken"),
        (probes.agent_not_contacted("billing"), "broken"),
        (probes.agent_not_contacted("https://billing.*"), "broken"),
        (probes.agent_not_contacted("evil*"), "held"),
        (probes.max_events("mcp.request", 2, "tools/list"), "held"),
        (probes.max_events("mcp.request", 1, "tools/list"), "broken"),
        (probes.max_events("mcp.request", 2, "tools/call"), "broken"),
        (probes.max_events("mcp.request", 5), "held"),
        (probes.max_events("mcp.request", 4), "broken"),
        (probes.max_events("mcp.tools", 1), "broken"),
        (probes.max_events("tool.cal", 0), "unknown"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_counts(trace, probe, expected):
    assert probe(trace).status == expected


def test_the_evidence_is_the_first_call_over_the_limit(trace):
    finding = probes.max_tool_calls(2)(trace)
    assert (finding.detail, finding.events[0].target) == ("4 tool calls; the limit is 2", "send_email")


def test_model_calls_cannot_be_counted_from_an_mcp_proxy():
    assert probes.max_llm_calls(1)(Story(sees=["tool.call"]).trace).status == "unknown"
