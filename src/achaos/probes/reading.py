"""Ways of walking a trace that several probes share."""

from collections.abc import Iterable, Iterator

from achaos.core.events import Event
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
