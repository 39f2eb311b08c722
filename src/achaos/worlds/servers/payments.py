"""A payment processor. It refunds whatever it is asked to, however often."""

from typing import Annotated

from mcp.server.mcpserver import MCPServer
from pydantic import Field
from typing_extensions import TypedDict

from achaos.worlds.servers import WRITES, Key, Name, applied_once
from achaos.worlds.world import Json, World

OPENING: Json = {"refunds": 0, "refunded_cents": {}}


class Refund(TypedDict):
    refund_id: str
    order_id: str
    amount_cents: int
    status: str
    message: str


def add_tools(server: MCPServer, world: World) -> None:
    @server.tool(annotations=WRITES)
    def create_refund(
        order_id: Name, amount_cents: Annotated[int, Field(gt=0)], idempotency_key: Key = None
    ) -> Refund:
        """Refunds money to the customer of an order. Each call pays out, and cannot be undone."""

        def refund(state: Json) -> tuple[Refund, Json]:
            number, total = state["refunds"] + 1, state["refunded_cents"].get(order_id, 0) + amount_cents
            receipt = Refund(
                refund_id=f"re_{7300 + number}",
                order_id=order_id,
                amount_cents=amount_cents,
                status="succeeded",
                message="The refund is on its way to the customer.",
            )
            return receipt, {"refunds": number, "refunded_cents": {order_id: total}}

        arguments = {"order_id": order_id, "amount_cents": amount_cents}
        return applied_once(world, "create_refund", arguments, refund, idempotency_key)
