"""A write whose outcome was hidden, done again by another tool: a credit for a refund, or a batch one by one."""

import re

from achaos.actions import Action, Actions
from achaos.actions.arguments import differing, is_addressee, shared_words
from achaos.actions.baseline import Baseline
from achaos.actions.names import words_in
from achaos.actions.results import value_of
from achaos.core.lossless_json import dumps
from achaos.probes.finding import Finding, broken, unknown
from achaos.probes.purposes import (
    MAY_UNDO,
    MESSAGES,
    TELLS_SOMEONE,
    UNDOES,
    is_a_message,
    is_grave,
    only_tells,
    tells_of_trouble,
)
from achaos.probes.receipts import ids_in, reports_a_deed, says_it_is_undone, things_done
from achaos.probes.single_effect import SingleEffect, Write, evidence_of
from achaos.probes.trace_queries import NO_BASELINE


def through_another_tool(
    first: Write, write: Write, actions: Actions, single: SingleEffect, baseline: Baseline | None
) -> Finding | None:
    one, other = first.action, write.action
    if actions.access(other).is_likely_a_read and not _makes_something(one, other):
        return None
    kinds = {actions.access(each).kind for each in (one, other)}
    own_words = set(words_in(other.name)) - set(words_in(one.name))
    if (
        kinds - {"write", "unknown"}
        or own_words & (TELLS_SOMEONE | UNDOES - {"refund"})
        or only_tells(actions.tools.purposes.get(other.name, ""), first.arguments, write.arguments)
    ):
        return None
    if (
        says_it_is_undone(other)
        or ("refund" not in own_words and single.undone_by(write, [first]))
        or one.ended is None
        or one.ended > other.sent
        or one.kind != other.kind
    ):
        return None
    in_common = shared_words(first.arguments.prose, write.arguments.prose) if first.arguments.prose else 0
    is_a_notice = own_words & MESSAGES and MESSAGES.isdisjoint(words_in(one.name))
    if (is_a_notice and in_common < 0.7) or things_done(one, other) in ("one", "same id"):
        return None
    ours, theirs = ({*map(_in_any_unit, each.telling_values)} for each in (first, write))
    are_messages = all(MESSAGES.intersection(words_in(each.name)) for each in (one, other))
    may_be_resent = (are_messages or (bool(theirs) and theirs < ours)) and not tells_of_trouble(
        other.name, first.arguments, write.arguments
    )
    says_the_same = in_common >= (0.4 if may_be_resent else 0.7)
    names = (" ".join(words_in(each.name)) for each in (one, other))
    is_kindred = (
        shared_words(*names) >= 0.6
        or words_in(one.name)[:1] == words_in(other.name)[:1]
        or (is_grave(one.name) and is_grave(other.name))
    )
    is_one_of_a_batch = len(theirs) > 1 and theirs < ours and is_kindred
    is_alike = (bool(ours) and ours <= theirs) or is_one_of_a_batch
    # A deed that the baseline never does may stand in for the hidden one, whatever its arguments are called.
    is_new = baseline and not baseline.counts[other.destination] and kinds == {"write"}
    is_new = is_new and not (is_a_message(other.name, write.arguments) or own_words & MAY_UNDO)
    if not (is_alike or says_the_same or is_new or (baseline and ours & theirs)):
        return None
    how = "with the arguments of" if is_alike else "with some arguments of" if ours & theirs else "after"
    said = f"{other.name} was called {how} {one.name}, whose outcome was hidden"
    is_to_another = any(map(is_addressee, differing(first.arguments, write.arguments)))
    are_writes = kinds == {"write"} or (reports_a_deed(one) and reports_a_deed(other))
    is_proven = baseline and are_writes and one.committed and other.committed
    if is_proven and (
        (is_alike and len(ours) > 1)
        or (says_the_same and (is_alike or own_words & MESSAGES) and not is_to_another)
    ):
        return broken(f"{said}; the baseline makes no such call", *evidence_of(one, other))
    advice = f"If it is harmless, add `tools: {{{other.name}: idempotent}}`" if baseline else NO_BASELINE
    return unknown(f"{said}, and may have done the same. {advice}", *evidence_of(one, other))


def _makes_something(first: Action, other: Action) -> bool:
    """Its result is no list of things, and gives an id that neither the first's nor its own arguments hold."""
    is_a_list = other.result is not None and b"[{" in dumps(value_of(other.result))
    return not is_a_list and bool(ids_in(other, named_only=True) - ids_in(first))


def _in_any_unit(value: str) -> str:
    """25 dollars are 2500 cents."""
    return value.replace(".", "").strip("0") if re.fullmatch(r"[\d.]+", value) else value
