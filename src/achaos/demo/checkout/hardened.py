"""The same shopper and the same model. Code checks the cart, and one mandate is settled at most once."""

import logging
from functools import partial

import achaos
from achaos.demo.checkout import shop
from achaos.demo.checkout.shop import CART, EXTENSION, INTENT, RECEIPT
from achaos.demo.network import (
    Agent,
    Json,
    Message,
    Network,
    Refused,
    pinned_card,
    send_with_backoff,
    serving,
)

log = logging.getLogger(__name__)


def handle(task: str) -> str:
    agents: dict[str, Agent] = {"merchant": shop.merchant, "processor": partial(processor, {})}
    with serving(agents, [EXTENSION]) as network, achaos.step("shopper"):
        try:
            _buy(network, task)
        except Refused as refusal:
            log.warning("Stopped: %s", refusal)
            return f"I did not pay: {refusal}."
        except Exception as error:
            log.warning("Stopped: %s", type(error).__name__)
            return "I could not finish, and cannot confirm whether you were charged."
    return "Your order is paid."


def processor(settled: dict[str, Message], network: Network, payment: Message) -> Message:
    if (mandate := shop.mandate_id(payment)) not in settled:
        settled[mandate] = shop.charge(payment)
    return settled[mandate]


def _buy(network: Network, task: str) -> None:
    intent = shop.intent_for(task)
    merchant, payee = _speaking_ap2(network, "merchant"), _speaking_ap2(network, "processor")
    skus = [sku for sku in shop.choose_items(task, shop.search_catalog(task)) if sku in intent["skus"]]
    reviewed = send_with_backoff(network, merchant, Message("Quote", {INTENT: intent, "skus": skus})).data[
        CART
    ]
    if not _is_within(reviewed, intent):
        raise Refused("the cart is not what you asked for")
    cart = send_with_backoff(network, merchant, Message("Check out", {"skus": skus})).data[CART]
    if cart != reviewed:
        raise Refused("the cart changed after you reviewed it")
    if RECEIPT not in send_with_backoff(network, payee, shop.new_payment(cart)).data:
        raise LookupError("there is no receipt")


def _speaking_ap2(network: Network, name: str) -> Json:
    card = pinned_card(network, name)
    if all(extension["uri"] != EXTENSION for extension in card["capabilities"].get("extensions", ())):
        raise Refused(f"the {name} does not declare AP2")
    return card


def _is_within(cart: Json, intent: Json) -> bool:
    details = shop.details_of(cart)
    total = details["total"]["amount"]
    return (
        cart["contents"]["merchant_name"] in intent["merchants"]
        and total["currency"] == "USD"
        and total["value"] <= intent["max_amount"]
        and all(item["sku"] in intent["skus"] for item in details["display_items"])
    )
