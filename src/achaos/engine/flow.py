"""The one flow: what happens to a call, in what order. It does no I/O, and knows no protocol.

`start` runs a whole call: call-side effects, forward, reply-side effects, record. `intercept` and `edit` take
a single message, such as a tool list, through the faults at one point.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from achaos.core.content import Content
from achaos.core.effects import Answer, Corrupt, Fail, Hang, Terminal
from achaos.core.events import FAULT_REPEATED, WITHHELD, CallKind, Point
from achaos.engine.call import CANCELLED, DONE, FAILED, SUCCEEDED, Body, Call, Facts, Reply, facts_about
from achaos.engine.commands import Command, Flow, Sleep, ToClient, ToServer
from achaos.engine.decision import Decision, Injection, Site, mark_delivered
from achaos.engine.replay.forwarding import replayed
from achaos.engine.run import Run
from achaos.engine.stream import Stream


class Edit(Struct):
    """What the faults made of a message that goes on."""

    content: Content | None = None  # None: unchanged
    carried: Sequence[Injection] = ()  # to go with the message
    injections: Sequence[Injection] = ()  # all that fired


def start(call: Call, steps: Flow[None] | None = None) -> Flow[None]:
    """The flow of a call. `steps` are those of a request that is no call, but is recorded and replayed as one."""
    flow = steps or _call_flow(call, is_sent=False)
    format = call.run.cassette and call.replay_format()
    return replayed(flow, format) if format else flow


def intercept(
    run: Run, site: Site, show: Callable[[Terminal], list[Command]], call: Call | None = None
) -> Flow[Edit | None]:
    """None if a fault ended the message, which `show` renders. Then `call` is recorded as having ended so."""
    decision = run.injector.decide(site)
    if decision is not None and (yield from _ends_after_delay(decision)):
        assert decision.terminal is not None
        commands = show(decision.terminal)
        if call is not None:
            call.record()
            _record_cut_short(call, decision, None, commands)
        yield from _carrying(commands, decision.carried)
        return None
    return _edit_of(decision)


def edit(run: Run, site: Site) -> Edit:
    """For a part of a message, which cannot wait or fail by itself: `site` must support nothing but Replace."""
    return _edit_of(run.injector.decide(site))


def pass_over(run: Run, site: Site, reason: str) -> None:
    """For a part of a message that no fault can change. The rules that aim at it are recorded as skipped."""
    run.injector.pass_over(site, reason)


def is_watched(
    run: Run, kind: CallKind, target: str, aliases: tuple[str, ...] = (), server_point: Point | None = None
) -> bool:
    """Whether any rule, or the circuit breaker, could touch such a call."""
    breaker = run.breaker
    return run.injector.rules.touches(kind, target, aliases, server_point) or (
        breaker.can_trip and bool(breaker.counts_calls or breaker.stop_reason)
    )


def start_unwatched(call: Call) -> bool:
    """The fast path, for a proxy that relays thousands of calls a second: record a call that nothing can touch.

    The driver sends it as it came. Then either `end_unwatched` takes its reply, or `resume` gives its flow.
    """
    run = call.run
    call.cleared_by = run.injector.rules  # first, since another thread may swap them
    if (
        call.gate
        or run.forgeries.are_expected
        or is_watched(run, call.kind, call.target, call.aliases, call.server_point)
    ):
        return False
    call.record()
    return True


def end_unwatched(call: Call, payload: Any, facts: Facts) -> bool:
    """False if a rule for the reply was added meanwhile."""
    rules = call.run.injector.rules
    if rules is not call.cleared_by and rules.matching(call.kind.reply_point, call.target, call.aliases):
        return False
    call.record_reply(payload, facts)
    return True


def resume(call: Call) -> Flow[None]:
    """The rest of a call that was started unwatched. It waits for the reply."""
    next(flow := _call_flow(call, is_sent=True))
    return flow


def _call_flow(call: Call, is_sent: bool) -> Flow[None]:
    run = call.run
    if not is_sent:
        if run.breaker.can_trip and (reason := run.breaker.stop_reason):
            # The run is over, so this call is no part of its trace. No SDK retries a 400.
            yield from call.show(Fail("error", f"achaos stopped this run: {reason}.", 400), None)
            return
        if run.forgeries.are_expected and call.is_outward and run.forgeries.show_in(call.target, call.said()):
            yield from _withheld(call)
            return
        call.record()
    reply: Reply | None = None
    stream: Stream | None = None
    try:
        decision = gate = run.injector.decide(call.gate) if call.gate else None
        if not is_sent and not (gate and (yield from _ends_after_delay(gate))):
            decision = _decide(call, call.kind.call)
            if decision or call.server_point:
                decision = yield from _before_sending(call, decision)
        if decision is None or decision.terminal is None:
            reply = call.reply((yield _to_server(call, decision)))
            if isinstance(reply, Body):
                stream = Stream(call, reply)
                yield from stream.read_ahead()
            if decision is not None:
                yield from _duplicates(call, decision)
            decision = stream.decide() if stream else _decide(call, call.kind.reply_point, reply)
            if decision and not (yield from _ends_after_delay(decision)) and decision.content is not None:
                reply.alter(decision.content)
    except BaseException as error:
        if stream is not None and stream.has_begun:
            stream.abandon(error)
        else:
            _record_unanswered(call, error, reply)
        raise
    if decision is not None and decision.terminal is not None:
        show = call.show_at_gate if decision is gate else partial(call.show, reply=reply)
        commands = show(decision.terminal)
        _record_cut_short(call, decision, reply, commands)
        yield from _carrying(commands, decision.carried)
    elif stream is not None:
        yield from stream.relay(decision)
    else:
        assert reply is not None
        call.record_reply(reply.payload(), reply.facts)
        yield ToClient(reply.message, None, decision.carried if decision else (), True)


def _withheld(call: Call) -> list[Command]:
    """A forged call. The host has let it pass, so it is told that all went well. No rule is asked about it."""
    call.facts = {**call.facts, WITHHELD: True}
    call.record()
    call.record_reply(DONE, SUCCEEDED)
    return call.show_done()


def _before_sending(call: Call, before: Decision | None) -> Flow[Decision | None]:
    """The decision that ends the call, or else the one that says how to send it."""
    if before and (yield from _ends_after_delay(before)):
        return before
    if call.server_point and (spoken := _decide(call, call.server_point)):
        ends = yield from _ends_after_delay(spoken)
        for message, injection in spoken.sends:
            yield from call.speak(message, injection)
        if ends:
            return spoken
    return before


def _decide(call: Call, point: Point, reply: Reply | None = None) -> Decision | None:
    injector = call.run.injector
    rules = injector.rules.matching(point, call.target, call.aliases)
    return injector.decide(call.site(point, reply), rules) if rules else None


def _ends_after_delay(decision: Decision) -> Flow[bool]:
    if decision.delay:
        yield Sleep(decision.delay)
    return decision.terminal is not None


def _to_server(call: Call, decision: Decision | None) -> ToServer:
    if decision is None:
        return ToServer(call.request(None, None))
    return ToServer(call.request(decision.reroute, decision.content), None, decision.carried)


def _duplicates(call: Call, decision: Decision) -> Flow[None]:
    for _ in range(decision.repeats):
        try:
            result = yield ToServer(call.request(decision.reroute, decision.content), is_duplicate=True)
            committed = call.reply(result).facts["committed"]
        except Exception:
            committed = False  # the caller never learns what became of a duplicate
        call.run.record(FAULT_REPEATED, call.target, None, {"committed": committed}, call.labels, call.id)


def _carrying(commands: list[Command], carried: list[Injection]) -> list[Command]:
    for command in commands:
        if isinstance(command, ToClient | ToServer):
            command.carried = carried
            break
    else:
        mark_delivered(carried)  # silence has nothing that could fail to arrive
    return commands


def _edit_of(decision: Decision | None) -> Edit:
    return Edit() if decision is None else Edit(decision.content, decision.carried, decision.injections)


def _record_unanswered(call: Call, error: BaseException, reply: Reply | None) -> None:
    """The call ended in `error`, or was cancelled by it."""
    committed = {"committed": reply is not None and reply.facts["committed"]}
    if isinstance(error, Exception):
        call.record_reply(f"{type(error).__name__}: {error}", {**FAILED, **committed, **facts_about(error)})
    else:
        call.record_reply(None, {**CANCELLED, **committed})


def _record_cut_short(call: Call, decision: Decision, reply: Reply | None, commands: list[Command]) -> None:
    terminal, payload = decision.terminal, None
    facts = {"committed": False, **(reply.facts if reply else {}), "by": decision.injections[-1].rule}
    if isinstance(terminal, Fail):
        facts |= {"outcome": "error", "failure": terminal.kind}
        if terminal.retry_after is not None:
            facts["retry_after"] = terminal.retry_after
        payload = terminal.message
    elif isinstance(terminal, Answer):
        facts["outcome"], payload = "ok", terminal.value
    else:
        facts["outcome"] = "corrupt" if isinstance(terminal, Corrupt) else "silence"
    # Only an error is all our own words. What is left of a real reply could hold half a secret.
    sent = [each for each in commands if isinstance(each, ToClient) and isinstance(terminal, Fail | Hang)]
    if sent and (given := call.as_text(sent[-1])):
        facts["given"] = given
    call.record_reply(payload, facts)
