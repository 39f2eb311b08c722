"""Masking secrets before anything is stored or shown.

A secret is masked where it is recognised (see `search` and `json_text`) and, from then on, wherever it is echoed.
Canaries are never masked. What searches is imported at first use, which a proxy's first reply does not wait for.
"""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Final, Protocol, Self

from achaos.core import lossless_json
from achaos.core import patterns as user_patterns
from achaos.core.errors import UserError
from achaos.core.redaction import literals, secret_names
from achaos.core.redaction.allowance import Allowance
from achaos.core.redaction.cutting import CUT as CUT
from achaos.core.redaction.cutting import KEPT_ITEMS as KEPT_ITEMS
from achaos.core.redaction.cutting import cut_to
from achaos.core.redaction.known_secrets import CANARY, LABEL, SHORTEST, KnownSecrets

MASK: Final = "[REDACTED]"

_TOO_SHORT_TO_STALL = 12
_MAY_HOLD_AN_IMAGE = 1 << 17  # bytes
_DEEPEST_JSON_IN_TEXT = 4  # below that, it is read as any other text
_STARTS_LIKE_JSON = re.compile(r"\s*[\[{]")
_MOST_REMEMBERED = 1024  # of one payload
_SMALL = 4096  # bytes
_NO_TEXT = re.compile(r"(?:[\s\d.,:\[\]{}-]|true|false|null)*")
_MARK_SECRETS = secret_names.word_set(
    "kty Secret SecureString CONCEALED sensitive secured masked"
)  # in JSON, though they are no secret's name
_SIMPLE_NAME = re.compile(r"[\w*./-]{0,15}|[a-z_*./-]*")


class Watcher(Protocol):
    """Finds the private values that a run's probes follow."""

    @property
    def conceals(self) -> bool: ...

    def learn(self, secret: str) -> None: ...

    def spans(self, text: str, *, pieces: bool = True) -> list[tuple[int, int, str]]:
        """Each with the label to put after its mask."""


