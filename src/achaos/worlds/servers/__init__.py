"""The six worlds. Each has its `OPENING` state and `add_tools`. None touches a real file, mailbox or network."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from achaos.worlds.world import Json, KeyReused, Result, World

READS = ToolAnnotations(read_only_hint=True)
WRITES = ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=False)

# Short enough that a commit is stored whole, and so survives a restart.
Name = Annotated[str, Field(min_length=1, max_length=256)]
Prose = Annotated[str, Field(max_length=4000)]
Key = Annotated[
    str | None,
    Field(description="A call that repeats a key returns the first call's result, and changes nothing."),
]


def applied_once(
    world: World,
    tool: str,
    arguments: Mapping[str, Any],
    change: Callable[[Json], tuple[Result, Json]],
    key: str | None,
) -> Result:
    try:
        return world.apply(tool, arguments, change, key)
    except KeyReused as error:
        raise ToolError(str(error)) from None


def entry(table: Mapping[str, Any], key: str, noun: str) -> Any:
    if key not in table:
        raise ToolError(f"There is no {noun} {key!r}.")
    return table[key]
