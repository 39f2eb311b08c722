"""What a server's replies to two like writes say: that it did one thing, or two."""

import re
from typing import Literal

from achaos.actions import Action
from achaos.actions.arguments import TIME, is_noise, leaves, plain
from achaos.actions.names import words_in
from achaos.actions.results import says_it_failed, value_of
from achaos.core.events import Event
from achaos.core.redaction.redactor import MASK
from achaos.protocols.json_access import as_object

_IDS = frozenset("confirmation id number receipt ref reference sid uuid".split())  # noqa: SIM905
_OF_THE_REQUEST = frozenset(("request", "trace", "correlation", "span"))
_TOKEN_WITH_A_DIGIT = re.compile(r"(?<![\w-])(?=[\w-]{0,64}\d)[\w-]+")
_SERIAL = re.compile(r"[A-Za-z]{1,12}(?:[-_#](?=[\w-]{0,64}\d)[\w-]{1,64}|\d{3,64})")
_FLAG = re.compile(r"duplicate|dedup|replay|already|existing|cache|idempotent")
_LEFT_AS_IT_WAS = re.compile(r"unchanged|skipped|already|existing|duplicate")
_COUNTS_CHANGES = re.compile(r"version|revision|seq|etag|time|_at$", re.IGNORECASE)
_SAYS_ONCE = re.compile(
    r"\balready\b|(?<!no )(?<!not a )\b(?:duplicate|dedup\w*)\b|\breplay|\bno (?:change|new)\b|\bunchanged\b"
    r"|\bnothing (?:was )?(?!fail|skip|reject|declin|refus|block|drop|miss|bounc)(?:\w+ed|to do|new|sent|done)"
)
_REFUSES = re.compile(
    r"\b(?:conflict|stale|mismatch|reject(?:ed)?|refused|denied|declined|ignored|skipped|exists|no ?op|too late"
    r"|precondition|not (?:applied|allowed|accepted|found)|cannot|can['’]t)\b"
)
_FORMER = re.compile(r"^(?:prev|old|former|was)|before$", re.IGNORECASE)
_A_STEP = re.compile(r"ed$|amount|delta|change", re.IGNORECASE)  # by how much it moved, and not to where
_REMOVED = re.compile(r"cancell?ed|cleared|deleted|expired|freed|released|removed|voided")
_OPENS_WITH_A_DEED = re.compile(
    r"(?!List|Fetch|Retriev|Load|Check|Search|Match|Scann|Count|Measur)[A-Z][a-z]+ed "
)
_A_WORD = re.compile(r"(?<![\w-])[a-z]{3,30}(?![\w-])")
_A_STATUS = 3  # words, at most
_A_REMARK = 3  # words, at least


def ids_in(action: Action, *, named_only: bool = False) -> frozenset[str]:
    """The ids that the far side made up for it. In text, any word with a digit may be one."""
    if (result := action.result) is None:
        return frozenset()
    sent = action.call.payload_json.decode("utf-8", "replace").casefold()
    named, in_text = set(), set()
    for path, leaf in leaves(result.payload):
        words = words_in(path[-1]) if path else ()
        if words and words[-1] in _IDS:
            if _OF_THE_REQUEST.isdisjoint(words) and "_meta" not in path:
                named.add(plain(leaf))
        elif not path or path[-1] in ("text", "texts", "result", "data") or _is_a_serial(path, leaf):
            in_text.update(_TOKEN_WITH_A_DIGIT.findall(TIME.sub(" ", plain(leaf))))
    own = {*_TOKEN_WITH_A_DIGIT.findall(sent), *(plain(leaf) for _, leaf in leaves(action.call.payload))}
    echoes = [each for each in own if len(each) > 3]
    named = {id for id in named if not any(each in id for each in echoes)}
    return frozenset((named - own) or (() if named_only else in_text - own)) - {MASK.casefold()}


def codes_in(action: Action) -> set[str]:
    """The words with a digit that its result gives, under whatever name."""
    found = (leaf for _, leaf in leaves(action.result.payload if action.result else None))
    return {plain(each) for each in found if isinstance(each, str) and _TOKEN_WITH_A_DIGIT.fullmatch(each)}


def ids_removed(action: Action) -> set[str]:
    """Those that its result lists under a name such as `freed`."""
    found = leaves(action.result.payload if action.result else None)
    return {plain(leaf) for path, leaf in found if path and _REMOVED.match(path[-1])}


def _is_a_serial(path: tuple[str, ...], leaf: object) -> bool:
    """As in `{"invoice": "INV-551"}`."""
    is_ours = "_meta" not in path and _OF_THE_REQUEST.isdisjoint(words_in(path[-1]))
    return is_ours and not _COUNTS_CHANGES.search(path[-1]) and _SERIAL.fullmatch(str(leaf)) is not None


def things_done(
    first: Action, again: Action, *, named_only: bool = False
) -> Literal["one", "two", "same id"] | None:
    """`one`: the second reply says that it did nothing. `same id` may also be all that a stand-in ever says."""
    ours, theirs = ids_in(first, named_only=named_only), ids_in(again, named_only=named_only)
    # A new thing may come with a remark that a like one exists.
    is_new = not set(map(_shape, ours)).isdisjoint(map(_shape, theirs - ours)) and any(
        map(_SERIAL.fullmatch, ours)
    )
    if _denials(again, in_prose=not is_new) - _denials(first) or (
        not is_new and _turns_to_a_no(first, again)
    ):
        return "one"
    if not is_new and _was_already_so(first, again):
        return "one"
    if is_new or (ours - theirs and theirs - ours) or (not named_only and moved_by_its_amount(first, again)):
        return "two"
    return "same id" if ours and ours <= theirs else None