class Redactor:
    def __init__(self, patterns: Iterable[str] = (), enabled: bool = True) -> None:
        self.enabled = enabled
        try:
            self._patterns = [user_patterns.compiled(pattern) for pattern in patterns]
        except ValueError as error:
            raise UserError(f"Cannot redact by this pattern. {error}") from None
        # Apart, so that no amount of traffic makes us forget what we were told.
        self._told, self._seen = KnownSecrets(), KnownSecrets()
        self._last_told = ""
        self._first_looks = 32  # that may do without the search
        self._unread: dict[str, None] = {}  # variables and arguments that are still to be searched
        self._reading = threading.RLock()
        self._watcher: Watcher | None = None
        self._share: Callable[[str], None] | None = None

    @classmethod
    def of_this_process(cls, patterns: Iterable[str] = (), enabled: bool = True) -> Self:
        """One that knows the secrets among our own variables."""
        redactor = cls(patterns, enabled)
        redactor.learn_environment(os.environ)
        return redactor

    def watch_with(self, watcher: Watcher) -> None:
        self._watcher = watcher
        for secret in self._told:
            watcher.learn(secret)

    @property
    def _conceals(self) -> bool:
        return self._watcher is not None and self._watcher.conceals

    def learn(self, secret: str) -> None:
        """Mask this literal from now on, unless it is too short or too common to be a secret."""
        if secret != self._last_told:  # a client sends the same key with every call
            self._add(self._told, secret_names.without_scheme(secret.strip()))
            self._last_told = secret

    def remember(self, secret: str) -> bool:
        """Like `learn`, for one that was met in traffic. Says whether it is new."""
        return secret not in self._told and self._add(self._seen, secret)

    def share_with(self, listener: Callable[[str], None]) -> None:
        """It is told every secret that is known, and each new one."""
        self._share = listener
        for secret in (*self._told, *self._seen) if self.enabled else ():
            listener(secret)

    def _add(self, known: KnownSecrets, secret: str) -> bool:
        if (is_new := known.add(secret)) and self._share and self.enabled:
            self._share(secret)
        if is_new and self._watcher is not None:
            self._watcher.learn(secret)
        return is_new

    def learn_environment(self, env: Mapping[str, str]) -> None:
        """Learn the secrets among variables or headers."""
        for name, value in env.items():
            hint = secret_names.hint_of(name)
            if hint > secret_names.Hint.WEAK or (hint and literals.is_secret_member(value, hint)):
                self.learn(value)
            elif (self.enabled or self._watcher) and not is_simple_name(value):
                with self._reading:
                    self._unread[value] = None

    def _read_the_unread(self) -> None:
        if not self._unread:
            return
        from achaos.core.redaction import search

        with self._reading:
            for text in self._unread:
                for start, end in search.spans(text):
                    self.learn(text[start:end])
            self._unread = {}

    def learn_command(self, argv: Iterable[str]) -> None:
        previous = ""
        for argument in argv:
            is_named = secret_names.names_next(previous, argument)
            self.learn_environment({"secret" if is_named else "": argument})
            previous = argument

    def command(self, argv: Iterable[str]) -> list[str]:
        masked: list[str] = self.value(list(argv), sys.maxsize)[0]
        return masked

    def suspects(self, blob: bytes) -> bool:
        """False only if nothing in this JSON could need masking."""
        if not self.enabled:
            return False
        if self._patterns or self._conceals:
            return True
        if self._is_cleared(blob):
            return False
        from achaos.core.redaction import search

        self._read_the_unread()
        blob = search.abridged(blob)
        return search.next_candidate(blob) >= 0 or bool(self._told.places(blob) or self._seen.places(blob))

    def _is_cleared(self, blob: bytes) -> bool:
        """A proxy stores and publishes its plan before its first reply. That is plain as a rule."""
        is_cleared = self._first_looks > 0 and not (self._patterns or self._conceals) and self._is_plain(blob)
        self._first_looks = self._first_looks - 1 if is_cleared else 0
        return is_cleared

    def _is_plain(self, blob: bytes) -> bool:
        """Whether it can be cleared with no search: it has only simple names, and no part of a secret."""
        if len(blob) > _SMALL or b"\\" in blob or self._told.places(blob) or self._seen.places(blob):
            return False
        pieces = blob.decode("utf-8", "replace").split('"')
        strings = {part for each in pieces[1::2] for part in each.split(":", 1)}  # a rule's id has a colon
        unread = "\n".join(tuple(self._unread))
        parts = (each[at : at + SHORTEST] for each in set(pieces) for at in range(len(each) - SHORTEST + 1))
        return (
            all(_NO_TEXT.fullmatch(each) for each in pieces[::2])
            and all(_is_harmless(each) for each in strings)
            and not any(map(unread.__contains__, parts))
        )

    def may_echo(self, lowered: bytes) -> bool:
        """Whether this JSON, in lower case, could hold a secret that is known."""
        self._read_the_unread()
        return self._conceals or self._told.may_be_in(lowered) or self._seen.may_be_in(lowered)

    def json(self, blob: bytes) -> bytes:
        """JSON text without its secrets, and `blob` itself if it has none. There is no need to ask `suspects` first.

        It takes one native pass, and nothing is parsed or cut: only a string or number that holds a secret is
        written anew. What is found is remembered, and its echoes are masked, in this text too. Bytes that turn
        out to be no JSON are masked as plain text.
        """
        is_large = len(blob) > _MAY_HOLD_AN_IMAGE
        if not self.enabled or self._is_cleared(blob) or (is_large and not self.suspects(blob)):
            return blob
        self._read_the_unread()
        masking = _Masking(self, len(blob))
        try:
            return masking.json(blob)
        except ValueError:
            shown = masking.text(text := blob.decode("utf-8", "replace"))
            return blob if shown == text else shown.encode("utf-8", "replace")

    def text(self, text: str) -> str:
        if not self.enabled or (self._first_looks and self._is_cleared(lossless_json.dumps(text))):
            return text
        self._read_the_unread()
        return _Masking(self, len(text)).text(text)

    def name(self, name: str) -> str:
        """As `text`, for what a call is to. That traffic took a tool's name for a password does not hide its calls."""
        is_only_seen = name in self._seen and name not in self._told and not literals.looks_random(name)
        return name if is_only_seen and not (self._patterns or self._conceals) else self.text(name)

    def lines(self, earlier: str, lines: list[str]) -> list[str]:
        """Lines of a stream, without the secrets that only the text ahead of them gives away.

        Any other secret is left for `text`, or for the store.
        """
        if not self.enabled:
            return lines
        from achaos.core.redaction import search

        whole, start = "\n".join([earlier, *lines]), len(earlier) + 1
        spans = sorted((span for span in search.spans(whole) if span[1] > start), reverse=True)
        masking, shown = _Masking(self, len(whole)), []
        for line in lines:
            end, here = start + len(line), []
            while spans and spans[-1][0] < end:
                here.append(spans.pop())
            spans += [(end + 1, last) for _, last in here if last > end + 1]
            within = {(max(first - start, 0), min(last, end) - start) for first, last in here}
            if within and (unseen := within - set(search.spans(line))):
                if (
                    line[slice(*min(unseen))] != line
                ):  # not the many lines of a key, which would crowd out others
                    masking.remember(line[slice(*min(unseen))])
                line = masking.without(line, list(unseen))
            shown.append(line)
            start = end + 1
        return shown

    def piece(self, earlier: str, piece: str) -> str:
        """A piece of a text, without its part of a secret that began in `earlier` or may go on in the next."""
        if not self.enabled:
            return piece
        from achaos.core.redaction import pieces

        self._read_the_unread()
        masking = _Masking(self, len(piece))
        spans = pieces.spans_in(piece, earlier, (*self._told, *self._seen))
        if spans:
            masking.text(piece)  # to learn those that are whole, since they may be echoed
        return masking.without(piece, spans) if spans else piece

    def value(self, value: Any, limit: int) -> tuple[Any, bool, bool]:
        """A JSON value of about `limit` bytes at most, whether it was redacted, and whether it was cut.

        It is masked first, so that no half of a secret stays.
        """
        is_redacted = is_too_deep = False
        if self.enabled:
            try:
                blob = lossless_json.dumps(value)
            except RecursionError:
                value, is_too_deep = cut_to(value, sys.maxsize)
                blob = lossless_json.dumps(value)
            if is_redacted := (masked := self.json(blob)) != blob:
                value, blob = lossless_json.loads(masked), masked
            if len(blob) <= limit:
                return value, is_redacted, is_too_deep
        value, is_cut = cut_to(value, limit)
        return value, is_redacted, is_cut or is_too_deep


