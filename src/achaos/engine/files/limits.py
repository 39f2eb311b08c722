"""How large a file may be. Each limit has a variable that moves it."""

import os
from typing import NamedTuple

from achaos.core.errors import UserError


class Limit(NamedTuple):
    variable: str
    default: int
    complaint: str

    @property
    def value(self) -> int:
        given = os.environ.get(self.variable, "").strip()
        if given and not (given.isdecimal() and len(given) < 16):
            raise UserError(f"{self.variable} must be a whole number, not {given!r}.")
        return int(given) if given else self.default

    @property
    def message(self) -> str:
        return f"{self.complaint.format(self.value)} {self.variable} moves this limit."


BYTES = Limit("ACHAOS_MAX_FILE_BYTES", 1 << 20, "The file is larger than {:,} bytes.")
DEPTH = Limit("ACHAOS_MAX_FILE_DEPTH", 64, "This is nested more than {} deep.")
EXPANSION = Limit("ACHAOS_MAX_FILE_EXPANSION", 4 << 20, "Aliases expand to more than {:,} bytes.")
