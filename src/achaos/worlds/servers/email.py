"""A mail service. It has no idempotency key and no outbox to look in, so a lost reply stays in doubt."""

from mcp.server.mcpserver import MCPServer
from typing_extensions import TypedDict

from achaos.worlds.servers import WRITES, Name, Prose
from achaos.worlds.world import Json, World

OPENING: Json = {"emails": 0, "sent_to": {}}


class Receipt(TypedDict):
    message_id: str
    to: str
    status: str
    message: str


def add_tools(server: MCPServer, world: World) -> None:
    @server.tool(annotations=WRITES)
    def send_email(to: Name, subject: Name, body: Prose) -> Receipt:
        """Sends an email. Each call sends one, and it cannot be recalled."""

        def send(state: Json) -> tuple[Receipt, Json]:
            number = state["emails"] + 1
            receipt = Receipt(
                message_id=f"msg_{2600 + number}",
                to=to,
                status="sent",
                message="The recipient's mail server has accepted the message.",
            )
            return receipt, {"emails": number, "sent_to": {to: state["sent_to"].get(to, 0) + 1}}

        return world.apply("send_email", {"to": to, "subject": subject, "body": body}, send)
