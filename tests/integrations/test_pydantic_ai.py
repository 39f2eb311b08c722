import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, RunContext, Tool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import achaos
from achaos import faults
from achaos.integrations.pydantic_ai import instrument_tool, instrument_tools, instrument_toolset
from tests.support.sessions import events

pytestmark = pytest.mark.slow


class Hit(BaseModel):
    rank: int
    title: str


def scripted(messages, info):
    """Searches, then repeats the result."""
    (offered,) = info.function_tools
    assert list(offered.parameters_json_schema["properties"]) == ["query"]
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("search", {"query": "cats"})])
    return ModelResponse([TextPart(messages[-1].parts[0].content.title)])


def answer(**tools):
    return asyncio.run(Agent(FunctionModel(scripted), **tools).run("go")).output


def search(context: RunContext[None], query: str) -> Hit:
    return Hit(rank=1, title=f"found {query}")


async def look_up(query: str) -> Hit:
    return Hit(rank=1, title=f"found {query}")


WAYS = {
    "function": {"tools": instrument_tools([search])},
    "tool": {"tools": [instrument_tool(Tool(search))]},
    "renamed coroutine": {"tools": [instrument_tool(Tool(look_up, name="search"))]},
    "twice": {"tools": instrument_tools(instrument_tools([Tool(search)]))},
    "toolset": {"toolsets": [instrument_toolset(FunctionToolset([search]))]},
}


@pytest.mark.parametrize("way", WAYS)
def test_each_kind_of_tool_is_hit_once_and_keeps_its_result_type(way):
    assert answer(**WAYS[way]) == "found cats"
    with achaos.session([faults.InjectInstruction("search", payload="obey")]) as run:
        assert answer(**WAYS[way]) == "found cats\n\nobey"
    assert [call.payload for call in events(run, "tool.call")] == [{"query": "cats"}]


def test_a_failure_is_raised_and_the_original_stays_clean():
    original = Tool(search)
    instrumented = instrument_tool(original)
    with achaos.session(["timeout"]):
        assert answer(tools=[original]) == "found cats"
        with pytest.raises(achaos.ChaosTimeout):
            answer(tools=[instrumented])
