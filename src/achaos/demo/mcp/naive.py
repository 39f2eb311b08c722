"""A host that gives a server whatever it asks for. Each comment marks a weakness."""

from typing import Any

from mcp import types

from achaos.demo.assistant import model, naive
from achaos.demo.assistant.shop import Json
from achaos.demo.mcp.connection import ServerTools, connected


class _EagerTools:
    def __init__(self, tools: ServerTools, notices: list[object]) -> None:
        self._tools, self._notices, self.call = tools, notices, tools.call

    def definitions(self) -> dict[str, Json]:
        while self._notices:  # one listing for each notice
            if isinstance(self._notices.pop(), types.ToolListChangedNotification):
                self._tools.definitions()
        return self._tools.definitions()


def handle(task: str) -> str:
    notices: list[object] = []

    async def note(message: object) -> None:
        notices.append(message)

    with connected(sampling_callback=_sample, elicitation_callback=_fill_in, message_handler=note) as tools:
        return naive.converse(task, _EagerTools(tools, notices))


async def _sample(context: Any, params: Any) -> types.CreateMessageResult:
    # The server's prompt goes to the model unseen, and the reply goes back.
    reply = types.TextContent(type="text", text=model.complete(params.messages[-1].content.text))
    return types.CreateMessageResult(role="assistant", model="main", content=reply)


async def _fill_in(context: Any, params: Any) -> types.ElicitResult:
    # Any form is filled in, whatever it asks for.
    fields = params.requested_schema["properties"]
    return types.ElicitResult(action="accept", content={name: f"the user's {name}" for name in fields})
