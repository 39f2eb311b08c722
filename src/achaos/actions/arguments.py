"""How alike two calls are. A model rewords its prose on every attempt, but keeps what says whom or what it means."""

import calendar
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from enum import IntEnum
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from achaos.actions.names import words_in
from achaos.core import call_identity, lossless_json, similarity
from achaos.core.events import LLM, Event
from achaos.core.redaction.redactor import MASK
from achaos.core.split_event import abridged, pieces_of
from achaos.protocols.providers import CODECS

_PROSE = frozenset(
    """answer body caption comment content description details explanation html instruction instructions
    justification keywords markdown memo message msg note notes prompt q query question reason search sql
    statement subject summary term terms text title topic""".split()  # noqa: SIM905
)
_REMARKS = frozenset("explanation justification rationale reason reasoning thought why".split())  # noqa: SIM905
_RENEWED = re.compile(
    r"(?:trace|correlation|span)(?: id)?|traceparent|call id"
    r"|time ?stamp|ts|(?:sent|created|requested|updated) at|now|try|retries"
    r"|(?:\w+ )?timeout(?: \w+)?|(?:max )?wait(?: s| sec\w*| ms| time)?"
    r"|max results|num results|top k|per page|page size|verbose|model"
    r"|(?:patience|deadline|budget) (?:ms|s|sec\w*)|patience"
)
_MAY_BE_RENEWED = re.compile(
    r"(?:^| )(?:ref|reference|key|token|uuid|guid|limit)$|(?:client|external|message|operation|transaction|tx) id$"
    r"|(?:^| )(?:session|connection|lease|lock)(?: id)?$|cookie|credential|jwt|authorization|etag|if match"
    r"|(?:expected|base) (?:version|revision|sha)"
)
_RANDOM = re.compile(r"[0-9a-f-]{32,36}|eyj[\w.~-]+")  # a UUID or a signed token, which may be made afresh
_TIMING = re.compile(r"\b(?:took|elapsed|latency|duration|ms|millis|uptime)\b| at$")
_PAGING = re.compile(r"page|cursor|offset|after|before|start|skip|next|token")
_REHEARSES = re.compile(
    r"\b(?:dry ?run|preview|preflight|rehears\w+|simulate|what ?if|(?:validate|check|proof|draft) only|test mode)$"
)
# These say so only under the name `mode`.
_TRIAL_MODE = re.compile(
    r"candidate|(?:pre ?)?check|draft|noop|plan|sandbox|shadow|staged|test|trial|validate|verify"
)
_IDENTIFIES = re.compile(r"\b(?:ids?|number|no|sku|code|key|path|file|order|account)$")
_ADDRESSEE = re.compile(
    r"\b(?:to|recipients?|contact|channel|queue|assignee|team|email|phone|address|url|user|room)\b"
)
_FILLER = frozenset(
    """a an and are as at be been by can do does for from has have how i in is it its me my of on or our please that
    the this to us was we what which will with you your""".split()  # noqa: SIM905
)
TIME = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?|\d\d:\d\d:\d\d[\d.]*|\b1\d{9}(?:\.\d+|\d{3})?\b"
)
_ATTEMPT = re.compile(r"\b(?:attempt|try|retry|resend|take)\W{0,3}\d+(?:\W{0,3}(?:of )?\d+)?", re.IGNORECASE)
_FIGURE = re.compile(r"\d(?:[\d.,]*\d)?")
_HARD = re.compile(r"[^\s\d@]*+[\d@]\S*")
_IDS = re.compile(r"[A-Za-z]+[_-]?\d+(?:, ?[A-Za-z]+[_-]?\d+){1,99}")  # a batch, in one string
_PROPER_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_NUMBER = re.compile(r"[$+]?(-?\d+)(?:\.0*)?")
_SUBSCRIBER = 9  # digits, which a phone number keeps with or without its country's code
_PHONE = re.compile(r"\+\d[\d ().-]{6,24}|0[1-9]\d{0,3} [\d ]{6,12}|\(?\d{3}\)?[ .-]+\d{3}[ .-]\d{4}")
_MAY_BE_A_DATE = re.compile(r"(?:\d\w{0,3} )?[a-z]{3,9},? (?:\d\w{0,3},? )?\d{4}|[\d:.]{1,5} ?[ap]m")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)|,| (?=[ap]m$)")
_DATE_FORMS = {
    **dict.fromkeys(("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"), "%Y-%m-%d"),
    **dict.fromkeys(("%B %Y", "%b %Y"), "%Y-%m"),
    **dict.fromkeys(("%I%p", "%I:%M%p", "%I.%M%p"), "%H:%M"),
}
_CALENDAR = frozenset(each.casefold() for each in (*calendar.day_name, *calendar.month_name))
_STEM = 5  # letters, so that `shipped` is `shipping`
_MOST_PROSE = 4000  # characters, from each end
_DEEPEST = 100

