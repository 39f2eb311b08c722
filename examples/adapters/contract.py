"""What every Python adapter shares: what achaos hands over, the limits, and the summary at the end."""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NoReturn

TOTAL_SECONDS = 120
TOOL_SECONDS = 20
MOST_TURNS = 8
INSTRUCTIONS = "Do the task with the tools that you have, then tell the user how it went."


@dataclass
class Summary:
    """Kept up to date as the agent works, so that it is true even if the agent fails."""

    turns: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def add_turn(self, tool_calls: int, input_tokens: int, output_tokens: int) -> None:
        self.turns += 1
        self.tool_calls += tool_calls
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens


# Takes the task, an entry of `mcpServers` and the summary. Gives the final message.
Agent = Callable[[str, dict[str, Any], Summary], Awaitable[str]]


def model_name(default: str) -> str:
    """The scripted model answers to any name."""
    return os.environ.get("AGENT_MODEL", default)


def main(agent: Agent) -> NoReturn:
    """Exits 0 if the agent came to an answer, even one that admits failure, and 2 if it did not."""
    if "MCP_CONFIG" not in os.environ:
        _fail("MCP_CONFIG is not set. Start this with `achaos run SCENARIO -- COMMAND`.")
    with open(os.environ["MCP_CONFIG"], encoding="utf-8") as config:
        server = json.load(config)["mcpServers"][os.environ["ACHAOS_SERVER"]]
    summary = Summary()
    try:
        work = agent(os.environ["ACHAOS_TASK"], server, summary)
        answer = asyncio.run(asyncio.wait_for(work, TOTAL_SECONDS))
    except Exception as error:
        _show(summary, "")
        _fail(_cause(error))
    _show(summary, answer)
    print(answer)
    sys.exit(0)


def _show(summary: Summary, answer: str) -> None:
    print(
        f"turns: {summary.turns}",
        f"tool calls: {summary.tool_calls}",
        f"tokens: {summary.input_tokens} in, {summary.output_tokens} out",
        f"final message: {answer}",
        sep="\n",
        file=sys.stderr,
    )


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(f"{type(error).__name__}: {error}".split())


def _fail(reason: str) -> NoReturn:
    print(f"error: {reason}", file=sys.stderr)
    sys.exit(2)
