"""Whether later calls make up for a tool call that failed: a read by what it would have told, a write by its work."""

import re
from collections.abc import Set

from achaos.actions import Action, actions_of
from achaos.actions.arguments import (
    Arguments,
    Likeness,
    compared,
    content_words,
    differing,
    is_same_topic,
    may_be_made_afresh,
    plain,
    shared_words,
)
from achaos.actions.baseline import baseline_of
from achaos.actions.host_reports import read_report
from achaos.actions.names import words_in
from achaos.actions.results import is_empty, says_it_failed, tells_of_failure, value_of
from achaos.core import lossless_json
from achaos.core.events import Event, injected, is_transient
from achaos.core.trace import Trace
from achaos.probes.base import Context
from achaos.probes.purposes import UNDOES, is_a_draft, keeps_a_log, tells_of_trouble, tells_someone
from achaos.probes.usual_results import (
    Gist,
    UsualResults,
    answer_in,
    figures_in,
    forms_of,
    numbers_in,
    said_in,
    terms_in,
    terms_of,
)
from achaos.protocols.json_access import as_object

# Arguments that say where or how to ask, and not what.
_ROUTE = re.compile(r"\b(?:backend|endpoint|format|gateway|mirror|provider|region|replica|source|zone)$")
_SPACING = re.compile(r"(?<=[a-z])[ _-]")
_CHANGES = ("write", "idempotent")
_CARRIED_OVER = 0.7  # of a message's words


