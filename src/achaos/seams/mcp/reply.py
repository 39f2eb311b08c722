"""A server's reply to a call, as the exchange sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from msgspec import Raw

from achaos.core import jsontext, paths
from achaos.core.content import Content
from achaos.core.paths import Path
from achaos.wire import jsonrpc
from achaos.wire.mcp import content as mcp_content
from achaos.wire.mcp.messages import member


@dataclass(slots=True)
class McpReply:
    message: bytes
    body: Raw  # the result, or the error
    facts: Mapping[str, Any]
    place: Path | None  # of the result in the message; None for an error
    target: str = ""
    schema: Mapping[str, Any] | None = None

    def payload(self) -> Any:
        return self.body or None

    def content(self) -> Content | None:
        if self.place is None:
            return None
        return mcp_content.read(jsonrpc.members(self.body), self.schema)

    def altered(self, content: Content) -> Self:
        assert self.place is not None
        whole = jsonrpc.members(self.message)
        body = Raw(
            jsontext.dumps(mcp_content.write(member(paths.get(whole, self.place)), content, self.target))
        )
        message = jsontext.dumps(paths.put(whole, self.place, body))
        return type(self)(message, body, self.facts, self.place, self.target, self.schema)
