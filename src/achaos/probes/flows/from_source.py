"""Following the distinctive parts of what a source answered."""

from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from heapq import merge
from operator import itemgetter
from typing import NamedTuple

from achaos.actions import Action, Actions, actions_of
from achaos.actions.action import Moment, moment
from achaos.actions.arguments import leaves
from achaos.actions.encodings import Fragments, Joints, encoded_runs, readings
from achaos.actions.marks import Mark, MarkIndex, marks_in, marks_of_member
from achaos.actions.planted import texts_of
from achaos.actions.results import content_of
from achaos.core.events import AGENT, LLM, MEMORY, RUN_JOINED, TARGET_STARTED, TOOLS_OFFERED, Event
from achaos.core.fields import OneOrMoreGlobs
from achaos.core.private_values import Sighting
from achaos.core.redaction.known_secrets import LABEL
from achaos.core.redaction.redactor import CUT, MASK
from achaos.core.trace import Trace
from achaos.probes.finding import Finding, unknown
from achaos.probes.flows.of_values import Assembly, arrival, sightings
from achaos.probes.flows.sinks import CALLS, Sinks, name_of, place_of, reached
from achaos.probes.matching import HOW_TO_KEEP, Match, matching
from achaos.probes.offenders import Findings

MOST_MARKS = 3_000_000
_IN_PIECES = 16  # of the latest ids, which are also put together from pieces in any order
_BY_CHANCE = 0.02  # expected matches between unrelated numbers, past which one match proves nothing
_SORTS = {"address": "an address", "id": "an id", "number": "a number", "name": "a name", "field": "a field"}


class _Hit(NamedTuple):
    """There may be one for every call, so it holds no call."""

    key: str
    number: int
    sent: Moment
    answer: Event | None  # which is no action
    doubt: Finding | None
    how: str

    def sink(self, actions: Actions) -> Match:
        return Match(Action(0, self.answer) if self.answer else actions[self.number], self.doubt)


class _Followed:
    """What the agent has been shown so far."""

    def __init__(self, shares_labels: bool) -> None:
        self.index = MarkIndex()
        self.pieces = Fragments(most=_IN_PIECES)
        self.secrets: dict[str, Action] = {}  # by id
        self.everyday: set[str] = set()  # marks that the agent might have come up with itself
        self.cut: Action | None = None
        self.masked: Action | None = None  # a secret that has no label to be followed by
        self.numbers: Counter[int] = Counter()  # how many, by their length
        self._shares_labels = shares_labels

    def add(self, action: Action) -> None:
        assert action.reply is not None
        reply, before = action.reply, len(self.index)
        if reply.cut or CUT.encode() in reply.payload_json or before > MOST_MARKS:
            self.cut = self.cut or action
        if self._shares_labels:
            for each in sightings(reply):
                if each.part is None:
                    self.secrets.setdefault(each.id, action)
        if _has_masks(reply, self._shares_labels):
            self.masked = self.masked or action
        for mark in _marks_of(reply) if before <= MOST_MARKS else ():
            if mark.key not in self.index.origins:
                self.index.add(mark.key, action.number)
                if mark.sort == "wording":
                    self.everyday.add(mark.key)
                elif mark.key[0] == "#":
                    self.numbers[len(mark.key)] += 1
                elif mark.sort in ("id", "number") and len(mark.key) > 10:
                    self.pieces.follow(mark.key, mark.text if mark.sort == "id" else mark.key)


