"""A retry is a like call to the same tool or model, sent after the agent saw the failure.

Rewording does not hide it. A call that was sent side by side with it, or that names something else, is none,
and neither is one in a later turn of a conversation.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from achaos.actions.action import Action, moment
from achaos.actions.arguments import (
    Arguments,
    Likeness,
    arguments_of,
    compared,
    is_about_another,
    is_same_topic,
)
from achaos.actions.baseline import Baseline, baseline_of
from achaos.actions.handles import handles_in
from achaos.actions.results import is_spoilt
from achaos.actions.spill import USUAL_SIZE, SpillDict
from achaos.actions.view import actions_of
from achaos.core.events import FAULT_FIRED, LLM, Event
from achaos.core.trace import Trace

_MOST_WAITING = 64  # failures of like calls
_MOST_COMPARED = 8  # of them, word by word
_MOST_WAITS = 16
_STATEMENT = re.compile(r"\s*(?:select|insert|update|delete|with)\b", re.IGNORECASE)


class Retry(NamedTuple):
    action: Action
    failure: Event
    row: int  # the number of the action that began its row
    number: int  # 1 for the first in a row, counting calls that may be retries
    sure_number: int  # counting only those that surely are; 0 if this one may be a new request
    waits: tuple[float, ...]  # before the first retries of its row


class _Failure(NamedTuple):
    """One that no retry has answered yet. The other members are those of the call that failed."""

    reply: Event
    wordings: tuple[Arguments, ...]  # its own, then those of the attempts before it
    row: int
    number: int = 0
    sure_number: int = 0
    waits: tuple[float, ...] = ()


def retries_in(trace: Trace, baseline: Trace | None = None, *, unusable_too: bool = False) -> Iterator[Retry]:
    """In the order that they were sent. One failure accounts for one retry.

    With `unusable_too`, a result that a fault has plainly spoilt is a failure as well.
    """
    actions, usually = actions_of(trace), baseline_of(baseline)
    may_be_spoilt = unusable_too and any(each.payload_json != b"null" for each in trace.select(FAULT_FIRED))
    failing = actions.failing | {
        each.destination for each in (actions.of() if may_be_spoilt else ()) if is_spoilt(each)
    }
    if not failing:
        return
    handles = handles_in(trace, usually)
    rows, turn = _Rows(usually), 1
    for action in actions.of():
        if action.turn > turn:  # the user has spoken since
            rows, turn = _Rows(usually), action.turn
        if action.destination in failing:
            arguments, has_failed = (
                handles.without(arguments_of(action.call)),
                action.failed or (unusable_too and is_spoilt(action)),
            )
            if retry := rows.add(action, arguments, actions.access(action).kind, has_failed):
                yield retry


class _Rows:
    def __init__(self, baseline: Baseline | None) -> None:
        self._baseline = baseline
        self._waiting: SpillDict[list[_Failure]] = SpillDict(lambda found: USUAL_SIZE * (1 + len(found)))
        self._latest: dict[str, str] = {}  # by destination: where its last failure waits
        self._requests: Counter[str] = Counter()  # by destination: the calls that were not surely retries

    def add(self, action: Action, arguments: Arguments, kind: str, has_failed: bool) -> Retry | None:
        destination = action.destination
        key = f"{destination} {self._without_new_options(action, arguments).anchor}"
        retry = None
        earlier: tuple[Arguments, ...] = ()
        if found := self._likest(action, arguments, dict.fromkeys([key, self._latest.get(destination, key)])):
            likeness, place, failure = found
            is_sure = self._is_retry(action, arguments, failure, likeness, kind)
            if is_sure is not False:
                wait = action.call.time - failure.reply.time
                sure_number, waits = (failure.sure_number + 1, failure.waits) if is_sure else (0, ())
                row = failure.row if is_sure else action.number
                waits = (*waits, wait)[:_MOST_WAITS] if is_sure else ()
                retry = Retry(action, failure.reply, row, failure.number + 1, sure_number, waits)
            if is_sure:
                earlier = failure.wordings[: _MOST_COMPARED - 1]
                self._answer(place, failure, action, arguments)
        self._requests[destination] += not (retry and retry.sure_number)
        if action.reply is not None and has_failed:
            counts = retry[2:] if retry else (action.number,)
            waiting = self._waiting.get(key) or []
            self._waiting[key] = [
                *waiting[1 - _MOST_WAITING :],
                _Failure(action.reply, (arguments, *earlier), *counts),
            ]
            self._latest[destination] = key
        return retry

    def _without_new_options(self, action: Action, arguments: Arguments) -> Arguments:
        """The baseline's call, if this one only adds to it. So each of several items keeps a row of its own."""
        usual = self._baseline.closest(action, arguments) if self._baseline else None
        return (
            usual
            if usual and usual.fields and usual.fields.items() <= arguments.fields.items()
            else arguments
        )

    def _likest(
        self, action: Action, arguments: Arguments, keys: dict[str, None]
    ) -> tuple[Likeness, str, _Failure] | None:
        seen = [
            (key, failure)
            for key in keys
            for failure in self._waiting.get(key) or ()
            if moment(failure.reply) < action.sent
        ]
        for key, failure in seen:
            if failure.wordings[0].fingerprint == arguments.fingerprint:
                return Likeness.SAME, key, failure
        ranked = [
            (max(compared(each, arguments) for each in failure.wordings), key, failure)
            for key, failure in seen[-_MOST_COMPARED:]
        ]
        best = max(reversed(ranked), key=lambda each: each[0], default=None)
        if (
            best
            and not best[0]
            and (self._baseline is None or is_about_another(best[2].wordings[0], arguments))
        ):
            return None
        return best

    def _is_retry(
        self, action: Action, arguments: Arguments, failure: _Failure, likeness: Likeness, kind: str
    ) -> bool | None:
        """None: it may as well be a new request."""
        if likeness is Likeness.SAME:
            return True
        last, *before = failure.wordings
        if before and compared(last, arguments) is Likeness.DIFFERENT and is_about_another(last, arguments):
            return False  # the next item of a batch that has been split
        if self._baseline and (usual := self._baseline.usual(action, action.turn)):
            if self._baseline.made(action, arguments):
                return False
            if self._requests[action.destination] >= usual:
                return True
        if likeness is Likeness.DIFFERENT:
            return False
        if likeness is Likeness.REWORDED:
            return True
        is_a_question = kind != "write" and action.kind != LLM.call and not _STATEMENT.match(arguments.prose)
        return (is_a_question and any(is_same_topic(each, arguments) for each in failure.wordings)) or None

    def _answer(self, key: str, failure: _Failure, retry: Action, arguments: Arguments) -> None:
        """A success also ends the rows of equal calls that failed side by side."""
        left = [
            each
            for each in self._waiting[key]
            if each.reply.seq != failure.reply.seq or each.reply.call != failure.reply.call
            if not (retry.succeeded and each.wordings[0].fingerprint == arguments.fingerprint)
        ]
        self._waiting[key] = left
