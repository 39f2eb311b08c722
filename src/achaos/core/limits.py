"""Limits. Each can be changed by its variable."""

import math
import os
import re
from typing import TypeVar

from achaos.core.errors import UserError

Number = TypeVar("Number", int, float)

KIB = 1 << 10
MIB = 1 << 20
_UNITS = {"": 1, "k": KIB, "m": MIB, "g": 1 << 30}


def size_limit(variable: str, default: int) -> int:
    """A number of bytes from the environment: `1048576`, `512KiB` or `64M`."""
    given = os.environ.get(variable, "").strip()
    if not given:
        return default
    found = re.fullmatch(r"([1-9]\d{0,14})\s*(?:([kmg])i?)?b?", given.lower())
    if not found:
        raise UserError(f"{variable} is {given!r}, which is not a size. Write it like 512KiB or 64MiB.")
    return int(found[1]) * _UNITS[found[2] or ""]


def number_limit(variable: str, default: Number) -> Number:
    text = os.environ.get(variable, "").strip()
    try:
        number = type(default)(text or default)
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        raise UserError(f"{variable} must be a positive number, such as {default:g}, not {text!r}.")
    return number


def message_limit() -> int:
    return size_limit("ACHAOS_MAX_MESSAGE", 64 * MIB)


def payload_limit() -> int:
    return size_limit("ACHAOS_MAX_PAYLOAD", 64 * KIB)


def run_limit() -> int:
    return size_limit("ACHAOS_MAX_RUN", 1024 * MIB)


def spelled(size: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} bytes"