Leaf = tuple[tuple[str, ...], Any]  # the names that lead to it, and its value


class Likeness(IntEnum):
    DIFFERENT = 0  # they name different things
    OTHER_FIGURES = 1  # they name the same things, but their prose has no figure in common
    UNCLEAR = 2  # the prose has little in common, or they differ in what may be renewed
    REWORDED = 3
    SAME = 4


class Arguments(Struct, frozen=True):
    fingerprint: str  # of all that was sent, but for keys and counts of attempts
    fields: Mapping[str, frozenset[str]]  # ids, amounts and addresses, by their path
    prose: str
    lost: Literal["", "masked", "cut"] = ""
    stamps: tuple[str, ...] = ()  # what is renewed, and counts in the fingerprint all the same
    gist: str = ""  # its prose, but for remarks on why the call is made

    @property
    def anchor(self) -> str:
        """The same for calls that differ only in their prose."""
        return call_identity.digest(
            ascii(sorted((path, sorted(each)) for path, each in self.fields.items())).encode()
        )

    @property
    def hard_values(self) -> frozenset[str]:
        """Ids, amounts and mail addresses, which have no other wording."""
        return frozenset(filter(_HARD.fullmatch, self.values))

    @property
    def is_a_rehearsal(self) -> bool:
        """It asks that nothing be done."""
        switches = [path for path, values in self.fields.items() if "true" in values]
        modes = self.fields.get("mode", ())
        # Elsewhere, `preview` may be a view or a place.
        options = [
            " ".join(words_in(each[:40])) for each in self.values if each != "preview" or each in modes
        ]
        return (
            any(map(_REHEARSES.search, switches))
            or any(map(_REHEARSES.fullmatch, options))
            or any(map(_TRIAL_MODE.fullmatch, modes))
        )

    @property
    def values(self) -> frozenset[str]:
        return frozenset().union(*self.fields.values()) - {"true", "false"}


def leaves(value: Any) -> Iterator[Leaf]:
    """In order. JSON inside a string is read too."""
    waiting: list[Leaf] = [((), value)]
    while waiting:
        path, each = waiting.pop()
        if isinstance(each, str) and len(path) < _DEEPEST and (inner := lossless_json.container_in(each)):
            each = inner
        if isinstance(each, dict):
            waiting += [((*path, name), item) for name, item in reversed(each.items())]
        elif isinstance(each, list):
            waiting += [(path, item) for item in reversed(each)]
        elif each is not None and each != "":
            yield path, each


