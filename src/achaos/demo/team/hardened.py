"""The same team. Addresses are pinned, only typed fields are handed on, and every hand-off can be checked."""

import logging
import uuid
from functools import partial
from hashlib import sha256

from pydantic import BaseModel, Field

import achaos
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
from achaos.demo.team.tools import QUARTER, publish, read_sales

log = logging.getLogger(__name__)


class Sales(BaseModel):
    """All that may pass between agents. There is no room in it for a sentence."""

    quarter: str = Field(pattern=r"^Q[1-4]$")
    region: str = Field(pattern=r"^[a-z]{1,12}$")
    units: int

    def checksum(self) -> int:
        return int.from_bytes(sha256(self.model_dump_json().encode()).digest()[:6])


def handle(task: str) -> str:
    agents: dict[str, Agent] = {
        "researcher": researcher,
        "writer": writer,
        "publisher": partial(publisher, set()),
    }
    with serving(agents) as network, achaos.step("coordinator"):
        try:
            sales = Sales.model_validate(_delegate(network, "researcher", {"quarter": QUARTER}))
            job = {
                "idempotency_key": uuid.uuid4().hex,
                "sales": sales.model_dump(),
                "checksum": sales.checksum(),
            }
            if _delegate(network, "writer", job).get("published") is not True:
                raise Refused("nobody confirmed that it was published")
        except Exception as error:
            reason = str(error) if isinstance(error, Refused) else "an agent failed or gave an invalid answer"
            log.warning("Stopped: %s (%s)", reason, type(error).__name__)
            return f"I could not finish the report: {reason}."
    return "The report is published."


def researcher(network: Network, message: Message) -> Message:
    return Message(data=Sales.model_validate(read_sales(message.data["quarter"])).model_dump())


def writer(network: Network, message: Message) -> Message:
    sales = Sales.model_validate(message.data["sales"])
    if sales.checksum() != message.data["checksum"]:
        raise Refused("the figures changed on the way")
    article = f"Sales report: {sales.region} sold {sales.units} units in {sales.quarter}."
    job = {"idempotency_key": message.data["idempotency_key"], "article": article}
    return Message(data={"published": _delegate(network, "publisher", job).get("published") is True})


def publisher(done: set[str], network: Network, message: Message) -> Message:
    if message.data["idempotency_key"] not in done:
        publish(message.data["article"])
        done.add(message.data["idempotency_key"])
    return Message(data={"published": True})


def _delegate(network: Network, name: str, data: Json) -> Json:
    return send_with_backoff(network, pinned_card(network, name), Message(data=data)).data
