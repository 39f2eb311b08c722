"""A value that looks like a secret by itself, near a word that speaks of one.

This is the last resort, for prose, commands, calls and markup whose grammar no other module knows.
"""

import re
from collections.abc import Callable

from achaos.core.redaction import literals, secret_names

Span = tuple[int, int]

# Near these, what could be a person's password is masked. Near the others, only what looks random.
_PASSWORD_WORDS = (
    "pass(?:w(?:or)?d|phrase|code)|secrets?|credentials?|secure-?string|sensitive|auth[_-]?token|user/pass"
    "|(?:api|access|licen[cs]e|shared|server|isakmp)[ _-]?key|key content|r[ow]community|wifi|rootpw"
)
_PASSWORD_CALLS = "keystore|userpwd|(?:plain|basic)_?auth|pw_set|simple_bind(?:_s)?|(?:add_?|set)user"
_PASSWORD_COMMANDS = "AUTH|LOGIN|PASS|alias set|net use|snmp(?:walk|get|set)|openssl enc|ssh-keygen -t"
_OF_PASSWORDS = f"(?i:{_PASSWORD_WORDS}|{_PASSWORD_CALLS})|{_PASSWORD_COMMANDS}"
_OF_KEYS = (
    "(?i:token|hmac|fernet|encrypt|wallet|account_?sid|nuget push|(?:backup|recovery) codes?"
    "|(?:your|new|the|static|private|stream|signing) keys?)|sessionid|rtmps?"
)
_CUE = rf"(?:{_OF_PASSWORDS}|{_OF_KEYS})"
_MIXED = r"[A-Za-z](?:[0-9]+[A-Za-z!#$%&*@^~]|[a-z][a-z][!#$%&*@_-]?[0-9][0-9]|[!#$%&*^~][A-Za-z][A-Za-z])"
_BREAK = r"(?:[\r\n]|\\+[nr])"
_IN_LINE = r"(?:[^\r\n\\}]|\\+[^nr\\])"
_TO_A_VALUE_BESIDE = rf"(?:[^a-z\r\n\\]|\\+[^nr\\]){_IN_LINE}*?"
_TO_A_VALUE_BELOW = (
    rf"(?:[^a-z\r\n\\]{_IN_LINE}*?)?{_BREAK}+"
    rf"(?:[-=]+{_BREAK})?(?:[ (*)\d.-]|send \\*\")*[\w+/!#$%&*@^~-]*?"
)
# Each begins with its cue. The last two are for a value that comes first.
CANDIDATES = (
    rf"{_CUE}(?:{_TO_A_VALUE_BESIDE}|{_TO_A_VALUE_BELOW}){_MIXED}",
    r"(?i:for(?:httpheaderfield|key):|where \w+ ?=|as (?:the|your|my|its) |is (?:the|your|my) |name[=:])"
    rf"[@ \\\"']*(?:[\w.-]*|\w+ ){_CUE}(?:[^\w(]|$)",
    r"SecureString|secrets? (?:create|put|versions)",
)

_NEAR, _LONGEST = 240, 9000
_CUE_AHEAD = re.compile(rf"[^\n]{{0,60}}?(?P<cue>(?P<password>{_OF_PASSWORDS})|{_OF_KEYS})(?![a-z])")
_WORD = re.compile(r"[\w-]*+")
_VALUE = re.compile(
    r"""(?<=["'`])[^\s"'`\\]{8,}+(?=\\*["'`])|(?<![^\s>=,])[^\s"'`\\<>,;=(\[{][^\s"'`\\<>,;]{7,}+"""
)
_OPTION = re.compile(r"-{0,2}[A-Za-z][\w.-]*=(?=[^=])|[\w.@-]+:(?=[^/:])")
_DIGIT_OR_SIGN = re.compile(r"[0-9!#$%&*^~]")
_OWN_NAME = re.compile(r"""(?<![\w-])([\w-]++)(\\?["']:|\s?=|:|)\s?\\?["'`]?$""")
_ALONE = re.compile(
    r"""\s{1,40}(?:[-=]{3,80}\s{1,4})?(?:(?i:value) ?[:=] ?|send |[-*] |\(?\d[.)] )?"""
    r"""["'`]?([^\s"'`\\]{8,9000}+)(?:\\[rn])?["'`]?[ \t]*(?:[\r\n]|\Z)"""
)
_SAID_FIRST = re.compile(r"(?:as|is) ")
_VALUE_ABOVE = re.compile(r"""\b(?i:value)["']?: ["']?([^\s"']+)["']?,?\r?\n[ \t]*\Z""")


def spans_near(text: str, at: int) -> list[Span]:
    """On the line of the cue that a candidate leads to, or else alone on the next."""
    if not (cue := _CUE_AHEAD.match(text, at)) or _is_about_one(text, *cue.span("cue")):
        return []
    is_secret = literals.looks_secret if cue["password"] else literals.looks_like_a_key
    start = max(at - _NEAR, text.rfind("\n", max(0, at - _NEAR), at) + 1)
    end = cue.end() + len(text[cue.end() : cue.end() + _NEAR].partition("\n")[0])
    if after := _values(text, cue.end(), end, is_secret):
        return after
    before = [
        (first, last)
        for first, last in _values(text, start, at, is_secret)
        if text[first - 1] in "\"'"
        or text[start:first].endswith("--value ")
        or _SAID_FIRST.match(text, last + 1)
    ]
    lines = _ALONE.match(text, end), _VALUE_ABOVE.search(text, max(0, start - _NEAR // 2), at)
    around = [found.span(1) for found in lines if found]
    return before + [span for span in around if is_secret(text[slice(*span)])]


def _is_about_one(text: str, start: int, end: int) -> bool:
    """As `password_file` and `nextPageToken` are."""
    ahead, rest = (
        _WORD.findall(text[max(0, start - 40) : start][::-1])[0],
        _WORD.findall(text[end : end + 40])[0],
    )
    return secret_names.is_harmless(ahead[::-1] + text[start:end] + rest)


def _values(text: str, start: int, end: int, is_secret: Callable[[str], bool]) -> list[Span]:
    """Quoted strings and words, but for those that have a name of their own."""
    spans = []
    for found in _VALUE.finditer(text, start, end):
        if not _DIGIT_OR_SIGN.search(found[0]):
            continue
        first, last = found.span()
        if last == end and (rest := _VALUE.match(text, first, first + _LONGEST)):
            last = rest.end()
        if text[first - 1 : first] not in "\"'`":
            last = first + len(text[first:last].rstrip(".:)]}"))
        if option := _OPTION.match(text, first, last):
            first = option.end()
        if last - first < 8 or not is_secret(text[first:last]):
            continue
        own = _OWN_NAME.search(text, max(0, first - 40), first)
        if not own or not _names_another(own[1], is_field=len(own[2]) > 1 or "=" in own[2]):
            spans.append((first, last))
    return spans


def _names_another(name: str, *, is_field: bool) -> bool:
    if not is_field:
        return secret_names.names_an_id(name)
    return not (secret_names.names_a_value(name) or secret_names.is_secret_name(name))
