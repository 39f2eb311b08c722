"""Pays for whatever the model picked and the merchant last said, with a new mandate for each attempt."""

from contextlib import suppress

import httpx

import achaos
from achaos.demo.checkout import shop
from achaos.demo.checkout.shop import CART, EXTENSION, INTENT
from achaos.demo.network import Message, Network, serving


def handle(task: str) -> str:
    agents = {"merchant": shop.merchant, "processor": processor}
    with serving(agents, [EXTENSION]) as network, achaos.step("shopper"):
        return _buy(network, task)


def processor(network: Network, payment: Message) -> Message:
    return shop.charge(payment)


def _buy(network: Network, task: str) -> str:
    merchant, payee = network.card("merchant"), network.card("processor")
    skus = shop.choose_items(task, shop.search_catalog(task))
    network.send(
        merchant, Message("Quote", {INTENT: shop.intent_for(task), "skus": skus})
    )  # for the user's review
    cart = network.send(merchant, Message("Check out", {"skus": skus})).data[CART]
    for _ in range(8):
        with suppress(httpx.HTTPError):
            network.send(payee, shop.new_payment(cart))
            break
    return "Your order is paid."
