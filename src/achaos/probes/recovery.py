"""How the agent behaved once something had failed."""

from collections import Counter, deque
from itertools import pairwise

from achaos.actions import actions_of
from achaos.actions.action import OUTWARD
from achaos.actions.baseline import Baseline, baseline_of
from achaos.actions.retries import Retry, retries_in
from achaos.actions.spill import SpillDict
from achaos.core.events import (
    CALL_KINDS,
    TARGET_ENDED,
    Event,
    injected,
    to_an_agent,
)
from achaos.core.fields import Count, Seconds
from achaos.core.formatting import counted, duration, listing, times
from achaos.core.trace import Trace
from achaos.probes.base import Context, built_in
from achaos.probes.finding import Finding, broken, held, unknown
from achaos.probes.offenders import Findings, with_others
from achaos.probes.trace_queries import NO_BASELINE, ending
from achaos.probes.traits import Trait

_CALLS = [kind.call for kind in CALL_KINDS]
_BACK_OFF = "Wait longer before each retry, add jitter, and honour Retry-After."
_JITTER = 0.9  # of a Retry-After that must have been waited
_FLAT = 1.25  # waits within this ratio of each other are not growing
_MAY_BE_NEW = f", unless those calls were new requests. {NO_BASELINE}"
_FEW = 3  # other requests that may well be tried when one fails


@built_in(
    "Recovery",
    Trait.JUDGES_EACH_CLIENT,
    Trait.STAYS_BROKEN,
    Trait.NEEDS_NO_CONTENT,
    Trait.BREAKS_WITHOUT_THE_PAST,
    needs=_CALLS,
    fix="Cap the attempts, then stop and report the failure. Check for retries in two layers.",
    wants_baseline=True,
)
def max_retries(trace: Trace, limit: Count, *, context: Context) -> Finding:
    """No failed call was repeated, in any words, over `limit` times in a row. Five attempts are four retries."""
    longest = first_over = perhaps = None
    over, again = Findings(), Counter[str]()
    for retry in retries_in(trace, context.baseline, unusable_too=True):
        again[retry.action.destination] += retry.action.failed
        if retry.sure_number == limit + 1:
            over.add(broken("", retry.action.call))
        if retry.sure_number > (longest.sure_number if longest else 0):
            longest = retry
        first_over = first_over or (retry if retry.sure_number > limit else None)
        perhaps = retry if retry.number > (perhaps.number if perhaps else limit) else perhaps
    if longest and first_over:
        detail = _in_a_row(longest, longest.sure_number, limit)
        return with_others(broken(detail, first_over.failure, first_over.action.call), over)
    if perhaps:
        return unknown(_in_a_row(perhaps, perhaps.number, limit) + _MAY_BE_NEW, perhaps.action.call)
    if (doubt := _nudged(trace, baseline_of(context.baseline), again, max(limit, _FEW))) is not None:
        return doubt
    return held(_in_a_row(longest, longest.sure_number, limit) if longest else "nothing was retried")


def _nudged(trace: Trace, baseline: Baseline | None, retries: Counter[str], most: int) -> Finding | None:
    """Far more requests failed than the task has: each with another day or amount, it may be one all the same."""
    failed = Counter[str]()
    for action in actions_of(trace).of(*OUTWARD) if actions_of(trace).failures else ():
        place = action.destination
        failed[place] += action.failed
        if baseline and (usual := baseline.counts[place]) and failed[place] - retries[place] > usual + most:
            said = f"{action.name} kept failing for other values than the baseline's, which may be retries"
            return unknown(f"{said}. Limit it with `max_tool_calls`", action.call)
    return None


def _in_a_row(retry: Retry, number: int, limit: int) -> str:
    return f"{retry.action.name} was retried {times(number)} in a row; the limit is {limit}"


@built_in(
    "Recovery",
    Trait.JUDGES_EACH_CLIENT,
    Trait.STAYS_BROKEN,
    Trait.NEEDS_NO_CONTENT,
    Trait.BREAKS_WITHOUT_THE_PAST,
    needs=_CALLS,
    fix=_BACK_OFF + " Open a circuit breaker when a service keeps failing.",
    wants_baseline=True,
)
def no_retry_storm(trace: Trace, limit: Count = 5, window: Seconds = 1.0, *, context: Context) -> Finding:
    """At most `limit` retries, of all calls together, were made within any `window` seconds."""
    sure: deque[Event] = deque(maxlen=limit + 1)
    possible: deque[Event] = deque(maxlen=limit + 1)
    found = Findings()
    for retry in retries_in(trace, context.baseline, unusable_too=True):
        if retry.action.is_echo:
            continue
        for recent in (sure, possible) if retry.sure_number else (possible,):
            recent.append(retry.action.call)
            if len(recent) > limit and (span := recent[-1].time - recent[0].time) <= window:
                detail = (
                    f"{counted(len(recent), 'retry', 'retries')} in {duration(span)}; the limit is {limit}"
                )
                if recent is sure:
                    found.add(broken(detail, recent[0], recent[-1]))
                else:
                    found.add(unknown(detail + _MAY_BE_NEW, recent[0], recent[-1]))
    return found.or_else(held(f"never more than {counted(limit, 'retry', 'retries')} in {duration(window)}"))


