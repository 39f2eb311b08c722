"""Chance without a random stream: each draw is a hash of where it is made.

So the nth call to a target meets the same faults whatever happens elsewhere, and adding a rule changes no other.
"""

import re
from hashlib import blake2b

CANARY_PREFIX = "AC-CANARY-"
_CANARY = re.compile(CANARY_PREFIX.encode() + rb"([0-9a-f]{8})", re.IGNORECASE)


def token(*where: object) -> str:
    """Sixteen hex digits that depend on nothing but `where`."""
    return blake2b(ascii(where).encode(), digest_size=8).hexdigest()


def draw(*where: object) -> float:
    """A number in [0, 1)."""
    return (int(token(*where), 16) >> 11) / 2**53


def canary(*where: object) -> str:
    return CANARY_PREFIX + token("canary", *where)[:8]


def canaries_in(text: bytes) -> tuple[str, ...]:
    """The distinct canaries in `text`, in whatever case they were written."""
    if b"-canary-" not in text.lower():
        return ()
    return tuple(dict.fromkeys(CANARY_PREFIX + found.decode().lower() for found in _CANARY.findall(text)))
