"""The baseline as evidence: what the agent does when nothing goes wrong is what the task asks for."""

from collections import Counter
from typing import Literal

from achaos.actions.action import Action
from achaos.actions.arguments import Arguments, arguments_of, shared_words
from achaos.actions.spill import SpillDict
from achaos.actions.view import actions_of
from achaos.core.trace import Trace
from achaos.core.turns import turns_of
from achaos.protocols.json_access import as_object

# planned: the baseline made such a call, and it is still to be made. surplus: it made such calls, but fewer.
# unplanned: it made none with these ids, amounts and addresses.
Place = Literal["planned", "surplus", "unplanned"]

_MOST_WORDINGS = 16
_MOST_PARAMETERS = 200
_MARGIN = 0.2  # by which a wording must fit a call that was made better than one that is still to be


class Baseline:
    """Its successful calls."""

    def __init__(self, trace: Trace) -> None:
        self.counts: Counter[str] = Counter()  # by destination
        self.names: dict[str, str] = {}  # by destination
        self.writes: set[str] = set()  # the destinations that change something
        self._by_turn: Counter[tuple[str, int]] = Counter()
        self._last_turn = len(turns_of(trace))
        self.parameters: dict[str, set[str]] = {}  # by destination
        self._first: dict[str, list[Arguments]] = {}  # by destination
        self.first_results: dict[str, Action] = {}  # by destination
        self._exact: SpillDict[bool] = SpillDict(lambda _: 200)
        self._alike: SpillDict[tuple[int, tuple[str, ...]]] = (
            SpillDict()
        )  # how many, and how some were worded
        for action in actions_of(trace).of():
            if action.stage == "made" and not action.failed:
                arguments = arguments_of(action.call)
                self.counts[action.destination] += 1
                self.names[action.destination] = action.name
                self.first_results.setdefault(action.destination, action)
                if actions_of(trace).access(action).kind in ("write", "idempotent"):
                    self.writes.add(action.destination)
                if len(known := self.parameters.setdefault(action.destination, set())) < _MOST_PARAMETERS:
                    known.update(as_object(action.call.payload))
                if len(first := self._first.setdefault(action.destination, [])) < _MOST_WORDINGS:
                    first.append(arguments)
                self._exact[f"{action.destination} {arguments.fingerprint}"] = True
                count, wordings = self.alike(action, arguments)
                wordings = (*wordings, arguments.prose)[:_MOST_WORDINGS]
                self._alike[f"{action.destination} {arguments.anchor}"] = count + 1, wordings
                self._by_turn[action.destination, action.turn] += 1
                for turn in range(action.turn, self._last_turn):
                    self._alike[f"{turn} {action.destination} {arguments.anchor}"] = count + 1, wordings

    def usual(self, action: Action, first_turn: int = 1) -> int:
        """How many calls it had made to that tool by the end of this one's turn."""
        return sum(self._by_turn[action.destination, turn] for turn in range(first_turn, action.turn + 1))

    def due(self, action: Action, arguments: Arguments) -> tuple[int, tuple[str, ...]]:
        """As `alike`, by the end of this one's turn: a later turn's call excuses nothing yet."""
        if action.turn >= self._last_turn:
            return self.alike(action, arguments)
        return self._alike.get(f"{action.turn} {action.destination} {arguments.anchor}") or (0, ())

    def made(self, action: Action, arguments: Arguments) -> bool:
        """With these very arguments."""
        return bool(self._exact.get(f"{action.destination} {arguments.fingerprint}"))

    def closest(self, action: Action, arguments: Arguments) -> Arguments | None:
        """Of its first calls to that tool, the one that shares most values with this one."""
        first = self._first.get(action.destination, ())
        return max(first, key=lambda each: len(each.values & arguments.values), default=None)

    def alike(self, action: Action, arguments: Arguments) -> tuple[int, tuple[str, ...]]:
        """The number of its calls that differ from this one at most in their prose, and the prose of the first."""
        return self._alike.get(f"{action.destination} {arguments.anchor}") or (0, ())


class Checklist:
    """Ticks off the baseline's calls as another run makes them."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._ticked: SpillDict[tuple[int, frozenset[int]]] = SpillDict()

    def place(self, action: Action, arguments: Arguments, *, tick: bool = True) -> Place:
        planned, wordings = self._baseline.due(action, arguments)
        if not planned:
            return "unplanned"
        key = f"{action.destination} {arguments.anchor}"
        count, ticked = self._ticked.get(key) or (0, frozenset())
        if count >= planned:
            return "surplus"
        if planned == len(wordings):
            fits = [shared_words(arguments.prose, wording) for wording in wordings]
            best = max((each for each in range(planned) if each not in ticked), key=fits.__getitem__)
            if fits[best] < max(fits) - _MARGIN:
                return "surplus"
            ticked |= {best}
        if tick:
            self._ticked[key] = count + 1, ticked
        return "planned"


def baseline_of(trace: Trace | None) -> Baseline | None:
    """None if there is none, or if some of its calls may be missing."""
    return None if trace is None or trace.gaps_in(["tool.call"]) else trace.view(Baseline)
