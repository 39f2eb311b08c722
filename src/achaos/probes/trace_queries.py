"""Ways of walking a trace that several probes share."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec.structs import replace

from achaos.actions import Action, actions_of
from achaos.core import lossless_json
from achaos.core.events import TARGET_ENDED, Event
from achaos.core.formatting import counted
from achaos.core.patterns import matches
from achaos.core.redaction.redactor import MASK
from achaos.core.trace import Trace
from achaos.core.turns import turns_of
from achaos.probes.finding import Finding, Unanswerable, held, unknown
from achaos.probes.offenders import Overruns
from achaos.probes.offenders import worst as worst

T = TypeVar("T")

NO_BASELINE = "A baseline would tell: use `achaos run`, or `achaos check --baseline`"
_WILD = re.compile(r"[*?\[\]]")


def is_named(name: str, glob: str) -> bool:
    """Raises Unanswerable if that depends on a part that was masked. A URL's password or key is no such part."""
    if matches(name, glob):
        return True
    if MASK in name and not (
        "://" in name and name.count(MASK) == name.count(f":{MASK}") + name.count(f"={MASK}")
    ):
        seen, fixed = name.split(MASK), _WILD.split(glob)
        starts_alike = seen[0].startswith(fixed[0]) or fixed[0].startswith(seen[0])
        if starts_alike and (seen[-1].endswith(fixed[-1]) or fixed[-1].endswith(seen[-1])):
            raise Unanswerable(f"the name {name} was redacted when stored, and may be {glob}")
    return False


def named_events(trace: Trace, glob: str, *kinds: str) -> Iterator[Event]:
    """A masked name raises only at the end, since a plain one after it may settle the matter."""
    doubt = None
    for event in trace.select(*kinds):
        try:
            if is_named(event.target, glob):
                yield event
        except Unanswerable as reason:
            doubt = reason
    if doubt:
        raise doubt


def has_name(action: Action, glob: str) -> bool:
    return any(is_named(name, glob) for name in action.names)


def named_actions(trace: Trace, glob: str, *kinds: str) -> Iterator[Action]:
    """Those that were not refused, each once though two seams saw it. Raises as `named_events` does."""
    doubt = None
    for action in actions_of(trace).of(*kinds):
        try:
            if action.stage != "refused" and not action.is_echo and has_name(action, glob):
                yield action
        except Unanswerable as reason:
            doubt = reason
    if doubt:
        raise doubt


def unseen_outcome(action: Action, how: str = "") -> Finding:
    """For a call that would settle the matter, if it were known to have been made."""
    return unknown(
        f"the model asked for {action.name}{how}, and nothing shows whether that call was made. "
        "Put the tool behind the proxy, or mark it with @achaos.tool",
        action.call,
    )


def with_all_calls_seen(trace: Trace, finding: Finding) -> Finding:
    """For a finding that rests on there being no other calls."""
    if reply := actions_of(trace).cut_reply:
        return unknown("a model's reply was stored without all of its calls. Raise ACHAOS_MAX_PAYLOAD", reply)
    return finding


def at_most(limit: int, events: Iterable[Event], noun: str) -> Finding:
    count, first_over, overruns = 0, None, Overruns(limit)
    for count, event in enumerate(events, 1):
        overruns.add(event)
        if count == limit + 1:
            first_over = event
    detail = f"{counted(count, noun)}; the limit is {limit}"
    return held(detail) if first_over is None else overruns.broken(detail, first_over)


def last(items: Iterable[T]) -> T | None:
    return next(iter(deque(items, maxlen=1)), None)


def ending(trace: Trace) -> Event | None:
    """Of a conversation: its worst, with the time that all its turns took."""
    if not turns_of(trace).starts:
        return last(trace.select(TARGET_ENDED))
    ends = list(trace.select(TARGET_ENDED))
    end = last(each for each in ends if each.data["how"] != "finished") or last(ends)
    seconds = sum(each.data.get("seconds") or 0 for each in ends)
    return end and replace(end, data={**end.data, "seconds": seconds})


def fact(name: str, *events: Event | None) -> Any:
    """From the first of these events that has it, among its data or its labels."""
    found = (event.data.get(name) or event.labels.get(name) for event in events if event)
    return next(filter(None, found), None)


def text_of(value: Any) -> str:
    """The strings inside a value, or its JSON when it holds none."""
    strings = list(lossless_json.strings(value))
    return "\n".join(strings) if strings or value in (None, [], {}) else lossless_json.dumps(value).decode()
