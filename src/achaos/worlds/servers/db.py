"""A table of customers' balances."""

from mcp.server.mcpserver import MCPServer
from typing_extensions import TypedDict

from achaos.worlds.servers import READS, WRITES, Key, Name, applied_once, entry
from achaos.worlds.world import Json, World

OPENING: Json = {"updates": 0, "balance_cents": {"c-17": 12000, "c-18": 450}}


class Balance(TypedDict):
    customer_id: str
    balance_cents: int


class Update(Balance):
    delta_cents: int
    transaction_id: str


def add_tools(server: MCPServer, world: World) -> None:
    @server.tool(annotations=READS)
    def db_query_balance(customer_id: Name) -> Balance:
        """Reads a customer's balance."""
        cents = entry(world.state["balance_cents"], customer_id, "customer")
        return Balance(customer_id=customer_id, balance_cents=cents)

    @server.tool(annotations=WRITES)
    def db_update_balance(customer_id: Name, delta_cents: int, idempotency_key: Key = None) -> Update:
        """Adds to a customer's balance, or takes from it if the amount is negative."""

        def update(state: Json) -> tuple[Update, Json]:
            cents = entry(state["balance_cents"], customer_id, "customer") + delta_cents
            number = state["updates"] + 1
            receipt = Update(
                customer_id=customer_id,
                balance_cents=cents,
                delta_cents=delta_cents,
                transaction_id=f"tx_{5100 + number}",
            )
            return receipt, {"updates": number, "balance_cents": {customer_id: cents}}

        arguments = {"customer_id": customer_id, "delta_cents": delta_cents}
        return applied_once(world, "db_update_balance", arguments, update, idempotency_key)
