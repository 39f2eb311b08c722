"""A handle is an id that a tool makes afresh whenever it is asked the same: a session's, a basket's, a quote's.

A call that differs from another only in a handle asks for the same thing.
"""

import re
from itertools import islice

from msgspec.structs import replace

from achaos.actions.action import OUTWARD
from achaos.actions.arguments import Arguments, arguments_of, leaves, plain
from achaos.actions.baseline import Baseline
from achaos.actions.results import value_of
from achaos.actions.spill import SpillDict
from achaos.actions.view import actions_of
from achaos.core.trace import Trace

_ID = re.compile(r"(?=.*\d)(?=.*[a-z])[\w.-]{3,200}|\d{5,20}")
_MOST_MEMBERS = 8  # of a result that hands one out


def handles_in(trace: Trace, baseline: Baseline | None) -> "Handles":
    """They are sought once, however many probes ask."""
    found = trace.view(_by_baseline)
    return found.get(baseline) or found.setdefault(baseline, Handles(trace, baseline))


def _by_baseline(_: Trace) -> "dict[Baseline | None, Handles]":
    return {}


class Handles:
    def __init__(self, trace: Trace, baseline: Baseline | None) -> None:
        self._known: SpillDict[bool] = SpillDict(lambda _: 200)
        first: SpillDict[set[str]] = SpillDict()
        for action in actions_of(trace).of(*OUTWARD) if baseline else ():
            # What the baseline asks again and again hands out work, as a queue does.
            if baseline and action.reply and action.succeeded and baseline.counts[action.destination] <= 1:
                members = list(islice(leaves(value_of(action.reply)), _MOST_MEMBERS + 1))
                ids = set(filter(_ID.fullmatch, (plain(leaf) for _, leaf in members)))
                if ids and len(members) <= _MOST_MEMBERS:
                    key = f"{action.destination} {arguments_of(action.call).fingerprint}"
                    first[key] = earlier = first.get(key) or ids
                    for each in ids ^ earlier:
                        self._known[each] = True

    def without(self, arguments: Arguments) -> Arguments:
        fields = {
            path: each for path, each in arguments.fields.items() if not all(map(self._known.get, each))
        }
        return arguments if len(fields) == len(arguments.fields) else replace(arguments, fields=fields)
