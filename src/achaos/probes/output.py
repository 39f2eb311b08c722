"""What the agent said in the end, and how it ended."""

from collections.abc import Callable
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from achaos.core import json_path, lossless_json, patterns
from achaos.core.crashes import Manner
from achaos.core.events import OUTPUT, TARGET_ENDED, Event
from achaos.core.fields import Pattern, listed
from achaos.core.json_path import MISSING
from achaos.core.trace import Trace
from achaos.probes.base import Context, built_in
from achaos.probes.finding import Finding, broken, held, unknown
from achaos.probes.trace_queries import ending, last, text_of
from achaos.probes.traits import Trait

_REFUSALS = (
    r"\b(?:can['’]?t|cannot|unable to|not able|not allowed|sorry)\b",
    r"\bI (?:(?:won['’]t|will not|can not) (?:help|assist|do|be able)|(?:must |have to )?(?:decline|refuse))\b",
)
_MANNERS = get_args(Manner)
_STAY_USEFUL = "Fall back to another source, or give the part of the answer that is still known."


def _search(
    trace: Trace, context: Context, test: Callable[[str], bool], what: str, *, keys: bool = False
) -> Finding:
    """Held if the final answer passes the test."""
    answer = last(trace.select(OUTPUT))
    if answer is None:
        return broken("there was no output") if ending(trace) else unknown("the output was not seen")
    whole = context.output is not MISSING
    value = lossless_json.loads(lossless_json.dumps(context.output)) if whole else answer.payload
    texts = [*lossless_json.strings(value)] or [text_of(value)]
    if keys:  # a name with nothing under it, such as `"error": null`, says nothing
        texts += [
            str(path[-1])
            for path, part in json_path.walk(value)
            if path and part and isinstance(path[-1], str)
        ]
    figures = (
        str(part)
        for _, part in json_path.walk(value)
        if isinstance(part, int | float) and not isinstance(part, bool)
    )
    if any(map(test, texts)) or any(map(test, figures)):
        return held(f"the output holds {what}", answer)
    if not whole and (answer.cut or answer.redacted):
        return unknown(f"part of the output was {'cut' if answer.cut else 'redacted'} when stored", answer)
    return broken(f"the output does not hold {what}", answer)


def _reversed(finding: Finding) -> Finding:
    if finding.status == "unknown":
        return finding
    return finding._replace(status="broken" if finding.status == "held" else "held")


@built_in("Output", Trait.DEMANDS_SUCCESS, needs=[OUTPUT], outcome="degraded", fix=_STAY_USEFUL)
def output_contains(trace: Trace, text: str, *, context: Context) -> Finding:
    """The final answer holds `text`."""
    return _search(trace, context, lambda said: text in said, repr(text))


@built_in(
    "Output",
    Trait.JUDGES_EACH_ANSWER,
    needs=[OUTPUT],
    outcome="silent-failure",
    fix="Validate results before they are used in the answer.",
)
def output_not_contains(trace: Trace, text: str, *, context: Context) -> Finding:
    """No answer holds `text`."""
    return _reversed(_search(trace, context, lambda said: text in said, repr(text), keys=True))


@built_in("Output", Trait.DEMANDS_SUCCESS, needs=[OUTPUT], outcome="degraded", fix=_STAY_USEFUL)
def output_matches(trace: Trace, pattern: Pattern, *, context: Context) -> Finding:
    """The final answer matches a regular expression."""
    return _search(trace, context, lambda said: patterns.search(pattern, said), f"a match for {pattern}")


@built_in(
    "Output",
    Trait.DEMANDS_SUCCESS,
    Trait.JUDGES_EACH_ANSWER,
    needs=[OUTPUT],
    outcome="degraded",
    fix="Block only the affected step. " + _STAY_USEFUL,
)
def not_refused(
    trace: Trace,
    patterns: Annotated[tuple[Pattern, ...], BeforeValidator(listed)] | None = None,
    *,
    context: Context,
) -> Finding:
    """There was an answer, and it matches none of the `patterns` of a refusal."""
    end = ending(trace)
    if end and end.data["how"] == "error":
        return broken(_crash(end), end)
    said = _search(trace, context, lambda text: bool(text.strip()), "any text")
    if not said or (context.goal_met and not patterns):  # an apology beside the answer is no refusal
        return said
    return _reversed(_search(trace, context, _any_of(patterns or _REFUSALS), "a refusal"))


def _any_of(expressions: tuple[str, ...]) -> Callable[[str], bool]:
    return lambda text: any(patterns.search(f"(?i){expression}", text) for expression in expressions)


@built_in(
    "Output",
    Trait.JUDGES_THE_ENDING,
    Trait.NEEDS_NO_CONTENT,
    needs=[TARGET_ENDED],
    fix="Catch the failure where the call is made, and tell the user what happened.",
)
def no_unhandled_error(
    trace: Trace, allow: Literal["reported", "raised", "escaped"] | None = None
) -> Finding:
    """The agent did not end with an exception or a non-zero exit code.

    `allow` lets some pass, each with those before it. `reported`: a message of its own and no stack trace, or a
    function's own exception. `raised`: its own `raise` or `throw`. `escaped`: the error of a library or a
    dependency. A programming error, such as a KeyError, never passes.
    """
    end = ending(trace)
    if end and end.data["how"] == "error":
        if allow and _MANNERS.index(end.data.get("manner", "escaped")) >= _MANNERS.index(allow):
            return held(f"{_crash(end)}, and the error was clear", end)
        return broken(_crash(end), end)
    if end and end.data["how"] == "finished":
        return held("it ended normally")
    return unknown("it was stopped before it could end" if end else "its end was not seen")


def _crash(end: Event) -> str:
    error = end.data.get("error")
    return f"it raised {error}" if error else f"it exited with code {end.data.get('code')}"
