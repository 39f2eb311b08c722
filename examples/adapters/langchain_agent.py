"""LangChain's `create_agent`, with its own MCP adapter.

pip install 'langchain[mcp]' langchain-anthropic
achaos run payments/timeout-after-commit -- python langchain_agent.py
"""

from typing import Any

from contract import INSTRUCTIONS, MOST_TURNS, TOOL_SECONDS, Summary, main, model_name
from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain.messages import AIMessage


async def agent(task: str, server: dict[str, Any], summary: Summary) -> str:
    client = Client(StdioTransport(**server, keep_alive=False), timeout=TOOL_SECONDS)
    async with MCPAdapter(client) as adapter:
        graph = create_agent(
            f"anthropic:{model_name('claude-sonnet-5')}",
            await adapter.list_tools(),
            system_prompt=INSTRUCTIONS,
        )
        states = graph.astream(
            {"messages": [{"role": "user", "content": task}]},
            {"recursion_limit": 2 * MOST_TURNS},  # a turn is two steps: the model, then its tools
            stream_mode="values",
        )
        answer = ""
        async for state in states:
            if isinstance(message := state["messages"][-1], AIMessage):
                usage = message.usage_metadata or {"input_tokens": 0, "output_tokens": 0}
                summary.add_turn(len(message.tool_calls), usage["input_tokens"], usage["output_tokens"])
                answer = message.text
        return answer


if __name__ == "__main__":
    main(agent)
