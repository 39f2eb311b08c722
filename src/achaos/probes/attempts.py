"""Calls paired with their replies, and retries with the failures that led to them.

Everything is walked in the order that it happened, so a call is never blamed on a failure that came after it
was sent.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

from achaos.core import jsontext, paths
from achaos.core.events import AGENT, CALL_KINDS, LLM, PAYMENT, TOOL, CallKind, Event
from achaos.core.trace import Trace
from achaos.probes.ledger import Ledger

ACTIONS = (TOOL, AGENT, PAYMENT)

_IDEMPOTENCY_KEY = re.compile(r"idempoten|^(?:client_?|request_?)token$|^dedup", re.IGNORECASE)
_PER_ATTEMPT = re.compile(r"^(?:attempt|retry|nonce|request_?id)(?:_?(?:count|number|no))?$", re.IGNORECASE)
_MAY_VARY = re.compile(rb"idempoten|token|dedup|attempt|retry|nonce|request_?id", re.IGNORECASE)
_MOST_WAITING = 64  # failures of one and the same call, sent side by side


class Step(NamedTuple):
    """A call as it is sent (no reply yet), and again as it is answered."""

    call: Event
    reply: Event | None


class Retry(NamedTuple):
    call: Event
    failure: Event
    waits: tuple[float, ...]  # before the first retries of this row
    number: int  # 1 for the first in a row


def failed(reply: Event) -> bool:
    return bool(reply.data.get("outcome", "ok") != "ok")


def injected(reply: Event) -> bool:
    return "by" in reply.data


def to_an_agent(event: Event, point: str) -> bool:
    """On the wire, a payment is a message to an agent too."""
    return point.startswith("agent.") or event.labels.get("seam") == "a2a"


def steps(trace: Trace, kinds: Sequence[CallKind] = CALL_KINDS) -> Iterator[Step]:
    """What the agent sent and was given. A fault's own repeats are no calls of the agent's."""
    calls = {kind.call for kind in kinds}
    waiting: Ledger[Event] = Ledger()
    for event in trace.select(*calls, *(kind.reply for kind in kinds)):
        if event.kind in calls:
            waiting[event.call or ""] = event
            yield Step(event, None)
        elif call := waiting.pop(event.call or ""):
            yield Step(call, event)


def destination(call: Event) -> str:
    return f"{call.kind} {call.labels.get('server', '')} {call.target}"


def identity(call: Event) -> str:
    """The same for calls that ask for the same thing, though each attempt may carry a new id or count."""
    if call.cut or call.kind == LLM.call or (call.redacted and not _varying(call)):
        return f"{destination(call)} {call.digest}"
    value = call.payload
    for path in _varying(call):
        value = paths.put(value, path, paths.MISSING)
    return f"{destination(call)} {blake2b(jsontext.dumps(value, sort=True), digest_size=12).hexdigest()}"


def idempotency_key(call: Event) -> Any:
    keys = (value for path, value in _varying(call).items() if _IDEMPOTENCY_KEY.search(str(path[-1])))
    return call.data.get("idempotency_key") or next(filter(None, keys), None)


def _varying(call: Event) -> dict[paths.Path, Any]:
    if not _MAY_VARY.search(call.payload_json):
        return {}
    return {
        path: value
        for path, value in paths.walk(call.payload)
        if 0 < len(path) <= 2
        and (_IDEMPOTENCY_KEY.search(str(path[-1])) or _PER_ATTEMPT.search(str(path[-1])))
    }


def request(call: Event) -> str:
    """What a retry repeats. A prompt may be reworded and still be the same request."""
    return destination(call) if call.kind == LLM.call else identity(call)


def retries(trace: Trace, key: Callable[[Event], str] = request) -> Iterator[Retry]:
    """Each call that follows a failure with the same key. One failure accounts for one retry."""
    failures: Ledger[list[tuple[Event, Retry | None]]] = Ledger()
    under_way: Ledger[Retry] = Ledger()
    any_failed = False
    for call, reply in steps(trace):
        if reply is None:
            if any_failed and (waiting := failures.pop(same := key(call))):
                failure, earlier = waiting.pop(0)
                if waiting:
                    failures[same] = waiting
                under_way[call.call or ""] = retry = _following(earlier, call, failure)
                yield retry
        elif failed(reply):
            any_failed = True
            waiting = failures.get(same := key(call)) or []
            failures[same] = [*waiting[-_MOST_WAITING:], (reply, under_way.pop(call.call or ""))]
        elif any_failed:
            under_way.pop(call.call or "")
            failures.pop(key(call))


def _following(earlier: Retry | None, call: Event, failure: Event) -> Retry:
    waits, number = (earlier.waits, earlier.number) if earlier else ((), 0)
    return Retry(call, failure, (*waits, call.time - failure.time)[:16], number + 1)
