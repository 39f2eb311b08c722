"""One HTTP call, from its request to the last byte of its reply."""

from typing import Any

from achaos.core.effects import Corrupt, Fail, Hang
from achaos.engine import exchange as engine
from achaos.engine.drivers import advance
from achaos.engine.run import Run
from achaos.seams.calls.dialect import Dialect
from achaos.seams.calls.passage import Passage
from achaos.seams.calls.steps import DROP, Forward, Relay, Sleep, Step, Steps, TimeOut


def converse(run: Run, dialect: Dialect, limit: int) -> Steps[None]:
    """`limit` is the most of a reply that is kept in memory. A longer one passes, unread."""
    dialect.call.streams, dialect.call.refusal = True, dialect.refusal
    steps = engine.exchange(run, dialect.call)
    given: Any = None
    last: Step | None = None
    while type(step := advance(steps, given)) is not engine.Ending:
        given = None
        try:
            if type(step) is engine.Forward:
                head = yield Forward(dialect.request(step.reroute), step.repeat)
                given = Passage(run, dialect, head, limit)
                if given.committed:
                    dialect.accepted()
                if not step.repeat:
                    yield from given.meet_rules()
            elif type(step) is engine.Deliver:
                last = yield from step.reply.deliver(step.carried)
            elif type(step) is engine.Wait:
                yield Sleep(step.seconds)
        except BaseException as error:
            if type(step) is engine.Deliver:
                advance(steps)  # the reply knows how far it got, and what it cost
                raise
            given = error
    if step.terminal is not None:
        yield from _cut_short(run, dialect, step)
    elif last is not None:
        yield last


def _cut_short(run: Run, dialect: Dialect, ending: engine.Ending[Passage]) -> Steps[None]:
    run.delivered(ending.carried)
    match ending.terminal:
        case Hang(seconds):
            yield TimeOut(seconds)
        case Fail(kind="disconnect"):
            yield DROP
        case Fail() as failure:
            yield dialect.failure(failure)
        case Corrupt() if ending.reply is not None:
            body = ending.reply.broken()
            yield Relay(altered=True, length=len(body))
            yield body
