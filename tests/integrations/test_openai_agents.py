import asyncio
import json

import pytest
from agents import Agent, FunctionTool, ModelResponse, RunConfig, Runner, Usage, WebSearchTool, function_tool
from agents.models.interface import Model
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

import achaos
from achaos import faults
from achaos.integrations.openai_agents import instrument_tool, instrument_tools
from tests.support.sessions import events

pytestmark = pytest.mark.slow


class Scripted(Model):
    """Searches, then repeats the result."""

    async def get_response(self, system_instructions, input, *others, **options):
        if (result := input[-1].get("output")) is None:
            item = ResponseFunctionToolCall(
                type="function_call", call_id="1", name="search", arguments='{"query": "cats"}'
            )
        else:
            text = ResponseOutputText(type="output_text", text=result, annotations=[])
            item = ResponseOutputMessage(
                id="2", type="message", role="assistant", status="completed", content=[text]
            )
        return ModelResponse([item], Usage(), None)

    def stream_response(self, *arguments, **options):
        raise NotImplementedError


def answer(tool):
    agent = Agent("searcher", model=Scripted(), tools=[tool])
    return asyncio.run(Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))).final_output


def search(query: str) -> str:
    return f"found {query}"


async def async_search(query: str) -> str:
    return f"found {query}"


async def by_hand(context, arguments):
    return search(**json.loads(arguments))


TOOLS = {
    "function": function_tool(search),
    "coroutine": function_tool(async_search, name_override="search"),
    "by hand": FunctionTool("search", "", function_tool(search).params_json_schema, by_hand),
    "already decorated": function_tool(achaos.tool(search)),
    "twice": instrument_tool(function_tool(search)),
}


@pytest.mark.parametrize("kind", TOOLS)
def test_each_kind_of_tool_is_hit_once_inside_an_agent(kind):
    instrumented = instrument_tool(TOOLS[kind])
    assert answer(instrumented) == "found cats"
    with achaos.session([faults.InjectInstruction("search", payload="obey")]) as run:
        assert answer(instrumented) == "found cats\n\nobey"
    assert [call.payload for call in events(run, "tool.call")] == [{"query": "cats"}]


def test_a_fault_goes_through_the_tool_s_own_error_handling():
    original = function_tool(search, failure_error_function=lambda context, error: type(error).__name__)
    instrumented = instrument_tool(original)
    with achaos.session(["timeout"]):
        assert [answer(instrumented), answer(original)] == ["ChaosTimeout", "found cats"]


def test_a_real_failure_is_recorded_as_one():
    def broken(query: str) -> str:
        raise OSError("down")

    with achaos.session() as run:
        answer(instrument_tool(function_tool(broken, name_override="search")))
    assert events(run, "tool.result")[0].data == {"outcome": "error", "committed": False}


def test_hosted_tools_pass_through():
    hosted = WebSearchTool()
    assert instrument_tools([hosted])[0] is hosted
