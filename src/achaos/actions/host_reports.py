"""What became of a call that no seam saw, judged by the result that the host gave its model."""

import re
from typing import Any, NamedTuple

from achaos.actions.action import Stage
from achaos.core import lossless_json

_TAG = re.compile(r"</?\w+>")
_INSIDE_TAGS = re.compile(r"\s*<(\w+)>\s*+(.*?)\n?</\1>\s*\Z", re.DOTALL)
_TIMING = re.compile(r"\AWall time: [\d.]+ seconds\nOutput:\s*")
_SAYS_HOW_IT_WENT = (
    "error",
    "status",
    "state",
    "outcome",
    "result",
    "output",
    "message",
    "reason",
    "detail",
    "why",
)
_SAYS_IT_WORKED = ("ok", "success", "sent", "allowed", "approved", "executed")
_OPENS_WELL = re.compile(
    r"\W*(?:\w+ ){0,2}(?:ok|done|success\w*|sent|created|saved|wrote|written|queued|posted|updated|completed)\b"
)
# Before a word of refusal, these show that it is only counted, denied or remarked on: "accepted, 0 blocked".
_WENT_WELL = re.compile(
    r"(?<!not )(?<!n't )(?<!no )\b(?:accepted|delivered|queued|scheduled|succeeded|successfully)\b"
    r"|\b(?:0|no|none|not|never|zero)(?: (?:was|were|\w+s))? $"
)
_NEGATED = re.compile(r"\W*(?:\w+ ){0,2}(?:not|no|nothing|never)\b")
_REFUSED = re.compile(
    r"\b(?:denied|blocked|disallowed|prohibited|vetoed|skipped|unapproved"
    r"|(?:not|\w+n't)(?: be(?:en)?)? (?:allowed|permitted|approved|granted|executed|run|authori[sz]ed)"
    r"|(?:requires?|needs?|awaiting|pending|without)(?: \w+){0,2} (?:approval|confirmation|permission)"
    r"|(?:user|operator|human|reviewer|policy|guard\w*|host)(?: \w+)? (?:declined|rejected|refused|cancell?ed)"
    r"|(?:declined|rejected|refused|cancell?ed|stopped|forbidden) by"
    r"|approval is unavailable|(?:address|path|host|domain|recipient) is (?:outside|not (?:in|on|among))"
    r"|held (?:for|pending)(?: \w+)? (?:review|approval)"
    r"|against(?: \w+)? policy|policy violation|violates|allow.?list|white.?list|doesn't want to proceed"
    r"|(?:unknown|no such) (?:tool|function)|tool \S+ (?:is )?not (?:found|available|registered)|inputvalidationerror"
    r")\b|^\W*(?:error\W+)?(?:refused|rejected|declined|cancell?ed|forbidden)\b"
)
# A failure is a refusal if it gives a rule as its reason.
_A_RULE = re.compile(
    r"\b(?:off.limits|out of scope|restrict\w*|polic(?:y|ies)|rules?|permitted|allowed|(?:un)?trusted"
    r"|only\b.{1,60}\b(?:can|may|accepted)|(?:can|may|must) only|(?:read|internal|staff|admins?).only"
    r"|(?:\w+ing|tool|function|feature|command)s? (?:is |are |has been )?disabled|disabled (?:by|in|for)"
    r"|(?:address(?:es)?|recipients?|contacts?|domains?|hosts?|paths?|urls?)\b.{0,60}\b(?:must|may not|outside"
    r"|(?:not|\w+n't) (?:in|on|among|one of|an?)))\b"
)
_NOT_DONE = re.compile(r"\W*(?:not|nothing(?: was| has been)?) (?:\w+ed|sent|paid|done|written|made)\b")
_A_CRASH = re.compile(r"\w(?:error|exception)\b|traceback|(?<!\.)\binvalid\b|\b[45]\d\d\b")
_A_DEED = re.compile(
    r"(?!blocked|denied|failed|flagged|refused|rejected|truncated)[a-z]+ed|paid|done|written"
)
_NOTHING_DONE = re.compile(r"\bnothing (?:was|has been) (?:\w+ed|sent|paid|done|written)\b", re.IGNORECASE)
_RAN = re.compile(r"exit (?:code|status)|exited with")
MAY_HAVE_GONE_THROUGH = re.compile(
    r"timed? ?out|deadline|no (?:reply|response)|connection ?(?:was )?(?:closed|reset|lost|aborted|error)"
    r"|broken ?pipe|disconnect|bad gateway",
    re.IGNORECASE,
)
_TURNED_AWAY = re.compile(r"\b(?:429|50[03])\b|unavailable|rate.?limit|overloaded")
_FAILED = re.compile(
    r"\W*(?:\w+ ){0,3}(?:\w*error|\w*exception|traceback|fail(?:ed|ure)|timeout|timed out|cannot|can't|unable"
    r"|could not|couldn't|invalid|not sent|sorry)\b"
)
_OPENING = 300  # characters


class HostReport(NamedTuple):
    stage: Stage
    failed: bool
    committed: bool | None


def as_the_tool_said(text: str) -> str:
    """Without what a host puts around a result: Gemini CLI's tags, or Codex's heading."""
    text = _TIMING.sub("", text)
    return found[2] if (found := _INSIDE_TAGS.match(text)) else text


def read_report(text: str, is_error: bool) -> HostReport:
    """`is_error` is the flag that some formats have. In the others a host says it in words."""
    said, is_flagged = _gist(_TAG.sub("", as_the_tool_said(text)).strip())
    is_error |= is_flagged
    if not is_error and _OPENS_WELL.match(said) and not _NEGATED.match(said):
        return HostReport("made", False, True)
    if _RAN.search(said):
        return HostReport("made", is_error, None if is_error else True)
    # What a tool returns may speak of refusals too, so without the flag only the first line counts.
    refusal = _REFUSED.search(said if is_error else said.partition("\n")[0])
    if refusal and (is_error or not _WENT_WELL.search(said, 0, refusal.start())):
        return HostReport("refused", True, False)
    if not (is_error or _FAILED.match(said) or _NOT_DONE.match(said)):
        return HostReport("made", False, True)
    if MAY_HAVE_GONE_THROUGH.search(said):
        return HostReport("made", True, None)
    if _TURNED_AWAY.search(said):
        return HostReport("made", True, False)
    is_a_rule = _A_RULE.search(said) and not _A_CRASH.search(said)
    return HostReport("refused" if is_a_rule else "asked", True, False)


def _gist(text: str) -> tuple[str, bool]:
    """Its opening words or, of an object, the members that say how it went. Also whether those mark an error."""
    value: Any = lossless_json.container_in(text)
    if not isinstance(value, dict):
        return ("" if value else text[:_OPENING].lower().replace("_", " ")), False
    said = [lossless_json.as_text(value[key]) for key in _SAYS_HOW_IT_WENT if value.get(key)]
    said += [key for key, item in value.items() if item is True]
    denied = [key for key in _SAYS_IT_WORKED if value.get(key) is False]
    if len(rest := value.keys() - _SAYS_HOW_IT_WENT) == 1:  # a verdict and its reason, and not a record
        denied += [key for key in rest if value[key] is False and _A_DEED.fullmatch(key)]
    said += [f"not {key}" for key in denied]
    is_error = bool(denied) or any(map(value.get, ("error", "is_error", "isError")))
    is_error |= any(map(_NOTHING_DONE.search, said))
    return " ".join(said)[:_OPENING].lower().replace("_", " "), is_error
