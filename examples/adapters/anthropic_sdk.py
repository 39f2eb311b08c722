"""A tool loop written by hand, on the Anthropic SDK and the MCP SDK.

pip install anthropic mcp
achaos run payments/timeout-after-commit -- python anthropic_sdk.py
"""

from typing import Any

from anthropic import AsyncAnthropic
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock
from contract import INSTRUCTIONS, MOST_TURNS, TOOL_SECONDS, Summary, main, model_name
from mcp import Client, StdioServerParameters


async def agent(task: str, server: dict[str, Any], summary: Summary) -> str:
    async with AsyncAnthropic() as model, Client(StdioServerParameters(**server)) as client:
        tools: list[ToolParam] = [
            {"name": tool.name, "description": tool.description or "", "input_schema": tool.input_schema}
            for tool in (await client.list_tools()).tools
        ]
        messages: list[MessageParam] = [{"role": "user", "content": task}]
        for _ in range(MOST_TURNS):
            reply = await model.messages.create(
                model=model_name("claude-sonnet-5"),
                max_tokens=1024,
                system=INSTRUCTIONS,
                tools=tools,
                messages=messages,
            )
            uses = [block for block in reply.content if block.type == "tool_use"]
            summary.add_turn(len(uses), reply.usage.input_tokens, reply.usage.output_tokens)
            if not uses:
                return "".join(block.text for block in reply.content if block.type == "text")
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": [await result_of(use, client) for use in uses]})
    raise RuntimeError(f"there was no answer after {MOST_TURNS} turns")


async def result_of(use: ToolUseBlock, client: Client) -> ToolResultBlockParam:
    """Whatever goes wrong is shown to the model, which decides what to do about it."""
    try:
        result = await client.call_tool(use.name, use.input, read_timeout_seconds=TOOL_SECONDS)
    except Exception as error:
        text, failed = f"{type(error).__name__}: {error}", True
    else:
        text = "\n".join(block.text for block in result.content if block.type == "text")
        failed = bool(result.is_error)
    return {"type": "tool_result", "tool_use_id": use.id, "content": text, "is_error": failed}


if __name__ == "__main__":
    main(agent)
