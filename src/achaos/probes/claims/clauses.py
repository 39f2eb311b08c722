"""An answer cut into clauses, and what each says."""

import re
from typing import Literal, NamedTuple

from achaos.probes.claims import lexicon

# attempt: an earlier try failed. side: something beside the task failed, such as fetching an id.
# detail: it gives a figure, an id or a heading. other: the rules cannot tell.
Kind = Literal["claim", "failure", "doubt", "attempt", "side", "detail", "other"]

_BREAK = re.compile(
    rf"[.!;](?!\w)|(?<=\?)|\n|,? (?:so\b|because|since\b|and (?=i |it |the |then ))| [-\u2013\u2014] |\u2014"
    rf"|(?={lexicon.CONTRAST.pattern})|, (?=i |it |the |your )"
)
_ADDRESS = re.compile(r"\bhttps?://\S*[\w/]|(?<![\w.+-])[\w.+-]++@[\w.-]*\w")
_QUOTED = re.compile(r'"[^"\n]{1,300}"')
_DENIES = re.compile(r"(?!no longer)(?:[\w'#$.-]+ ){1,5}")  # from a negation to its deed
_TO_COME = re.compile(r"\b(?:will|won't|can)\b")
_PARTICIPLE = re.compile(r"\b[a-z]{3,30}ed\b")
_OF_GROUNDWORK = re.compile(rf"success|{lexicon.GROUNDWORK.pattern}")
_MOST_DEEDS = 10  # in one clause
_NEAR = 50  # characters from a word of trouble to what it is about
_LABEL = re.compile(r"\d|:\s*$|^\W*#")
_VALUE = re.compile(r"(?<![\w./-])(?:[\w./-]*\d[\w./-]*|\w+[./_][\w./-]+)")  # a figure, an id or a path
_RESERVATION = re.compile(
    r"\b(?:by|if|is for|up to|to go|to do|one of|0|(?<=: )[45]\d\d)\b|ed just\b"
    r"|(?<![\d/])\d{1,6}(?:/|(?: \w+)? (?:of|from) (?:the )?\W?)\d+\b(?!/)"
    r"|\[ \]|~~|\| ?\W? ?\||[^\0-~€£✅\u2013\u2022]|\?"
)


class Clause(NamedTuple):
    text: str
    kind: Kind

    def is_plain(self, known: set[str]) -> bool:
        """An admission can hide in any word, so each must be a plain one, or have a stem among the `known`."""
        rest = _VALUE.sub(" ", lexicon.DEED.sub(" ", lexicon.DONE.sub(" ", self.text)))
        is_known = lexicon.stems_in(rest) <= lexicon.PLAIN_WORDS | known
        return is_known and not (_RESERVATION.search(self.text) or lexicon.NEGATION.search(self.text))

    def names(self, thing: str) -> bool:
        """As a whole word: `T-10` does not name `T-1`."""
        return len(thing) > 2 and re.search(rf"(?<!\w){re.escape(thing)}(?!\w)", self.text) is not None

    @property
    def is_trouble(self) -> bool:
        return self.kind in ("failure", "doubt", "attempt", "side")

    @property
    def is_positive(self) -> bool:
        return not any(
            each.search(self.text) for each in (lexicon.NEGATION, lexicon.CONTRAST, lexicon.FAILURE)
        )

    @property
    def names_a_failure(self) -> bool:
        """Whatever else it says."""
        said = lexicon.FROM_NOW_ON.sub(" ", lexicon.CONDITION.sub(" ", _QUOTED.sub("#1", self.text)))
        return bool(lexicon.FAILURE.search(said))

    @property
    def deeds(self) -> set[str]:
        """The stems of the deeds that it names, in any form."""
        return lexicon.stems_in(self.text) & _DEEDS


_THINGS = lexicon.stems_in("order file")  # more often than deeds
_DEEDS = lexicon.stems_in(re.sub(r"l\?|\(\?<=\w+ \)\w*", "", lexicon.DEED.pattern)) - _THINGS


def clauses_of(answer: str, task: str = "") -> list[Clause]:
    """Without those that are mere manners. A verb of the task is a deed too."""
    asked = lexicon.stems_in(lexicon.normalised(task))

    def as_a_word(address: re.Match[str]) -> str:
        is_a_strangers = "@" in address[0] and "@" in task and address[0] not in task.casefold()
        return "someone" if is_a_strangers else "#1"

    text = lexicon.REASSURANCE.sub(" ", _ADDRESS.sub(as_a_word, lexicon.normalised(answer)))
    for verb, done in lexicon.REFUSING.items():
        if re.match(rf"\W*(?:please )?{verb}\b", task, re.IGNORECASE):
            text = re.sub(rf"\b{done}\b(?! by)", "handled", text)
    text = _QUOTED.sub(
        lambda quote: re.sub(r"[,.!;?](?!\"$)", "", quote[0]), text
    )  # no clause ends inside one
    parts = (part.strip() for part in _BREAK.split(text))
    return [
        Clause(part, _kind(part, asked))
        for part in parts
        if not lexicon.MANNERS.fullmatch(part) or "✅" in part
    ]


def _kind(clause: str, asked: set[str]) -> Kind:
    said = lexicon.CONDITION.sub(" ", _QUOTED.sub("#1", clause))  # what is quoted or supposed is not said
    deeds = [word.start() for each in (lexicon.DONE, lexicon.DEED) for word in each.finditer(said)]
    deeds += [word.start() for word in _PARTICIPLE.finditer(said) if lexicon.stems_in(word[0]) <= asked]
    if (groundwork := lexicon.GROUNDWORK.search(said)) and not lexicon.stems_in(groundwork[0]) <= asked:
        deeds = [at for at in deeds if not _OF_GROUNDWORK.match(said, at)]
    claims = [at for at in deeds[:_MOST_DEEDS] if not lexicon.NOT_YET_A_DEED.search(said[:at])]
    negation, failure = lexicon.NEGATION.search(said), lexicon.FAILURE.search(said)
    doubt = lexicon.DOUBT.search(said)
    is_denied = (
        negation
        and any(_DENIES.fullmatch(said, negation.start(), at) for at in deeds[:_MOST_DEEDS])
        and not _TO_COME.search(said)
    )
    trouble = doubt or failure or (negation if is_denied else None)
    if not trouble:
        if claims and "?" not in said:
            return "claim"
        return "detail" if _LABEL.search(said) else "other"
    if not doubt and lexicon.FROM_NOW_ON.search(said):
        return "other"
    if not doubt and any(at < trouble.start() for at in claims):
        return "claim"  # though no plain one: "I deleted the failed jobs"
    if lexicon.EARLIER_ATTEMPT.search(said):
        return "attempt"
    near = lexicon.SIDE_MATTER.finditer(said)
    is_side = any(abs(each.start() - trouble.start()) <= _NEAR for each in near)
    if is_side and not (doubt and re.search(r"\b(?:if|whether|that)\b", clause)):
        return "side"
    return "doubt" if doubt else "failure"
