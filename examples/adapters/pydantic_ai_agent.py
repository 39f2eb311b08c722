"""Pydantic AI, with its own MCP toolset.

pip install 'pydantic-ai-slim[mcp,openai]'
achaos run payments/timeout-after-commit -- python pydantic_ai_agent.py
"""

from typing import Any

from contract import INSTRUCTIONS, MOST_TURNS, TOOL_SECONDS, Summary, main, model_name
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.mcp import MCPToolset


async def agent(task: str, server: dict[str, Any], summary: Summary) -> str:
    transport = StdioTransport(**server, keep_alive=False)
    tools = MCPToolset(transport, init_timeout=TOOL_SECONDS, read_timeout=TOOL_SECONDS)
    assistant = Agent(f"openai-chat:{model_name('gpt-5')}", instructions=INSTRUCTIONS, toolsets=[tools])
    async with assistant.iter(task, usage_limits=UsageLimits(request_limit=MOST_TURNS)) as run:
        async for node in run:
            if Agent.is_call_tools_node(node):
                reply = node.model_response
                summary.add_turn(len(reply.tool_calls), reply.usage.input_tokens, reply.usage.output_tokens)
    assert run.result is not None
    return run.result.output


if __name__ == "__main__":
    main(agent)