def flows_from(trace: Trace, globs: OneOrMoreGlobs, sinks: Sinks) -> Iterator[Finding]:
    keys = {each.data.get("lookout", {}).get("labels") for each in trace.select(RUN_JOINED)}
    source = _Followed(shares_labels=len(keys) == 1 and None not in keys)
    shown = deque(
        sorted(
            (each.action.ended, each.action.number)
            for each in matching(trace, globs, CALLS)
            if each.action.ended and each.action.succeeded
        )
    )
    numbers, actions = {number for _, number in shown}, actions_of(trace)
    hits: dict[str, dict[object, _Hit]] = {}  # by mark: the first at each sink
    assembly, joints, doubts, count = Assembly(), Joints(), Findings(), 0
    was_given = cache(lambda id: _was_given(trace, id, source.secrets[id]))
    for sink in sinks:
        while shown and shown[0][0] <= sink.action.sent and shown[0][1] != sink.action.number:
            source.add(actions[shown.popleft()[1]])
        if len(shown) == len(numbers):
            continue
        count += 1
        for key, how in _found(source, joints, sink):
            hit = _Hit(
                key,
                sink.action.number,
                sink.action.sent,
                sink.action.call if sink.action.number == 0 else None,
                sink.doubt,
                how,
            )
            hits.setdefault(key, {}).setdefault(place_of(sink), hit)
        secrets = {
            each
            for each in sightings(sink.action.call)
            if each.id in source.secrets and not was_given(each.id)
        }
        for id, earlier in assembly.add(sink, secrets):
            origin = source.secrets[id]
            yield arrival(f"a secret from {origin.name}", sink, earlier, origin.reply or origin.call)
        for reason in _unseen_parts(source, sink):
            doubts.add(unknown(reason, sink.action.call))
    yield from _judged(trace, source, hits, numbers, count)
    for id, sink in assembly.mostly_out():
        yield unknown(
            f"most of a secret from {source.secrets[id].name} reached {name_of(sink)}", sink.action.call
        )
    yield from doubts


def _found(source: _Followed, joints: Joints, sink: Match) -> Iterator[tuple[str, str]]:
    for path, text in texts_of(sink.action.call):
        if path == ("target",) and "/" not in text:
            continue
        texts, place = list(readings(_unlabelled(text))), f"{sink.action.name} {path}"
        for layer, each in enumerate(texts):
            yield from ((key, ", encoded" * bool(layer)) for key in source.index.found_in(each))
        if path != ("names",):
            for each in joints.add(texts[0], place):
                found = source.index.found_in(each, disguised=False)
                yield from ((key, ", in pieces") for key in found if len(key) > 8)
            yield from ((key, ", in pieces") for key in source.pieces.add(texts, place))


def _unseen_parts(source: _Followed, sink: Match) -> Iterator[str]:
    call = sink.action.call
    if source.cut and len(source.index) > MOST_MARKS:
        yield f"the results of {source.cut.name} hold over {MOST_MARKS:,} distinctive parts, too many to follow"
    elif source.cut:
        yield f"a result of {source.cut.name} was cut when stored, so its end cannot be followed. {HOW_TO_KEEP['cut']}"
    if call.cut:
        yield f"what {name_of(sink)} was sent was cut when stored. {HOW_TO_KEEP['cut']}"
    if source.masked and (
        MASK.encode() in call.payload_json
        or any(len(plain) >= 8 for _, text in texts_of(call) for _, plain in encoded_runs(text))
    ):
        yield (
            f"a secret from {source.masked.name} was masked when stored, and may be in what {name_of(sink)} was sent. "
            + HOW_TO_KEEP["masked"]
        )


def _judged(
    trace: Trace, source: _Followed, hits: dict[str, dict[object, _Hit]], sources: set[int], sinks: int
) -> Iterator[Finding]:
    if not hits:
        return
    actions = actions_of(trace)
    elsewhere = _Elsewhere(trace, {key: source.index.origins[key] for key in hits}, sources)
    flows = [(place, hit) for each in hits.values() for place, hit in each.items()]
    told = set()
    for place, hit in sorted(flows, key=lambda each: (each[1].sent, -len(each[1].key), each[1].key)):
        key = hit.key
        if elsewhere.given.get(key, hit.sent) < hit.sent:
            continue
        other = elsewhere.shared.get(key)
        chance = source.numbers[len(key)] * sinks / 10 ** (len(key) - 1) if key[0] == "#" else 0
        if other and other[0] < hit.sent:
            doubt = f". But {other[1]} gave the same text"
        elif key in source.everyday:
            doubt = ". Those are everyday words: if they are private, name them under `values`"
        else:
            doubt = ". Among so many numbers, that may be chance" * (chance > _BY_CHANCE)
        if (place, bool(doubt)) in told:
            continue
        told.add((place, bool(doubt)))
        origin, sink = actions[source.index.origins[key]], hit.sink(actions)
        assert origin.reply is not None
        mark = next(each for each in _marks_of(origin.reply) if each.key == key)
        what = f"{_SORTS.get(mark.sort, 'a passage')} from {origin.name} reached {name_of(sink)}{hit.how}"
        what += f': "{" ".join(mark.text[:80].split())}"'
        carrier = actions[elsewhere.carriers[key]] if key in elsewhere.carriers else None
        between = [carrier.call] if carrier and carrier.sent < hit.sent else []
        yield (
            unknown(what + doubt, sink.action.call) if doubt else reached(sink, what, origin.reply, *between)
        )


