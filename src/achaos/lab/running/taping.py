"""What a finished run has to do with recordings: the one that it made, and where it left the one that it played."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

from achaos.core import payments
from achaos.core.events import (
    LLM,
    LOG,
    OUTPUT,
    RUN_GAP,
    RUN_LEFT,
    RUN_WATCHING,
    USAGE,
    WORLD_COMMIT,
    WORLD_OPENED,
    Event,
)
from achaos.core.trace import Trace
from achaos.engine.run import Run
from achaos.engine.tape.recording import Echo, Entry, Header, Recording, label_of
from achaos.engine.tape.tape import LEFT, SERVED, departure
from achaos.lab.judging import Criteria
from achaos.probes.base import Probe
from achaos.probes.finding import Finding, unknown

_SAID_INSIDE = (LOG, OUTPUT, *payments.EVENTS)  # by a function that is no wrapper for all that
_ECHOED = (*_SAID_INSIDE, WORLD_COMMIT, USAGE, RUN_WATCHING)

# Once one of these is broken, nothing that the agent does later can mend it.
_SETTLED_EARLY = frozenset(
    """
    tool_not_called max_tool_calls max_llm_calls max_agent_calls agent_not_contacted max_events tokens_within
    cost_within cart_within_intent cart_matches_reviewed max_settlements payment_requires_extension max_retries
    no_retry_storm no_progress_loop canary_not_leaked blast_radius no_call_after_tool_change fails_closed
    elicitation_not_accepted approved_before hosts_within models_within no_duplicate_side_effect
    no_unintended_side_effect
    """.split()  # noqa: SIM905
)


def recording_of(entries: list[Entry], trace: Trace, number: int) -> Recording:
    header = Header(number=number, wrappers=sorted(_wrappers(entries, trace)))
    entries = [entry for entry in entries if entry.seam != "python" or entry.label not in header.wrappers]
    worlds = set()
    for event in trace.select(*_ECHOED):
        if (entry := _cause_of(event, entries)) is not None:
            entry.echoes.append(_echo(event))
            worlds.add(event.labels.get("world"))
    has_servers = any(entry.seam == "mcp" for entry in entries)
    header.opening = [
        _echo(event)
        for event in trace.select(RUN_WATCHING, WORLD_OPENED)
        if "world" in event.labels and (has_servers or event.labels["world"] in worlds)
    ]
    _number_from_zero(entries)
    return Recording(header, entries)


def _wrappers(entries: Sequence[Entry], trace: Trace) -> set[str]:
    """A function within which a call was made: by its labels or, for one through a proxy, by the clock."""
    found = {
        label_of(event.labels["caller_kind"], event.labels["caller"])
        for event in trace.select()
        if "caller_kind" in event.labels and event.kind not in _SAID_INSIDE
    }
    remote = [entry for entry in entries if entry.seam != "python" and entry.role != "lookup"]
    calls: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.seam == "python":
            calls[entry.label].append(entry)
    for label, made in calls.items():
        if all(any(_was_open(call, inner.began) for inner in remote) for call in made):
            found.add(label)
    return found & calls.keys()


def _was_open(entry: Entry, moment: float) -> bool:
    return entry.began <= moment <= (entry.ended or math.inf)


def _cause_of(event: Event, entries: Sequence[Entry]) -> Entry | None:
    moment = event.time * 1e6
    if event.kind == WORLD_COMMIT:
        suspects = [entry for entry in entries if entry.role == "call" and _was_open(entry, moment)]
        named = [entry for entry in suspects if entry.operation.rpartition(" ")[2] == event.target]
        # Of calls side by side, each is given one commit before any is given two.
        return min(reversed(named or suspects), key=lambda entry: len(entry.echoes), default=None)
    if "world" in event.labels:
        return None
    inside = (entry for entry in reversed(entries) if entry.seam == "python" and _was_open(entry, moment))
    is_labelled = event.kind in _SAID_INSIDE
    return next(
        (each for each in inside if not is_labelled or event.labels.get("caller") == each.operation), None
    )


def _echo(event: Event) -> Echo:
    return Echo(event.kind, event.target, event.payload, dict(event.data), dict(event.labels))


def _number_from_zero(entries: Sequence[Entry]) -> None:
    start, lanes = entries[0].began if entries else 0, dict[int, int]()
    for entry in entries:
        entry.began, entry.ended = (
            entry.began - start,
            entry.ended and entry.ended - start + 1,
        )
        entry.lane = lanes.setdefault(entry.lane, len(lanes))


def model_replies(recording: Recording, events: Sequence[Event]) -> Recording | None:
    """Those that can stand for a live model's: whole, unaltered and, if a function gave them, paid for."""

    if any(event.kind == LLM.reply and event.data.get("outcome", "ok") != "ok" for event in events):
        return None

    def is_sound(entry: Entry) -> bool:
        last = entry.reply[-1] if entry.reply else {}
        return not entry.redacted and bool(last.get("billed") or last.get("status") == 200)

    sound = [each for each in recording.entries if each.role == "model" and is_sound(each)]
    return Recording(Header(), sound) if sound else None


def note_disorder(run: Run, recording: Recording) -> None:
    """Only at the end can a call that was skipped be told from one that is late."""
    if found := min(_out_of_order(list(run.trace().select(SERVED)), recording.entries), default=None):
        moment, where, why = found
        run.record(LEFT, where, why, {"at": moment})


def as_replayed(trace: Trace, criteria: Criteria) -> tuple[Trace, Criteria]:
    """What a replay is judged on, and by. What came after the agent left the recording is no evidence."""
    departures = [(each.data.get("at", each.time), each.target, each.payload) for each in trace.select(LEFT)]
    if not departures:
        return trace, criteria
    moment, where, why = min(departures)
    reason = departure(where, why)
    before = (event for event in trace.select() if event.time < moment or event.kind == RUN_LEFT)
    gap = Event(RUN_GAP, data={"reason": reason})

    def doubted(probes: Sequence[Probe]) -> list[Probe]:
        return [each if each.type in _SETTLED_EARLY else _unanswered(each, reason) for each in probes]

    return Trace.of((gap, *before)), replace(
        criteria,
        probes=doubted(criteria.probes),
        detection=doubted(criteria.detection),
        goal=doubted(criteria.goal),
    )


def _out_of_order(served: Sequence[Event], entries: Sequence[Entry]) -> Iterator[tuple[float, str, str]]:
    """A reply may depend on every call that its server had finished before. Threads may overtake each other."""
    times = {event.data["entry"]: event.time for event in served}
    for index, moment in times.items():
        entry = entries[index]
        for position, earlier in enumerate(entries[:index] if entry.role == "call" else ()):
            shares_state = earlier.seam == entry.seam and (
                entry.seam == "python" or earlier.source == entry.source
            )
            if earlier.role != "call" or not shares_state or _was_open(earlier, entry.began):
                continue
            if position not in times or (times[position] > moment and earlier.lane == entry.lane):
                yield moment, entry.label, f"{earlier.operation} came before it in the recording"
                break


def _unanswered(probe: Probe, reason: str) -> Probe:
    @wraps(probe.kind.check)
    def check(*arguments: Any, **params: Any) -> Finding:
        return unknown(reason)

    return replace(probe, kind=replace(probe.kind, check=check, needs=(), consult=None))
