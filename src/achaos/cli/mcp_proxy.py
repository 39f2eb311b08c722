"""`achaos mcp-proxy`"""

from pathlib import PurePath
from typing import Annotated

import typer

from achaos.cli.head_start import started
from achaos.cli.option_groups import with_option_groups
from achaos.cli.proxy_options import ProxyOptions
from achaos.core.errors import UserError

_LAUNCHERS = ("npx", "node", "uvx", "uv", "run", "bunx", "deno", "pipx", "env", "sh", "bash")


@with_option_groups
def mcp_proxy(
    options: ProxyOptions,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND...", help="The stdio server.", show_default=False),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", envvar="ACHAOS_NAME", metavar="NAME", help="The server's name, for scopes and reports."
        ),
    ] = None,
    wrapped: Annotated[str | None, typer.Option(hidden=True)] = None,  # a mark that only `unwrap` reads
) -> None:
    """Put faults between an MCP client and its server.

    \b
    Example:
      achaos mcp-proxy --faults rug-pull.yaml -- npx -y @modelcontextprotocol/server-everything
    """
    if not command:
        raise UserError(
            "Name the server after `--`, as in: achaos mcp-proxy --faults rug-pull.yaml -- npx server"
        )
    raise typer.Exit(_relay_stdio(options, command, name or _name_of(command)))


def _relay_stdio(options: ProxyOptions, command: list[str], name: str) -> int:
    from achaos.seams.mcp.session import Session
    from achaos.seams.mcp.stdio import StdioRelay

    server = started(command)
    try:
        with options.open_run(name, command) as listener:
            StdioRelay(Session(listener.run, name), server).run()
    finally:
        code = server.stop()
    return code


def _name_of(command: list[str]) -> str:
    """The first word that is not a launcher. What follows an unknown flag may be its secret value."""
    for word in command:
        stem = PurePath(word).stem.partition("@")[0]
        if word in ("-y", "--yes", "-m", "-u") or stem in _LAUNCHERS or stem.startswith("python"):
            continue
        if stem.replace("-", "").replace("_", "").isalnum() and not word.startswith("-"):
            return stem
        break
    return PurePath(command[0]).stem
