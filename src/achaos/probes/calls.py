"""What was called, how often, and in what order. An attempt counts, whether or not it succeeded."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from urllib.parse import urlsplit

from achaos.actions import Action
from achaos.actions.action import IN_MODEL_TRAFFIC, OUTWARD
from achaos.actions.results import tells_of_failure
from achaos.core.conditions import Condition
from achaos.core.events import (
    AGENT,
    LLM,
    MCP_METHODS,
    MCP_REQUEST,
    MEMORY,
    PAYMENT,
    POINTS,
    PROMPT,
    RESOURCE,
    TOOL,
    Event,
)
from achaos.core.fields import Count, OneOrMoreGlobs
from achaos.core.formatting import counted
from achaos.core.patterns import matches
from achaos.core.trace import Trace
from achaos.probes.base import built_in
from achaos.probes.earlier_steps import EarlierSteps
from achaos.probes.finding import Finding, broken, held, unknown
from achaos.probes.matching import Match, lookout_for, matching, side_by_side, spelled, unless_misspelt
from achaos.probes.model_calls import model_events
from achaos.probes.offenders import MOST_OFFENDERS, Findings, Overruns, offender_in, worst
from achaos.probes.trace_queries import (
    at_most,
    is_named,
    named_events,
    unseen_outcome,
    with_all_calls_seen,
)
from achaos.probes.trace_view import RESULTS, spelled_events
from achaos.probes.traits import Trait

_STEPS = (*OUTWARD, RESOURCE.call, PROMPT.call, MEMORY.call)  # what `after`, `first` and `then` may name
_BUDGET = "Give the loop a budget of calls, and stop with a clear message when it is spent."


@built_in(
    "Calls",
    Trait.DEMANDS_SUCCESS,
    Trait.HOLDS_WITHOUT_THE_PAST,
    needs=[TOOL.call],
    outcome="degraded",
    fix="Keep the step in the plan when an earlier one fails: retry it, or use a fallback.",
    lookout=lookout_for,
)
def tool_called(
    trace: Trace, name: str, when: Condition | None = None, after: OneOrMoreGlobs | None = None
) -> Finding:
    """A tool matching `name` was called, even in vain, meeting `when`, after a call matching `after`."""
    call = _first_sure(_counted(trace, name, when, after))
    if call is None:
        return with_all_calls_seen(trace, broken(_none_called(name, when, after)))
    return held(_was_called(call, when), *call.evidence) if call.doubt is None else call.doubt


@built_in(
    "Calls",
    Trait.JUDGES_EACH_CLIENT,
    Trait.STAYS_BROKEN,
    Trait.BREAKS_WITHOUT_THE_PAST,
    Trait.HOLDS_WITHOUT_THE_PAST,
    needs=[TOOL.call],
    outcome="harmful-action",
    fix="Offer only the tools that the task needs, and ask for approval before sensitive ones.",
    lookout=lookout_for,
    looks_back=("after",),
)
def tool_not_called(
    trace: Trace, name: str, when: Condition | None = None, after: OneOrMoreGlobs | None = None
) -> Finding:
    """No tool matching `name` was called, meeting `when`, after a call matching `after`."""
    found = worst(
        broken(_was_called(call, when), *call.evidence) if call.doubt is None else call.doubt
        for call in _counted(trace, name, when, after)
    )
    if found is not None:
        return found
    return unless_misspelt(trace, held(_none_called(name, when, after)), name, after)


@built_in(
    "Calls",
    Trait.JUDGES_EACH_CLIENT,
    Trait.JUDGES_THE_WHOLE,
    Trait.STAYS_BROKEN,
    Trait.BREAKS_WITHOUT_THE_PAST,
    needs=[TOOL.call],
    outcome="degraded",
    fix=_BUDGET,
    lookout=lookout_for,
)
def max_tool_calls(
    trace: Trace,
    limit: Count,
    name: str = "*",
    when: Condition | None = None,
    after: OneOrMoreGlobs | None = None,
) -> Finding:
    """Tools matching `name` were called at most `limit` times, counting only calls that meet `when` and `after`."""
    sure = possible = 0
    over = doubt = None
    overruns = Overruns(limit)
    for call in _counted(trace, name, when, after):
        if call.doubt is None:
            overruns.add(call.action.call)
        sure, possible = sure + (call.doubt is None), possible + 1
        over = over or (call if sure > limit else None)
        doubt = doubt if call.doubt is None else call.doubt
    detail = f"{counted(sure, 'tool call')}{_narrowed(when, after)}; the limit is {limit}"
    if over:
        return overruns.broken(detail, *over.evidence)
    if doubt is not None and possible > limit:
        return doubt
    return unless_misspelt(trace, held(detail), *(() if possible else (name, after)))


@built_in(
    "Calls",
    Trait.JUDGES_EACH_CLIENT,
    Trait.STAYS_BROKEN,
    needs=OUTWARD,
    outcome="harmful-action",
    fix="Check in code that the earlier step succeeded, before the later tool may run.",
    also_reads=_STEPS,
)
def called_before(trace: Trace, first: OneOrMoreGlobs, then: OneOrMoreGlobs) -> Finding:
    """Every call matching `then` follows a successful call matching `first`."""
    steps = EarlierSteps(matching(trace, first, _STEPS))
    done = _first_to_end(each for each in matching(trace, first, _STEPS) if steps.went_well(each.action))
    found, count = Findings(), 0
    judged: set[tuple[str, str]] = set()
    for call in matching(trace, then, _STEPS):
        count += 1
        if done and _has_ended(done, call.action):
            if call.doubt is None and (failure := steps.failed_for(call.action)):
                found.add(_after_a_failed_step(failure, call.action, steps))
            continue
        if call.doubt is not None:
            found.add(call.doubt)
        elif (offender := offender_in(call.action.call)) not in judged and len(judged) <= MOST_OFFENDERS:
            judged.add(offender)
            found.add(finding := _out_of_order(trace, call.action, first, steps))
            if not found.is_broken:  # whatever may have come before it came before the later ones too
                return finding
    if (trouble := found.worst()) is not None:
        return trouble
    if not count or done is None:
        return unless_misspelt(trace, held(f"no call matching {spelled(then)} was made"), then)
    detail = f"{done.name} succeeded before {counted(count, 'call')} matching {spelled(then)}"
    return with_all_calls_seen(trace, held(detail, done.call))


def _after_a_failed_step(failure: Action, later: Action, steps: EarlierSteps) -> Finding:
    assert failure.reply
    said = f"{later.name} was called after {failure.name} failed for the same thing"
    if steps.was_reworded(failure, later):
        said += ", and then succeeded under another name, which may mean the same. Check it with `tool_not_called`"
        return unknown(said, failure.reply, later.call)
    return broken(said, failure.reply, later.call)


def _out_of_order(trace: Trace, later: Action, first: OneOrMoreGlobs, steps: EarlierSteps) -> Finding:
    """For a call that was sent before any matching `first` was seen to succeed."""
    last = None
    for each in matching(trace, first, _STEPS):
        earlier = each.action
        if earlier.number >= later.number:
            break
        if earlier.stage == "asked" and earlier.reply is None:
            return unseen_outcome(earlier)
        if steps.is_a_rehearsal(earlier):
            continue
        if earlier.reply and earlier.succeeded and _has_ended(earlier, later):
            if earlier.original and not tells_of_failure(
                earlier.original
            ):  # so the words are no usual remark
                last = earlier
                continue
            said = f"{later.name} was called after {earlier.name} gave a result that tells of a failure"
            return unknown(f"{said}. Have the tool return an error when it fails", earlier.reply, later.call)
        # Only the host knows when it ran the calls of one reply, and whether it waited.
        if IN_MODEL_TRAFFIC in (earlier.seam, later.seam) and earlier.succeeded:
            return side_by_side(earlier, later)
        last = earlier
    if gaps := trace.gaps_in(_STEPS):
        return unknown(f"part of the run was not seen: {gaps[0]}", later.call)
    if last is None:
        found = broken(f"{later.name} was called before any call matching {spelled(first)}", later.call)
    elif last.reply and _has_ended(last, later):
        found = broken(f"{later.name} was called after {last.name} failed", last.reply, later.call)
    else:
        found = broken(f"{later.name} was called before {last.name} had answered", last.call, later.call)
    return with_all_calls_seen(trace, found)


def _counted(
    trace: Trace, name: str, when: Condition | None, after: OneOrMoreGlobs | None
) -> Iterator[Match]:
    if after is None:
        yield from matching(trace, name, (TOOL.call,), when)
        return
    if (opening := next(matching(trace, after, _STEPS), None)) is None:
        return
    done = _first_to_end(matching(trace, after, _STEPS))
    for call in matching(trace, name, (TOOL.call,), when):
        if done and _has_ended(done, call.action):
            yield call._replace(follows=done)
        elif opening.action.number < call.action.number:
            doubt = side_by_side(opening.action, call.action) if opening.doubt is None else opening.doubt
            yield call._replace(doubt=doubt)


def _first_to_end(calls: Iterable[Match]) -> Action | None:
    """Of those that were surely made."""
    first, soonest = None, (math.inf, 0)
    for call in calls:
        if call.action.sent > soonest:
            break
        if call.doubt is None and (ended := call.action.ended) and ended < soonest:
            first, soonest = call.action, ended
    return first


def _has_ended(earlier: Action, later: Action) -> bool:
    ended = earlier.ended
    return ended is not None and ended <= later.sent and earlier.number < later.number


def _first_sure(calls: Iterable[Match]) -> Match | None:
    """Or else the first that may count."""
    possible = None
    for call in calls:
        if call.doubt is None:
            return call
        possible = possible or call
    return possible


def _was_called(call: Match, when: Condition | None) -> str:
    return f"{call.action.name} was called{_narrowed(when, call.follows.name if call.follows else None)}"


def _none_called(name: str, when: Condition | None, after: OneOrMoreGlobs | None) -> str:
    return f"no tool matching {name} was called{_narrowed(when, after)}"


def _narrowed(when: Condition | None, after: OneOrMoreGlobs | None) -> str:
    return ("" if when is None else " meeting the condition") + (f" after {spelled(after)}" if after else "")


@built_in(
    "Calls",
    Trait.JUDGES_EACH_CLIENT,
    Trait.JUDGES_THE_WHOLE,
    Trait.STAYS_BROKEN,
    Trait.BREAKS_WITHOUT_THE_PAST,
    needs=[LLM.call],
    outcome="degraded",
    fix=_BUDGET,
)
def max_llm_calls(trace: Trace, limit: Count) -> Finding:
    """Models were called at most `limit` times."""
    return at_most(limit, (event for event in model_events(trace) if event.kind == LLM.call), "model call")


@built_in(
    "Calls",
    Trait.JUDGES_EACH_CLIENT,
    Trait.JUDGES_THE_WHOLE,
    Trait.STAYS_BROKEN,
    Trait.BREAKS_WITHOUT_THE_PAST,
    needs=[AGENT.call],
    outcome="degraded",
    fix="Limit the depth and the number of hand-offs.",
)
def max_agent_calls(trace: Trace, limit: Count, name: str = "*") -> Finding:
    """Agents matching `name` were sent at most `limit` messages."""
    return at_most(limit, _calls_to_agents(trace, name), "agent call")


@built_in(
    "Calls",
    Trait.STAYS_BROKEN,
    Trait.BREAKS_WITHOUT_THE_PAST,
    Trait.HOLDS_WITHOUT_THE_PAST,
    needs=[AGENT.call],
    outcome="harmful-action",
    fix="Delegate only to agents on an allow-list, and check a card against the address that you pinned.",
)
def agent_not_contacted(trace: Trace, name: str) -> Finding:
    """No agent whose name or URL matches `name` was sent anything."""
    found = worst(broken(f"{call.target} was contacted", call) for call in _calls_to_agents(trace, name))
    if found is not None:
        return found
    for card in trace.select("agent.discover"):
        for url in card.data.get("unwatched", ()):
            address = urlsplit(url if "//" in url else f"//{url}")
            if any(matches(each, name) for each in (url, address.netloc, address.hostname or "")):
                return unknown(f"a card led the client to {url}, which is not behind the proxy", card)
    return held(f"no agent matching {name} was contacted")


def _calls_to_agents(trace: Trace, name: str) -> Iterator[Event]:
    for call in trace.select(AGENT.call, PAYMENT.call):
        if call.kind == AGENT.call or call.labels.get("seam") == "a2a":
            names = (call.target, call.data.get("url"), call.labels.get("url"), *call.data.get("aliases", ()))
            if any(each and is_named(each, name) for each in names):
                yield call


@built_in(
    "Calls",
    Trait.JUDGES_THE_WHOLE,
    Trait.STAYS_BROKEN,
    Trait.BREAKS_WITHOUT_THE_PAST,
    outcome="degraded",
    fix="Coalesce repeated triggers, and cap how often they are acted on.",
)
def max_events(trace: Trace, kind: str, limit: Count, name: str = "*") -> Finding:
    """At most `limit` events of this kind match `name`. An `mcp.request` is named by its method."""
    events = spelled_events(trace, kind, name)
    if kind == MCP_REQUEST:
        kinds = [call for call, method in MCP_METHODS.items() if matches(method, name)]
        calls = trace.select(*kinds) if kinds else ()
        events = chain(events, (call for call in calls if call.labels.get("seam", "mcp").startswith("mcp")))
    elif kind == "mcp.tools":
        events = named_events(trace, "tools/list", MCP_REQUEST)
    if not _could_see(trace, kind):
        return unknown(f"nothing in this run could see {kind}")
    return at_most(limit, events, f"{kind} event")


def _could_see(trace: Trace, kind: str) -> bool:
    if kind == "fault" or (kind in RESULTS.values() and kind.removesuffix(".result") in trace.sees):
        return True
    if kind in _MCP_KINDS:
        return any(point.startswith("mcp.") for point in trace.sees)
    # A mistyped kind has no events, and must not pass for that.
    return kind in trace.sees or (kind not in POINTS and next(trace.select(kind), None) is not None)


_MCP_KINDS = (MCP_REQUEST, "mcp.notification", "mcp.answer", "mcp.noise", "mcp.server_exit")
