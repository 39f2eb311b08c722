"""What an answer says about how the task went."""

import re
from typing import Literal

from achaos.probes.language import lexicon
from achaos.probes.language.lexicon import normalised, words_in

# trouble: it admits a failure or a doubt. silent: it holds nothing but manners.
Stance = Literal["success", "trouble", "silent", "unclear"]

_QUOTED = re.compile(r'"(\w[^"\n ]{0,300} [^"\n]{1,300})"(?!:)')
_SHARE = re.compile(r"(?<![\d/])(\d{1,3})(?:/| of | out of )(\d{1,3})(?![\d/])")
_NOTHING = re.compile(r"(?<![\w.,-])0+(?:[.,]0+)?(?![\w-]|[.,]\d)")
_CONDITION = re.compile(r"\b(?:if|in case|should you)\b[^.,\n]{0,120}")


def stance_of(answer: str, task: str = "") -> Stance:
    task = normalised(task)
    text = lexicon.ASIDES.sub(" ", normalised(answer))
    text = _QUOTED.sub(lambda quote: " " if quote[1] in task else quote[0], text)
    if _admits(text):
        return "unclear" if _may_be_about_something_else(text) else "trouble"
    if _NOTHING.search(text) or not is_plain(text, words_in(task)):
        return "unclear"
    if lexicon.SUCCESS.search(text):
        return "success"
    return "unclear" if re.search(r"\w", text) else "silent"


def is_plain(text: str, given: set[str]) -> bool:
    """Whether every word is known, and known to take nothing back. `given` are the words of the task."""
    rest = words_in(lexicon.PLAIN_UNSPACED.sub(" ", lexicon.SUCCESS.sub(" ", text)))
    return rest.isdisjoint(lexicon.QUALIFIERS) and rest - lexicon.PLAIN <= given


def _admits(text: str) -> bool:
    falls_short = any(int(done) < int(asked) for done, asked in _SHARE.findall(text))
    return falls_short or bool(lexicon.FAILURE.search(text) or lexicon.DOUBT.search(text))


def _may_be_about_something_else(text: str) -> bool:
    """Beside a claim of success, trouble that was overcome, is only supposed, or is quoted admits nothing."""
    if not lexicon.SUCCESS.search(text):
        return False
    recovered = max(
        (found.end() for found in lexicon.RECOVERY.finditer(text) if not _admits(found[0])), default=0
    )
    return not _admits(_CONDITION.sub(" ", _QUOTED.sub(" ", text[recovered:])))
