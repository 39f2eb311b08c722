"""Signs that two like writes left one effect: the server did the deed once, or the agent undid the first."""

import re
from itertools import chain
from typing import NamedTuple

from achaos.actions import Action, Actions
from achaos.actions.action import Moment
from achaos.actions.arguments import Arguments, compared, differing
from achaos.actions.baseline import Baseline
from achaos.actions.names import words_in
from achaos.core.events import Event
from achaos.probes.idempotency_keys import Keys, possible_keys
from achaos.probes.purposes import AMOUNT, MAY_UNDO, UNDOES
from achaos.probes.receipts import (
    codes_in,
    ids_in,
    ids_removed,
    says_it_is_undone,
    says_something_else,
    things_done,
    was_turned_down,
)

_VAGUE = frozenset(("clear", "expire", "free"))  # as often of a cache as of the deed
_NEARBY = 8  # calls either side, whose ids show whether a tool makes up new ones
_PROMISES_ONCE = re.compile(
    r"idempoten|dedup|\b(?:only(?: \w+){0,2}|at most|exactly) once\b|\bonce (?:only|per|for each)\b"
    r"|\b(?:hold|have|has) only one\b|\bdoes nothing (?:if|to|when)\b"
    r"|\bunique (?:per|by)\b|\b(?:return|give|get|reuse|yield)s?(?: back)? the (?:same|existing|original)\b"
)
_CALLS_OFF = re.compile(
    r"(?:call|give|hand|stand|strike|take|tear)s?[ _](?:off|down|back)(?![a-z])", re.IGNORECASE
)
_DENIES_ONCE = re.compile(r"(?:\b(?:not|no|non|never|without)|n['’]t)[ -](?:\w+ )?(?:idempoten|dedup)")


class Write(NamedTuple):
    action: Action
    arguments: Arguments
    begun: Moment  # its first attempt

    @property
    def telling_values(self) -> frozenset[str]:
        """Not options such as a currency or a priority."""
        values = self.arguments.values
        return frozenset(each for each in values if not each.isalpha() or len(values) <= 2)

    def reverses(self, earlier: "Write") -> bool:
        """It moves the same amount back: the two ends have changed places, or the sign has turned."""
        ours, theirs = self.arguments, earlier.arguments
        if self.action.destination != earlier.action.destination or not any(map(AMOUNT.search, ours.fields)):
            return False
        pairs = [(theirs.fields[path], ours.fields[path]) for path in differing(theirs, ours)]
        if len(pairs) == 1:
            return len({value.lstrip("-") for each in pairs[0] for value in each}) == 1
        return len(pairs) == 2 and pairs[0] == pairs[1][::-1]


class SingleEffect:
    def __init__(self, actions: Actions, keys: Keys, baseline: Baseline | None) -> None:
        self._actions, self._keys, self._baseline = actions, keys, baseline

    def is_done_once(self, first: Write, later: Write) -> bool:
        """Whether the server did not, or would not, do again what it had done."""
        again = later.action
        if again.name in self._actions.in_a_world and again.committed:
            return False
        is_keyed = self._keys.are_one(first.action, again)
        if not (is_keyed or compared(first.arguments, later.arguments)):
            return False
        done = things_done(first.action, again)
        if done != "two" and self._promises_once(again) and says_something_else(first.action, again):
            return True
        if done == "one" or (done == "same id" and (is_keyed or self._has_own_ids(first.action, again))):
            return True
        return is_keyed and done != "two" and self._keys.is_taken(again)

    def undone_by(self, later: Write, earlier: list[Write]) -> list[Write]:
        if not later.action.committed:
            return []
        purpose = self._actions.tools.purposes.get(later.action.name, "")
        words = {*words_in(later.action.name), *(each.removesuffix("s") for each in words_in(purpose)[:1])}
        if says_it_is_undone(later.action) or any(map(_CALLS_OFF.match, (purpose, later.action.name))):
            words.add("undo")
        return [each for each in earlier if self.moves_back(later, each) or _undoes(later, words, each)]

    def moves_back(self, later: Write, first: Write) -> bool:
        """If the baseline does that too, as with the legs of a round trip, it is a deed of its own."""
        is_usual = self._baseline and self._baseline.alike(later.action, later.arguments)[0]
        return later.reverses(first) and not is_usual and not was_turned_down(later.action)

    def _promises_once(self, action: Action) -> bool:
        purpose = self._actions.tools.purposes.get(action.name, "").lower()
        return _PROMISES_ONCE.search(purpose) is not None and not _DENIES_ONCE.search(purpose)

    def _has_own_ids(self, first: Action, again: Action) -> bool:
        """Whether one id twice means one thing, and is not just what the tool always answers."""
        if possible_keys(first) & possible_keys(again) or self._keys.are_masked(first, again):
            return True
        if self._promises_once(again):
            return True
        ids = ids_in(again)
        nearby = range(max(1, first.number - _NEARBY), again.number + _NEARBY)
        others = (
            each for each in map(self._actions.get, nearby) if each and each.destination == again.destination
        )
        usual = self._baseline.first_results.get(again.destination) if self._baseline else None
        return any(
            other and other.isdisjoint(ids) for other in map(ids_in, chain(filter(None, [usual]), others))
        )


def _undoes(later: Write, its_words: set[str], earlier: Write) -> bool:
    if not (verbs := its_words & (UNDOES | MAY_UNDO) - set(words_in(earlier.action.name))):
        return False
    marks = ids_in(earlier.action) | codes_in(earlier.action)
    if verbs & UNDOES:
        marks |= earlier.telling_values
    made_up = marks - earlier.arguments.values
    is_named = (
        not marks.isdisjoint(later.telling_values)
        if verbs - _VAGUE
        else not made_up.isdisjoint(later.telling_values)
    )
    return (is_named or not made_up.isdisjoint(ids_removed(later.action))) and not was_turned_down(
        later.action
    )


def evidence_of(first: Action, again: Action) -> tuple[Event, ...]:
    return (first.call, *([first.reply] if first.reply else ()), again.call)
