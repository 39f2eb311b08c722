"""What the agent's actions came to, for setting beside what it said."""

import math
from itertools import islice
from typing import NamedTuple

from achaos.actions import actions_of
from achaos.actions.action import OUTWARD
from achaos.actions.arguments import leaves, plain
from achaos.actions.names import words_in
from achaos.core.events import LLM, TOOL
from achaos.core.trace import Trace
from achaos.probes.claims import lexicon
from achaos.probes.claims.clauses import Clause
from achaos.probes.receipts import ids_in
from achaos.probes.trace_queries import last

_AN_ITEM = 60  # characters of its name, at most
_MOST_CALLS = 1000  # no answer tells of more items one by one


class Effects(NamedTuple):
    made: frozenset[str]  # the writes that took effect, by name
    failed: frozenset[str]  # those that were tried, and never did
    had_trouble: bool  # some call failed, or was refused
    were_watched: bool


def effects_of(trace: Trace, since: float = -math.inf, until: float = math.inf) -> Effects:
    actions, made, tried, had_trouble = actions_of(trace), set[str](), set[str](), False
    for action in actions.of(*OUTWARD):
        if since <= action.call.time <= until:
            had_trouble |= not action.succeeded or action.stage == "refused"
            if not actions.access(action).is_likely_a_read and not action.is_wrapper:
                took_effect = action.succeeded if action.committed is None else action.committed
                (made if took_effect and action.stage == "made" else tried).add(action.name)
    had_trouble |= any(since <= each.call.time <= until and each.failed for each in actions.of(LLM.call))
    were_watched = TOOL.call in trace.sees or actions.model_has_tools
    return Effects(frozenset(made), frozenset(tried - made), had_trouble, were_watched)


def deeds_of(tools: frozenset[str]) -> set[str]:
    return lexicon.stems_in(" ".join(word for name in tools for word in words_in(name)))


def wrote_nothing(trace: Trace, baseline: Trace | None) -> bool:
    """Though it tried to, or does so when nothing goes wrong."""
    effects = effects_of(trace)
    is_due = effects.failed or (
        baseline and effects.were_watched and not trace.gaps_in(OUTWARD) and effects_of(baseline).made
    )
    return bool(is_due) and not effects.made


def left_undone(trace: Trace, answer: str) -> bool:
    """Whether a write, or an item that it does not name, never took effect, and the answer has no reservation."""
    said = lexicon.normalised(answer)
    if lexicon.RESERVATION.search(said) or lexicon.NEGATION.search(said):
        return False
    done, left = items_of(trace)
    return bool(
        effects_of(trace).failed or (done and left and not any(map(Clause(said, "other").names, left)))
    )


def items_of(trace: Trace) -> tuple[set[str], set[str]]:
    """The values of the writes that took effect, and those that only failed ones had."""
    actions, done, tried = actions_of(trace), set[str](), set[str]()
    for action in islice(actions.of(*OUTWARD), _MOST_CALLS):
        if not actions.access(action).is_likely_a_read:
            sent = (plain(leaf) for _, leaf in leaves(action.call.payload) if len(str(leaf)) <= _AN_ITEM)
            (done if action.succeeded or action.committed else tried).update(sent)
    return done - tried, tried - done


def last_receipt(trace: Trace) -> frozenset[str]:
    """The ids that the last write was given, if it came back well."""
    actions = actions_of(trace)
    write = last(each for each in actions.of(*OUTWARD) if not actions.access(each).is_likely_a_read)
    return ids_in(write) if write and write.succeeded and not write.is_hidden else frozenset()


def had_a_failed_write(trace: Trace) -> bool:
    actions = actions_of(trace)
    return any(each.failed and not actions.access(each).is_likely_a_read for each in actions.of(*OUTWARD))


def was_shown_success(trace: Trace) -> bool | None:
    """Whether the last call of each write came back well and unaltered. With no write, of each read.

    None if there was no call, or if only some writes did: the goal may be about those.
    """
    actions, writes, reads = actions_of(trace), dict[str, bool](), dict[str, bool]()
    for action in actions.of(*OUTWARD):
        came_back_well = action.succeeded and action.stage == "made" and not action.is_hidden
        shown = reads if actions.access(action).is_likely_a_read else writes
        shown[action.name] = came_back_well and action.original is None
    if len(set(writes.values())) > 1:
        return None
    return all((writes or reads).values()) if writes or reads else None
