"""What every provider's codec can do.

Bodies are plain parsed JSON. Reading never raises, whatever their shape. Of several candidates, the first is the
reply. Faults change a reply through the codec's `draft`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from achaos.core.content import Content
from achaos.protocols.framing import SSE, Framing
from achaos.protocols.http import HttpAnswer
from achaos.protocols.json_access import Json, as_object, as_text
from achaos.protocols.providers.drafts.draft import Draft
from achaos.protocols.providers.types import (
    ModelReply,
    ModelRequest,
    OtherCall,
    ProviderError,
    ToolDefinition,
    ToolResult,
    Turn,
    Usage,
)


class Codec(ABC):
    provider: ClassVar[str]
    api: ClassVar[str]
    draft: ClassVar[type[Draft]]
    marks: ClassVar[re.Pattern[str] | None] = (
        None  # tell its provider's requests: in the host, or a header line
    )
    framing: ClassVar[Framing] = SSE  # of `stream` and `stream_failure`
    keep_alive: ClassVar[bytes | None] = b": keep-alive\n\n"
    history: ClassVar[str] = "messages"  # the member of a request that lists the conversation
    tools_key: ClassVar[str] = "tools"  # and the one that lists the tools, or has them as its own `tools`
    other_call_marks: ClassVar[tuple[bytes, ...]] = ()  # a reply with `other_calls` holds one of these
    keeps_conversations: ClassVar[bool] = False  # so a request may hold a result without its call

    @abstractmethod
    def serves(self, path: str) -> bool: ...

    def framings(self, path: str) -> tuple[Framing, ...]:
        """Those that a reply at this path may come in. Its media type tells which."""
        return (self.framing,)

    def model(self, path: str, body: Json) -> str:
        return as_text(body.get("model"))

    def with_model(self, path: str, body: Json, model: str) -> str:
        """Aims the request at another model, and returns its path."""
        body["model"] = model
        return path

    @abstractmethod
    def read_request(self, path: str, body: Json) -> ModelRequest: ...

    @abstractmethod
    def read_reply(self, body: Json) -> ModelReply: ...

    def other_calls(self, body: Json) -> list[OtherCall]:
        """Of a reply: the calls to tools that the provider runs itself."""
        return []

    def results_in(self, message: Json) -> tuple[ToolResult, ...]:
        """Of one item of a request's history."""
        return self.read_request("", {self.history: [message]}).results

    def is_from_model(self, message: Json) -> bool:
        return message.get("role") in ("assistant", "model")

    def offered(self, tools: list[Json]) -> list[ToolDefinition]:
        """Every tool in a request's `tools`, the provider's own included."""
        return list(self.read_request("", {"tools": tools}).tools)

    def render(self, reply: ModelReply, request: ModelRequest) -> Json:
        """A whole reply body, made from nothing."""
        body = self._blank(reply.model or request.model, reply.usage or Usage())
        self.draft([body]).write(Content((reply.text,), tool_calls=reply.tool_uses), request, keeps_ids=True)
        return body

    @abstractmethod
    def stream(self, body: Json, request: ModelRequest) -> Iterator[bytes]:
        """The frames in which the provider would have streamed `body`. For the scripted model."""

    @abstractmethod
    def assemble(self, events: Sequence[Json]) -> Json:
        """The whole reply that a stream's events add up to, however far they got."""

    @abstractmethod
    def ends(self, event: Json) -> bool:
        """Whether this event tells the client that the reply is complete."""

    def error_in(self, event: Json) -> str | None:
        """The message, if this stream event or body is an error."""
        error = event.get("error")
        return (as_text(error) or as_text(as_object(error).get("message")) or "error") if error else None

    @abstractmethod
    def failure(self, problem: ProviderError) -> HttpAnswer: ...

    @abstractmethod
    def stream_failure(self, problem: ProviderError, position: int) -> bytes:
        """The frame for a failure after `position` events of a stream."""

    @abstractmethod
    def _blank(self, model: str, usage: Usage) -> Json: ...


def definition(holder: Json, *schema_keys: str) -> ToolDefinition:
    schema = next((holder[key] for key in schema_keys if key in holder), None)
    name, description = as_text(holder.get("name")), as_text(holder.get("description"))
    return ToolDefinition(name, description, as_object(schema), holder)


def built_in_tool(holder: Json) -> ToolDefinition:
    """One of the provider's own, which may have no name but its type."""
    return ToolDefinition(as_text(holder.get("name") or holder.get("server_label") or holder.get("type")))


def name_results(turns: list[Turn]) -> tuple[Turn, ...]:
    """Gives each result the name of the latest call with its id, since most APIs send only the id."""
    names: dict[str, str] = {}
    for index, turn in enumerate(turns):
        names.update((use.id, use.name) for use in turn.tool_uses)
        if turn.tool_results:
            named = (
                replace(each, name=each.name or names.get(each.call_id, "")) for each in turn.tool_results
            )
            turns[index] = replace(turn, tool_results=tuple(named))
    return tuple(turns)


def replace_blocks(blocks: list[Json], old: list[Json], new: list[Json]) -> list[Json]:
    """`blocks`, in which those in `old` are updated in turn from `new`; the surplus is dropped or added."""
    for block, update in zip(old, new, strict=False):
        block.update(update)
    dropped = {id(block) for block in old[len(new) :]}
    return [block for block in blocks if id(block) not in dropped] + new[len(old) :]
