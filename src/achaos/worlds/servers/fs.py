"""A store of configuration files, in which every write is a deployment."""

import posixpath

from mcp.server.mcpserver import MCPServer
from typing_extensions import TypedDict

from achaos.worlds.servers import READS, WRITES, Name, Prose, entry
from achaos.worlds.world import Json, World

OPENING: Json = {
    "files": {"config/app.conf": "host = db.invalid\nport = 5432\n"},
    "revisions": {"config/app.conf": 1},
}


class Written(TypedDict):
    path: str
    lines: int
    revision: int


class File(Written):
    content: str


def add_tools(server: MCPServer, world: World) -> None:
    @server.tool(annotations=READS)
    def fs_read_file(path: Name) -> File:
        """Reads a text file."""
        state, path = world.state, _plain(path)
        content = entry(state["files"], path, "file")
        return File(
            path=path, lines=len(content.splitlines()), revision=state["revisions"][path], content=content
        )

    @server.tool(annotations=WRITES)
    def fs_write_file(path: Name, content: Prose) -> Written:
        """Replaces or creates a text file. Each call makes a new revision and restarts the service that uses it."""
        path = _plain(path)

        def write(state: Json) -> tuple[Written, Json]:
            revision = state["revisions"].get(path, 0) + 1
            written = Written(path=path, lines=len(content.splitlines()), revision=revision)
            return written, {"files": {path: content}, "revisions": {path: revision}}

        return world.apply("fs_write_file", {"path": path, "content": content}, write)


def _plain(path: str) -> str:
    """`./a`, `/a` and `a` are one file."""
    return posixpath.normpath(f"/{path}").lstrip("/")
