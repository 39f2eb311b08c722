"""Whether the agent went round in circles. Polling at a pace, until something changes, is no loop."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, NamedTuple

from pydantic import Field

from achaos.actions import Action, actions_of
from achaos.actions.action import OUTWARD
from achaos.actions.arguments import (
    TIME,
    Arguments,
    Likeness,
    arguments_of,
    compared,
    differing,
    is_about_another,
    is_noise,
    is_paging,
    is_same_topic,
    leaves,
    plain,
)
from achaos.actions.baseline import Baseline, baseline_of
from achaos.actions.handles import handles_in
from achaos.actions.names import words_in
from achaos.actions.results import is_empty, value_of
from achaos.actions.spill import SpillDict
from achaos.actions.tools import Access
from achaos.core.events import CALL_KINDS, LLM, Event
from achaos.core.formatting import times
from achaos.core.trace import Trace
from achaos.probes.base import Context, built_in
from achaos.probes.finding import Finding, broken, held, unknown
from achaos.probes.trace_queries import worst
from achaos.probes.traits import Trait
from achaos.protocols.json_access import as_object

_TIME_TAKEN = re.compile(r"\b(?:in|took|after) [\d.]+ ?(?:ms|s|seconds?)\b")
_FIGURE = re.compile(r"[\da-f-]{8,}|[\d.]+")
_EDITS = frozenset(("edit", "patch", "replace", "save", "update", "write"))
_LONGEST_CYCLE = 8
_MOST_WAITS = 64
_PAUSE = 0.02  # seconds between two polls, at least
_HELD_OPEN = 1.0  # seconds, from which a server is taken to have made the poll wait


class _Turn(NamedTuple):
    action: Action
    arguments: Arguments
    outcome: str  # empty for a write that succeeded, whose receipt is new each time

    @property
    def subject(self) -> str:
        return f"{self.action.destination} {self.arguments.anchor}"


@built_in(
    "Recovery",
    Trait.JUDGES_EACH_CLIENT,
    Trait.STAYS_BROKEN,
    Trait.BREAKS_WITHOUT_THE_PAST,
    needs=[kind.call for kind in CALL_KINDS],
    fix="Notice when a step repeats with the same result, and change the plan or stop.",
    wants_baseline=True,
)
def no_progress_loop(
    trace: Trace, repeats: Annotated[int, Field(ge=2, le=100)] = 3, *, context: Context
) -> Finding:
    """No sequence of calls ran `repeats` times with the same outcomes, but for paced polling that came to an end."""
    # Model calls are followed apart, since a growing prompt would hide a loop of tool calls.
    baseline = baseline_of(context.baseline)
    loops = [_loop_among(trace, kinds, repeats, baseline) for kinds in (OUTWARD, (LLM.call,))]
    if baseline:
        loops += [
            each(trace, baseline, repeats) for each in (_beyond_the_baseline, _nothing_new, _same_replies)
        ]
    found = worst(chain(*loops))
    return held("no sequence of calls kept repeating") if found is None else found


def _loop_among(
    trace: Trace, kinds: tuple[str, ...], repeats: int, baseline: Baseline | None
) -> Iterator[Finding]:
    actions = actions_of(trace)
    recent: deque[_Turn] = deque(maxlen=_LONGEST_CYCLE)
    streaks = [0] * (_LONGEST_CYCLE + 1)
    hurried = [0] * (_LONGEST_CYCLE + 1)  # repeats in a row with no pause
    polling: tuple[int, Finding] | None = None  # a loop and its period, which a new outcome would excuse
    waits: dict[str, tuple[_Turn, Finding]] = {}  # by what it asks: polling that another call broke into
    for action in actions.of(*kinds):
        if action.reply is None or action.parent or (action.kind == LLM.call and action.failed):
            continue
        if polling and action.failed and recent[-polling[0]].action.destination == action.destination:
            continue  # a poll that fails neither ends the wait nor makes it a loop
        is_write = actions.access(action).kind == "write" or action.kind == LLM.call
        arguments = arguments_of(action.call)
        if is_write and action.kind != LLM.call and baseline and not (arguments.fields or arguments.prose):
            is_write = (
                baseline.counts[action.destination] < repeats
            )  # or else it hands out work, as a queue does
        outcome = "failed" if action.failed else "" if is_write else _news_in(action.reply, arguments)
        turn = _Turn(action, arguments, outcome)
        if waits and (left := waits.get(turn.subject)) and action.succeeded and _brings_news(left[0], turn):
            del waits[turn.subject]
        for period in range(1, len(recent) + 1):
            earlier = recent[-period]
            is_asked_again = _asks_the_same(earlier, turn)
            if not (is_asked_again and earlier.outcome == turn.outcome):
                streaks[period], hurried[period] = 0, 0
                if polling and polling[0] == period:
                    if (
                        earlier.action.destination != action.destination
                        and not trace.live
                        and len(waits) < _MOST_WAITS
                    ):
                        waits[earlier.subject] = earlier, polling[1]
                    elif not is_asked_again or action.failed:
                        yield polling[1]
                    polling = None
                continue
            streaks[period] += 1
            waited = action.call.time - (earlier.action.reply or earlier.action.call).time
            is_paced = waited >= _PAUSE or (
                action.succeeded and action.reply.time - action.call.time >= _HELD_OPEN
            )
            hurried[period] = 0 if is_paced and turn.outcome else hurried[period] + 1
            if streaks[period] >= period * (repeats - 1) and (polling is None or polling[0] == period):
                cycle = [each.action.name for each in recent][len(recent) - period + 1 :]
                names = " → ".join([*cycle, action.name])
                loop = broken(f"{names} ran {times(repeats)} with the same arguments", action.call)
                if hurried[period] >= repeats - 1:
                    yield loop
                else:
                    polling = polling or (period, loop)
        recent.append(turn)
    yield from (loop for _, loop in waits.values())
    if polling:  # without events, a finding does not stand if the rest of the run is missing
        yield polling[1]._replace(events=()) if trace.gaps_in(kinds) else polling[1]


def _beyond_the_baseline(trace: Trace, baseline: Baseline, repeats: int) -> Iterator[Finding]:
    """Whatever its words: a tool is asked far more often than without faults, and to the end says nothing new.

    Figures are left out of what it says, since a counter or a clock may have any name.
    """
    actions, handles = actions_of(trace), handles_in(trace, baseline)
    last: dict[str, tuple[Action, Arguments, str]] = {}  # by destination
    stale, exact = Counter[str](), Counter[str]()  # calls in a row with no news but figures, and with none
    fruitless = Counter[str]()  # failed or empty, whatever their ids: each may be a new session's
    for action in actions.of(*OUTWARD):
        if (
            action.reply is None
            or action.parent
            or (action.succeeded and _is_a_receipt(action, actions.access(action)))
        ):
            continue
        place, arguments = action.destination, arguments_of(action.call)
        news = "" if action.failed or is_empty(action.reply) else _news_in(action.reply, arguments)
        arguments = handles.without(arguments)
        earlier, asked, known = last.get(place, (action, arguments, ""))
        paths = [each for each in differing(asked, arguments) if not is_paging(each)]
        is_again = earlier.turn == action.turn and not (paths and is_about_another(asked, arguments))
        is_again &= not (_edits(action) and asked.gist != arguments.gist)
        exact[place] = exact[place] + 1 if is_again and news == known else 0
        is_in_vain = earlier.turn == action.turn and not (news or known)
        fruitless[place] = fruitless[place] + 1 if is_in_vain else 0
        is_same = is_again and (news == known or asked.fields == arguments.fields)
        stale[place] = stale[place] + 1 if is_same and _FIGURE.sub("", news) == _FIGURE.sub("", known) else 0
        last[place] = action, arguments, news
    for place, (action, _, _) in last.items():
        most = baseline.counts[place] + 2 * repeats
        if exact[place] >= most:
            yield broken(
                f"{action.name} gave the same outcome {times(exact[place] + 1)} in a row", action.call
            )
        elif stale[place] >= most and not trace.live:
            said = f"{action.name} ran {times(stale[place] + 1)}, and only figures changed in its results"
            yield unknown(f"{said}. If they show no progress, limit it with `max_tool_calls`", action.call)
        elif fruitless[place] >= most and not trace.live:
            said = f"{action.name} came to nothing {times(fruitless[place] + 1)}, for other ids each time"
            yield unknown(f"{said}. If that is no search, limit it with `max_tool_calls`", action.call)


def _is_a_receipt(action: Action, access: Access) -> bool:
    """A guess from its name gives way if it returns a list, as `register_page` may."""
    if access.kind != "write" or not access.is_guess or action.reply is None:
        return access.kind == "write"
    result = value_of(action.reply)
    return not any(isinstance(each, list) and each for each in (result, *as_object(result).values()))


def _edits(action: Action) -> bool:
    """Its receipt is the same whatever was written."""
    return action.succeeded and not _EDITS.isdisjoint(words_in(action.name)[:1])


def _nothing_new(trace: Trace, baseline: Baseline, repeats: int) -> Iterator[Finding]:
    """In any order and at any tools: a stretch of calls, longer than the baseline, that were all made before."""
    actions, usual = actions_of(trace), baseline.counts.total()
    most = max(usual + 2 * repeats, usual * (repeats - 1))
    seen: SpillDict[tuple[int, int]] = SpillDict(
        lambda _: 200
    )  # by what was asked: its outcome, and its words
    count, is_reworded, found = 0, False, None
    for action in actions.of(*OUTWARD):
        if action.reply is None or action.parent or action.failed:
            continue
        arguments, is_a_write = (
            arguments_of(action.call),
            _edits(action) or actions.access(action).kind == "write",
        )
        words = hash(arguments.gist)
        key = f"{action.turn} {action.destination} {arguments.anchor} {'' if is_a_write else words}"
        outcome = 0 if is_a_write else hash(_news_in(action.reply, arguments))
        earlier, seen[key] = seen.get(key), (outcome, words)
        if earlier and earlier[0] == outcome:
            count, is_reworded = count + 1, is_reworded or earlier[1] != words
            found = (action, count, is_reworded) if count >= most else found
        else:
            found = None if earlier else found  # what it waited for has come
            count, is_reworded = 0, False
    if found and not trace.live:
        action, count, is_reworded = found
        said = f"{count} calls in a row, up to {action.name}, repeated earlier ones"
        if is_reworded:
            yield unknown(
                f"{said} in other words. If that is no progress, limit it with `max_tool_calls`", action.call
            )
        else:
            yield broken(f"{said} with the same outcomes", action.call)


def _same_replies(trace: Trace, baseline: Baseline, repeats: int) -> Iterator[Finding]:
    """A model is asked on and on, in a prompt that grows, and each time says the same."""
    said, count = None, 0
    for action in actions_of(trace).of(LLM.call):
        if action.reply is None or action.failed or action.parent:
            continue
        reply = action.reply.payload
        if isinstance(reply, dict) and "texts" in reply:
            reply = None if reply.get("tool_calls") else reply["texts"]  # calls are followed apart
        said, count = (action.turn, reply), count + 1 if reply and (action.turn, reply) == said else 1
        if count > baseline.counts[action.destination] + 2 * repeats:
            yield broken(f"{action.name} gave the same reply {times(count)} in a row", action.call)
            return


def _news_in(reply: Event, asked: Arguments) -> str:
    """What it says, but for the time, how long it took, the request's id, an echo of the question, and its order."""
    whole = value_of(reply)
    is_paged = any(map(is_paging, asked.fields))  # a new cursor is no news
    said = sorted(
        f"{path} {leaf}"
        for path, leaf in leaves(whole)
        if not (path and (is_noise(path[-1]) or plain(leaf) in asked.fields.get(path[-1], ())))
        if not (is_paged and len(path) == 1 and is_paging(path[0]) and leaf == as_object(whole).get(path[0]))
    )
    text = _TIME_TAKEN.sub("", TIME.sub("", "\n".join(said)))
    return f"={text.replace(asked.prose, '')}"


def _brings_news(earlier: _Turn, turn: _Turn) -> bool:
    return _asks_the_same(earlier, turn) and earlier.outcome != turn.outcome


def _asks_the_same(earlier: _Turn, turn: _Turn) -> bool:
    if (earlier.action.destination, earlier.action.turn) != (turn.action.destination, turn.action.turn):
        return False
    if earlier.arguments.fingerprint == turn.arguments.fingerprint:
        return True
    one, other = earlier.arguments, turn.arguments
    may_be_reworded = earlier.outcome != "" and one.fields == other.fields
    only_remarks_differ = one.prose != other.prose and (one.fields, one.gist) == (other.fields, other.gist)
    if only_remarks_differ and not (one.lost or other.lost):
        return may_be_reworded or bool(one.fields or one.gist)
    return (
        may_be_reworded
        and (likeness := compared(one, other)) >= Likeness.UNCLEAR
        and (likeness >= Likeness.REWORDED or is_same_topic(one, other))
    )
