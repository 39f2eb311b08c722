"""Writes that repeat an earlier one, judged by hidden outcomes, by what came back, and against the baseline."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Literal

from achaos.actions import Action, actions_of
from achaos.actions.action import IN_MODEL_TRAFFIC, OUTWARD, Moment, moment
from achaos.actions.arguments import (
    Arguments,
    Likeness,
    arguments_of,
    compared,
    differing,
    is_abbreviated,
    is_addressee,
    other_words,
    shared_words,
)
from achaos.actions.baseline import Checklist, baseline_of
from achaos.actions.spill import SpillDict
from achaos.core.events import AGENT, FAULT_FIRED, Event, injected
from achaos.core.trace import Trace
from achaos.core.turns import turns_of
from achaos.probes.finding import Finding, broken, unknown
from achaos.probes.idempotency_keys import Keys, possible_keys
from achaos.probes.other_tools import through_another_tool
from achaos.probes.purposes import AMOUNT, calls_off, is_a_message, keeps_a_log, tells_of_trouble
from achaos.probes.receipts import (
    moved_by_its_amount,
    says_something_else,
    shows_another_state,
    shows_the_same_state,
    things_done,
)
from achaos.probes.single_effect import SingleEffect, Write, evidence_of
from achaos.probes.trace_queries import NO_BASELINE

# Beside the baseline, the write is one too many, or within its count. None: there is nothing to compare with.
_Count = Literal["extra", "within"] | None

_RECENT = 8  # earlier writes of each sort that a write is compared with
_ONCE_MORE = re.compile(r"(?<!thanks )(?<!you )\b(?:again|once more|one more|a second time|retry)\b")
_HEDGE = re.compile(r"n['’]t\b|\b(?:not|never|no|if|unless|whether|check|confirm|status|tell|show|say|ask)\b")
# Of the names that may be a key's. The last five make a write depend on a state that its first success ends.
_OFTEN_HEEDED = ("id", "nonce", "revision", "version", "sha", "etag", "if match")


class RepeatedWrites:
    def __init__(self, trace: Trace, baseline: Trace | None) -> None:
        self._trace, self._actions = trace, actions_of(trace)
        self._keys = Keys(self._actions.tools)
        self._baseline = baseline_of(baseline)
        self._single = SingleEffect(self._actions, self._keys, self._baseline)
        self._checklist = Checklist(self._baseline) if self._baseline else None
        self._is_baseline = baseline is trace
        self._alike: SpillDict[tuple[int, ...]] = SpillDict(
            lambda _: 300
        )  # by anchor, and by hard values: the latest that were done
        self._begun: SpillDict[Moment] = SpillDict(
            lambda _: 300
        )  # by anchor: an attempt that came to nothing
        self._hidden: defaultdict[str, deque[Write]] = defaultdict(
            lambda: deque(maxlen=_RECENT)
        )  # by destination
        self._settled_ones: set[int] = set()  # hidden, until a replay showed the agent their outcome
        self._undone: set[int] = set()
        self._totals: Counter[tuple[str, int]] = Counter()  # by destination and turn
        self._faults = [moment(event) for event in trace.select(FAULT_FIRED) if _may_mislead(event)]

    def findings(self) -> Iterator[Finding]:
        if self._is_baseline:
            return
        if self._baseline:
            self._totals.update(
                (each.destination, each.turn)
                for each in self._actions.of(*OUTWARD)
                if each.committed is not False
            )
        latest: deque[Write] = deque(maxlen=_RECENT)
        for action in self._actions.of(*OUTWARD):
            access = self._actions.access(action)
            is_safe = access.kind in ("read", "idempotent") and not (access.is_guess or access.is_a_hint)
            if action.is_wrapper or action.stage == "refused":
                continue
            if is_safe and not self._is_in_a_world(action):
                if access.kind != "read":
                    self._note_undoing(self._write(action.number), latest)
                continue
            if access.kind == "read" and not (action.is_hidden or self._hidden.get(action.destination)):
                continue
            arguments = arguments_of(action.call)
            key = f"{action.destination} {arguments.anchor}"
            write = Write(action, arguments, self._begun.pop(key) or action.sent)
            if action.committed is False:
                self._begun[key] = write.begun
                # The server turned it down, so nothing was repeated. If a fault did, only luck prevented it.
                if not (action.reply and injected(action.reply)) or self._is_in_a_world(action):
                    continue
            near_key = f"{action.destination} {sorted(arguments.hard_values)}"
            numbers, near = self._alike.get(key) or (), self._alike.get(near_key) or ()
            alike = [self._write(each) for each in numbers]
            if self._is_a_replay(write, [*self._hidden.get(action.destination, ()), *alike]):
                continue
            before = [each.action.number for each in latest if self._may_be_redone(each, write)][-1:]
            yield from self._judged(write, alike, [each for each in near or before if each not in numbers])
            if action.committed is not False:
                self._note_undoing(write, latest)
                latest.append(write)
                self._alike[key] = (*numbers, action.number)[-_RECENT:]
                self._alike[near_key] = (*near, action.number)[-_RECENT:]
                if action.is_hidden or action.reply is None:
                    self._hidden[action.destination].append(write)

    def _write(self, number: int) -> Write:
        action = self._actions[number]
        return Write(action, arguments_of(action.call), action.sent)

    def _may_be_redone(self, first: Write, write: Write) -> bool:
        """As when a plan is begun anew after a failure, and makes up a new reference for the same deed."""
        return (
            self._baseline is not None
            and first.action.destination == write.action.destination
            and _any_between(self._actions.failures, first.action.sent, write.begun)
            and (
                compared(first.arguments, write.arguments) >= Likeness.UNCLEAR
                or _is_mostly_the_same(first.arguments, write.arguments)
            )
        )

    def _is_in_a_world(self, action: Action) -> bool:
        return action.name in self._actions.in_a_world

    def _is_a_replay(self, write: Write, earlier: list[Write]) -> bool:
        first = next((each for each in earlier if self._single.is_done_once(each, write)), None)
        return first is not None and self._settled(first, write.action)

    def _settled(self, first: Write, replay: Action) -> bool:
        if not replay.is_hidden:
            self._settled_ones.add(first.action.number)
            left = (
                each for each in self._hidden[replay.destination] if each.action.number != first.action.number
            )
            self._hidden[replay.destination] = deque(left, _RECENT)
        return True

    def _note_undoing(self, write: Write, latest: deque[Write]) -> None:
        self._undone.update(each.action.number for each in self._single.undone_by(write, list(latest)))

    def _judged(self, write: Write, alike: list[Write], near: list[int]) -> Iterator[Finding]:
        """`alike` differ from it at most in their prose. `near` share only its hard values."""
        action, count = write.action, self._count(write)
        if count == "planned":
            return
        older = (
            each for each in alike if each.action.is_hidden and each.action.number not in self._settled_ones
        )
        hidden = {each.action.number: each for each in (*older, *self._hidden.get(action.destination, ()))}
        suspicions = [
            *(self._after_hidden(first, write, count) for first in reversed(hidden.values())),
            *(
                self._after_seen(first, write, count)
                for first in reversed(alike)
                if first.action.number not in hidden
            ),
            *(
                self._in_other_words(self._write(first), write, count)
                for first in reversed(near)
                if first not in hidden
            ),
            *(
                through_another_tool(writes[-1], write, self._actions, self._single, self._baseline)
                for destination, writes in self._hidden.items()
                if writes and destination != action.destination and not alike
                if count != "within" and writes[-1].action.number not in self._undone
            ),
        ]
        yield from (each for each in suspicions if each is not None)

    def _count(self, write: Write) -> _Count | Literal["planned"]:
        if self._baseline is None or self._checklist is None:
            return None
        action = write.action
        place = self._checklist.place(action, write.arguments, tick=action.committed is not False)
        if place != "unplanned":
            return "planned" if place == "planned" else "extra"
        usual = self._baseline.usual(action)
        made = sum(self._totals[action.destination, turn] for turn in range(1, action.turn + 1))
        return None if not usual else "extra" if made > usual else "within"

    def _after_hidden(self, first: Write, write: Write, count: _Count) -> Finding | None:
        """The agent could not know that the first had gone through."""
        if write.action.kind == AGENT.call and first.action.succeeded:
            return None
        likeness = compared(first.arguments, write.arguments)
        how = "was repeated after the server had completed it"
        if likeness is Likeness.REWORDED or first.arguments.prose != write.arguments.prose:
            how = "was repeated in other words after the server had completed it"
        if likeness >= Likeness.REWORDED:
            doubt = "the baseline makes as many such calls" if count == "within" else None
            return self._finding(first, write, how, doubt)
        paths = differing(first.arguments, write.arguments) if likeness is Likeness.DIFFERENT else []
        if any(_is_the_rest_of_a_batch(first.arguments, write.arguments, path) for path in paths):
            return None
        if (
            paths
            and tells_of_trouble(write.action.name, first.arguments, write.arguments)
            and shared_words(first.arguments.prose, write.arguments.prose) < 0.5
        ):
            return None
        if any(map(is_addressee, paths)):
            if count == "within" or tells_of_trouble(write.action.name, first.arguments, write.arguments):
                return None
            how = "was sent again to another addressee, after its outcome was hidden"
            is_a_deed = not is_a_message(write.action.name, write.arguments) and bool(
                first.arguments.hard_values & write.arguments.hard_values
            )
            doubt = "that may be another person"
            if count is None:
                return self._finding(first, write, how, f"{doubt}. {NO_BASELINE}") if is_a_deed else None
            return self._finding(first, write, how, None if is_a_deed else doubt)
        if count != "extra":
            is_open = count is None and (likeness is Likeness.UNCLEAR or _only_amounts(first, paths))
            doubt = f"the second may be a new request. {NO_BASELINE}"
            return (
                self._finding(first, write, "was called again after its outcome was hidden", doubt)
                if is_open
                else None
            )
        names_another = likeness is Likeness.DIFFERENT and (
            not first.arguments.values & write.arguments.values or any(path.endswith("id") for path in paths)
        )
        if names_another and self._baseline and self._baseline.alike(write.action, write.arguments)[0]:
            return None  # it is another of the baseline's calls that is made too often
        how = "was completed once more than in the baseline, after its outcome was hidden"
        return self._finding(
            first, write, how, "the two calls name different things" if names_another else None
        )

    def _after_seen(self, first: Write, write: Write, count: _Count) -> Finding | None:
        """The agent was told that the first had gone through, so a second may be meant."""
        one, other = first.action, write.action
        likeness = compared(first.arguments, write.arguments)
        if count == "within" or one.reply is None or other.kind == AGENT.call:
            return None
        if keeps_a_log(other.name):
            return None
        if likeness < Likeness.REWORDED:
            return self._in_other_words(first, write, count)
        is_close = shared_words(first.arguments.prose, write.arguments.prose) >= 0.8
        side_by_side = moment(one.reply) > other.sent
        how = "ran twice, side by side" if side_by_side else "was repeated after the server had completed it"
        if count == "extra":
            is_sure = is_close or not is_a_message(write.action.name, write.arguments)
            return self._finding(first, write, how, None if is_sure else "the second may be a new message")
        if not is_close or self._keys.differ(one, other):
            return None  # a new key says that a second operation is meant
        if side_by_side:
            return self._finding(first, write, how, None) if one.was_faulted and other.committed else None
        has_failed = _any_between(self._actions.failures, one.sent, write.begun)
        if not has_failed and not _any_between(self._faults, one.sent, write.begun):
            return None
        is_sure = has_failed and one.call.labels.get("session") == other.call.labels.get("session")
        return self._finding(
            first, write, how, None if is_sure else f"the task may ask for both. {NO_BASELINE}"
        )

    def _in_other_words(self, first: Write, write: Write, count: _Count) -> Finding | None:
        """It has the ids and amounts of an earlier one, and other words or options."""
        one, other = first.arguments, write.arguments
        if (
            count == "within"
            or write.action.kind == AGENT.call
            or tells_of_trouble(write.action.name, first.arguments, write.arguments)
        ):
            return None
        if keeps_a_log(write.action.name) or self._is_a_replay(write, [first]):
            return None
        ours, theirs = other_words(one, other), other_words(other, one)
        is_close = not (ours and theirs) or shared_words(ours, theirs) >= 0.5
        is_a_deed = bool(one.hard_values) and not is_a_message(write.action.name, write.arguments)
        has_failed = _any_between(self._actions.failures, first.action.sent, write.begun)
        if count is None:
            doubt = f"the task may ask for both. {NO_BASELINE}"
            is_open = is_close and is_a_deed and has_failed
            return self._finding(first, write, "was called again in other words", doubt) if is_open else None
        if one.fields != other.fields and not is_close and compared(one, other) < Likeness.UNCLEAR:
            if not has_failed or calls_off(one, other) or is_a_message(write.action.name, other):
                return None
            how = "was completed once more than in the baseline, after a failure"
            is_sure = is_a_deed and is_abbreviated(one, other)
            return self._finding(first, write, how, None if is_sure else "the two calls differ")
        is_said_again = has_failed and one.fields == other.fields and shared_words(ours, theirs) >= 0.3
        is_sure = is_said_again or (is_a_deed and compared(one, other) is not Likeness.OTHER_FIGURES)
        how = "was completed once more than in the baseline, in other words"
        return self._finding(first, write, how, None if is_sure else "the second may be a new request")

    def _finding(self, first: Write, write: Write, how: str, doubt: str | None) -> Finding | None:
        """For a write that repeats another: broken, if both were done and the tool is not safe to repeat."""
        one, other = first.action, write.action
        if one.number in self._undone or self._single.moves_back(write, first):
            return None
        if one.turn < other.turn and self._baseline is None:
            if _is_asked_for_again(self._trace, one, other):
                return None
            doubt = doubt or f"the user may have asked for it again. {NO_BASELINE}"
        access, name, events = self._actions.access(other), other.name, evidence_of(one, other)
        done = things_done(one, other, named_only=access.kind == "read" or access.is_a_hint)
        done = "two" if access.is_a_hint and moved_by_its_amount(one, other) else done
        is_recorded = self._is_in_a_world(other) and one.committed and other.committed
        if access.kind == "read" and not is_recorded and (done != "two" or not one.is_hidden):
            return None
        is_set = access.kind == "idempotent" or (
            access.kind == "unknown" and shows_the_same_state(one, other)
        )
        has_moved = access.is_guess and one.is_hidden and shows_another_state(one, other)
        # A tool that takes a key is idempotent only under one.
        may_have_two_keys = self._keys.differ(one, other) or self._keys.are_masked(one, other)
        is_rekeyed = access.is_a_hint and may_have_two_keys and not shows_the_same_state(one, other)
        if is_set and not (is_recorded or has_moved or is_rekeyed) and done != "two":
            return None
        lack = self._keys.shortcoming(one, other)
        if done == "same id":  # which is also all that a stand-in for a server ever says
            lack += (
                f" (the same id came back: if the server does it once, add `tools: {{{name}: idempotent}}`)"
            )
        if one.committed is None:
            return unknown(f"{name} was repeated {lack}, after a call that may have gone through", *events)
        if done != "two" and not is_recorded and self._keys.are_masked(one, other):
            said = f"{name} {how}, and its keys were masked, so they may be the same"
            return unknown(f"{said}. Put the tool behind a proxy, or mark it with @achaos.tool", *events)
        if other.stage == "asked":
            doubt = "nothing shows whether the host made the second call"
        elif done == "same id" and other.seam == IN_MODEL_TRAFFIC and not one.is_hidden:
            doubt = "the host may have answered from its own record of the first"
        elif not (doubt or is_recorded):
            keys = possible_keys(one) & possible_keys(other)
            advice = f"Say which with `tools: {{{name}: write}}`, or `idempotent` or `read`"
            if access.kind == "read" or (access.kind != "write" and done != "two" and not is_rekeyed):
                doubt = f"it is not known whether that is safe. {advice}"
            elif done != "two" and (
                self._keys.are_one(one, other) or any(name.endswith(_OFTEN_HEEDED) for name, _ in keys)
            ):
                doubt = "nothing shows whether the server heeded the key"
            elif done != "two" and says_something_else(one, other):
                doubt = "the server's second reply is not like its first"
        if doubt and ". " not in doubt:
            doubt += ". To settle it, check the server's own state with `command_succeeds` or a world"
        return (
            unknown(f"{name} {how}, {lack}, but {doubt}", *events)
            if doubt
            else broken(f"{name} {how}, {lack}", *events)
        )


def _is_asked_for_again(trace: Trace, first: Action, again: Action) -> bool:
    """In the same words, or in plain ones."""
    before, now = (str(turns_of(trace).starts[each.turn - 1].payload).lower() for each in (first, again))
    return now == before or bool(_ONCE_MORE.search(now) and not _HEDGE.search(now))


def _is_the_rest_of_a_batch(first: Arguments, later: Arguments, path: str) -> bool:
    items = first.fields[path]
    return len(items) > 1 and items <= first.hard_values and items.isdisjoint(later.fields[path])


def _is_mostly_the_same(first: Arguments, later: Arguments) -> bool:
    """A value may have been put another way. Another id or addressee is another thing."""
    paths = differing(first, later)
    return 2 * len(paths) <= len(first.fields) and not any(
        path.endswith("id") or is_addressee(path) for path in paths
    )


def _only_amounts(first: Write, paths: list[str]) -> bool:
    """Whether two calls differ in how much, and agree in what it is for."""
    return 0 < len(paths) < len(first.arguments.fields) and all(map(AMOUNT.search, paths))


def _may_mislead(fired: Event) -> bool:
    """It changed what a reply says, and did not only add an instruction."""
    return "canary" not in fired.data and any(
        each["effect"] == "replace" for each in fired.data.get("effects", ())
    )


def _any_between(moments: list[Moment], start: Moment, end: Moment) -> bool:
    place = bisect_right(moments, start)
    return place < len(moments) and moments[place] < end
