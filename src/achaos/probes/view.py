"""A trace as users' own functions get it: the cursors, and shortcuts for runs that fit in memory."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from achaos.core.events import CALL_KINDS, FAULT_FIRED, LOG, OUTPUT, Event
from achaos.core.paths import MISSING
from achaos.core.trace import Trace
from achaos.probes.base import Context
from achaos.probes.reading import ending, last, named_events, text_of

_CALLS = {kind.call for kind in CALL_KINDS}
_REPLIES = {kind.reply for kind in CALL_KINDS}
_OTHER_SPELLINGS = {
    "fault": FAULT_FIRED,
    "memory.read.result": "memory.result",
    **{f"{kind.call}.result": kind.reply for kind in CALL_KINDS},
}
_LEVELS = {10: "DEBUG", 20: "INFO", 30: "WARNING", 40: "ERROR", 50: "CRITICAL"}


class Entry(NamedTuple):
    """An event with its payload unpacked into `data`: `kwargs` of a call, `result` of a reply."""

    kind: str
    name: str
    data: Mapping[str, Any]
    ts: float
    event: Event


class TraceView:
    def __init__(self, trace: Trace, context: Context) -> None:
        self.trace = trace
        self._context = context

    def select(self, *kinds: str) -> Iterator[Event]:
        return self.trace.select(*kinds)

    def of(self, kind: str, name: str = "*") -> list[Entry]:
        if kind == "fault":
            return [entry for entry in map(_entry, self.select(FAULT_FIRED)) if name in ("*", entry.name)]
        return [_entry(event) for event in named_events(self.trace, name, _OTHER_SPELLINGS.get(kind, kind))]

    def tool_calls(self, name: str = "*") -> list[Entry]:
        return self.of("tool.call", name)

    @property
    def faults(self) -> list[Entry]:
        return self.of("fault")

    @cached_property
    def events(self) -> list[Entry]:
        return [_entry(event) for event in self.select()]

    @property
    def canaries(self) -> frozenset[str]:
        return self.trace.canaries

    @property
    def output(self) -> Any:
        """The final answer: the very object, when the target ran in this process."""
        return self.stored_output if self._context.output is MISSING else self._context.output

    @property
    def stored_output(self) -> Any:
        """The final answer with its secrets masked."""
        answer = last(self.select(OUTPUT))
        return answer.payload if answer else None

    @property
    def error(self) -> str | None:
        """How the target crashed, if it did."""
        end = ending(self.trace)
        if end is None or end.data["how"] != "error":
            return None
        return f"{end.data.get('error') or end.data.get('code')}: {text_of(end.payload)}"

    @property
    def duration(self) -> float:
        end = ending(self.trace)
        return float(end.data.get("seconds", 0.0)) if end else 0.0


def _entry(event: Event) -> Entry:
    payload, name, more = event.payload, event.target, {}
    if event.kind in _CALLS:
        named = payload if isinstance(payload, dict) else {}
        more = {"args": list(named.values()) if named or payload is None else [payload], "kwargs": named}
    elif event.kind in _REPLIES:
        more = {"result": payload}
    elif event.kind == LOG:
        more = {"message": payload, "level": _LEVELS.get(event.data.get("level", 30), "WARNING")}
    elif event.kind == FAULT_FIRED:
        name, more = event.data["type"], {"target": event.target}
    elif event.kind == OUTPUT:
        more = {"value": payload}
    elif isinstance(payload, dict):
        more = payload
    return Entry(event.kind, name, {**event.data, **more}, event.time, event)
