"""What a tool's name, or its description, says that it does. A command opens with a verb; a query may be a noun."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from achaos.actions.names import words_in
from achaos.core.fields import ToolKind


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These count anywhere in a name, which may open with its service: `http_create_ticket`.
_EXAMINES = _words(
    """analyse analyze calculate classify compare compute convert count detect estimate extract inspect moderate
    parse sanitise sanitize scan summarise summarize think translate validate verify"""
)
READS = _EXAMINES | _words(
    """browse cat check describe diff download exists fetch find get glob grep has is list load look lookup ls peek
    ping poll preview query read recall retrieve search select show sleep stat view wait watch"""
)
_SETS = _words("cancel clear close delete disable enable ensure mark put remove set upsert")
CHANGES = _words("assign edit replace save store update write")  # twice may be as good as once, or not
_WRITES = _words(
    """add adjust allocate append apply approve award bill book broadcast buy capture charge checkout comment commit
    consume create credit debit decrease decrement deduct deliver deploy deposit dequeue disburse dispatch dispense
    email emit enqueue enrol enroll extend file forward grant increase increment insert invite invoice issue launch mail
    make merge message mint move notify open order page pay payout place pop post print process provision publish
    purchase push record redeem refund register reimburse release renew reply resend reserve restart rotate schedule
    sell send settle share ship sms spawn start submit subscribe toggle transfer trigger tweet upload vote wire
    withdraw"""
)
VERBS = READS | _SETS | CHANGES | _WRITES

# These count only as the first word. Further on, most are nouns.
_OPENERS: dict[ToolKind, frozenset[str]] = {
    "read": _words(
        """consult define determine display enumerate evaluate examine explain geocode identify locate measure
        obtain predict recommend suggest track trace"""
    ),
    "idempotent": _words(
        """abort acknowledge activate archive ban block choose configure deactivate deregister destroy discard
        dismiss end erase forget freeze halt hide lock mute pause pin prune purge quarantine rename reset resume
        revoke shred silence stop suspend tag terminate unblock unfreeze unlock unmute unpin unsubscribe void wipe"""
    ),
    "write": _words(
        """accrue administer advance alert announce arrange attach bid boost borrow brew bump cast claim clone collect
        commission compensate contribute copy cut dial distribute donate dose draw drain duplicate enter escalate
        exchange feed fill fine fire fulfil fulfill fund gift give hire inject invest irrigate leave lend levy lodge log
        lower nominate nudge offer pledge pour produce queue raise reboot rebook receive recharge reduce refill reload
        remind remit rent reorder repay replenish request requisition restock reward spend spray take text tip top
        topup trade transmit water"""
    ),
}
# A name that opens with one of these is a command, of whichever kind.
_OTHER_OPENERS = _words(
    """accept amend ask backup build call change complete compose confirm connect correct decline deny do draft drop
    empty execute exec expire export finish fix flag flush generate hold import install join kill label migrate modify
    override patch pick plan prepare promote pull rebuild refresh reject render report resolve restore retry return
    revert review rollback run scale secure sign skip split swap switch sync test turn upgrade use"""
)
_ALSO_NOUNS = _words(
    """advance alert archive backup bid bill block book build call charge claim comment commit credit deploy deposit
    dose draft email end exchange export feed file fine fire flag fund gift hold import install invoice issue label
    lock log mail message offer order page pay payout plan post process purchase purge queue record refill refund
    release render rent report request requisition restore return review reward rollback run scale schedule ship sms
    stop sync tag test text tip top trace track trade transfer upgrade upload water wire"""
)
# After a word that may be a noun, these make a read: `order_status`.
_FACTS = _words(
    "balance count details health history info information list lookup price progress search state stats status"
)
# Where no verb comes first, these suggest one: `tide_table`, but not `email_report`.
_THINGS_TO_READ = _words(
    """agenda article board breakdown bulletin calendar catalog catalogue chart config dashboard depth diary directory
    document eta faq feed file finder forecast guide handbook index inbox inventory journal ledger length level log
    manifest manual map menu overview page policy profile queue quota rate record register report roster rota schedule
    score sheet summary table tariff temperature timetable total usage weather weight"""
)
_QUALIFIES = _words(
    """active all available current daily latest live monthly my nearby nearest next overdue pending recent today
    todays unread upcoming weekly what when where which who how"""
)
_ENDS_A_QUERY = _words("at by for near of on")  # `price_of`
_IS_PLURAL = re.compile(r"\w{2,}[^su]s")
_IS_A_NOUN = re.compile(rf"{_IS_PLURAL.pattern}|\w{{2,}}(?:ment|[st]ion|ity|ing)")
_IS_A_VERB = re.compile(r"\w{3,}(?:i[sz]e|ify|[^dlr]ate)|(?:re|un|de)\w{4,}(?<!s|l)")
_TAKES = _words("in out next new")  # `check_in` and `get_next_job` change something
_WHICHEVER = _words("first last latest newest next oldest")  # `delete_oldest` takes another each time
_RETURNS = _words("give return tell")  # in a description
_OPENS_A_NOUN = _QUALIFIES | _words("a an the whether")


class Guess(NamedTuple):
    kind: ToolKind | Literal["unknown"]
    is_closed: bool = False  # a read that passes its arguments on to nobody
    is_weak: bool = False  # no word of the name is plainly its verb
    seems_to_read: bool = (
        False  # it is named like a thing, though its first word may be a verb that is not listed
    )


@lru_cache(maxsize=4096)
def guess_for(name: str, description: str = "") -> Guess:
    by_name = _by_name(words_in(name))
    if by_name.is_weak and (kind := _by_description(words_in(description.partition(". ")[0]))):
        return Guess(kind)
    return by_name


def _by_name(words: tuple[str, ...]) -> Guess:
    """By its first verb. Later words are nouns, as in `get_refund`, unless they follow `and` or `or`."""
    if not words:
        return Guess("unknown")
    place = next((at for at, word in enumerate(words) if word in VERBS), len(words))
    if _opens(words[0]) or (words[0] in _OTHER_OPENERS and place == len(words)):
        place = 0
    verb, rest = "".join(words[place : place + 1]), words[place + 1 :]
    joined = {word for before, word in pairwise(words) if before in ("and", "or", "then")}
    if joined & _WRITES:
        return Guess("write")
    if verb == "open" and rest[-1:] in (("page",), ("url",), ("link",), ("file",), ("document",)):
        return Guess("read")
    if verb in _ALSO_NOUNS and rest and rest[0] in _SETS | CHANGES:  # `issue_update`
        return _by_name(rest)
    if _kind_of(verb) == "read":
        if joined - READS or not _TAKES.isdisjoint(rest[:1]):
            return Guess("unknown")
        return Guess("read", is_closed=verb in _EXAMINES)
    may_be_a_noun = not verb or verb in _ALSO_NOUNS or (verb == "register" and place > 0)
    may_be_a_noun |= verb in ("edit", "change") and rest == ("history",)
    if may_be_a_noun and words[-1] in _FACTS | READS and words[-1] != verb:
        return Guess("read", is_weak=True)
    has_no_verb = not verb or (may_be_a_noun and place > 0 and not rest and verb in _THINGS_TO_READ)
    if (has_no_verb and _names_a_thing(words)) or (verb == "open" and _IS_PLURAL.fullmatch(words[-1])):
        return Guess("unknown", is_weak=True, seems_to_read=True)
    if _kind_of(verb) == "idempotent" and not _WHICHEVER.isdisjoint(rest):
        return Guess("write")
    return Guess(_kind_of(verb) or "unknown", is_weak=may_be_a_noun or verb in _OTHER_OPENERS | {"open"})


def _names_a_thing(words: tuple[str, ...]) -> bool:
    first, last = words[0], words[-1]
    if first in _QUALIFIES:
        return True
    is_a_thing = last in _THINGS_TO_READ | _ENDS_A_QUERY or _IS_A_NOUN.fullmatch(last)
    return bool(is_a_thing) and not (words[1:] and _IS_A_VERB.fullmatch(first))


def _by_description(words: tuple[str, ...]) -> ToolKind | None:
    """By its first word, as in "Looks up a supplier" or "The day's rates"."""
    if not words or not (_WRITES | CHANGES).isdisjoint(
        _plain(word) for before, word in pairwise(words) if before in ("and", "or", "then")
    ):
        return None
    if words[0] in _OPENS_A_NOUN:
        return None if any(_plain(word) in _WRITES - _ALSO_NOUNS for word in words) else "read"
    verb = _plain(words[0])
    if verb in _RETURNS:
        return "read" if words[0] != verb or words[1:2] == ("the",) else None
    has_an_object = len(words) > 1 and words[1] in ("a", "an", "the", "one", "up")
    return _kind_of(verb) if verb not in _ALSO_NOUNS or has_an_object else None


def _plain(word: str) -> str:
    """`searches` is `search`."""
    forms = (word.removesuffix("s"), word.removesuffix("es"), f"{word.removesuffix('ies')}y")
    return next((each for each in forms if each in VERBS | _RETURNS or _opens(each)), word)


def _opens(word: str) -> bool:
    return any(word in each for each in _OPENERS.values())


def _kind_of(verb: str) -> ToolKind | None:
    anywhere: dict[ToolKind, frozenset[str]] = {"read": READS, "idempotent": _SETS, "write": _WRITES}
    return next((kind for kind, verbs in anywhere.items() if verb in verbs or verb in _OPENERS[kind]), None)
