"""The OpenAI Agents SDK, with its own MCP client.

pip install openai-agents
achaos run payments/timeout-after-commit -- python openai_agents_sdk.py
"""

from typing import Any

from agents import Agent, ModelResponse, RunConfig, RunHooks, Runner
from agents.mcp import MCPServerStdio
from contract import INSTRUCTIONS, MOST_TURNS, TOOL_SECONDS, Summary, main, model_name


class Counting(RunHooks):
    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    async def on_llm_end(self, context: Any, agent: Agent, response: ModelResponse) -> None:
        calls = sum(item.type == "function_call" for item in response.output)
        self._summary.add_turn(calls, response.usage.input_tokens, response.usage.output_tokens)


async def agent(task: str, server: dict[str, Any], summary: Summary) -> str:
    async with MCPServerStdio(server, client_session_timeout_seconds=TOOL_SECONDS) as tools:
        result = await Runner.run(
            Agent("agent", instructions=INSTRUCTIONS, model=model_name("gpt-6.1-sol"), mcp_servers=[tools]),
            task,
            max_turns=MOST_TURNS,
            hooks=Counting(summary),
            run_config=RunConfig(tracing_disabled=True),  # traces would go to OpenAI, not to the base URL
        )
        return str(result.final_output)


if __name__ == "__main__":
    main(agent)
