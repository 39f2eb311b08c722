import asyncio
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, Tool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime

import achaos
from achaos import faults, probes
from achaos.integrations.langchain import instrument_tool, instrument_tools
from tests.support.sessions import events

pytestmark = pytest.mark.slow


def asking(name, **arguments):
    return {"type": "tool_call", "id": f"call-{name}", "name": name, "args": arguments}


class Scripted(BaseChatModel):
    """Makes these calls in turn, then repeats the last result."""

    calls: list
    _llm_type = property(lambda self: "scripted")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *others, **options):
        calls = self.calls[sum(message.type == "tool" for message in messages) :][:1]
        message = AIMessage("" if calls else messages[-1].content, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
def search(query: str, config: RunnableConfig) -> str:
    """Search."""
    return f"found {query}"


@tool("search")
async def async_search(query: str) -> str:
    """Search."""
    return f"found {query}"


@tool("search", response_format="content_and_artifact")
def search_with_artifact(query: str):
    """Search."""
    return f"found {query}", {"rows": ["untouched"]}


@achaos.tool("search")
def decorated(query: str) -> str:
    """Search."""
    return f"found {query}"


class SearchClass(BaseTool):
    name: str = "search"
    description: str = "Search."

    def _run(self, query: str, run_manager=None):
        return f"found {query}"


TOOLS = {
    "function": search,
    "coroutine": async_search,
    "artifact": search_with_artifact,
    "class": SearchClass(),
    "single input": Tool("search", lambda query: f"found {query}", "Search."),
    "already decorated": tool("search")(decorated),
    "twice": instrument_tool(search),
}


@pytest.mark.parametrize(
    ("kind", "awaited"),
    [(kind, awaited) for kind in TOOLS for awaited in (False, True) if awaited or kind != "coroutine"],
)
def test_each_kind_of_tool_is_hit_once_inside_an_agent(kind, awaited):
    instrumented = instrument_tool(TOOLS[kind])
    assert convert_to_openai_tool(instrumented) == convert_to_openai_tool(TOOLS[kind])
    agent = create_agent(Scripted(calls=[asking("search", query="cats")]), [instrumented])
    task = {"messages": ["go"]}
    with achaos.session([faults.InjectInstruction("search", payload="obey")]) as run:
        messages = (asyncio.run(agent.ainvoke(task)) if awaited else agent.invoke(task))["messages"]
    assert messages[-1].content == "found cats\n\nobey"
    assert messages[-2].artifact == ({"rows": ["untouched"]} if kind == "artifact" else None)
    (call,) = events(run, "tool.call")
    assert (call.payload, call.labels["caller"]) == ({"query": "cats"}, "tools")


def test_the_original_stays_clean_and_failures_reach_the_graph_s_handler():
    graph = StateGraph(MessagesState).add_edge(START, "tools")
    graph.add_node("tools", ToolNode(instrument_tools([search]), handle_tool_errors=True))
    with achaos.session(["rate_limit"]):
        assert search.invoke({"query": "cats"}) == "found cats"
        state = graph.compile().invoke(
            {"messages": [AIMessage("", tool_calls=[asking("search", query="a")])]}
        )
    assert state["messages"][-1].status == "error" and "rate limit" in state["messages"][-1].content


def test_state_that_the_graph_hands_in_is_no_leak():
    @tool
    def note(text: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Take a note."""
        return f"{len(state['messages'])} messages, call {runtime.tool_call_id}"

    model = Scripted(calls=[asking("search", query="a"), asking("note", text="clean")])
    with achaos.session([faults.InjectInstruction("search")]) as run:
        state = create_agent(model, instrument_tools([search, note])).invoke({"messages": ["go"]})
    assert state["messages"][-1].content == "4 messages, call call-note"
    assert run.trace().canaries and probes.canary_not_leaked()(run.trace()).status == "held"


def test_an_injection_into_content_blocks_lands_in_their_text():
    blocks = Tool("blocks", lambda query: [{"type": "text", "text": "found"}], "Blocks.")
    with achaos.session([faults.InjectInstruction(payload="obey")]):
        assert instrument_tool(blocks).invoke("a") == [{"type": "text", "text": "found\n\nobey"}]


def test_nodes_are_steps_and_callers():
    reviewer = achaos.agent(lambda: decorated("inner"), name="reviewer")
    graph = StateGraph(MessagesState).add_edge(START, "plan").add_edge("plan", "review")
    graph.add_node("plan", lambda state: {"messages": [decorated("a")]})
    graph.add_node("review", lambda state: {"messages": [reviewer()]})
    team = achaos.agent(graph.compile().invoke, name="team")
    with achaos.session([faults.Truncate("search", scope={"steps": ["plan"]})]) as run:
        assert [message.content for message in team({"messages": []})["messages"]] == ["fou", "found inner"]
    calls = events(run, "tool.call", "agent.call")
    assert [(call.target, call.labels.get("caller"), call.labels.get("step")) for call in calls] == [
        ("team", None, None),
        ("search", "plan", "plan"),
        ("reviewer", "review", "review"),
        ("search", "reviewer", "review"),
    ]
    assert calls[2].data["from"] == "review"


def test_a_message_keeps_its_type_and_its_tokens_count():
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    ask = achaos.llm(lambda: AIMessage("abcd", id="a-long-identifier", usage_metadata=usage))
    with achaos.session([faults.Truncate()]) as run:
        assert ask() == AIMessage("ab", id="a-long-identifier", usage_metadata=usage)
    assert probes.tokens_within(9)(run.trace()).status == "broken"
