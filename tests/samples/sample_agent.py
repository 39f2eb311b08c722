"""The agent that the samples were recorded from."""

import achaos


@achaos.tool
def lookup(order):
    return f"Order {order} has shipped."


def answer():
    return f"{lookup(12)} {lookup(13)}"
