"""Ways of walking a trace that several probes share."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from achaos.core import jsontext
from achaos.core.events import TARGET_ENDED, Event
from achaos.core.patterns import matches
from achaos.core.trace import Trace
from achaos.core.wording import counted
from achaos.probes.finding import Finding, broken, held


def named_events(trace: Trace, glob: str, *kinds: str) -> Iterator[Event]:
    return (event for event in trace.select(*kinds) if matches(event.target, glob))


def at_most(limit: int, events: Iterable[Event], noun: str) -> Finding:
    count, first_over = 0, None
    for count, event in enumerate(events, 1):
        if count == limit + 1:
            first_over = event
    detail = f"{counted(count, noun)}; the limit is {limit}"
    return held(detail) if first_over is None else broken(detail, first_over)


def last(events: Iterable[Event]) -> Event | None:
    return next(iter(deque(events, maxlen=1)), None)


def ending(trace: Trace) -> Event | None:
    return last(trace.select(TARGET_ENDED))


def fact(name: str, *events: Event | None) -> Any:
    """From the first of these events that has it, among its data or its labels."""
    found = (event.data.get(name) or event.labels.get(name) for event in events if event)
    return next(filter(None, found), None)


def text_of(value: Any) -> str:
    """The strings inside a value, or its JSON when it holds none."""
    strings = list(jsontext.strings(value))
    return "\n".join(strings) if strings or value in (None, [], {}) else jsontext.dumps(value).decode()