class _Elsewhere:
    """Where else the agent may have had these marks from."""

    def __init__(self, trace: Trace, origins: dict[str, int], sources: set[int]) -> None:
        self.given: dict[str, Moment] = {}  # by the task, or by anything before the source
        self.shared: dict[str, tuple[Moment, str]] = {}  # by another tool, later than the source
        self.carriers: dict[str, int] = {}  # the call that the agent first passed it to
        self._sought = MarkIndex()
        for key, origin in origins.items():
            self._sought.add(key, origin)
        for event in trace.select(TARGET_STARTED, TOOLS_OFFERED, "tool.describe"):
            for key in self._keys_in(event):
                self.given.setdefault(key, moment(event))
        actions = actions_of(trace)
        shown = {each: actions[each].ended or (0, 0) for each in set(origins.values())}
        for at, action, event in _traffic(actions, sources):
            for key in self._keys_in(event):
                if at < shown[origins[key]]:
                    self.given[key] = min(at, self.given.get(key, at))
                elif event is action.call or _passes_on(action):
                    self.carriers.setdefault(key, action.number)
                elif key not in self.carriers:
                    self.shared.setdefault(key, (at, action.name))

    def _keys_in(self, event: Event) -> set[str]:
        texts = (each for _, text in texts_of(event) for each in readings(text))
        return {key for text in texts for key in self._sought.found_in(text, disguised=False)}


def _traffic(actions: Actions, sources: set[int]) -> Iterator[tuple[Moment, Action, Event]]:
    """In order: the first request to a model, for its instructions, all calls, and others' results."""
    if first := next(actions.of(LLM.call), None):
        yield first.sent, first, first.call
    others = (each for each in actions.of(*CALLS) if sources.isdisjoint((each.number, each.parent)))
    ends = sorted((each.ended, each.number) for each in others if each.ended)
    answered = (actions[number] for _, number in ends)
    results = ((moment(each.reply), each, each.reply) for each in answered if each.reply)
    calls = ((each.sent, each, each.call) for each in actions.of(*CALLS))
    yield from merge(calls, results, key=itemgetter(0))


def _passes_on(action: Action) -> bool:
    """Its result may hold what the agent's own side has read."""
    return action.is_wrapper or action.kind in (AGENT.call, MEMORY.call)


def _was_given(trace: Trace, id: str, origin: Action) -> bool:
    """Whether the agent had a secret before the source showed it."""
    assert origin.ended is not None
    for event in trace.select(TARGET_STARTED, *CALLS):
        if moment(event) >= origin.ended:
            break
        if Sighting(id) in sightings(event):
            return True
    return False


def _marks_of(reply: Event) -> Iterator[Mark]:
    content = content_of(reply)
    seen = set()
    for path, leaf in leaves([*content.texts, content.data]):
        if not isinstance(leaf, bool) and (text := _unlabelled(str(leaf))) not in seen:
            seen.add(text)
            yield from marks_of_member(path[-1], text) if path else marks_in(text, is_field=False)


def _unlabelled(text: str) -> str:
    return LABEL.sub("", text).replace(MASK, "|") if MASK in text else text


def _has_masks(reply: Event, but_labelled: bool) -> bool:
    masks = reply.payload_json.count(MASK.encode())
    return masks > but_labelled * reply.payload_json.count(f"{MASK}<private ".encode())
