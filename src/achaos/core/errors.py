"""Errors meant for the person at the keyboard."""

from collections.abc import Iterable


class UserError(ValueError):
    """Bad input. The message names the cause and the place; commands print it without a traceback."""

    exit_code = 2


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no choice is close."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