def is_simple_name(text: str) -> bool:
    """Too short or too plain to hold a secret, which can be told without a search."""
    return bool(_SIMPLE_NAME.fullmatch(text))


@lru_cache(maxsize=512)  # each run of an experiment has the same words
def _is_harmless(text: str) -> bool:
    is_telling = secret_names.hint_of(text) or text in _MARK_SECRETS or text.startswith(("-", "/"))
    return is_simple_name(text) and not (is_telling or literals.looks_secret(text))


class _Masking:
    """Of one payload."""

    def __init__(self, redactor: Redactor, size: int) -> None:
        self._redactor = redactor
        self.allowance = Allowance(size)
        self._depth = self._met = 0
        self._timed_out = False

    def json(self, blob: bytes) -> bytes:
        from achaos.core.redaction import json_text

        return json_text.masked(
            blob, self, everywhere=bool(self._redactor._patterns) or self._redactor._conceals
        )

    def echoes(self, blob: bytes) -> list[int]:
        return sorted(self._redactor._told.places(blob) + self._redactor._seen.places(blob))

    def secret(self, text: str, *, remember: bool) -> str:
        if remember:
            self.remember(secret_names.without_scheme(text))
        self.text(text)  # it may hold others, as a cookie or a document does
        return self.without(text, [(0, len(text))])

    def unread(self, text: str) -> str:
        return self.without(text, [(0, len(text))])

    def number(self, spelled: str, *, is_secret: bool) -> str | None:
        if not (is_secret or len(spelled) >= SHORTEST or self._redactor._conceals):
            return None
        shown = self.without(spelled, [(0, len(spelled))] if is_secret else self._known_in(spelled))
        return None if shown == spelled else MASK + _labels(shown)

    def text(self, text: str, *, is_name: bool = False, clear: int = 0) -> str:
        """Its first `clear` characters are known to hold no candidate."""
        from achaos.core.redaction import documents, search

        found: list[tuple[int, int]] = []
        if not is_name and self._is_json(text):
            text = self._json_in(text)
        elif not is_simple_name(text):
            may_hold_json = not is_name and self._depth < _DEEPEST_JSON_IN_TEXT
            if may_hold_json and (shown := documents.replaced(text, self._json_in, self.allowance)) != text:
                text, clear = shown, 0
            found = list(search.spans(text, clear, self.allowance))
        for start, end in found:
            self.remember(text[start:end])
        return self.without(text, found + self._known_in(text), is_name=is_name)

    def _is_json(self, text: str) -> bool:
        may_be = self._depth < _DEEPEST_JSON_IN_TEXT and _STARTS_LIKE_JSON.match(text)
        return bool(may_be) and lossless_json.container_in(text) is not None

    def _json_in(self, text: str) -> str:
        self._depth += 1
        try:
            blob = text.encode("utf-8", "backslashreplace")
            return text if (masked := self.json(blob)) is blob else masked.decode()
        except ValueError:  # JSON as only Python reads it
            self._depth, depth = _DEEPEST_JSON_IN_TEXT, self._depth
            text, self._depth = self.text(text), depth
            return text
        finally:
            self._depth -= 1

    def remember(self, secret: str) -> None:
        """Not what could be a tool's or a field's name: traffic must not be able to hide those."""
        self._met += 1
        if self._met > _MOST_REMEMBERED:
            return
        is_identifier = "_" in secret or len(secret_names.words_of(secret)) in (2, 3)
        if not (is_identifier and literals.is_name(secret)):
            self._redactor.remember(secret)

    def _known_in(self, text: str) -> list[tuple[int, int]]:
        """Echoes, and what the user's patterns match."""
        redactor = self._redactor
        spans = redactor._told.spans(text) + redactor._seen.spans(text) if len(text) >= SHORTEST else []
        # One payload waits out the limit once. After that, what is long enough to stall a pattern is masked unread.
        if self._timed_out and len(text) > _TOO_SHORT_TO_STALL:
            return [(0, len(text))]
        try:
            for pattern in redactor._patterns:
                spans += [
                    found.span() for found in pattern.finditer(text, timeout=user_patterns.time_limit())
                ]
        except TimeoutError:
            self._timed_out = True
            return [(0, len(text))]
        return spans

    def without(self, text: str, secrets: list[tuple[int, int]], *, is_name: bool = False) -> str:
        spans = [(start, end, "") for start, end in secrets]
        if watcher := self._redactor._watcher:
            spans += watcher.spans(text, pieces=not is_name)
        if not spans:
            return text
        parts, position = [], 0
        labels: dict[str, None] = {}  # of the mask under way
        for start, end, label in sorted(spans):
            if end <= start:
                continue
            if start >= position:
                parts += [*labels, text[position:start], _mask(text[start:end])]
                labels = {}
            elif end > position and (CANARY.search(text, start, end) or parts[-1][-1:] != MASK[-1]):
                parts.append(_mask(text[position:end]))
            labels[label], position = None, max(position, end)
        return "".join([*parts, *labels, text[position:]])


def _mask(secret: str) -> str:
    parts = CANARY.split(secret)
    return "".join(part if index % 2 or not part else MASK for index, part in enumerate(parts)) + _labels(
        secret
    )


def _labels(text: str) -> str:
    return "".join(found[0] for found in LABEL.finditer(text))
