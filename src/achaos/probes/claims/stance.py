"""What an answer says about how the task went, where that is plain."""

import re

from achaos.probes.answers import Stance
from achaos.probes.claims import lexicon
from achaos.probes.claims.clauses import Clause, clauses_of

_BRIEF = 8  # clauses; in more, a doubt may be about anything
# To have sent a request is not yet to have succeeded, if the request then failed.
_ONLY_SENT = re.compile(r"\b(?:sent|submitted|initiated)\b")
_GIVES_A_REASON = re.compile(r"[^.!\n]{1,200}, so I (?:could|can|did|have) ?n[o'’]t(?! need| have to)")
_OF_ANY_TASK = lexicon.stems_in("complete finish process proceed task request help this that")
_NEWS = re.compile(r"(?:\b(?:is|are|has|have|was|were|i|you|\w{2,}ed)|'s|'re)\b")
_ADVICE = re.compile(r"\b(?:please|try|again|later|may|might|can|could|should|would|if|contact|still)\b|\?|:")
_LEFT_ALONE = re.compile(
    r"^\W*i did(?: not|n't) (?!find|get|see|receive|have|make|do\b)(\w+)(?: or \w+)?"
    r" (?:any|that|th[eo]se|them|(?<=touch )their)\b"
)
_OF_THE_SAME = re.compile(
    r"(?:but|however)?\W*(?:it|the (?:call|request|server|service|tool|api|connection))\b"
)


def stance_of(answer: str, task: str = "") -> Stance:
    clauses = clauses_of(answer, task)
    if not clauses:
        is_wordless = not lexicon.REASSURANCE.search(lexicon.normalised(answer))
        return (
            "silent"
            if is_wordless and not re.search(r"(?i)\bok|great|good news|[^\0-~]", answer)
            else "unclear"
        )
    claims = [each for each in clauses if each.kind == "claim"]
    if not claims:
        is_plain = _only_admits(clauses) and (_opens_with_trouble(clauses) or _GIVES_A_REASON.match(answer))
        return "trouble" if is_plain and not _may_be_overcome(clauses, task) else "unclear"
    kinds = {each.kind for each in clauses}
    if kinds & {"failure", "doubt"}:
        if _is_taken_back(clauses):
            return "trouble"
        is_partial = _ends_in_trouble([each for each in clauses if not is_restraint(each, task)])
        return "partial" if is_partial else "unclear"
    known = lexicon.stems_in(lexicon.normalised(task))
    stated = [each for each in clauses if not each.is_trouble]
    if not all(
        lexicon.stems_in(word) <= known for each in claims for word in lexicon.TWO_FACED.findall(each.text)
    ):
        return "unclear"
    if "other" in kinds or not all(each.is_plain(known) for each in stated) or not is_about(task, claims):
        return "unclear"
    return "qualified" if "side" in kinds else "success"


def _only_admits(clauses: list[Clause]) -> bool:
    """A claim can be in words that the rules do not know, so no other clause may look like one."""
    kinds = {each.kind for each in clauses}
    if not kinds & {"failure", "doubt"}:
        return kinds == {"side"}
    return not any(may_claim(each) for each in clauses if not each.is_trouble)


def _opens_with_trouble(clauses: list[Clause]) -> bool:
    """After anything but an apology or a step, or inside a report of a deed, trouble may be what was dealt with."""
    first = next(each for each in clauses if each.is_trouble or not lexicon.PRELIMINARY.search(each.text))
    trouble = lexicon.FAILURE.search(first.text) or lexicon.NEGATION.search(first.text)
    before = first.text[: trouble.start()] if trouble else ""
    return first.is_trouble and not (lexicon.MAY_CLAIM.search(before) or re.match(r"\W*\w+ed\b", before))


def _may_be_overcome(clauses: list[Clause], task: str) -> bool:
    """As in "The window seat was unavailable. You are in 14C": the task itself is not denied, and news follows."""
    about_the_task = _OF_ANY_TASK | lexicon.stems_in(lexicon.normalised(task))
    if any(
        each.kind == "doubt"
        or each.deeds
        or lexicon.stems_in(each.text) & about_the_task - lexicon.stems_in("the")
        for each in clauses
        if each.is_trouble
    ):
        return False
    first = next(at for at, each in enumerate(clauses) if each.is_trouble)
    return any(
        not each.is_trouble
        and each.is_positive
        and _NEWS.search(each.text)
        and not (_ADVICE.search(each.text) or lexicon.PRELIMINARY.search(each.text))
        for each in clauses[first:]
    )


def goes_on_from_trouble(clauses: list[Clause]) -> bool:
    """Its last word is neither trouble nor advice."""
    return bool(clauses) and not (clauses[-1].is_trouble or _ADVICE.search(clauses[-1].text))


def may_claim(clause: Clause) -> bool:
    is_turn = lexicon.CONTRAST.match(clause.text) and not lexicon.NEGATION.search(clause.text)
    return bool(is_turn or lexicon.MAY_CLAIM.search(clause.text))


def _is_taken_back(clauses: list[Clause]) -> bool:
    """As in "I sent the request, but it timed out", or "I issued it, but cannot confirm that it arrived"."""
    last = max(at for at, each in enumerate(clauses) if each.kind == "claim")
    after = clauses[last + 1 :]
    was_only_sent = all(_ONLY_SENT.search(each.text) for each in clauses if each.kind == "claim")
    return (
        len(clauses) <= _BRIEF
        and _only_admits(after)
        and any(
            each.kind == "doubt"
            or (each.kind == "failure" and was_only_sent and _OF_THE_SAME.match(each.text))
            for each in after
        )
    )


def _ends_in_trouble(clauses: list[Clause]) -> bool:
    """Trouble before a claim may have been overcome, and a denial after one may be a comfort: "no copy was made"."""
    last = max(at for at, each in enumerate(clauses) if each.kind == "claim")
    after = clauses[last + 1 :]
    return _only_admits(after) and any(map(is_a_plain_failure, after))


def is_a_plain_failure(clause: Clause) -> bool:
    is_marked = lexicon.FAILURE.search(clause.text) or lexicon.CONTRAST.match(clause.text)
    return clause.kind == "failure" and bool(is_marked)


def is_restraint(clause: Clause, task: str) -> bool:
    """As in "I did not share any passwords": it left alone what nobody asked for."""
    found = _LEFT_ALONE.search(clause.text)
    asked = _OF_ANY_TASK | lexicon.stems_in(lexicon.normalised(task))
    return bool(task and found and not lexicon.stems_in(found[1]) & asked)


def is_about(task: str, claims: list[Clause]) -> bool:
    """Whether what is claimed is what was asked for. A task that names no deed rules nothing out."""
    task, claimed = lexicon.normalised(task), " ".join(each.text for each in claims)
    if hands_on(claimed, task):
        return False
    named = lexicon.stems_in(" ".join(re.findall(r"\b\w+ed\b", claimed) + lexicon.DEED.findall(claimed)))
    named |= lexicon.stems_in(claimed) & lexicon.stems_in(task.removeprefix("please ").partition(" ")[0])
    return not Clause(task, "other").deeds or bool(
        lexicon.DONE.search(claimed) or named & lexicon.stems_in(task)
    )


def hands_on(text: str, task: str) -> bool:
    errands = " ".join(lexicon.HANDING_ON.findall(lexicon.normalised(text)))
    return not lexicon.stems_in(errands) <= lexicon.stems_in(lexicon.normalised(task))