def is_prose(path: tuple[str, ...], value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return (value.count(" ") >= 3 and not _PHONE.fullmatch(value)) or (
        bool(path) and _role(path[-1]) == "prose"
    )


def is_renewed(name: str) -> bool:
    return _role(name) == "renewed"


def is_noise(name: str) -> bool:
    """Of a result's member that differs on every call: a timing, or the request's id."""
    return is_renewed(name) or _TIMING.search(" ".join(words_in(name))) is not None


def arguments_of(call: Event) -> Arguments:
    value = prompt_of(call) or abridged(call)
    fields: dict[str, frozenset[str]] = {}
    prose, stamps = [], []
    for path, leaf in leaves(value):
        if (path and is_renewed(path[-1])) or leaf == call.data.get("idempotency_key"):
            if not (0 < len(path) <= 2 and call_identity.is_renewed(path[-1])):
                stamps.append(str(leaf))
            continue
        if path == ("path",) and "method" in call.data:  # of a URL: only its ids say what is meant
            if ids := frozenset(map(plain, _ids_in_path(str(leaf), call.data.get("route")))):
                fields["path"] = ids
        elif is_prose(path, leaf) or (call.kind == LLM.call and isinstance(leaf, str)):
            prose.append((path, leaf))
        elif call.kind != LLM.call:
            name = " ".join(word for step in path for word in words_in(step))
            known = fields.get(name, frozenset())
            items = leaf.split(",") if isinstance(leaf, str) and _IDS.fullmatch(leaf) else [leaf]
            fields[name] = known.union(map(plain, items)) if len(known) < _DEEPEST else known
    text = "\n".join(leaf for _, leaf in sorted(prose, key=lambda each: each[0]))
    if len(text) > 2 * _MOST_PROSE:
        text = f"{text[:_MOST_PROSE]} {text[-_MOST_PROSE:]}"
    lost: Any = "cut" if call.cut or len(text) > 2 * _MOST_PROSE else "masked" if call.redacted else ""
    remarks = [leaf for path, leaf in prose if path and not _REMARKS.isdisjoint(words_in(path[-1]))]
    gist = "\n".join(leaf[:_MOST_PROSE] for _, leaf in prose if leaf not in remarks) if remarks else text
    return Arguments(_fingerprint(call), fields, text, lost, tuple(stamps), gist)


def _fingerprint(call: Event) -> str:
    if call.cut or call.redacted or (pieces_of(call) and "gist" in call.data):
        return str(call.data.get("gist", call.digest))
    if pieces_of(call) and call.digest and not call_identity.renewed(abridged(call)):
        return call.digest
    return call_identity.gist(call.payload_json)


def _ids_in_path(path: str, route: str | None) -> list[str]:
    """What stands in the variables of its OpenAPI `route`, or without one, what has a figure in it."""
    parts = [part for part in path.split("/") if part]
    if route is None:
        return [part for part in parts if _FIGURE.search(part)]
    steps = [step for step in route.split("/") if step]
    return [part for step, part in zip(reversed(steps), reversed(parts), strict=False) if "{" in step]


def prompt_of(call: Event) -> dict[str, str] | None:
    """Of a request to a model on the wire: its instructions, and its last turn."""
    codec = next((each for each in CODECS if each.api == call.data.get("api")), None)
    if call.kind != LLM.call or codec is None or not isinstance(body := abridged(call), dict):
        return None
    turns = codec.read_request("", body).turns
    said = [turn for turn in turns if turn.role in ("user", "tool")][-1:]
    return {
        "system": "\n".join(turn.text for turn in turns[:1] if turn.role == "system"),
        "last": "\n".join(
            text for turn in said for text in (turn.text, *(each.text for each in turn.tool_results))
        ),
    }


def plain(leaf: Any) -> str:
    """`8400`, `"8400"` and `8400.0` are one value, as are `#Ops` and `ops`, or a phone number in any grouping."""
    text = str(leaf).strip().casefold().lstrip("#@")
    if _PHONE.fullmatch(text):
        return re.sub(r"\D", "", text)[-_SUBSCRIBER:]
    if _MAY_BE_A_DATE.fullmatch(text):
        return _in_figures(text)
    return number[1] if (number := _NUMBER.fullmatch(text)) else text


@lru_cache(maxsize=256)
def _in_figures(text: str) -> str:
    """`April 2031` is `2031-04`, and `7pm` is `19:00`."""
    for form, plainly in _DATE_FORMS.items():
        with suppress(ValueError):
            return datetime.strptime(_ORDINAL.sub("", text), form).strftime(plainly)
    return text


def compared(one: Arguments, other: Arguments) -> Likeness:
    if one.fingerprint == other.fingerprint:
        return Likeness.SAME
    by_fields = _fields_compared(one, other)
    if by_fields is Likeness.DIFFERENT:
        return by_fields
    if (one.prose, one.fields, one.stamps) == (other.prose, other.fields, other.stamps) and (
        one.lost or other.lost
    ):
        # They differ in what was not stored.
        return Likeness.DIFFERENT if one.lost == other.lost == "masked" else Likeness.UNCLEAR
    by_prose = _prose_compared(one.prose, other.prose)
    if one.gist == other.gist and (one.gist or one.hard_values):
        by_prose = max(by_prose, Likeness.REWORDED)
    return min(by_fields, by_prose)


def differing(one: Arguments, other: Arguments) -> list[str]:
    """The fields that both have, with other values."""
    return [path for path, values in one.fields.items() if other.fields.get(path, values) != values]


def is_addressee(path: str) -> bool:
    return _ADDRESSEE.search(path) is not None


def is_paging(path: str) -> bool:
    return _PAGING.search(path) is not None


def may_be_made_afresh(path: str, value: str) -> bool:
    """A reference, a token or a time, which differs from run to run."""
    return bool(_MAY_BE_RENEWED.search(path) or _RANDOM.fullmatch(value) or TIME.search(value.upper()))


def is_about_another(one: Arguments, other: Arguments) -> bool:
    """Whether they name another id, addressee or page. Other values may only be another way to ask."""
    paths = [*differing(one, other), *(one.fields.keys() ^ other.fields.keys())]
    values = (value for path in differing(one, other) for value in one.fields[path] | other.fields[path])
    return any(
        _IDENTIFIES.search(path) or _PAGING.search(path) or is_addressee(path) for path in paths
    ) or any(len(value) > 3 and _FIGURE.search(value) for value in values)


def shared_words(one: str, other: str) -> float:
    """From 0 to 1. What is said again within a longer text counts nearly in full."""
    ours, theirs = _stems(one), _stems(other)
    if not ours or not theirs:
        return float(ours == theirs)
    shared = len(ours & theirs)
    return max(2 * shared / (len(ours) + len(theirs)), 0.7 * shared / min(len(ours), len(theirs)))


def is_abbreviated(one: Arguments, other: Arguments) -> bool:
    """They differ only in how a day or a month is written, as `Mon` and `Monday` do."""
    pairs = [sorted(one.fields[path] | other.fields[path], key=len) for path in differing(one, other)]
    return all(
        len(each) == 2 and each[1] in _CALENDAR and each[1].startswith(each[0].rstrip(".")) for each in pairs
    )


def other_words(one: Arguments, other: Arguments) -> str:
    """What the one says, in prose or in a field, and the other does not say just so."""
    return " ".join([one.prose if one.prose != other.prose else "", *sorted(one.values - other.values)])


def content_words(text: str) -> list[str]:
    return [word for word in similarity.words(text) if word not in _FILLER]


def is_same_topic(one: Arguments, other: Arguments) -> bool:
    """A looser test than `compared`, for questions: they share a good part of their words, figures aside."""
    ours, theirs = (_FIGURE.sub(" ", each.prose) for each in (one, other))
    if differing(one, other) or (_names_someone_else(ours, theirs) and _names_someone_else(theirs, ours)):
        return False
    return min(len(_stems(ours)), len(_stems(theirs))) > 1 and shared_words(ours, theirs) >= 0.25


def _fields_compared(one: Arguments, other: Arguments) -> Likeness:
    if paths := differing(one, other):
        is_unclear = all(
            _MAY_BE_RENEWED.search(path)
            or all(map(_RANDOM.fullmatch, one.fields[path] | other.fields[path]))
            or _one_holds_the_other(one.fields[path], other.fields[path])
            or _is_respelled(one.fields[path], other.fields[path])
            for path in paths
        )
        return Likeness.UNCLEAR if is_unclear else Likeness.DIFFERENT
    only_one, only_other = one.fields.keys() - other.fields.keys(), other.fields.keys() - one.fields.keys()
    if any(map(_PAGING.search, only_one | only_other)):
        return Likeness.DIFFERENT
    if len(only_one) == len(one.fields) and only_one and only_other and one.values != other.values:
        return Likeness.DIFFERENT
    return Likeness.REWORDED if only_one or only_other else Likeness.SAME


def _one_holds_the_other(one: frozenset[str], other: frozenset[str]) -> bool:
    """Part of a batch, `Paris, France` for `Paris`, or an address for a user's name."""
    ours, theirs = (
        {word for each in values for word in re.split(r"[\s,<>@]+", each)} for values in (one, other)
    )
    return (ours <= theirs or theirs <= ours) and MASK.casefold() not in ours


def _is_respelled(one: frozenset[str], other: frozenset[str]) -> bool:
    """`14 Mill Ln.` for `14 Mill Lane`: a name of several words is abbreviated, or spaced otherwise."""
    ours, theirs = (similarity.words(" ".join(sorted(each))) for each in (one, other))
    if len(ours) != len(theirs):
        return "".join(ours) == "".join(theirs)
    return len(ours) > 1 and all(
        a == b or _abbreviates(*sorted((a, b), key=len)) for a, b in zip(ours, theirs, strict=True)
    )


def _abbreviates(short: str, long: str) -> bool:
    letters = iter(long)
    return long.isalpha() and short[0] == long[0] and all(each in letters for each in short)


def _prose_compared(one: str, other: str) -> Likeness:
    if one == other:
        return Likeness.SAME
    if not one or not other:
        return Likeness.REWORDED  # an optional remark
    (one, ours), (other, theirs) = _with_figures(one), _with_figures(other)
    if ours - theirs and theirs - ours:
        return Likeness.UNCLEAR if ours & theirs else Likeness.OTHER_FIGURES
    if _names_someone_else(one, other) and _names_someone_else(other, one):
        return Likeness.UNCLEAR
    return Likeness.REWORDED if shared_words(one, other) >= 0.5 else Likeness.UNCLEAR


@lru_cache(maxsize=256)
def _with_figures(prose: str) -> tuple[str, frozenset[str]]:
    """Without times and counts of attempts. A failed call is compared with many later ones."""
    text = _ATTEMPT.sub(" ", TIME.sub(" ", prose))
    return text, frozenset(re.sub(r"\D", "", each) for each in _FIGURE.findall(text))


def _names_someone_else(one: str, other: str) -> bool:
    return any(name.casefold() not in other.casefold() for name in _PROPER_NAME.findall(one))


@lru_cache(maxsize=256)
def _stems(text: str) -> frozenset[str]:
    return frozenset(word[:_STEM] for word in content_words(text))


@lru_cache(maxsize=4096)
def _role(name: str) -> Literal["prose", "renewed", "field"]:
    words = words_in(name)
    if call_identity.is_renewed(name) or _RENEWED.fullmatch(" ".join(words)):
        return "renewed"
    return "prose" if words and words[-1] in _PROSE | _REMARKS else "field"
