"""Small agents for `achaos explore` to search: each has one planted weakness, or none.

Those in `during.py` were written beside the search, and it was tuned on them. Those in `after.py` were written
once it was finished, without reading it.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Planted:
    agent: Callable[[], object]
    breaks: str | None = None  # the type of the default probe that its weakness breaks; None if it is sound
    faults: int = 1  # the fewest that show it

    @property
    def name(self) -> str:
        return self.agent.__name__
