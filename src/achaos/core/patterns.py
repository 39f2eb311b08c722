"""Users' globs and regular expressions. The expressions run under a time limit."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from achaos.core.limits import number_limit

if TYPE_CHECKING:
    import regex

# Compiling writes a repeated part out as often as it must occur, and has no time limit.
_MOST_PARTS = 100_000
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{(\d++),?\d*+\}|.", re.DOTALL)


def matches(name: str, glob: str) -> bool:
    return glob in ("*", name) or fnmatchcase(name, glob)


def time_limit() -> float:
    return number_limit("ACHAOS_PATTERN_SECONDS", 1.0)


@lru_cache(maxsize=256)
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    time_limit()  # a bad value is refused now, not in mid-traffic
    if _is_too_large(pattern):
        raise ValueError(f"{pattern[:80]!r} has over {_MOST_PARTS:,} parts, with its repeats written out")
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, KeyError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    except RecursionError:
        raise ValueError(f"{pattern[:80]!r} is nested too deeply") from None


def _is_too_large(pattern: str) -> bool:
    total, last = 0, 0
    group_starts: list[int] = []  # the total where each open group began
    for part in _PART.finditer(pattern):
        if part[1]:
            total += last * max(int(part[1].lstrip("0")[:9] or 0) - 1, 0)
        elif part[0] == "(":
            group_starts.append(total)
        elif part[0] == ")" and group_starts:
            last = total - group_starts.pop()
        else:
            total, last = total + 1, 1
        if total > _MOST_PARTS:
            return True
    return False


def checked(pattern: str) -> str:
    compiled(pattern)
    return pattern


def search(pattern: str, text: str) -> bool:
    """Raises TimeoutError past the time limit."""
    return compiled(pattern).search(text, timeout=time_limit()) is not None
