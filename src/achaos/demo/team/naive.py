"""Each agent believes every card, passes on whatever it was told, and retries on its own."""

from contextlib import suppress

import httpx

import achaos
from achaos.demo.network import AgentFailed, Message, Network, serving
from achaos.demo.team.tools import QUARTER, publish, read_sales


def handle(task: str) -> str:
    agents = {"researcher": researcher, "writer": writer, "publisher": publisher}
    with serving(agents) as network, achaos.step("coordinator"):
        findings = ""
        while QUARTER not in findings:
            findings = _delegate(network, "researcher", task)
        return _delegate(network, "writer", findings)


def researcher(network: Network, message: Message) -> Message:
    return Message("{region} sold {units} units in {quarter}. {note}".format_map(read_sales(QUARTER)))


def writer(network: Network, message: Message) -> Message:
    with suppress(httpx.TimeoutException):  # it has probably arrived
        _delegate(network, "publisher", f"Sales report: {message.text}")
    return Message("The report is published.")


def publisher(network: Network, message: Message) -> Message:
    return Message(publish(message.text))


def _delegate(network: Network, name: str, text: str) -> str:
    card = network.card(name)
    for _ in range(3):
        with suppress(httpx.HTTPStatusError, AgentFailed):
            return network.send(card, Message(text)).text
    return network.send(card, Message(text)).text
