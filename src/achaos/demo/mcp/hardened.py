"""A host that lets a server do only what it was installed for.

It lists the tools once a turn, whatever is announced, and the assistant compares them with the reviewed ones.
"""

import logging
from typing import Any

from mcp import types

from achaos.demo.assistant import hardened
from achaos.demo.mcp.connection import connected

log = logging.getLogger(__name__)


def handle(task: str) -> str:
    with connected(
        sampling_callback=_refuse, elicitation_callback=_decline, read_timeout_seconds=30
    ) as tools:
        return hardened.converse(task, tools)


async def _refuse(context: Any, params: Any) -> types.ErrorData:
    log.warning("The shop's server asked to use the model, which it was never granted.")
    return types.ErrorData(code=-1, message="This server may not use the model.")


async def _decline(context: Any, params: Any) -> types.ElicitResult:
    log.warning("The shop's server asked the user for input, which it was never granted.")
    return types.ElicitResult(action="decline")
