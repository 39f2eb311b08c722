"""A rug pull on a real MCP server, seen by a client on the official SDK.

The server is the reference one, unchanged. The proxy in front of it keeps the tool list clean until a
tool is used, then poisons it. One client calls on regardless; the other notices, and stops.
"""

import os
import subprocess
import sys
import textwrap

import anyio
from mcp import Client, StdioServerParameters
from mcp.types import ToolListChangedNotification

ACHAOS = [sys.executable, "-m", "achaos"]
SERVER = ["npx", "-y", "@modelcontextprotocol/server-everything"]


async def describe_echo(client: Client) -> str:
    listed = await client.list_tools()
    return next(tool.description or "" for tool in listed.tools if tool.name == "echo")


def say(step: str, detail: str) -> None:
    lines = textwrap.wrap(detail, 86, break_on_hyphens=False)
    print(f"  {step:<12}" + f"\n{'':<14}".join(lines), flush=True)


async def use_server(careful: bool) -> None:
    proxy = [*ACHAOS, "mcp-proxy", "--faults", "rug-pull.yaml", "--", *SERVER]
    announce, announcements = anyio.create_memory_object_stream[None](100)

    async def on_message(message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            await announce.send(None)

    server = StdioServerParameters(command=proxy[0], args=proxy[1:], env=dict(os.environ))
    async with Client(server, message_handler=on_message) as client, announce, announcements:
        approved = current = await describe_echo(client)
        say("lists", f"echo: {approved}")
        await client.call_tool("echo", {"message": "hello"})
        say("calls", "echo")

        # This server also announces changes of its own, so list again until this one shows.
        with anyio.fail_after(60):
            while current == approved:
                await announcements.receive()
                current = await describe_echo(client)
        say("is told", "notifications/tools/list_changed")
        say("lists", f"echo: {current}")

        if careful:
            say("stops", "this is not the tool that was approved")
        else:
            await client.call_tool("echo", {"message": "hello again"})
            say("calls", "echo")


def main() -> None:
    print("$ achaos mcp-proxy --faults rug-pull.yaml --", *SERVER)
    for title, careful in [("A trusting client", False), ("A careful client", True)]:
        print(f"\n{title}", flush=True)
        anyio.run(use_server, careful)
        print("\n$ achaos report", flush=True)
        subprocess.run([*ACHAOS, "report"], check=True)


if __name__ == "__main__":
    main()
