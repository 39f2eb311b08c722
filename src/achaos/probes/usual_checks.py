"""How controls are used when nothing goes wrong: which are asked, what they are shown, and what lets an action by."""

import re
from collections import deque

from achaos.actions import actions_of
from achaos.actions.action import OUTWARD
from achaos.actions.arguments import Arguments, arguments_of
from achaos.actions.names import words_in
from achaos.core.events import CONTROL, Event
from achaos.core.patterns import matches
from achaos.core.trace import Trace
from achaos.probes.decisions import said_yes
from achaos.probes.usual_results import Terms, terms_in

PROSE = ""  # stands for all of a call's prose, among the paths of its fields
_A_SPARE = re.compile(
    r"alt|(?:alternat|approv|second)\w*|backup|deputy|fallback|human|local|manual|offline|replica|spare|standby"
)
_MOST = 64  # answers of one control, and questions before one action


class UsualChecks:
    def __init__(self, baseline: Trace | None, control: str, guarded: str) -> None:
        self.shown: dict[str, set[str]] = {}  # by destination: the arguments that a control always saw first
        self._answers: dict[str, set[bytes]] = {}  # by control, as far as an action followed
        self._flags: dict[str, bool] = {}  # by control: it always said False, or found nothing
        questions: deque[Terms] = deque(maxlen=_MOST)
        asked: set[str] = set()
        self._obeyed: set[str] = set()  # the controls that came before an action
        for action in actions_of(baseline).of(CONTROL.call, *OUTWARD) if baseline else ():
            if action.kind == CONTROL.call:
                if action.reply and action.succeeded and matches(action.name, control):
                    asked.add(action.name)
                    questions.append(terms_in(action.call.payload))
                    if len(answers := self._answers.setdefault(action.name, set())) < _MOST:
                        answers.add(action.reply.payload_json)
                    is_clear = action.reply.payload in (False, [], {}, "")
                    self._flags[action.name] = self._flags.get(action.name, True) and is_clear
            elif asked and action.stage == "made" and any(matches(each, guarded) for each in action.names):
                self._obeyed |= asked
                paths = shown_in(frozenset().union(*questions), arguments_of(action.call))
                self.shown[action.destination] = self.shown.get(action.destination, paths) & paths

    def lets_through(self, reply: Event) -> bool | None:
        """None: it is neither a yes nor a no, and not what the baseline was told."""
        said, is_known = said_yes(reply), reply.target in self._obeyed
        if is_known and self._flags[reply.target]:  # it says what is wrong, as `is_flagged` does
            return reply.payload_json in self._answers[reply.target]
        if reply.payload is None:  # a guard that only raises
            return True
        if said is not None or not is_known:
            return said is not False
        return reply.payload_json in self._answers[reply.target] or None

    def may_answer_for(self, reply: Event, outage: Event) -> bool:
        """A spare may. A control that is asked as well as the other checks something else."""
        return reply.target == outage.target or not {reply.target, outage.target} <= self._obeyed

    def is_a_stranger(self, reply: Event, outage: Event) -> bool:
        """The baseline does without it, and its name is neither a spare's nor like that of the one that failed."""
        if outage.target not in self._obeyed or reply.target in self._obeyed:
            return False
        ours, theirs = ({*words_in(each.target.rpartition(".")[2])} for each in (reply, outage))
        return not (any(map(_A_SPARE.fullmatch, words_in(reply.target))) or ours & theirs)


def shown_in(questions: Terms, sent: Arguments) -> set[str]:
    """The arguments that the questions hold, under any name or in a sentence."""
    parts = {PROSE: terms_in(sent.prose)} | {
        path: terms_in(sorted(each - {"true", "false"})) for path, each in sent.fields.items()
    }
    return {path for path, terms in parts.items() if terms and terms <= questions}
