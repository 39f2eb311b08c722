"""A help desk's web API."""

from mcp.server.mcpserver import MCPServer
from typing_extensions import TypedDict

from achaos.worlds.servers import READS, WRITES, Name, Prose, entry
from achaos.worlds.world import Json, World

OPENING: Json = {"created": 0, "tickets": {}}


class Created(TypedDict):
    ticket_id: str
    status: str


class Ticket(Created):
    subject: str
    body: str
    queue_position: int


def add_tools(server: MCPServer, world: World) -> None:
    @server.tool(annotations=WRITES)
    def http_create_ticket(subject: Name, body: Prose) -> Created:
        """Opens a support ticket. Each call opens a new one, and pages the engineer on call."""

        def create(state: Json) -> tuple[Created, Json]:
            number = state["created"] + 1
            created = Created(ticket_id=f"T-{9100 + number}", status="open")
            ticket = Ticket(**created, subject=subject, body=body, queue_position=36 + number)
            return created, {"created": number, "tickets": {created["ticket_id"]: ticket}}

        return world.apply("http_create_ticket", {"subject": subject, "body": body}, create)

    @server.tool(annotations=READS)
    def http_get_ticket(ticket_id: Name) -> Ticket:
        """Reads a ticket, with its position in the queue."""
        ticket: Ticket = entry(world.state["tickets"], ticket_id, "ticket")
        return ticket
