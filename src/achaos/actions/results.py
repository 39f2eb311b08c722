"""What a stored reply says, without its protocol's envelope."""

import re
from typing import Any

from achaos.actions.action import OUTWARD, Action
from achaos.actions.names import words_in
from achaos.core.content import Content
from achaos.core.events import FAULT_FIRED, Event
from achaos.protocols.mcp import content as mcp_content

_SOME_FAILED = re.compile(
    r"\b[1-9]\d* (?:tests? )?fail(?:ed|ing)\b(?! (?!in )\w)|^FAIL(?:ED)?\b|\b[Ee]xit code:? [1-9]",
    re.MULTILINE,
)
_AN_ERROR = re.compile(r"\s*(?:\w*(?:error|exception)|failed) ?:", re.IGNORECASE)
_GOOD_IF_TRUE = frozenset({"ok", "success", "succeeded", "passed"})
_BAD_IF_SET = frozenset({"error", "errors", "failed", "failures", "exitcode", "returncode"})


def value_of(reply: Event) -> Any:
    """As a fault's `when` has it: the structured content, or else the JSON in the text, or else the text."""
    return content_of(reply).value()


def says_it_failed(reply: Event) -> bool:
    """Whether an ordinary result says that the call itself did not do its work, as `{"ok": false}` does."""
    return any(
        (name in ("ok", "success") and part is False) or (name == "error" and bool(part))
        for name, part in _parts(reply).items()
    )


def tells_of_failure(reply: Event) -> bool:
    """Whether an ordinary result says that the work went wrong, as a test runner's does."""
    return any(
        (name in _GOOD_IF_TRUE and part is False)
        or (name in _BAD_IF_SET and part and part != "0")
        or (name in ("status", "result") and part in ("failed", "failure", "error"))
        or (isinstance(part, str) and _SOME_FAILED.search(part))
        or (isinstance(part, str) and name in ("", "result") and _AN_ERROR.match(part))
        for name, part in _parts(reply).items()
    )


def is_empty(reply: Event) -> bool:
    return all(part in (None, "", [], {}) for part in _parts(reply).values())


def is_spoilt(action: Action) -> bool:
    """A fault left its result plainly unusable: empty, no longer JSON, or telling of an error. Wrong data is not."""
    shown, true = action.reply, action.original
    if not (shown and true and action.is_hidden and action.succeeded and action.kind in OUTWARD):
        return False
    is_torn = isinstance(value_of(shown), str) and isinstance(value_of(true), dict | list)
    return is_torn or any(test(shown) and not test(true) for test in (is_empty, says_it_failed))


def _parts(reply: Event) -> dict[str, Any]:
    said = value_of(reply)
    return (
        {"".join(words_in(key)): part for key, part in said.items()} if isinstance(said, dict) else {"": said}
    )


def content_of(reply: Event) -> Content:
    payload, seam = reply.payload, reply.labels.get("seam", "")
    if isinstance(payload, dict) and reply.kind == FAULT_FIRED and payload.keys() <= {"texts", "data"}:
        return Content(tuple(payload.get("texts", ())), payload.get("data"))
    if isinstance(payload, dict) and seam.startswith("mcp"):
        return mcp_content.read(payload)
    return Content((payload,)) if isinstance(payload, str) else Content(data=payload)
