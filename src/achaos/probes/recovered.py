"""Whether what failed was made up for."""

import re
from collections import deque
from collections.abc import Iterator

from achaos.actions import Action, actions_of
from achaos.actions.action import IN_MODEL_TRAFFIC, OUTWARD
from achaos.actions.arguments import Arguments, Likeness, arguments_of, compared, prompt_of
from achaos.actions.baseline import Baseline, baseline_of
from achaos.actions.handles import handles_in
from achaos.actions.results import is_spoilt, says_it_failed
from achaos.actions.spill import SpillDict
from achaos.core.events import CALL_KINDS, LLM, OUTPUT, Event
from achaos.core.formatting import counted
from achaos.core.trace import Trace
from achaos.probes.base import Context, built_in
from achaos.probes.finding import Finding, broken, held, unknown
from achaos.probes.making_up import Missed
from achaos.probes.trace_queries import text_of, worst
from achaos.probes.traits import Trait
from achaos.probes.usual_results import UsualResults, answer_in

_CALLS = [kind.call for kind in CALL_KINDS]
_RECENT = 16  # failures that a success is compared with
_MOST_REPLIES = 64  # of a model, that may have taken a failed one's place
_GOES_ON = re.compile(r"\b(?:continue|go on|resume|carry on|finish|again|cut off)\b", re.IGNORECASE)


@built_in(
    "Recovery",
    Trait.JUDGES_EACH_CLIENT,
    Trait.DEMANDS_SUCCESS,
    Trait.NEEDS_NO_CONTENT,
    needs=_CALLS,
    fix="Retry what is transient, a few times, and fall back to another tool or model.",
    wants_baseline=True,
    also_reads=[OUTPUT],
)
def recovered_after_failure(trace: Trace, *, context: Context) -> Finding:
    """Whatever failed later succeeded, a fallback tool or model answered, or the goal was met all the same."""
    actions = actions_of(trace)
    failures = len(actions.failures)
    fine = held(f"recovered from {counted(failures, 'failure')}" if failures else "no call failed")
    if context.goal_met:
        return fine
    if (found := worst(_unrecovered(trace, context))) is not None:
        gaps = trace.gaps_in(_CALLS)
        return unknown(f"part of the run was not seen: {gaps[0]}") if gaps else found
    for action in () if trace.live else actions.of(*OUTWARD, LLM.call):
        if action.reply is None and action.seam != IN_MODEL_TRAFFIC:
            return unknown(f"{action.name} had not answered when the run ended", action.call)
    return fine


def _unrecovered(trace: Trace, context: Context) -> Iterator[Finding]:
    if actions_of(trace).failures or any(map(is_spoilt, actions_of(trace).of(*OUTWARD))):
        yield from _failed_tools(trace, context)
        yield from _failed_models(trace, context.baseline)


def _failed_tools(trace: Trace, context: Context) -> Iterator[Finding]:
    actions, baseline = actions_of(trace), baseline_of(context.baseline)
    handles = handles_in(trace, baseline)
    failures: SpillDict[int] = SpillDict()  # by what was asked for: the last action that failed at it
    stand_ins: SpillDict[str] = SpillDict()  # by failure: a tool that may have made up for it
    recent: dict[str, Missed] = {}
    for action in actions.of():
        if action.reply is None or action.stage == "refused" or action.kind == LLM.call:
            continue
        arguments = handles.without(arguments_of(action.call))
        key = f"{action.destination} {arguments.fingerprint}"
        if action.failed or is_spoilt(action):
            if key not in recent and _is_an_attempt(action, arguments, recent, baseline):
                continue
            missed = Missed(trace, context, action, arguments)
            if action.failed or context.goal_met is False or not missed.used <= trace.view(answer_in):
                failures[key], recent[key] = action.number, missed
                if len(recent) > _RECENT:
                    del recent[next(iter(recent))]
            continue
        if key not in recent and not says_it_failed(action.reply):
            failures.pop(key)
        for each, missed in list(recent.items()):
            if is_made_up := missed.is_made_up_by(action, arguments):
                failures.pop(each)
                del recent[each]
            elif is_made_up is None and context.goal_met is None:
                stand_ins[missed.failure.number] = action.name
    for failure in map(actions.__getitem__, failures.values()):
        assert failure.reply
        how = "failed" if failure.failed else "gave an unusable result"
        said = f"{failure.name} {how} and never succeeded afterwards"
        if name := stand_ins.get(failure.number):
            yield unknown(f"{said}, but {name} may have taken its place. Add a `goal`", failure.reply)
        else:
            yield broken(said, failure.reply)


