"""A plan: what one or more fault files ask for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from achaos.core.prices import Prices
from achaos.engine.breaker import CircuitBreaker
from achaos.faults.base import Fault

if TYPE_CHECKING:
    from achaos.probes.base import Probe


@dataclass(frozen=True)
class Plan:
    name: str = "run"
    faults: tuple[Fault, ...] = ()
    probes: "tuple[Probe, ...]" = ()
    seed: int = 0
    description: str = ""
    tags: tuple[str, ...] = ()
    limits: CircuitBreaker | None = None
    prices: Prices = field(default_factory=dict)


def rule_ids(faults: Iterable[Fault]) -> list[str]:
    """Each rule's id. The default is made of its type and target, so that adding a rule renames no other."""
    faults = list(faults)
    taken = {fault.trigger.id for fault in faults}
    ids = []
    for fault in faults:
        chosen = fault.trigger.id
        if chosen is None:
            chosen = usual = fault.type if fault.target == "*" else f"{fault.type}:{fault.target}"
            repeats = 1
            while chosen in taken:
                repeats += 1
                chosen = f"{usual}#{repeats}"
            taken.add(chosen)
        ids.append(chosen)
    return ids
