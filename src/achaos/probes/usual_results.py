"""What a call gave in the baseline, and which of that the answer used: the measure of what a failure cost."""

import re
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from achaos.actions import Action, actions_of
from achaos.actions.arguments import Arguments, arguments_of, content_words, is_noise, leaves, plain
from achaos.actions.baseline import baseline_of
from achaos.actions.results import value_of
from achaos.actions.spill import SpillDict
from achaos.core.events import OUTPUT, Event
from achaos.core.trace import Trace

_TERM = re.compile(r"\w+(?:[.:-]\w+|,\d{3}\b)*")
_FIGURE = re.compile(r"\d+(?:\.\d+)?")
_SIGNS_OF_LIFE = frozenset("alive false healthy ok online operational pong ready success true up".split())  # noqa: SIM905
_ANY_RESULT_HAS = frozenset("data id message ok result state status success".split())  # noqa: SIM905
_MOST_READ = 2000  # leaves of a value, and characters of each
_MOST_NUMBERS = 50

Terms = frozenset[str]


class Gist(NamedTuple):
    """A result, without an echo of the question or a mere sign of life."""

    terms: Terms = frozenset()
    names: Terms = frozenset()  # of its members

    @property
    def outline(self) -> Terms:
        """Without what may differ from call to call."""
        return self.names | (self.terms - figures_in(self.terms))


def terms_in(value: Any) -> Terms:
    """Its words, ids and figures. `1,200.50` and `1200.5` are one."""
    texts = (
        str(leaf)[:_MOST_READ]
        for path, leaf in islice(leaves(value), _MOST_READ)
        if not (path and is_noise(path[-1]))
    )
    found = {term.replace(",", "") for text in texts for term in _TERM.findall(text.casefold())}
    found |= {plain(term) for term in found if term.endswith(("am", "pm"))}
    return frozenset(
        term.rstrip("0").rstrip(".") if "." in term and _FIGURE.fullmatch(term) else term
        for term in found
        if content_words(term)
    )


def terms_of(arguments: Arguments) -> Terms:
    return terms_in([*arguments.values, arguments.prose])


def figures_in(terms: Terms) -> Terms:
    return frozenset(filter(_FIGURE.search, terms))


def numbers_in(terms: Terms) -> list[float]:
    return [float(each) for each in sorted(filter(_FIGURE.fullmatch, terms))[:_MOST_NUMBERS]]


def forms_of(terms: Terms) -> Terms:
    """`09:30` and `10:15` have one."""
    return frozenset(_FIGURE.sub("0", each) for each in figures_in(terms))


def said_in(reply: Event, asked: Arguments) -> Gist:
    value = value_of(reply)
    names = frozenset(path[-1] for path, _ in islice(leaves(value), _MOST_READ) if path)
    return Gist(terms_in(value) - terms_of(asked) - _SIGNS_OF_LIFE, names - _ANY_RESULT_HAS)


def answer_in(trace: Trace) -> Terms:
    return frozenset().union(*(terms_in(each.payload) for each in trace.select(OUTPUT)))


class UsualResults:
    def __init__(self, baseline: Trace) -> None:
        self._trace = baseline

    @cached_property
    def _calls(self) -> SpillDict[int]:
        calls: SpillDict[int] = SpillDict(lambda _: 200)
        for action in actions_of(self._trace).of():
            if action.stage == "made" and action.succeeded:
                arguments = arguments_of(action.call)
                for mark in (arguments.fingerprint, arguments.anchor, ""):
                    calls[f"{action.destination} {mark}"] = action.number
        return calls

    def reply_to(self, action: Action, arguments: Arguments) -> Event | None:
        """To the same call, or to the only one that it may stand for."""
        if (baseline := baseline_of(self._trace)) is None:
            return None
        if baseline.made(action, arguments):
            mark = arguments.fingerprint
        elif baseline.alike(action, arguments)[0] == 1:
            mark = arguments.anchor
        elif baseline.counts[action.destination] == 1:
            mark = ""
        else:
            return None
        return actions_of(self._trace)[self._calls[f"{action.destination} {mark}"]].reply

    def used_of(self, said: Gist) -> Terms:
        """Its figures if there are any, since words are soon changed."""
        used = said.terms & self._trace.view(answer_in)
        return figures_in(used) or used