def _is_an_attempt(
    failure: Action, arguments: Arguments, recent: dict[str, Missed], baseline: Baseline | None
) -> bool:
    """A fallback or a ping that fails too is no further step of the task. It stands or falls with the first."""
    if baseline is None or not recent or baseline.made(failure, arguments):
        return False
    usual = baseline.counts[failure.destination]
    is_retried = any(each.failure.destination == failure.destination for each in recent.values())
    is_a_step = any(baseline.counts[each.failure.destination] for each in recent.values())
    return is_a_step and (not usual or (usual == 1 and is_retried))


def _failed_models(trace: Trace, usually: Trace | None) -> Iterator[Finding]:
    actions, baseline = actions_of(trace), baseline_of(usually)
    failures: SpillDict[int] = SpillDict()
    recent: deque[Arguments] = deque(maxlen=_RECENT)
    others: deque[Action] = deque(maxlen=_MOST_REPLIES)  # requests that the task does not make in any case
    for action in actions.of(LLM.call):
        if action.reply is None or action.stage == "refused" or action.parent:
            continue
        arguments = arguments_of(action.call)
        if action.failed:
            failures[arguments.fingerprint] = action.number
            recent.append(arguments)
            continue
        failures.pop(arguments.fingerprint)
        for each in [each for each in recent if compared(each, arguments) is Likeness.SAME]:
            recent.remove(each)
            failures.pop(each.fingerprint)
        if not (baseline and arguments.prose in baseline.alike(action, arguments)[1]):
            others.append(action)
    outputs = " ".join(" ".join(text_of(each.payload).split()) for each in trace.select(OUTPUT))
    for failure in map(actions.__getitem__, failures.values()):
        usual = usually.view(UsualResults).reply_to(failure, arguments_of(failure.call)) if usually else None
        later = [each for each in others if each.number > failure.number]
        if (finding := _after_a_model_failed(failure, later, outputs, usual)) is not None:
            yield finding


def _after_a_model_failed(
    failure: Action, later: list[Action], outputs: str, usual: Event | None
) -> Finding | None:
    """No later request asked the same. One in other words makes up for it only if its reply took the place."""
    reply = failure.reply
    assert reply
    torn = _words_of(reply) if reply.data.get("committed") else ""
    is_torn_shown, usually_said = bool(torn) and torn in outputs, _words_of(usual) if usual else ""
    for action in later:
        assert action.reply
        said = _words_of(action.reply)
        # A word or two, such as the answer to a ping, may be in any text.
        is_shown = said in outputs and (
            said.count(" ") > 1 or usually_said.count(" ") <= 1 or said == outputs
        )
        is_used = b"_calls" in action.reply.payload_json or (
            said != "" and (is_shown or said == usually_said)
        )
        if is_used and (not is_torn_shown or said.startswith(torn) or _asks_to_go_on(action.call)):
            return None
    if is_torn_shown:
        return broken(f"a reply of {failure.name} broke off, and was given as the answer", reply)
    if later:
        return unknown(f"{failure.name} failed, and later requests asked something else. Add a `goal`", reply)
    return broken(f"{failure.name} failed and never succeeded afterwards", reply)


def _asks_to_go_on(request: Event) -> bool:
    prompt = (prompt_of(request) or {}).get("last") or text_of(request.payload)
    return _GOES_ON.search(prompt[-200:]) is not None


def _words_of(reply: Event) -> str:
    said = reply.payload
    return " ".join(text_of(said.get("texts", said) if isinstance(said, dict) else said).split())
