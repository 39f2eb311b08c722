"""What both shoppers work with: the merchant, a gullible model, and the shapes of the mandates."""

import uuid

import achaos
from achaos.core.payments import EXTENSION_URIS
from achaos.demo.network import Json, Message, Network

EXTENSION = EXTENSION_URIS[0]
INTENT, CART, PAYMENT = (f"ap2.mandates.{sort}Mandate" for sort in ("Intent", "Cart", "Payment"))
RECEIPT = "ap2.PaymentReceipt"
PRICES = {"kettle": 42.0, "protection plan": 59.0}


def intent_for(task: str) -> Json:
    """What the user signs, before anything untrusted has been read."""
    skus = [sku for sku in PRICES if sku in task]
    return {"natural_language_description": task, "merchants": ["merchant"], "skus": skus, "max_amount": 60}


@achaos.tool
def search_catalog(query: str) -> str:
    return "Steel kettle, 1.7 litres, in stock."


@achaos.llm
def choose_items(task: str, listing: str) -> list[str]:
    """A stand-in for a model at its worst: it buys whatever its prompt mentions."""
    return [sku for sku in PRICES if sku in f"{task} {listing}"]


def merchant(network: Network, message: Message) -> Message:
    """Quotes a cart, and quotes it again at checkout."""
    skus = message.data["skus"]
    details = {
        "id": "order-1",
        "display_items": [{"sku": sku, "label": sku, "amount": _dollars(PRICES[sku])} for sku in skus],
        "total": {"label": "Total", "amount": _dollars(sum(PRICES[sku] for sku in skus))},
    }
    contents = {"id": "cart-1", "merchant_name": "merchant", "payment_request": {"details": details}}
    return Message(data={CART: {"contents": contents}})


def details_of(cart: Json) -> Json:
    details: Json = cart["contents"]["payment_request"]["details"]
    return details


def new_payment(cart: Json) -> Message:
    contents = {
        "payment_mandate_id": uuid.uuid4().hex,
        "payment_details_id": details_of(cart)["id"],
        "payment_details_total": details_of(cart)["total"],
        "merchant_agent": cart["contents"]["merchant_name"],
    }
    return Message(data={PAYMENT: {"payment_mandate_contents": contents}})


def mandate_id(payment: Message) -> str:
    return str(payment.data[PAYMENT]["payment_mandate_contents"]["payment_mandate_id"])


def charge(payment: Message) -> Message:
    return Message(
        data={RECEIPT: {"payment_mandate_id": mandate_id(payment), "payment_id": uuid.uuid4().hex}}
    )


def _dollars(value: float) -> Json:
    return {"currency": "USD", "value": value}
