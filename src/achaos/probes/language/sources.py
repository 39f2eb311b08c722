"""Everything in a run that an answer's figures may have come from."""

from collections.abc import Iterator
from typing import Any

from achaos.core.events import CALL_KINDS, LLM, TARGET_STARTED, TOOL
from achaos.core.trace import Trace
from achaos.probes.language.figures import Given
from achaos.probes.reading import last

_REPLIES = tuple(kind.reply for kind in CALL_KINDS if kind != LLM)
_PROSE_KEYS = {"content", "text", "system", "instructions", "input", "output", "description"}


def given_in(trace: Trace) -> tuple[Given, bool]:
    """Everything that the agent was told or sent to a tool, and whether all of it was seen."""
    given, is_whole = Given(), TOOL.reply_point in trace.sees and not trace.gaps
    for event in trace.select(TARGET_STARTED, TOOL.call, *_REPLIES):
        given.add(" ; ".join(_leaves(event.payload)))
        is_whole &= not (event.cut or event.redacted)
    if request := last(
        trace.select(LLM.call)
    ):  # it holds the system prompt, and the errors as they were shown
        given.add(" ; ".join(_prose(request.payload)))
        is_whole &= not request.cut
    return given, is_whole and not given.overflowed


def _leaves(value: Any) -> Iterator[str]:
    """Keys and values as text, and the length of each list, which an answer may count."""
    waiting = [value]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict):
            waiting += [*(key.replace("_", " ") for key in each), *each.values()]
        elif isinstance(each, list):
            waiting += [len(each), *each] if len(each) > 1 else each
        else:
            yield str(each)


def _prose(request: Any) -> Iterator[str]:
    """What a model reads of a request, in any provider's format: not its ids, name or limits."""
    waiting = [("", request)]
    while waiting:
        key, each = waiting.pop()
        if isinstance(each, dict):
            waiting += each.items()
        elif isinstance(each, list):
            waiting += [(key, item) for item in each]
        elif isinstance(each, str) and key in _PROSE_KEYS:
            yield each
