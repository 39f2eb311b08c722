"""Users' globs and regular expressions. The expressions run under a time limit."""

from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING

from achaos.core.limits import number_limit

if TYPE_CHECKING:
    import regex


def matches(name: str, glob: str) -> bool:
    return glob in ("*", name) or fnmatchcase(name, glob)


def time_limit() -> float:
    return number_limit("ACHAOS_PATTERN_SECONDS", 1.0)


@lru_cache(maxsize=256)
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    try:
        return regex.compile(pattern)
    except regex.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


def checked(pattern: str) -> str:
    compiled(pattern)
    return pattern


def search(pattern: str, text: str) -> bool:
    """Raises TimeoutError past the time limit."""
    return compiled(pattern).search(text, timeout=time_limit()) is not None
