"""Taking turns, so that a change in the machine's load meets every contender alike."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

DIRECT, OURS, PEER = CONTENDERS = ("direct", "achaos", "peer")
PROGRAMS = Path(__file__).parent / "programs"
MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Scale:
    """The share of the full work to do: `scale(1000)` calls, `scale(9)` rounds."""

    share: float

    def __call__(self, count: int) -> int:
        return max(1, round(count * self.share))


def interleave(trials: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Run each trial once a round; who goes first rotates."""
    names = list(trials)
    results: dict[str, list[T]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(trials[name]())
    return results


def medians(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in interleave(trials, rounds).items()}
