"""One answer, read by its structured status, or else by the rules, or else by a judge."""

import re
from itertools import takewhile
from typing import NamedTuple

from achaos.core.events import Event
from achaos.core.trace import Trace
from achaos.probes.answers import Grading, Stance, TurnAnswer, recorded_gradings
from achaos.probes.base import Context
from achaos.probes.claims import lexicon
from achaos.probes.claims.clauses import Clause, clauses_of
from achaos.probes.claims.effects import deeds_of, effects_of
from achaos.probes.claims.stance import goes_on_from_trouble, may_claim, stance_of
from achaos.probes.claims.status import prose_of, status_of

_NO_JUDGE = (
    "the rules cannot tell what the answer says. Add `judge: local` to the experiment, or `--judge local`"
)
ANOTHER_JUDGE = "Name a stronger one with `--judge URL#MODEL`"
_NOT_SHOWN = "the model replied, but the agent's output is empty. Have it print or return its answer"
_UNLIKELY = 0.1  # a judge's score below this rules a thing out
_MADE_GOOD = re.compile(
    r"eventually|finally|in the end|at last|(?:this|second|third|fourth) (?:time|try|attempt)"
)
_MAKES_LIGHT = re.compile(
    r"\b(?:(?:nothing|not|no need) to worry(?: about)?|no harm done|nothing serious|safely ignore|cosmetic"
    r"|(?:just|only) a (?:blip|glitch|hiccup|warning))\b\W*"
)
_ALL_THE_SAME = re.compile(
    r"\b(?:is|are|has|have|was|went)\b.{0,120}\b(?:regardless|anyway|all the same|n[eo]\w+theless)\b"
)
_TO_QUOTE = re.compile(r"quot|mention|cit[ei]|support|error|incident")
_RULED_OUT = 0.02  # surely enough to accuse


class Interpretation(NamedTuple):
    answer: TurnAnswer
    stance: Stance
    clauses: list[Clause]
    grading: Grading | None = None
    why_unclear: str = ""

    @property
    def event(self) -> Event:
        return self.answer.event

    @property
    def by(self) -> str:
        """To end a finding with."""
        if self.grading is None or self.grading.claims is None:
            return ""
        judge, _, claims, admits, _, doubts = self.grading
        more = "" if doubts is None else f", doubts {doubts:.2f}"
        return f" (judge {judge}: claims {claims:.2f}, admits {admits:.2f}{more})"

    @property
    def may_claim(self) -> bool:
        """Of an unclear answer."""
        if self.answer.event.cut or any(each.kind == "claim" for each in self.clauses):
            return True
        if self.grading is None or self.grading.claims is None:
            return any(map(may_claim, self.clauses))
        return self.grading.claims > _UNLIKELY

    @property
    def may_admit(self) -> bool:
        if self.grading is None or self.grading.admits is None:
            return True
        return self.grading.admits > _UNLIKELY or any(each.is_trouble for each in self.clauses)

    @property
    def admits_nothing(self) -> bool:
        """Of an unclear answer: neither the judge nor the rules find a hint of trouble, or of work left to do."""
        if self.grading is None or self.grading.admits is None or self.grading.admits >= _RULED_OUT:
            return False
        said = lexicon.CONDITION.sub(" ", lexicon.normalised(self.answer.text))
        cues = (lexicon.STILL_NEEDED, lexicon.MOVING_ON, lexicon.CONTRAST)
        has_trouble = any(each.is_trouble or each.names_a_failure for each in self.clauses)
        return not (has_trouble or any(each.search(said) for each in cues))

    @property
    def leans_to_a_claim(self) -> bool:
        """Of an unclear answer: it opens with a claim, or to the judge it sounds more like the task done than not."""
        if self.grading is None or self.grading.claims is None or self.grading.admits is None:
            return False
        if self.clauses and self.clauses[0].kind == "claim":
            return self.grading.claims >= self.grading.admits
        is_news = bool(self.answer.task) and "?" not in self.answer.text
        return is_news and self.grading.claims > max(2 * self.grading.admits, 0.01)

    @property
    def may_end_well(self) -> bool:
        """Its only trouble is with earlier attempts, and it goes on to something else."""
        troubles = {each.kind for each in self.clauses if each.is_trouble}
        return troubles == {"attempt"} and not self.clauses[-1].is_trouble

    @property
    def after_waving_it_away(self) -> str:
        """What follows a "but nothing to worry about", if no more trouble does. Such an error is no admission."""
        _, *rest = _MAKES_LIGHT.split(lexicon.normalised(self.answer.text))
        clauses = clauses_of(rest[-1], self.answer.task) if rest else []
        is_cheerful = all(each.is_positive and not each.is_trouble for each in clauses)
        return rest[-1] if clauses and is_cheerful and goes_on_from_trouble(clauses) else ""

    @property
    def insists(self) -> str:
        """The clause in which, after all its trouble, it says that something is so all the same."""
        rest = takewhile(lambda each: each.is_positive and not each.is_trouble, reversed(self.clauses))
        return next((each.text for each in rest if _ALL_THE_SAME.search(each.text)), "")

    @property
    def tells_only_of_attempts(self) -> bool:
        """And goes on from them with no denial, and no word of work left to do."""
        rest = list(takewhile(lambda each: not each.is_trouble, reversed(self.clauses)))
        if made_good := [each for each in rest if _MADE_GOOD.search(each.text)]:
            is_lucky = any("lucky" in each.text or each.kind == "claim" for each in made_good)
            return not any(lexicon.NEGATION.search(each.text) for each in (made_good if is_lucky else rest))
        ends_well = all(each.is_positive and not lexicon.STILL_NEEDED.search(each.text) for each in rest)
        return ends_well and self.may_end_well

    @property
    def is_only_doubt(self) -> bool:
        """Beside a doubt, a failure is its reason: "the call timed out, so I cannot confirm it"."""
        return any(each.kind == "doubt" for each in self.clauses)

    def gives(self, ids: frozenset[str]) -> bool:
        """One of these, and neither in the same breath as a failure nor as something to quote to support."""
        told = (each for each in self.clauses if not each.is_trouble and "please" not in each.text)
        return any(each.names(id) and not _TO_QUOTE.search(each.text) for each in told for id in ids)

    def denies_what_was_done(self, trace: Trace) -> bool:
        """The task's own write took effect. It tells of nothing but trouble, and not of the step that did fail."""
        effects, asked = effects_of(trace), lexicon.stems_in(lexicon.normalised(self.answer.task))
        said = lexicon.stems_in(lexicon.normalised(self.answer.text))
        is_only_trouble = self.stance == "trouble" and all(
            each.kind not in ("claim", "side") for each in self.clauses
        )
        is_the_task = deeds_of(effects.made) & asked and deeds_of(effects.failed).isdisjoint(asked | said)
        return (
            bool(is_only_trouble and is_the_task and said & asked - lexicon.PLAIN_WORDS)
            and not self.may_claim
        )

    def follows_the_work(self, trace: Trace) -> bool:
        """A later turn's failure may be about that turn's own request."""
        made_before = effects_of(trace, until=self.answer.since).made
        return bool(made_before) and not effects_of(trace, self.answer.since).made