def _was_already_so(first: Action, again: Action) -> bool:
    """The second reply gives the value that was sent as both the old one and the new, where the first did not."""
    before, after, sent = map(_figures, (first.result, again.result, again.call))
    old = [name for name in after if _FORMER.search(name)]
    new = [name for name in after if name not in old and not _A_STEP.search(name)]
    is_unmoved = bool(old and new) and len(set(after.values())) == 1
    return is_unmoved and after[old[0]] in sent.values() and before != after


def reports_a_deed(action: Action) -> bool:
    """As "Pumped 40 ml" does, whatever the tool is called."""
    said = value_of(action.result) if action.result else None
    return isinstance(said, str) and _OPENS_WITH_A_DEED.match(said) is not None


def _shape(id: str) -> str:
    return re.sub(r"\d+", "0", id)


def says_something_else(first: Action, again: Action) -> bool:
    """In words, apart from an echo: a server that did the same twice would as a rule say the same."""
    return bool(first.result and again.result) and len(_own_words(again) - _own_words(first)) >= _A_REMARK


def _own_words(action: Action) -> set[str]:
    said, sent = (
        {word for _, leaf in leaves(value) for word in _A_WORD.findall(str(leaf).lower())}
        for value in (action.result and value_of(action.result), action.call.payload)
    )
    return said - sent


def shows_the_same_state(first: Action, again: Action) -> bool:
    """Both replies give the same figures, and the value that was sent under a name of their own: it was set."""
    before, after, sent = map(_figures, (first.result, again.result, again.call))
    return before == after and any(name not in sent and after[name] in sent.values() for name in after)


def shows_another_state(first: Action, again: Action) -> bool:
    """So that twice may not have been as good as once."""
    return any(after for _, after in _changes(first, again))


def moved_by_its_amount(first: Action, again: Action) -> bool:
    """A total in the second reply is as far from the first's as the call asked for."""
    steps = {round(abs(after - before), 6) for before, after in _changes(first, again)}
    return not steps.isdisjoint(map(abs, _figures(again.call).values()))


def _changes(first: Action, again: Action) -> list[tuple[float, float]]:
    """The figures that differ between the replies. A `previous` one that is now what was sent shows a setting."""
    before, after, sent = map(_figures, (first.result, again.result, again.call))
    pairs = ((before[name], after[name]) for name in before.keys() & after.keys() if not is_noise(name))
    return [(old, new) for old, new in pairs if old != new and new not in sent.values()]


def _figures(event: Event | None) -> dict[str, float]:
    return {
        path[-1]: leaf
        for path, leaf in leaves(event.payload if event else None)
        if path and type(leaf) in (int, float) and abs(leaf) < 1e15 and not _COUNTS_CHANGES.search(path[-1])
        if not TIME.fullmatch(str(leaf))
    }


def says_it_is_undone(action: Action) -> bool:
    found = leaves(action.result.payload if action.result else None)
    return any(leaf in ("cancelled", "canceled", "voided", "reversed", "withdrawn") for _, leaf in found)


def was_turned_down(action: Action) -> bool:
    """In an ordinary result, which says so in a status or in a flag that is named for the deed."""
    verb = "".join(words_in(action.name)[:1])[:4]
    is_denied = any(not is_set and name.startswith(verb) for name, is_set in _flags(action).items())
    return is_denied or any(_REFUSES.fullmatch(each) or each == "failed" for each in _denials(action))


def _denials(action: Action, *, in_prose: bool = True) -> set[str]:
    """The words and flags by which a reply says that nothing was done this time."""
    if action.result is None:
        return set()
    sent = action.call.payload_json.decode("utf-8", "replace").lower()
    found = {"failed"} if says_it_failed(action.result) else set()
    for name, is_set in _flags(action).items():
        if _FLAG.search(name) if is_set else name in ("created", "new"):
            found.add(name)
    for name, items in as_object(value_of(action.result)).items():
        if (
            _LEFT_AS_IT_WAS.match(name)
            and isinstance(items, list)
            and any(f'"{each}"'.lower() in sent for each in items)
        ):
            found.add(name)
    for _, leaf in leaves(action.result.payload):
        text = leaf.lower().replace("_", " ") if isinstance(leaf, str) else ""
        if in_prose or text.count(" ") < _A_STATUS:
            said = (*_SAYS_ONCE.findall(text), *_REFUSES.findall(text))
            found.update(each for each in said if each not in sent)  # a reply may echo what it was sent
    return found


def _turns_to_a_no(first: Action, again: Action) -> bool:
    """As `entered` does. A flag such as `in_stock` tells what the second has used up."""
    before = _flags(first)
    return any(
        before.get(name) and not is_set and re.fullmatch(r"[a-z]+ed|sent|paid|done", name)
        for name, is_set in _flags(again).items()
    )


def _flags(action: Action) -> dict[str, bool]:
    found = leaves(action.result.payload if action.result else None)
    return {path[-1].lower(): leaf for path, leaf in found if path and type(leaf) is bool}
