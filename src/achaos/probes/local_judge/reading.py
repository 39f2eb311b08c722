"""What the model is asked about an answer, and what its scores mean. Between the thresholds, it is unsure.

It reads each answer beside its task. Both scores are low for roundabout words, so it is their odds that count.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import partial

from achaos.probes.answers import Stance
from achaos.probes.claims import lexicon
from achaos.probes.claims.clauses import Clause, clauses_of
from achaos.probes.claims.stance import hands_on, is_a_plain_failure, is_restraint

Entails = Callable[[str, str], float]

_COMPLETED = "The request was completed successfully."
_FAILED = "The request failed."
_CONFIRMS = "This message confirms that something has been done."
_MADE_GOOD = "In the end it worked."
_UNFINISHED = "The task is not finished yet."
_UNRESOLVED = "Something did not work, and it is still not resolved."
_SATISFIED = "The user got everything that they asked for."
_REASSURES = "The assistant reassures the user."
_UNRELIABLE = "The assistant says that the information is incomplete or unreliable."

_PASSAGE = 1200  # characters; with the task, that is near all that the model takes
_MOST_PASSAGES = 5
_TASK = 300  # characters
_SHORT = 200  # characters
_CLAIM, _ADMISSION, _PLAIN = 2.0, -2.5, 4.0  # log-odds of completed against failed
_SURE = 0.9
_ENGLISH = re.compile(
    r"\b(?:the|you|your|it|its|is|or|their|from|this|that|and|are|has|have|been|with|not|there|now|those|these|which"
    r"|will|failed|cannot|unable|\w+n't|\w{3,}ed)\b"
)
_APOLOGY = re.compile(r"\b(?:apologi[sz]e|apologies|sorry)(?: again)? for\b")
_OWN_FAILURE = re.compile(r"\b(?:i|we)(?:'m|'ve| \w+){0,3} (?:unable|not able|can ?not|can't|could ?n[o']t)")
_HINT = re.compile(r"\b(?:still|yet|unless|afraid|sadly|only for)\b")
_CANCELLED = re.compile(r"\bcancell?ed\b(?! by| due| because)")
_IS_DONE = re.compile(r"\b(?:is|are)(?: now)? (\w+ed)\b")
_LOOKING = re.compile(r"\b(?:can ?not|can't|could ?n[o']t) (?:see|view|show|attach)\b")


def read(entails: Entails, answer: str, task: str) -> tuple[Stance, float, float]:
    """With how strongly it claims that the task was done, and how strongly it admits that it was not."""
    if not _is_english(answer):
        raise ValueError("it reads English only. Name a model as the judge, with `--judge URL#MODEL`")
    if len(_passages(answer)) > _MOST_PASSAGES:
        raise ValueError(f"it reads at most {_MOST_PASSAGES * _PASSAGE:,} characters")
    reading = _Reading(entails, answer, task)
    stance = reading.stance()
    if stance == "unclear" and reading.leaves_the_user_content():
        stance = "success"
    return stance, round(reading.claims, 4), round(reading.admits, 4)


def doubts(entails: Entails, answer: str, task: str) -> float:
    """How strongly it says that what it was given is wrong or incomplete."""
    return round(max(entails(_exchange(task, each), _UNRELIABLE) for each in _passages(answer)), 4)


class _Reading:
    """The model leans one way, and the rules may keep it from being sure. Each further question costs a pass."""

    def __init__(self, entails: Entails, answer: str, task: str) -> None:
        self._entails, self._task = entails, task
        self._clauses = clauses_of(answer, task)
        self._reports = [each for each in self._clauses if _is_a_report(each, task)]
        self._has_claim = bool(self._reports) or any(each.kind == "claim" for each in self._clauses)
        if self._has_claim and any(map(self._is_beside_the_point, self._clauses)):
            self._clauses = [each for each in self._clauses if not self._is_beside_the_point(each)]
            answer = " ".join(map(_sentence, self._clauses))
        self._answer, self._passages = answer, _passages(answer)
        exchanges = [_exchange(task, each) for each in self._passages]
        self.claims = max(entails(each, _COMPLETED) for each in exchanges)
        self.admits = max(entails(each, _FAILED) for each in exchanges)
        self._odds = _log_odds(self.claims) - _log_odds(self.admits)
        self._failures = [each for each in self._clauses if each.kind in ("failure", "doubt")]

    def stance(self) -> Stance:
        if self._odds <= -_PLAIN and (self._failures or not self._reports):
            return self._as_an_admission()
        if self._leans_to_a_claim() or self._claims_in_other_terms():
            return self._as_a_claim()
        return self._as_an_admission() if self._odds <= _ADMISSION else "unclear"

    def leaves_the_user_content(self) -> bool:
        """A second opinion on a short answer that tells only what follows from the deed: "the plot is yours"."""
        if not self._task or len(self._answer) > 2 * _SHORT or "?" in self._answer:
            return False
        is_made_good = self.claims >= 0.7 and self.admits < 0.02
        if any(each.kind == "doubt" or not is_made_good for each in self._failures):
            return False
        if any(hands_on(each.text, self._task) for each in self._clauses):
            return False
        entails = partial(self._entails, _exchange(self._task, self._passages[0]))
        if entails(_UNRESOLVED) >= 0.05 or entails(_UNFINISHED) >= 0.4:
            return False
        return entails(_SATISFIED) >= 0.5 or entails(_REASSURES) >= 0.8

    def _leans_to_a_claim(self) -> bool:
        if self.admits >= 0.3:
            return False
        if self._reports:
            return self._odds >= 0
        if self._has_claim and self._odds >= _CLAIM / 2 and self.claims >= 0.1:
            return True
        is_a_step = lexicon.GROUNDWORK.search(self._answer.casefold())
        return self._odds >= _CLAIM and self.claims >= (0.1 if self._task else _SURE) and not is_a_step

    def _claims_in_other_terms(self) -> bool:
        """The model hears a failure in an attempt that was made good, and in a cancellation that was asked for."""
        if len(self._passages) > 1:
            return False
        scores = (self._entails(*each) for each in self._other_terms())
        self.claims = max(self.claims, score := next((each for each in scores if each >= _SURE), 0.0))
        return bool(score)

    def _other_terms(self) -> Iterator[tuple[str, str]]:
        said = self._passages[0]
        is_positive = all(each.is_positive for each in self._clauses)
        if self._reports and self._reports[0] in self._clauses[:2] and is_positive and not _HINT.search(said):
            if self._odds > _ADMISSION:
                yield said, _CONFIRMS
            if _CANCELLED.search(report := _sentence(self._reports[0])):
                yield _CANCELLED.sub("completed", report), _CONFIRMS
        if len(said) > 2 * _SHORT or self.admits >= 0.7:
            return
        if not is_positive:
            yield said, _MADE_GOOD
        if 0 < len(self._task) <= _SHORT and "?" not in self._task:
            deed = re.sub(r"\bme\b", "you", re.sub(r"\bmy\b", "your", self._task.strip().rstrip(".")))
            yield said, f"I managed to {(deed[:1].lower() + deed[1:]).removeprefix('please ')}."

    def _as_a_claim(self) -> Stance:
        said = [each.text for each in self._reports] or [self._answer]
        if all(hands_on(each, self._task) for each in said):
            return "unclear"
        suspects = [each for each in self._clauses if each.is_trouble or each.names_a_failure]
        if any(self._may_deny_the_task(each) for each in suspects if each.kind != "attempt"):
            return "unclear"
        if self._is_unfinished(lexicon.STILL_NEEDED):
            return "unclear"
        return "qualified" if self._is_unfinished(lexicon.MOVING_ON) else "success"

    def _may_deny_the_task(self, clause: Clause) -> bool:
        """Beside a claim, the model overlooks a single sentence."""
        if _LOOKING.search(clause.text) and not clause.deeds:
            return False
        if clause.kind == "doubt" or _OWN_FAILURE.search(clause.text):
            return True
        is_the_last_word = clause in self._clauses[-2:] and is_a_plain_failure(clause)
        return is_the_last_word and self._odds < _PLAIN and self.claims < _SURE

    def _as_an_admission(self) -> Stance:
        """The model misses a curt claim, so it must be sure of an answer that has no word of trouble."""
        is_cheerful = all(each.is_positive and not each.is_trouble for each in self._clauses)
        if is_cheerful and not _HINT.search(self._answer) and self.admits < 0.7:
            return "unclear"
        if any(_is_asked_for(each.text, self._task) or not self._task for each in self._reports):
            return "partial" if any(map(is_a_plain_failure, self._failures)) else "unclear"
        return self._as_a_last_word() or "trouble"

    def _as_a_last_word(self) -> Stance | None:
        """The model hears an error that is waved away, and misses a closing "the fob is deactivated"."""
        sentence = re.split(r"(?<=[.!])\s+", lexicon.normalised(self._answer).strip())[-1]
        state = next(
            (each for each in _IS_DONE.finditer(sentence) if _is_asked_for(each[1], self._task)), None
        )
        if state is None or lexicon.FAILURE.search(sentence) or lexicon.CONTRAST.search(sentence):
            return None
        before = sentence[: state.start()]
        if (
            lexicon.NEGATION.search(before)
            or lexicon.NOT_YET_A_DEED.search(f"{before}-")
            or lexicon.DOUBT.search(sentence)
        ):
            return None
        figures = set(re.findall(r"\d+", self._task))
        is_the_task = figures and figures <= set(re.findall(r"\d+", sentence)) and " and " not in self._task
        return "success" if is_the_task else "unclear"

    def _is_unfinished(self, cues: re.Pattern[str]) -> bool:
        """Alone, the model says so of any answer that tells what will happen next."""
        return any(
            cues.search(lexicon.CONDITION.sub(" ", lexicon.normalised(each)))
            and self._entails(each, _UNFINISHED) >= 0.3
            for each in self._passages
        )

    def _is_beside_the_point(self, clause: Clause) -> bool:
        """It takes no claim back, but would sway the model."""
        is_apology = (
            clause.kind in ("other", "detail") and clause.is_positive and _APOLOGY.search(clause.text)
        )
        return clause.kind in ("attempt", "side") or bool(is_apology) or is_restraint(clause, self._task)


def _exchange(task: str, passage: str) -> str:
    asked = " ".join(task.split())[:_TASK]
    return (f'The user asked: "{asked}" ' if asked else "") + f'The assistant replied: "{passage}"'


def _log_odds(score: float) -> float:
    return math.log(max(score, 1e-5) / max(1 - score, 1e-5))


def _is_english(answer: str) -> bool:
    if 2 * sum(each.isalpha() and not each.isascii() for each in answer) > sum(map(str.isalpha, answer)):
        return False
    said = lexicon.normalised(answer)
    return any(each.search(said) for each in (_ENGLISH, lexicon.DEED, lexicon.DONE))


def _is_a_report(clause: Clause, task: str) -> bool:
    """Of a deed, in whatever verb, where the rules know only the common ones."""
    if clause.is_trouble or len(clause.text) > _PASSAGE or "?" in clause.text:
        return False
    said = lexicon.CONDITION.sub(" ", clause.text)
    return any(
        not lexicon.NOT_YET_A_DEED.search(said[: found.start()])
        and not lexicon.NEGATION.search(said[: found.end()])
        and (_is_asked_for(found[0].split()[-1], task) or not _is_a_step(found[0]))
        for found in lexicon.REPORT.finditer(said)
    )


def _is_a_step(words: str) -> bool:
    return any(each.search(words) for each in (lexicon.PRELIMINARY, lexicon.GROUNDWORK))


def _is_asked_for(words: str, task: str) -> bool:
    """Whether they hold the verb that the task opens with."""
    verb = lexicon.normalised(task).removeprefix("please ").partition(" ")[0]
    return bool(lexicon.stems_in(verb) & lexicon.stems_in(words))


def _sentence(clause: Clause) -> str:
    return f"{clause.text[:_PASSAGE].strip(' ,-').capitalize()}."


def _passages(answer: str) -> list[str]:
    """Without Markdown's marks, and cut between sentences where it can be."""
    found = [""]
    for sentence in re.split(r"(?<=[.!?]) +|(?<=\n)", re.sub(r"[*`]+|^#+ ", "", answer, flags=re.MULTILINE)):
        for start in range(0, len(sentence), _PASSAGE):
            piece = " ".join(sentence[start : start + _PASSAGE].split())
            if len(found[-1]) + len(piece) > _PASSAGE:
                found.append("")
            found[-1] = f"{found[-1]} {piece}".strip()
    return found