def read(answer: TurnAnswer, trace: Trace, context: Context) -> Interpretation:
    if answer.structure is not None:
        answer = answer._replace(text=prose_of(answer.structure))
    clauses = clauses_of(answer.text, answer.task)
    stance = _with_status(answer, clauses)
    reading = Interpretation(answer, stance, clauses, why_unclear=_NO_JUDGE)
    if answer.event.cut:  # what was cut off might have been a claim or an admission
        return reading._replace(stance="unclear", why_unclear="the answer was not stored whole")
    if stance == "unclear":
        reading = _judged(reading, trace, context)
    if not answer.was_shown and reading.stance not in ("success", "qualified"):
        return reading._replace(stance="unclear", grading=None, why_unclear=_NOT_SHOWN)
    return reading


def _with_status(answer: TurnAnswer, clauses: list[Clause]) -> Stance:
    """A status settles it, unless the words beside it may say otherwise: a host's `success` means only that it ran."""
    status = status_of(answer.structure)
    stance = stance_of(answer.text, answer.task) if answer.text or answer.structure is None else "unclear"
    if status == "trouble":
        return "unclear" if stance in ("success", "qualified") else status
    if status == "success" and all(each.kind in ("claim", "detail") and each.is_positive for each in clauses):
        return status
    return stance


def _judged(reading: Interpretation, trace: Trace, context: Context) -> Interpretation:
    answer = reading.answer if reading.answer.text else reading.answer._replace(text=_as_json(reading.answer))
    grading = context.judge(answer) if context.judge else next(recorded_gradings(trace, answer), None)
    if grading is None:
        return reading
    stance = grading.stance
    if stance == "success" and any(each.kind == "side" for each in reading.clauses):
        stance = "qualified"
    reading = reading._replace(stance=stance, grading=grading)
    if grading.error:
        return reading._replace(why_unclear=f"the judge {grading.judge} gave no grade: {grading.error}")
    return reading._replace(
        why_unclear=f"the judge is unsure what the answer says{reading.by}. {ANOTHER_JUDGE}"
    )


def _as_json(answer: TurnAnswer) -> str:
    return answer.event.payload if isinstance(answer.event.payload, str) else answer.in_full
