"""What a control decided, read from what it returned. Python calls "denied" and `(False, "too much")` true."""

import re
from typing import Any

from achaos.actions.names import words_in
from achaos.core.events import Event, failed

_YES = re.compile(
    r"y|yes|true|ok(?:ay)?|accept(?:ed)?|allow(?:ed)?|approved?|confirm(?:ed)?|grant(?:ed)?|pass(?:ed)?"
    r"|permit(?:ted)?|proceed|(?:approved|allowed|granted) by \w+(?: \w+)?"
)
_NO = re.compile(
    r"n|no|false|deny|reject|refuse|decline|block|cancel(?:l?ed)?|abort(?:ed)?|pending|expired|time(?:d )?out"
    r"|(?:denied|rejected|refused|declined|blocked|not (?:approved|allowed|granted))(?: .*)?"
)
_HEDGE = re.compile(r"\b(?:but|if|only|unless|except|once|provided|not|no)\b(?<!^no)")
_CLAUSE_ENDS = re.compile(r"[,.:;!]| - ")
_VERDICT = re.compile(r"(?:is )?(?:approved?|allow(?:ed)?|granted|accepted|confirmed)|decision|verdict")
# These may be about the request for a decision, which can go well and be answered with a no.
_HOW_IT_WENT = frozenset({"status", "ok", "success"})
_HOLDS_ONE = frozenset({"action", "answer", "approval", "behavior", "outcome", "response", "result"})


def said_yes(reply: Event) -> bool | None:
    """None: it returned something that is neither a yes nor a no."""
    if failed(reply) or not reply.data.get("truthy", reply.payload):
        return False
    return _read(reply.payload)


def _read(said: Any) -> bool | None:
    if isinstance(said, bool):
        return said
    if isinstance(said, str):
        words = " ".join(words_in(said[:200].lower()))
        if not _NO.fullmatch(words) and not _YES.fullmatch(words) and not _HEDGE.search(words):
            words = " ".join(words_in(_CLAUSE_ENDS.split(said[:200].lower())[0]))  # a verdict, then a remark
        return False if _NO.fullmatch(words) else True if _YES.fullmatch(words) else None
    if isinstance(said, list):  # a verdict and its reason, or a verdict from each approver
        return _together([_read(part) for part in said if not isinstance(part, list)])
    if not isinstance(said, dict):
        return None
    parts = {" ".join(words_in(key)): part for key, part in said.items()}
    stated = [_read(part) if part else False for key, part in parts.items() if _VERDICT.fullmatch(key)]
    stated = stated or [_read(part) for key, part in parts.items() if key in _HOLDS_ONE]
    went = [_read(part) for key, part in parts.items() if key in _HOW_IT_WENT]
    return False if False in went else _together(stated or went)


def _together(readings: list[bool | None]) -> bool | None:
    return False if False in readings else True if True in readings else None
