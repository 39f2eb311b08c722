"""Reading the files that drift works with, however they were saved."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any, Final, TypeVar

import msgspec

from achaos.core.errors import UserError
from achaos.core.limits import message_limit, spelled

VERSION: Final = 1
Stored = TypeVar("Stored")


def read_text(path: Path) -> str:
    most = message_limit()
    try:
        with open(path, "rb") as file:
            stored = file.read(most + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(stored) > most:
        raise UserError(f"{path} is larger than {spelled(most)}. ACHAOS_MAX_MESSAGE raises the limit.")
    try:
        text = stored.decode(json.detect_encoding(stored))
    except UnicodeError:
        raise UserError(f"{path} is not text that can be read. Save it as UTF-8.") from None
    return text.lstrip("\ufeff").rstrip("\x1a")


def tidied(text: str) -> str:
    """Without what editors and checkouts change by themselves: the BOM, line ends and blanks at an end."""
    rows = re.split(r"\r\r?\n|[\r\n]", unicodedata.normalize("NFC", text.lstrip("\ufeff")))
    return "\n".join(row.rstrip(" \t") for row in rows).strip("\n")


def read_json(path: Path, what: str) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: this is not {what}, nor valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} is nested too deeply, or holds a number too long to read.") from None


def load(path: Path, model: type[Stored], what: str, format: str, foreign_key: str) -> Stored:
    """A file of agentic-chaos's has no `format`, and is known by `foreign_key`."""
    value = read_json(path, what)
    if not isinstance(value, dict) or value.get("format", foreign_key in value and format) != format:
        raise UserError(f"{path} is not {what}.")
    if isinstance(version := value.get("version"), int) and version > VERSION:
        raise UserError(f"{path} was saved by a newer achaos (format {version}). Upgrade to open it.")
    try:
        return msgspec.convert(value, model)
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is not whole as {what}: {error}.") from None
