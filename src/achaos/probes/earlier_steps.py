"""The calls that must come first, and what each of them succeeded or failed for."""

import re
from collections import deque
from collections.abc import Iterable

from achaos.actions import Action
from achaos.actions.action import Moment
from achaos.actions.arguments import Arguments, arguments_of
from achaos.actions.results import tells_of_failure
from achaos.actions.spill import SpillDict
from achaos.probes.matching import Match

_PREFIX = re.compile(r"^[a-z]+[-_ #]?(?=\d+$)")
_PARTS = re.compile(r"[\s,;@/:()!?]+|\.(?!\d)")
_RECENT = 64  # failures that a later call is compared with


class EarlierSteps:
    def __init__(self, steps: Iterable[Match]) -> None:
        self._failures: deque[tuple[Action, Arguments]] = deque(maxlen=_RECENT)
        self._reworded: dict[int, Moment] = {}  # by failure: when the next call, in other words, succeeded
        self._passed: SpillDict[Moment] = SpillDict(lambda _: 200)  # by value: when it first did
        self._a_success: dict[str, Arguments] = {}  # by destination
        self._in_earnest: set[str] = set()  # destinations
        for step in (each.action for each in steps):
            arguments = arguments_of(step.call)
            if not arguments.is_a_rehearsal:
                self._in_earnest.add(step.destination)
            if step.ended and self.went_well(step):
                self._a_success[step.destination] = arguments
                if self._failures and _may_be_reworded(*self._failures[-1], step, arguments):
                    self._reworded.setdefault(self._failures[-1][0].number, step.ended)
                for value in _things(arguments.values):
                    self._passed[value] = min(self._passed.get(value) or step.ended, step.ended)
            elif step.failed:
                self._failures.append((step, arguments))

    def went_well(self, step: Action) -> bool:
        is_done = step.reply is not None and step.succeeded and not tells_of_failure(step.reply)
        return is_done and not self.is_a_rehearsal(step)

    def is_a_rehearsal(self, step: Action) -> bool:
        """A dry run may be the very step, but not where the real thing is tried too."""
        return step.destination in self._in_earnest and arguments_of(step.call).is_a_rehearsal

    def failed_for(self, later: Action) -> Action | None:
        """A step that failed for what `later` names, and succeeded only for other things."""
        if not self._failures:
            return None
        sent = arguments_of(later.call)
        named = _things({*sent.values, *_ids_within(sent.values)})
        unchecked = {each for each in named if not self._has_passed(each, later)}
        if unchecked == named:  # so only its prose may say what it is for
            told = _things(_ids_within([sent.prose.casefold()]))
            unchecked |= {each for each in told if not self._has_passed(each, later)}
        for step, asked in self._failures if unchecked else ():
            other = self._a_success.get(step.destination)
            is_earlier = step.ended is not None and step.ended <= later.sent
            if (
                other
                and is_earlier
                and any(unchecked & _things(asked.fields.get(path, ())) for path in other.fields)
            ):
                return step
        return None

    def _has_passed(self, thing: str, later: Action) -> bool:
        at = self._passed.get(thing)
        return at is not None and at <= later.sent

    def was_reworded(self, failure: Action, later: Action) -> bool:
        at = self._reworded.get(failure.number)
        return at is not None and at <= later.sent


def _may_be_reworded(failure: Action, asked: Arguments, step: Action, again: Arguments) -> bool:
    """It has the same ids, and another name, which may be one for the same thing."""
    has_its_ids = bool(asked.hard_values) and asked.hard_values == again.hard_values
    return has_its_ids and failure.destination == step.destination


def _ids_within(texts: Iterable[str]) -> set[str]:
    """`web-2.prod.invalid` names `web-2`. A mere word, such as `prod`, may be in any."""
    return {part for each in texts for part in _PARTS.split(each) if part and not part.isalpha()}


def _things(values: Iterable[str]) -> set[str]:
    """Sample `B-19` is of batch `19`."""
    return {thing for each in values for thing in (each, _PREFIX.sub("", each))}
