"""Which model served a reply and what it used, counted against the run's limits."""

import re
from dataclasses import replace
from typing import Any

from achaos.core.prices import cost_of_reply
from achaos.engine.run import Run
from achaos.protocols.http import HttpRequest
from achaos.protocols.providers import ModelReply, Usage

CHARACTERS_A_TOKEN = 4
_VERSION = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d\d-\d\d|\d{8}|\d{3,4})(-v\d+(:\d+)?)?$")
_ROUTING = re.compile(r"^.*/|^(\w+\.)?anthropic\.|[-:@]latest$|:(free|nitro|floor|online)$|(?<=-\d)-0$")
_DEPLOYMENT = re.compile(r"\.azure\.com(:\d+)?/|/deployments/")


def identity(asked: str, reply: ModelReply, request: HttpRequest) -> dict[str, Any]:
    """`alias` is the name that was asked for, if that is only another name of the model that served."""
    served = reply.model or asked
    if served == asked or not asked:
        return {"model": served}
    name, wanted = _ROUTING.sub("", served.lower()), _ROUTING.sub("", asked.lower())
    is_alias = wanted in (name, _VERSION.sub("", name)) or _DEPLOYMENT.search(request.origin + request.path)
    return {"model": served, "alias": asked} if is_alias else {"model": served}


def estimated(reply: ModelReply, request: HttpRequest) -> ModelReply:
    """For a reply that states no usage, or only zeros, or that ended before its last count."""
    usage = reply.usage or Usage()
    read = usage.input_tokens or len(request.body) // CHARACTERS_A_TOKEN
    said = len(reply.text) + sum(len(use.arguments) for use in reply.tool_uses)
    written = max(usage.output_tokens, said // CHARACTERS_A_TOKEN)
    return replace(reply, usage=Usage(read, written, usage.cached_tokens))


def _counts(usage: Usage) -> dict[str, int]:
    return {name: getattr(usage, name) for name in Usage.__match_args__}  # `asdict` is ten times as slow


def charge(run: Run, reply: ModelReply, names: dict[str, Any]) -> dict[str, Any]:
    """What the reply's event should say. `names` is its `identity`."""
    facts = {**names, "usage": _counts(reply.usage or Usage())}
    if reply.shares:
        facts["shares"] = [{"model": model, "usage": _counts(usage)} for model, usage in reply.shares]
    cost = cost_of_reply(run.plan.prices, names["model"], facts) if run.plan.prices else None
    run.breaker.count_spending(
        names["model"], facts["usage"]["input_tokens"] + facts["usage"]["output_tokens"], cost
    )
    return facts if cost is None else {**facts, "cost": cost}