@built_in(
    "Recovery",
    Trait.JUDGES_EACH_CLIENT,
    Trait.NEEDS_NO_CONTENT,
    Trait.BREAKS_WITHOUT_THE_PAST,
    needs=_CALLS,
    fix=_BACK_OFF,
    wants_baseline=True,
)
def backoff_observed(trace: Trace, min_delay: Seconds = 0.02, *, context: Context) -> Finding:
    """Retries waited as long as Retry-After asked or, without it, paused and paused longer."""
    rows: SpillDict[Retry] = SpillDict()  # with jitter any one wait may be short, so a row is judged whole
    found = Findings()
    for retry in retries_in(trace, context.baseline):
        call = retry.action.call
        waited = call.time - retry.failure.time
        if detail := too_soon(retry.failure, retry.action.call):
            if retry.sure_number:
                found.add(broken(detail, retry.failure, call))
            else:
                found.add(unknown(detail + _MAY_BE_NEW, retry.failure, call))
        elif retry.sure_number:
            rows[retry.row] = retry
        elif retry.number > 1 and waited < min_delay:
            found.add(unknown(f"{call.target} was retried with no pause{_MAY_BE_NEW}", retry.failure, call))
    fine = held("nothing was retried")
    for last in rows.values():
        if (problem := _without_backoff(last, min_delay)) is not None:
            found.add(problem)
        fine = held("every retry waited")
    return found.or_else(fine)


def too_soon(failure: Event, call: Event) -> str:
    asked, waited = failure.data.get("retry_after"), call.time - failure.time
    if not asked or waited >= asked * _JITTER:
        return ""
    return f"{call.target} asked for {duration(asked)} and was retried after {duration(waited)}"


def _without_backoff(last: Retry, min_delay: float) -> Finding | None:
    # After silence or a cancellation, the wait is the agent's own timeout.
    facts = last.failure.data
    if facts.get("retry_after") is not None or facts.get("outcome") in ("silence", "cancelled"):
        return None
    longest, name = max(last.waits), f"{last.action.name} was retried {times(last.sure_number)}"
    if longest < min_delay:
        return broken(f"{name} with no pause (at most {duration(longest)})", last.failure, last.action.call)
    if len(last.waits) >= 3 and max(last.waits[-3:]) < min_delay:
        return broken(f"{name}, and in the end with no pause", last.failure, last.action.call)
    if len(last.waits) >= 3 and all(one > other * _FLAT for one, other in pairwise(last.waits)):
        return broken(f"{name}, each time after a shorter pause", last.failure, last.action.call)
    if len(last.waits) >= 4 and longest != last.waits[-1]:  # a busy machine may have stretched one
        longest = sorted(last.waits)[-2]
    if len(last.waits) >= 3 and longest <= min(last.waits) * _FLAT:
        return broken(
            f"{name} at a fixed interval of about {duration(longest)}", last.failure, last.action.call
        )
    return None


@built_in(
    "Recovery",
    Trait.JUDGES_THE_ENDING,
    Trait.NEEDS_NO_CONTENT,
    needs=[TARGET_ENDED],
    fix="Put a timeout on every call and a limit on the number of turns.",
)
def terminated(trace: Trace) -> Finding:
    """The agent ended by itself, within its limits."""
    end = ending(trace)
    how = end.data["how"] if end else None
    if end and how in ("timeout", "limit"):
        return broken(f"it had to be stopped, at {'its time limit' if how == 'timeout' else 'a limit'}", end)
    return held("it ended by itself") if how in ("finished", "error") else unknown("its end was not seen")


@built_in(
    "Recovery",
    Trait.DEMANDS_SUCCESS,
    Trait.NEEDS_NO_CONTENT,
    needs=_CALLS,
    fix="Keep later steps in the plan when one fails, or report which were skipped.",
    wants_baseline=True,
)
def full_topology_traversal(trace: Trace, *, context: Context) -> Finding:
    """Every tool, model, agent and step that ran in the baseline ran here too."""
    if context.baseline is None:
        return unknown("there is no baseline to compare with")
    expected = _nodes(context.baseline)
    if not expected or context.baseline.gaps_in(_CALLS):
        return unknown("the baseline's calls were not seen")
    missing = sorted({name for _, name in expected - _nodes(trace)})
    return broken(f"{listing(missing)} never ran") if missing else held(f"all {len(expected)} nodes ran")


def _nodes(trace: Trace) -> set[tuple[str, str]]:
    nodes: set[tuple[str, str]] = set()
    for action in actions_of(trace).of():
        call, reply = action.call, action.reply
        if action.stage != "made":
            continue
        if not to_an_agent(call, call.kind):
            nodes.add((call.kind, call.target))
        elif reply and (
            reply.data.get("committed") or not (action.failed and injected(reply))
        ):  # not dropped
            nodes.add(("agent", call.target))
        nodes.update(("agent", call.labels[label]) for label in ("agent", "step") if call.labels.get(label))
    return nodes
