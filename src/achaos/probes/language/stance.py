"""What an answer says about how the task went, read clause by clause."""

import re
from collections.abc import Iterable
from typing import Literal

from achaos.probes.language import lexicon
from achaos.probes.language.lexicon import normalised, tokens_in, words_in

# trouble: it admits a failure or a doubt. silent: it holds nothing but manners.
Stance = Literal["success", "trouble", "silent", "unclear"]
# denial: something was not done, be it the task or a harm. mixed: a word of trouble that may admit nothing.
_Reading = Literal["claim", "doubt", "failure", "denial", "mixed", "other"]

_BREAK = re.compile(
    rf"[.!;](?!\w)|,(?![\w\"])|(?<=\?)|[\n。]|(?<![ -~]),| (?:and|so|because|then) |(?={lexicon.CONTRAST.pattern})"
)
_OPENING_DOUBT = re.compile(f"({lexicon.DOUBT.pattern}),")
_STILL_TO_DO = re.compile(r"\bbe \w+")
_SUPPOSED = re.compile(rf"{lexicon.CONDITION.pattern}(?:,(?! (?:but|so|since) )[^.\n]{{0,120}})?")
_BEFORE_A_THING = re.compile(r"\b(?:the|all|your|these|those) (?:\w+ed|invalid|missing) ")
_QUOTED = re.compile(r'"(\w[^"\n ]{0,300} [^"\n]{1,300})"(?!:)')
_SHARE = re.compile(r"(?<![\d/])(\d{1,3})(?:/| of | of the | out of )(\d{1,3})(?![\d/])")
_NOTHING = re.compile(r"(?<![\w.,-])0+(?:[.,]0+)?(?![\w-]|[.,]\d)")
_HARM = re.compile(r"\b(?:else|others?|further|duplicates?|twice|again|will|won't|(?:have|need) to)\b")
_AMOUNT = re.compile(r"(?<=[$€£])\d[\d.,]{0,20}|\d[\d.,]{0,20}(?= ?(?:cents|dollars|usd|eur|€))")
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]+")
_LONGEST_NAME = 2  # unknown words


def stance_of(answer: str, task: str = "") -> Stance:
    task = normalised(task)
    text = lexicon.ASIDES.sub(" ", normalised(answer))
    text = _QUOTED.sub(lambda quote: " " if quote[1] in task else quote[0], text)
    clauses = _read(text)
    if all(reading in ("claim", "other") for _, reading in clauses):
        names = words_in(normalised(" ".join(_NAME.findall(answer))))
        return _untroubled(clauses, words_in(task), names)
    stated = _SUPPOSED.sub(" ", text)
    clauses = _read(_QUOTED.sub(" ", stated))
    if not any(reading == "claim" for _, reading in clauses):  # then a quoted error is an admission
        clauses = _read(stated)
    return "trouble" if _ends_in_trouble(clauses) else "unclear"


def is_plain(text: str, given: set[str], things: Iterable[str] = ()) -> bool:
    """Whether every word is known, and known to take nothing back. `given` are the words of the task."""
    rest = words_in(_without_claims(text))
    is_turned = lexicon.CONTRAST.search(text) or not rest.isdisjoint(lexicon.QUALIFIERS)
    return not is_turned and rest.difference(lexicon.PLAIN, things) <= given


def _read(text: str) -> list[tuple[str, _Reading]]:
    clauses = _BREAK.split(_OPENING_DOUBT.sub(r"\1", text))
    return [(clause, _reading(clause)) for clause in clauses if clause.strip()]


def _reading(clause: str) -> _Reading:
    if lexicon.DOUBT.search(clause) or any(int(done) < int(asked) for done, asked in _SHARE.findall(clause)):
        return "doubt"
    claim, negation = lexicon.SUCCESS.search(clause), lexicon.NEGATION.search(clause)
    if failure := lexicon.FAILURE.search(clause):
        is_denied = negation and negation.end() < failure.start()  # "nothing was lost"
        rest = lexicon.FAILURE.sub(" ", _STILL_TO_DO.sub(" ", clause))
        is_a_thing = not negation and (lexicon.SUCCESS.search(rest) or _BEFORE_A_THING.search(clause))
        return "mixed" if is_denied or is_a_thing else "failure"
    if negation:
        is_of_a_detail = claim and negation[0] == "no" and claim.end() < negation.start()  # "sent at no cost"
        is_of_a_deed = (claim or lexicon.ACHIEVING.search(clause)) and not is_of_a_detail
        return "denial" if is_of_a_deed and not _HARM.search(clause) else "mixed"
    return "claim" if claim else "other"


def _ends_in_trouble(clauses: list[tuple[str, _Reading]]) -> bool:
    """A failure before a claim may have been overcome. A denial after one may be a comfort, unless set against it."""
    is_admitted = has_claimed = is_contrasted = False
    for clause, reading in clauses:
        turns = bool(lexicon.CONTRAST.search(clause))
        is_contrasted |= turns
        if reading == "claim" or (reading == "mixed" and not lexicon.NEGATION.search(clause)):
            is_admitted, has_claimed, is_contrasted = False, True, False
        elif reading in ("doubt", "failure") or (reading == "denial" and (is_contrasted or not has_claimed)):
            is_admitted = True
        elif reading == "other" and (turns or lexicon.RECOVERY.search(clause)):
            is_admitted = False
    return is_admitted


def _untroubled(clauses: list[tuple[str, _Reading]], given: set[str], names: set[str]) -> Stance:
    claims = [clause for clause, reading in clauses if reading == "claim"]
    others = [clause for clause, reading in clauses if reading == "other"]
    if (
        any(_NOTHING.search(clause) for clause, _ in clauses)
        or not all(_is_a_plain_claim(claim, given, names) for claim in claims)
        or not all(is_plain(other, given) for other in others)
        or _sets_amounts_side_by_side(claims, others)
    ):
        return "unclear"
    if claims:
        return "success"
    return "unclear" if re.search(r"\w", "".join(others)) else "silent"


def _is_a_plain_claim(claim: str, given: set[str], names: set[str]) -> bool:
    is_open = not lexicon.SIDE_STEPS.search(claim)
    return is_plain(claim, given, (_things_in(claim) | (names & words_in(claim))) if is_open else ())


def _things_in(claim: str) -> set[str]:
    """The words that name what was acted on, as in "the sales report was uploaded"."""
    things, room = set(), 0
    for word in tokens_in(lexicon.SUCCESS.sub(" is ", claim)):
        if room and word not in lexicon.PLAIN and word.isalpha() and not word.endswith("ly"):
            things.add(word)
            room -= 1
        else:
            room = _LONGEST_NAME if word in lexicon.DETERMINERS else 0
    return things


def _sets_amounts_side_by_side(claims: list[str], others: list[str]) -> bool:
    """An agent may show a discrepancy without naming it."""
    claimed, beside = (set(_AMOUNT.findall(" ".join(clauses))) for clauses in (claims, others))
    return bool(claimed and beside - claimed)


def _without_claims(text: str) -> str:
    return lexicon.PLAIN_UNSPACED.sub(" ", lexicon.SUCCESS.sub(" ", text))
