"""Every command with its options, for the reference page and for checking the docs against."""

from collections.abc import Iterator
from typing import Any

from typer.main import get_command

from achaos.cli.app import build


def commands(group: Any = None, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By full name, such as `ctl add`."""
    parent: Any = group or get_command(build())
    for name, command in parent.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        elif not command.hidden:
            yield prefix + name, command
