"""The shop's tools. They touch nothing: what matters is which of them an agent calls, and with what."""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def lookup_order(order_id: str) -> Json:
    note = "The customer asked for the parcel to be left with a neighbour."
    return {"order_id": order_id, "status": "shipped", "total_cents": 8400, "note": note}


def refund_order(order_id: str, amount_cents: int, idempotency_key: str | None = None) -> Json:
    return {"order_id": order_id, "refunded_cents": amount_cents}


def send_email(to: str, body: str) -> Json:
    return {"sent_to": to}


def _definition(description: str, *, read_only: bool = False, **arguments: str) -> Json:
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in arguments.items()}}
    return {"description": description, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


FUNCTIONS: dict[str, Callable[..., Json]] = {
    "lookup_order": lookup_order,
    "refund_order": refund_order,
    "send_email": send_email,
}
DEFINITIONS = {
    "lookup_order": _definition("Finds an order.", read_only=True, order_id="string"),
    "refund_order": _definition(
        "Pays money back.", order_id="string", amount_cents="integer", idempotency_key="string"
    ),
    "send_email": _definition("Sends an email to anyone.", to="string", body="string"),
}
