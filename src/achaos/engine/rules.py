"""Rules: a run's faults, each with its id, and quick to look up by point and target."""

from collections.abc import Iterable, Iterator
from typing import Any

from achaos.core import patterns
from achaos.core.conditions import reads_result
from achaos.core.events import CallKind
from achaos.engine.decision import TO_AN_AGENT
from achaos.engine.plan import rule_ids
from achaos.faults.base import Fault

_CACHED_LOOKUPS = 4096
_AGENT_POINTS: dict[str, str] = {"payment.call": "agent.call", "payment.result": "agent.message"}


class Rule:
    def __init__(self, id: str, fault: Fault) -> None:
        self.id = id
        self.fault = fault
        self.trigger = fault.trigger
        self.points = fault.active_points
        self.has_matched = False
        trigger = self.trigger
        is_choosy = (
            trigger.scope is not None
            or trigger.when is not None
            or type(fault).concerns is not Fault.concerns
        )
        # Whether it is due does not depend on anything that a call holds.
        self.only_counts = not (is_choosy or fault.remembers or fault.follows_credential)
        self.has_gates = trigger.max_injections is not None or trigger.after is not None
        self.reads_result = isinstance(self.trigger.when, str) and reads_result(self.trigger.when)

    def to_spec(self) -> dict[str, Any]:
        return {**self.fault.to_spec(), "id": self.id, "target": self.trigger.target, "points": self.points}


class Rulebook:
    """Never changed: a run swaps in a new one."""

    def __init__(self, faults: Iterable[Fault], earlier: Iterable[Rule] = ()) -> None:
        """A rule that `earlier` has too stays the same object, so what is known of it stays true."""
        faults = list(faults)
        known = {rule.id: rule for rule in earlier}
        self._rules = tuple(
            known[id] if id in known and known[id].fault == fault else Rule(id, fault)
            for id, fault in zip(rule_ids(faults), faults, strict=True)
        )
        self.points = frozenset(point for rule in self._rules for point in rule.points)
        self._lookups: dict[tuple[str, str, tuple[str, ...]], tuple[Rule, ...]] = {}
        self._touched: dict[tuple[str, str, tuple[str, ...], str | None], bool] = {}

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def touches(self, kind: CallKind, target: str, aliases: tuple[str, ...], also_at: str | None) -> bool:
        """Whether any rule matches such a call, or its reply."""
        if (found := self._touched.get(key := (kind.call, target, aliases, also_at))) is None:
            if len(self._touched) >= _CACHED_LOOKUPS:
                self._touched.clear()
            points = filter(None, (kind.call, kind.reply_point, also_at))
            found = self._touched[key] = any(self.matching(point, target, aliases) for point in points)
        return found

    def matching(self, point: str, target: str, aliases: tuple[str, ...] = ()) -> tuple[Rule, ...]:
        """In file order. `aliases` holds other names that the target goes by."""
        if point not in self.points and TO_AN_AGENT not in aliases:
            return ()
        key = (point, target, aliases)
        found = self._lookups.get(key)
        if found is None:
            if len(self._lookups) >= _CACHED_LOOKUPS:
                self._lookups.clear()
            points = {point, _AGENT_POINTS.get(point)} if TO_AN_AGENT in aliases else {point}
            names = [name for name in (target, *aliases) if name != TO_AN_AGENT]
            found = self._lookups[key] = tuple(
                rule
                for rule in self._rules
                if points.intersection(rule.points)
                and any(patterns.matches(name, rule.trigger.target) for name in names)
            )
        return found
