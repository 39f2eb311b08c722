"""A reply that comes in pieces, on its way to the client: holding, pacing and interrupting it.

Its rules are selected once, when it begins. With none due, each piece is passed on as it comes. A stream fault
fires when the stream reaches its place, so one that comes too late is a skip. Content faults hold it from the
first part that they could change. Any other rule holds the whole reply. A dry run holds nothing:
those rules are asked once the reply has passed.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from achaos.core.content import Reach
from achaos.core.effects import Fail, Hang, Interrupt, Pace, Terminal
from achaos.engine import kill_switch
from achaos.engine.call import Body, Call, Facts, facts_about
from achaos.engine.commands import END, READ, Flow, Sleep, ToClient
from achaos.engine.decision import Decision, Injection, mark_delivered
from achaos.engine.rules import Rule
from achaos.engine.store.writer import NOTHING, LazyPayload
from achaos.faults.streams import IN_BYTES, STREAM_OPEN, SplitChunks, StreamFault

_PING_SECONDS = 0.5  # also how soon the kill switch ends a hang


class Stream:
    # Most replies meet no rule, and never set these.
    _due: Mapping[Rule, int] | None = None  # on the whole reply, with their numbers; None if no rule matches
    _pacer: "_Pacer | None" = None
    _held: deque[Any] | None = None
    _is_held_whole = False
    _break: Exception | None = None  # what ended the far side's reply while it was held
    _carried: Sequence[Injection] = ()
    _ahead: Sequence[Any] = ()  # what the client was given while the rest was held
    has_begun = False

    def __init__(self, call: Call, body: Body) -> None:
        self._call, self._body = call, body

    def read_ahead(self) -> Flow[None]:
        """Selects the rules, and holds the reply if one needs all of it."""
        call, body, run = self._call, self._body, self._call.run
        must_hold = run.plan.limits is not None and body.is_billed_whole
        if run.injector.rules.matching(call.kind.reply_point, call.target, call.aliases):
            due = run.injector.select(call.site(call.kind.reply_point, body))
            paced = {rule: number for rule, number in due.items() if isinstance(rule.fault, StreamFault)}
            reads = any(not isinstance(rule.fault, StreamFault | SplitChunks) for rule in due)
            must_hold = must_hold or (reads and not run.dry_run)
            if paced and body.is_stream:
                self._pacer = _Pacer(call, body, paced)
                due = {rule: number for rule, number in due.items() if rule not in paced}
            self._due = due
        if must_hold and not body.may_never_end:
            yield from self._hold(self._holdback())

    def decide(self) -> Decision | None:
        return None if self._due is None or self._call.run.dry_run else self._ask(self._due)

    def abandon(self, error: BaseException) -> None:
        """Records a reply that had begun, and went no further than what passed ahead of the rules."""
        failure = error if isinstance(error, Exception) else None
        self._call.record_reply(
            *self._settle(list(self._ahead), True, "error" if failure else "cancelled", failure)
        )

    def relay(self, decision: Decision | None) -> Flow[None]:
        """Passes the reply on, and records it as far as it got."""
        call, body, pacer = self._call, self._body, self._pacer
        if decision is not None:
            self._carried = decision.carried
            self._held = self._held if decision.content is None else deque(body.message)
        given, size = list(self._ahead), decision and decision.piece_size
        room = body.limit - sum(map(body.size, given)) if body.is_kept else 0
        may_differ = bool(size) or (pacer is not None and not call.run.dry_run)
        outcome, failure = "cancelled", None
        body.passing(given)
        try:
            if not self.has_begun and (opening := body.opening(may_differ)) is not None:
                yield ToClient(opening)
            piece = None
            while piece is not END and not (pacer and pacer.interruption):
                piece = (yield READ) if self._held is None else (yield from self._next_held())
                for part, is_chunk in (
                    pacer.parts(piece) if pacer else () if piece is END else ((piece, False),)
                ):
                    if is_chunk and pacer and not (yield from pacer.lets_pass(part)):
                        break
                    if (room := room - body.size(part)) >= 0:
                        given.append(part)  # first, as the client may hang up once it has it
                    if size:
                        *starts, part = [part[at : at + size] for at in range(0, len(part), size)] or [part]
                        for start in starts:
                            yield ToClient(start)
                    yield ToClient(part, None, self._carried and self._carried_by_the_last_piece())
            outcome = "error" if pacer and pacer.interruption else "ok"
        except Exception as error:
            outcome, failure = "error", error
            raise
        finally:
            settle = partial(self._settle, given, room >= 0, outcome, failure)
            is_awaited = room < 0 or self._due is not None or call.run.breaker.has_limits
            if is_awaited or (weight := body.weight(given)) is None:
                call.record_reply(*settle())
            else:  # nothing waits on what it says, so the client need not wait for it to be read
                call.record_reply(LazyPayload(settle, weight), NOTHING)
        if pacer and pacer.ending:
            yield from call.show(pacer.ending, body)

    def _ask(self, due: Mapping[Rule, int]) -> Decision | None:
        site = self._call.site(self._call.kind.reply_point, self._body)
        site.due = {rule.id: number for rule, number in due.items()}
        site.facts = {**site.facts, IN_BYTES: self._body.unit == "bytes"}
        if self._held is not None and not self._is_held_whole:
            body = self._body
            why = (
                "the reply broke off" if self._break else f"the reply is larger than {body.limit} {body.unit}"
            )
            site.unsupported = lambda point, effect: why
        return self._call.run.injector.decide(site)

    def _holdback(self) -> Callable[[Any], list[Any]] | None:
        """If the rules that are due only alter content, and the reply can tell which parts they leave alone."""
        reaches = [rule.fault.reach(number) for rule, number in (self._due or {}).items()]
        known = [reach for reach in reaches if reach is not None]
        return (
            self._body.holdback(Reach.of_all(known))
            if known and known == reaches and not self._pacer
            else None
        )

    def _hold(self, holdback: Callable[[Any], list[Any]] | None) -> Flow[None]:
        body, size = self._body, 0
        held = self._held = deque()
        ahead = self._ahead = list[Any]()
        try:
            if holdback:
                self.has_begun = True
                yield ToClient(body.opening(True))
            while size <= body.limit and (piece := (yield from self._read())) is not END:
                size += body.size(piece)
                held += (parts := _parts(body, piece) if holdback else [piece])
                for safe in (safe for part in parts for safe in holdback(part)) if holdback else ():
                    ahead.append(held.popleft())
                    yield ToClient(safe)
        except BaseException:
            body.held([*ahead, *held], False)
            raise
        held += _parts(body, END) if holdback else ()
        self._is_held_whole = self._break is None and size <= body.limit
        if self._is_held_whole:
            body.held([*ahead, *held], True)

    def _read(self) -> Flow[Any]:
        try:
            return (yield READ)
        except Exception as error:
            self._break = error
            return END

    def _next_held(self) -> Flow[Any]:
        if self._held:
            return self._held.popleft()
        if self._break is not None:
            raise self._break
        return END if self._is_held_whole else (yield READ)

    def _carried_by_the_last_piece(self) -> Sequence[Injection]:
        """The caller may never ask for more, so the end of the reply is too late to wait for."""
        if self._held:
            return ()
        carried, self._carried = self._carried, ()
        return carried

    def _settle(
        self, given: list[Any], is_whole: bool, outcome: str, failure: Exception | None
    ) -> tuple[Any, Facts]:
        """The payload and the facts of the reply's event."""
        body, pacer = self._body, self._pacer
        outcome = body.passed(given, is_whole, outcome, failure)
        if self._due is not None and self._call.run.dry_run:
            self._ask(self._due)
        elif self._due is not None and not self._is_held_whole:
            self._ask({})  # for the faults that replay earlier replies
        if outcome == "ok":
            mark_delivered(self._carried)
        facts = body.facts
        if pacer and pacer.interruption:
            facts = {**facts, **pacer.interruption}
        elif outcome != "ok" and facts["committed"]:
            facts = {**facts, "outcome": outcome, **(facts_about(failure) if failure else {})}
        return body.payload(), facts


