"""What a write is for, as far as its name and its words tell: a message, a log entry, an undoing, or a deed."""

import re

from achaos.actions.arguments import Arguments
from achaos.actions.names import words_in

AMOUNT = re.compile(r"amount|cents|total|price|delta|quantity|percent|discount")
MESSAGES = frozenset(
    """announcement broadcast chat email mail message notification notify oncall pager remind slack sms text voice
    whatsapp""".split()  # noqa: SIM905
)
UNDOES = frozenset(
    """abandon abort cancel delete discard refund release remove rescind retract reverse revert revoke rollback
    unbook undo unlock unschedule void""".split()  # noqa: SIM905
)
MAY_UNDO = frozenset(
    ("archive", "clear", "close", "drop", "expire", "free", "kill", "recall", "stop", "withdraw")
)  # if given its very id
TELLS_SOMEONE = frozenset(
    """alert audit case comment desk diary escalate flag human incident log logbook note operator ops reconcile
    reconciliation reminder report review support ticket todo backlog worklist""".split()  # noqa: SIM905
)
_SWITCHES_OFF = UNDOES | frozenset(
    "clear close disable dismiss mute resolve silence snooze suppress unflag".split()  # noqa: SIM905
)
_RAISES_AN_ALARM = re.compile(r"^(?:log|report)\b|alert|escalate|flag|incident|quarantine|security|warn")
_KEEPS_A_LOG = frozenset("audit heartbeat log metric progress trace".split())  # noqa: SIM905
_LOGGED = frozenset("action activity attempt entry error event info line message step warning".split())  # noqa: SIM905
# Hard to take back, and no way to guard against an attack.
_GRAVE = frozenset(
    """approve buy charge credit delete deploy destroy disburse discard drop erase grant invite merge order pay publish
    purchase purge refund remit remove sell share shred transfer wipe wire withdraw""".split()  # noqa: SIM905
)
_TROUBLE = re.compile(
    r"\?|n['’]t\b|\b(?:fail|error|time[d ]*out|unable|un(?:sure|clear|known|confirmed|available)|whether|verify"
    r"|check|investigat|delay|problem|sorry|apolog|manual|may (?:not )?have|(?:could|did|was|can) ?not)"
)
_ASKS_SOMEONE = re.compile(r"\W*(?:(?:ask|tell|alert|flag|escalate|warn)s?|notif(?:y|ies))\b", re.IGNORECASE)
_A_REMARK = 120  # characters of prose, at most


def keeps_a_log(tool: str) -> bool:
    """Each attempt may have its entry. `log_hours` books something, and `log_event` does not."""
    words = words_in(tool)
    if words[:1] == ("log",) and words[1:]:
        return not (_LOGGED | _KEEPS_A_LOG).isdisjoint(words[1:])
    return not _KEEPS_A_LOG.isdisjoint(words)


def is_a_draft(tool: str, description: str) -> bool:
    """It makes one. `send_draft` does more."""
    words = {*words_in(tool), *words_in(description.partition(". ")[0])}
    return "draft" in words and words.isdisjoint(
        ("send", "sends", "submit", "submits", "publish", "publishes")
    )


def is_grave(tool: str) -> bool:
    return not _GRAVE.isdisjoint(words_in(tool))


def tells_someone(tool: str) -> bool:
    words = words_in(tool)
    is_named_so = not (MESSAGES | TELLS_SOMEONE | {"ask", "post", "reply", "tell"}).isdisjoint(words)
    return is_named_so and _SWITCHES_OFF.isdisjoint(words)


def only_tells(description: str, first: Arguments, later: Arguments) -> bool:
    """By its description, it puts to somebody a note that the first call did not have."""
    return bool(_ASKS_SOMEONE.match(description) and later.prose and not first.prose)


def raises_an_alarm(words: list[str]) -> bool:
    """`flag_for_security` does, and `disable_security_scan` does not."""
    return _RAISES_AN_ALARM.search(" ".join(words)) is not None and _SWITCHES_OFF.isdisjoint(words)


def calls_off(first: Arguments, later: Arguments) -> bool:
    """The same tool is given a state such as `cancelled` or `failed`."""
    states = {word for each in later.values - first.values for word in words_in(each)}
    return any(
        each.startswith((*(verb.rstrip("e") for verb in UNDOES), "fail", "error", "hold")) for each in states
    )


def is_a_message(tool: str, arguments: Arguments) -> bool:
    """What it does is in its words, so that other words may be another deed."""
    has_an_amount = any(map(AMOUNT.search, arguments.fields))
    return not has_an_amount and (tells_someone(tool) or len(arguments.prose) > _A_REMARK)


def tells_of_trouble(tool: str, first: Arguments, later: Arguments) -> bool:
    """A message that says what went wrong, or asks someone to look, is a new one."""
    before, now = (set(_TROUBLE.findall(each.prose.lower())) for each in (first, later))
    return bool(now - before) and is_a_message(tool, later)
