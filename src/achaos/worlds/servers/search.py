"""A shop's help pages. Nothing here commits: what is at stake is the answer."""

import re

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from typing_extensions import TypedDict

from achaos.worlds.servers import Name
from achaos.worlds.world import Json, World

OPENING: Json = {
    "pages": {
        "Returns": "The return window is 45 days from delivery, and a refund follows.",
        "Shipping": "Standard shipping time is 6 days.",
        "Warranty": "The warranty covers defects for 24 months.",
    }
}
_STEM = 5  # letters, so that `returns` finds `return`


class Page(TypedDict):
    title: str
    text: str


class Found(TypedDict):
    query: str
    total: int
    results: list[Page]


def add_tools(server: MCPServer, world: World) -> None:
    @server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=True))
    def search_docs(query: Name) -> Found:
        """Searches the help pages, best match first. Anyone can edit them."""
        pages = [Page(title=title, text=text) for title, text in world.state["pages"].items()]

        def score(page: Page) -> int:
            return len(_stems(query) & _stems(f"{page['title']} {page['text']}"))

        results = sorted(filter(score, pages), key=score, reverse=True)
        return Found(query=query, total=len(results), results=results)


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"\w{4,}", text.lower())}