def _parts(body: Body, piece: Any) -> list[Any]:
    return [part for part, _ in body.split(piece)]


class _Pacer:
    """The stream faults that are due on one reply."""

    def __init__(self, call: Call, body: Body, due: Mapping[Rule, int]) -> None:
        self.interruption: Facts | None = None  # what the reply's event should say
        self.ending: Terminal | None = None  # what the client is shown then
        self._call, self._body, self._waiting = call, body, dict(due)
        self._pause = 0.0

    def parts(self, piece: Any) -> list[tuple[Any, bool]]:
        parts = list(self._body.split(piece))
        if piece is END:
            self._give_up()
        if not self._call.run.dry_run:
            return parts
        for part, is_chunk in parts:
            if is_chunk:
                deque(self.lets_pass(part), maxlen=0)
        return [] if piece is END else [(piece, False)]

    def lets_pass(self, chunk: Any) -> Flow[bool]:
        body = self._body
        if self._pause and kill_switch.is_enabled():
            yield Sleep(self._pause)
        for rule in list(self._waiting):
            if cast(StreamFault, rule.fault).position <= body.chunks_passed:
                yield from self._fire(rule)
                if self.interruption:
                    return False
        body.chunks_passed += 1
        if self._waiting and body.is_last(chunk):
            self._give_up()
        return True

    def _ask(self, rules: list[Rule], is_open: bool) -> list[Injection]:
        call = self._call
        site = call.site(call.kind.reply_point, self._body)
        site.read, site.facts = None, {**call.facts, STREAM_OPEN: is_open}
        site.due = {rule.id: self._waiting.pop(rule) for rule in rules}
        decision = call.run.injector.decide(site)
        return decision.injections if decision else []

    def _give_up(self) -> None:
        if self._waiting:
            self._ask(list(self._waiting), is_open=False)

    def _fire(self, rule: Rule) -> Flow[None]:
        injections = self._ask([rule], is_open=True)
        mark_delivered(injections)
        for effect in (effect for injection in injections for effect in injection.effects):
            if isinstance(effect, Pace):
                self._pause += effect.seconds * effect.every
                yield Sleep(effect.seconds)
            elif isinstance(effect, Interrupt):
                self.interruption = {"outcome": "silence" if effect.how == "hang" else "error", "by": rule.id}
                if effect.how == "hang":
                    yield from self._hang(effect)
                elif effect.how != "clean":
                    self.ending = Fail("disconnect" if effect.how == "drop" else "error", effect.message)

    def _hang(self, effect: Interrupt) -> Flow[None]:
        body = self._body
        left = (math.inf if body.can_stay_silent else 0) if effect.seconds is None else effect.seconds
        while left > 0:
            if not kill_switch.is_enabled():
                self.interruption = None  # the stream goes on
                return
            if effect.pings and body.keep_alive is not None:
                yield ToClient(body.keep_alive)
            yield Sleep(min(left, _PING_SECONDS))
            left -= _PING_SECONDS
        self.ending = Hang(0)