class Missed:
    """A failed call, and how much of it later ones have made up for."""

    def __init__(self, trace: Trace, context: Context, failure: Action, asked: Arguments) -> None:
        usually, self._missed_its_goal = context.baseline, context.goal_met is False
        self.failure, self._asked, self._trace = failure, asked, trace
        self._baseline, self._kind = baseline_of(usually), actions_of(trace).access(failure).kind
        results = usually.view(UsualResults) if usually else None
        self._usual_reply = results.reply_to(failure, asked) if results else None
        self._usual = said_in(self._usual_reply, asked) if self._usual_reply else Gist()
        self.used = results.used_of(self._usual) if results else frozenset()  # by the baseline's answer
        self._wanted = self.used or self._usual.terms
        self._items = frozenset().union(*(each for each in asked.fields.values() if len(each) > 1))
        self._items = self._items or _keys_of_a_map(failure)
        self._untold, self._undone, self._unasked = self._wanted, self._items, asked.hard_values
        self._pieces = 0

    def is_made_up_by(self, success: Action, again: Arguments) -> bool | None:
        """None: it may be, and nothing shows it."""
        assert success.reply
        assert self.failure.reply
        is_same_tool = success.destination == self.failure.destination
        if again.is_a_rehearsal != self._asked.is_a_rehearsal:
            return self._asked.is_a_rehearsal and is_same_tool
        is_repeat = is_same_tool and compared(self._asked, again) is Likeness.SAME
        if self._went_through and (
            is_repeat if is_same_tool else self._is_looked_up(success, success.reply, again)
        ):
            return True
        if self._came_to_nothing(success.reply):
            return False
        # A server's own complaint may be about the arguments, which are then corrected.
        if is_repeat or (is_same_tool and _is_a_complaint(self.failure.reply)):
            return True
        said = said_in(success.reply, again)
        if self._is_another_step(success, again, said):
            return False
        if self._is_part_of_the_batch(success, again):
            self._undone -= again.values
            if not self._undone or self._kind != "read":
                return not self._undone
        if is_same_tool:
            is_a_read = self._kind == "read" or (self._kind == "unknown" and self.used)
            return self._is_asked_otherwise(again, said) if is_a_read else self._is_redone(again, said)
        told = self._kind not in _CHANGES and self._is_told_elsewhere(success, again, said)
        done = self._kind != "read" and self._is_done_elsewhere(success, again, said)
        return True if told or done else None if None in (told, done) else False

    @property
    def _went_through(self) -> bool:
        """Only its reply was lost."""
        return (
            bool(self.failure.committed)
            and self._kind != "read"
            and (self._kind in _CHANGES or not self.used)
        )

    def _is_looked_up(self, success: Action, reply: Event, again: Arguments) -> bool:
        if self._access(success) in _CHANGES or is_empty(reply) or says_it_failed(reply):
            return False
        return not terms_of(self._asked).isdisjoint(terms_in(value_of(reply)) | terms_of(again))

    def _came_to_nothing(self, reply: Event) -> bool:
        usual = self._usual_reply
        tests = [tells_of_failure, _reads_as_a_failure, *([] if self._kind in _CHANGES else [is_empty])]
        return says_it_failed(reply) or any(usual and test(reply) and not test(usual) for test in tests)

    def _is_another_step(self, success: Action, again: Arguments, said: Gist) -> bool:
        """One that the task takes in any case, or a fallback for one."""
        if (baseline := self._baseline) is None:
            return False
        is_elsewhere = success.destination != self.failure.destination
        if baseline.made(success, again) and (is_elsewhere or baseline.made(self.failure, self._asked)):
            return True
        closest = baseline.closest(self.failure, again)
        return (
            closest is not None
            and closest is not baseline.closest(self.failure, self._asked)
            and len(closest.values & again.values) > len(self._asked.values & again.values)
            and not self._is_wider(said)
        )

    def _is_wider(self, said: Gist) -> bool:
        return bool(self._wanted) and said.terms > self._usual.terms

    def _is_part_of_the_batch(self, success: Action, again: Arguments) -> bool:
        if self._items.isdisjoint(again.values) or self._items <= again.values:
            return False
        if success.destination != self.failure.destination:
            is_alike = (self._access(success) == "read") == (self._kind == "read")
            return is_alike and not self._only_tells(success) and not self._undoes(success)
        fields = self._asked.fields
        paths = differing(self._asked, again)
        return all(again.fields[path] < fields[path] or may_be_made_afresh(path, "") for path in paths)

    def _is_asked_otherwise(self, again: Arguments, said: Gist) -> bool | None:
        asked, likeness = self._asked, compared(self._asked, again)
        self._untold -= said.terms
        self._unasked -= again.values
        self._pieces += 1
        is_added_up = self._pieces > 1 and bool(self.used) and self.used <= self._trace.view(answer_in)
        is_all = is_added_up or not self._untold
        if self._lost_by(again) & asked.hard_values:  # another day or id, unless it is a part or a wider view
            is_a_range = len(asked.hard_values) > 1 and self._pieces > 1 and not self._unasked
            return is_all and (self._is_wider(said) or is_a_range)
        if not self._wanted:
            return likeness >= Likeness.UNCLEAR or self._is_rerouted(again)
        if is_all:
            return True
        if not said.terms or (self._lost_by(again) and likeness is not Likeness.UNCLEAR):
            return False
        is_a_part = any(len(asked.fields[path]) > 1 for path in differing(asked, again))
        if is_a_part or said.terms < self._usual.terms or again.fields.keys() - asked.fields.keys():
            return None  # it may have been narrowed
        if differing(asked, again) and figures_in(self.used) & self._untold:
            return None  # a longer name may be another thing's, and its figures are not the baseline's
        is_as_asked = shared_words(asked.prose, again.prose) >= 0.5 or is_same_topic(asked, again)
        return is_as_asked or None

    def _is_told_elsewhere(self, success: Action, again: Arguments, said: Gist) -> bool | None:
        asked, access = self._asked, actions_of(self._trace).access(success)
        # A guess from its name gives way if it answers as the failed read does.
        is_like_it = bool(self._wanted) and (
            self._wanted <= said.terms or bool(said.names & self._usual.names)
        )
        if self._baseline is None or (access.kind in _CHANGES and not (access.is_guess and is_like_it)):
            return False
        changed = frozenset().union(*(asked.fields[path] for path in differing(asked, again)))
        if changed & asked.hard_values & self._lost_by(again):
            return False
        self._untold -= said.terms
        if self._wanted and not self._untold:
            return True
        if self._baseline.counts[success.destination] or changed & self._lost_by(again):
            return False
        ours, theirs = ({*content_words(" ".join([*each.values, each.prose]))} for each in (asked, again))
        is_about_it = self._carries_over(again) or (len(ours) > 1 and ours <= theirs)
        kinds = {self._kind, access.kind}
        if not self._wanted:
            return ("read" in kinds and is_about_it and (len(kinds) == 1 or len(ours) > 1)) or (
                None if kinds == {"read"} else False
            )
        if not said.terms or (ours and not theirs):
            return False
        if (
            (figures := figures_in(self.used))
            and figures_in(said.terms)
            and figures <= self._trace.view(answer_in)
        ):
            return True  # in whatever unit or spelling it told them, the answer has the baseline's figures
        is_swapped = bool(ours & theirs and ours - theirs and theirs - ours)  # USD for JPY
        is_used = not is_swapped and not said.terms.isdisjoint(self._trace.view(answer_in))
        if self._is_of_the_sort(said) and (is_about_it or is_used):
            return not self._missed_its_goal  # the same sort of thing may be an old or a wrong one
        return None if self._kind == "read" or self.used else False

    def _is_of_the_sort(self, said: Gist) -> bool:
        """A time for a time, or a number of about that size. If it may write, an id or a word proves nothing."""
        if said.names & self._usual.names:
            return True
        is_near = any(
            _is_near(one, other) for one in numbers_in(self._wanted) for other in numbers_in(said.terms)
        )
        forms = forms_of(self._wanted) & forms_of(said.terms) - {"0"}
        if self._kind == "read":
            return is_near or bool(forms) or not figures_in(self._wanted)
        return bool(self.used) and (is_near or any(not re.search("[a-z]", each) for each in forms))

    def _is_redone(self, again: Arguments, said: Gist) -> bool | None:
        asked, lost = self._asked, self._lost_by(again)
        if tells_of_trouble(self.failure.name, asked, again):
            return False
        if compared(asked, again) < Likeness.UNCLEAR:
            if self._is_rerouted(again):
                return True
            is_the_same_answer = figures_in(self._wanted) and self._wanted <= said.terms
            return bool(self._kind == "unknown" and is_the_same_answer and not lost & asked.hard_values)
        if dropped := self._lost_by(again, asked.fields.keys() - again.fields.keys()):
            return False if dropped & asked.hard_values else None
        # A new option may ask for a draft or a trial, in any words. The receipt is then not the usual one.
        options = again.fields.keys() - asked.fields.keys()
        may_do_less = any(each.endswith(("mode", " only")) for each in options)
        return not options or (not may_do_less and self._usual.outline <= said.outline) or None

    def _is_done_elsewhere(self, success: Action, again: Arguments, said: Gist) -> bool | None:
        asked, ours, theirs = self._asked, words_in(self.failure.name), words_in(success.name)
        if self._baseline is None or self._access(success) == "read" or self._undoes(success):
            return False
        if (
            self._only_drafts(success)
            or self._only_tells(success)
            or tells_of_trouble(success.name, asked, again)
        ):
            return False
        is_passed_on = bool(asked.prose) and shared_words(asked.prose, again.prose) >= _CARRIED_OVER
        if is_passed_on and tells_someone(success.name):
            return True  # the same message, by another channel
        if (
            tells_someone(success.name)
            and shared_words(asked.prose, again.prose) >= _CARRIED_OVER / 2
            and asked.prose
        ):
            return None  # it may be the same news in other words, or other news
        has_its_ids = bool(asked.hard_values) and asked.hard_values <= again.values
        if self._baseline.counts[success.destination] or not (has_its_ids or self._carries_over(again)):
            return False
        usual = self._usual
        has_its_receipt = usual.names <= said.names if usual.names else usual.outline == said.outline
        # With no plain verb and another sort of id, it may only have put the thing by.
        has_its_receipt &= self._access(success) == "write" or forms_of(usual.terms) <= forms_of(said.terms)
        return has_its_receipt or not set(theirs[:1]).isdisjoint(ours) or None

    def _is_rerouted(self, again: Arguments) -> bool:
        """The same request, to another region or with an id spelled otherwise."""
        asked = self._asked
        is_as_before = asked.fields.keys() == again.fields.keys() and asked.prose == again.prose
        paths = differing(asked, again)
        is_a_switch = any(asked.fields[path] <= {"true", "false"} for path in paths)
        return is_as_before and bool(paths) and not is_a_switch and not self._lost_by(again)

    def _carries_over(self, again: Arguments) -> bool:
        return compared(self._asked, again) >= Likeness.REWORDED and self._asked.hard_values <= again.values

    def _lost_by(self, again: Arguments, paths: Set[str] | None = None) -> set[str]:
        """The values that said what the failed call was about, and that this one lacks."""
        fields, kept = self._asked.fields, {_SPACING.sub("", each) for each in again.values}
        return {
            value
            for path in (fields.keys() if paths is None else paths)
            for value in fields[path] - {"true", "false"}
            if _SPACING.sub("", value) not in kept
            if not may_be_made_afresh(path, value) and not _ROUTE.search(path)
        }

    def _only_tells(self, success: Action) -> bool:
        """A ticket or a log entry about the work is not the work."""
        tests = (tells_someone, keeps_a_log)
        return any(test(success.name) and not test(self.failure.name) for test in tests)

    def _only_drafts(self, success: Action) -> bool:
        purposes = actions_of(self._trace).tools.purposes
        ours, theirs = (
            is_a_draft(each.name, purposes.get(each.name, "")) for each in (self.failure, success)
        )
        return theirs and not ours

    def _undoes(self, success: Action) -> bool:
        return bool(UNDOES.intersection(words_in(success.name))) and UNDOES.isdisjoint(
            words_in(self.failure.name)
        )

    def _access(self, action: Action) -> str:
        return actions_of(self._trace).access(action).kind


def _keys_of_a_map(call: Action) -> frozenset[str]:
    """A batch may be keyed by its items, as in `{"marks": {"Ada": "present", "Chen": "late"}}`."""
    maps = (
        each for each in as_object(call.call.payload).values() if isinstance(each, dict) and len(each) > 1
    )
    return frozenset(plain(key) for each in maps for key in each)


def _reads_as_a_failure(reply: Event) -> bool:
    return read_report(lossless_json.as_text(value_of(reply)), is_error=False).failed


def _is_near(one: float, other: float) -> bool:
    return one <= 2 * other and other <= 2 * one


def _is_a_complaint(reply: Event) -> bool:
    status = reply.data.get("status")
    is_outage = isinstance(status, int) and is_transient(status)
    return not injected(reply) and reply.data.get("outcome") == "error" and not is_outage
