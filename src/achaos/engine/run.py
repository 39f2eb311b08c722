"""A run: one execution's plan, seed, counters and trace."""

import math
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from achaos.core.errors import UserError
from achaos.core.events import RUN_JOINED, RUN_LEFT, RUN_WARNING, RUN_WATCHING, USAGE, Point
from achaos.core.prices import cost_of
from achaos.core.private_values import Lookout
from achaos.core.redaction.redactor import Redactor
from achaos.core.trace import Trace
from achaos.engine import kill_switch, replay
from achaos.engine.circuit_breaker import Breaker
from achaos.engine.counters import TURN, Counters
from achaos.engine.injector import Injector
from achaos.engine.plan import Plan
from achaos.engine.rules import Rulebook
from achaos.engine.store import sqlite
from achaos.engine.store.writer import TraceWriter
from achaos.faults.base import Fault
from achaos.version import VERSION

if TYPE_CHECKING:
    from achaos.engine.replay.cassette import Cassette, ReplayMode

_COUNTED_ALONE = (
    "The store was locked for a while. Meanwhile this process counted calls and injections by itself, "
    "so a limit that it shares with others may have been passed."
)


@dataclass(frozen=True)
class RunOptions:
    folder: Path | None = None  # None: in memory
    shared: bool = False  # other processes may join, so the counters live in the store
    seed: int | None = None  # None: the plan's
    number: int = 0  # which run of an experiment this is
    dry_run: bool = False
    redact: bool = True
    redact_patterns: tuple[str, ...] = ()
    rotates: bool = False  # it may last for weeks, so its oldest events make room for new ones


class Run:
    def __init__(self, plan: Plan, options: RunOptions | None = None) -> None:
        self.plan = plan
        self.options = options = options or RunOptions()
        self.seed = plan.seed if options.seed is None else options.seed
        self.number = options.number
        self.dry_run = options.dry_run
        self.redactor = Redactor.of_this_process(options.redact_patterns, options.redact)
        self.lookout = Lookout.joining([plan.lookout, *(probe.lookout for probe in plan.probes)])
        self.store = TraceWriter(options.folder, self.redactor, self.lookout, rotates=options.rotates)
        self.writer, self.record = self.store.id, self.store.record
        self.note_gap, self.new_id = self.store.note_gap, self.store.new_id
        warn_of_lock = partial(self.record, RUN_WARNING, payload=_COUNTED_ALONE)
        self.counters = Counters(self._shared_store(), self.store.fail, warn_of_lock)
        self._shared = shared = options.folder if options.shared else None
        self.breaker = Breaker(plan.limits, self.store, self.counters, shared)
        self.injector = Injector(
            self.store, self.counters, self.breaker, (self.seed, self.number), self.dry_run
        )
        self.forgeries = self.injector.forgeries
        self._watched: dict[tuple[str, tuple[Point, ...]], dict[str, Any]] = {}
        self.serves_many = False  # it is a proxy's own, and no experiment's
        self.guests: dict[str, Run] = {}  # attached to that proxy, by the id in their baggage
        self.host: Run | None = None  # of a guest
        self._has_left = False
        self.error: BaseException | None = None  # what a target in this process raised
        self.cassette: Cassette | None = None  # while it is recorded or replayed
        if shared and os.path.exists(shared / replay.SETTINGS):
            from achaos.engine.replay import cassette

            self.cassette = cassette.Cassette(
                self.store, self.counters, shared, cassette.announced_in(shared)
            )
        kill_switch.look()
        self.set_faults(plan.faults)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def rules(self) -> Rulebook:
        return self.injector.rules

    @property
    def is_injecting(self) -> bool:
        return kill_switch.is_enabled()

    def has_rule(self, point: Point, target: str) -> bool:
        """For a seam to spare itself decoding what no rule could use."""
        return bool(self.injector.rules.matching(point, target))

    def set_faults(self, faults: Iterable[Fault]) -> None:
        """Swap the rules. One that keeps its id keeps its counts."""
        self.injector.rules = Rulebook(faults, self.rules)
        self.faulted_points = self.rules.points
        self.forgeries.are_expected |= any(rule.fault.forges_calls for rule in self.rules)
        self.record(RUN_JOINED, data=self.description())
        if self.options.folder is not None:
            self.store.catch_up()

    def description(self) -> dict[str, Any]:
        """This writer and its plan, as `run.joined` holds them."""
        return {
            "writer": self.writer,
            "pid": os.getpid(),
            "holds_lock": self.store.holds_lock,
            "achaos": VERSION,
            "name": self.plan.name,
            "description": self.plan.description,
            "tags": self.plan.tags,
            "seed": self.seed,
            "number": self.number,
            "dry_run": self.dry_run,
            "disabled": not kill_switch.is_enabled(),
            "rules": [rule.to_spec() for rule in self.rules],
            "probes": [probe.to_spec() for probe in self.plan.probes],
            "limits": self.plan.limits,
            "prices": self.plan.prices,
            "tools": self.plan.tools,
            **({"lookout": self.lookout.description()} if self.lookout else {}),
        }

    def reset(self, rule_id: str) -> None:
        """Let a rule count its calls and injections from zero again."""
        self.injector.start_over(rule_id)

    def begin_turn(self, number: int) -> None:
        self.counters.add(TURN, number - (self.counters.get(TURN) or 0))

    def watch(self, seam: str, points: tuple[Point, ...], **facts: Any) -> None:
        """Say what a seam can see, so that probes know when silence is evidence."""
        if (seam, points) not in self._watched:
            self._watched[seam, points] = facts
            self.record(RUN_WATCHING, seam, data={"sees": points, **facts})

    @property
    def watched_points(self) -> set[str]:
        return {point for _, points in list(self._watched) for point in points}

    def visit(self, host: "Run") -> None:
        """Become a guest, which sees what its host's seams see."""
        self.host = host
        for (seam, points), facts in list(host._watched.items()):
            if points:
                self.watch(seam, points, **facts)

    def share_connection(self) -> None:
        """Others' calls depend on it too, so no fault may drop it."""
        self.injector.spares_connection = True

    @contextmanager
    def use_cassette(self, replay_mode: "ReplayMode") -> "Iterator[Cassette]":
        """For the process that opened the run. Those that join it within the block take part too."""
        from achaos.engine.replay.cassette import Cassette, announced

        with announced(replay_mode, self._shared):
            self.cassette = Cassette(self.store, self.counters, self._shared, replay_mode)
            self.cassette.echo(replay_mode.replays.header.opening if replay_mode.replays else ())
            yield self.cassette

    def charge(self, model: str, usage: Mapping[str, int], cost: float | None = None) -> dict[str, Any]:
        """Count a model call against the limits. Returns what its event should say: usage, and cost if known."""
        if cost is None and self.plan.prices:
            cost = cost_of(self.plan.prices, model, usage)
        self.breaker.count_spending(model, usage.get("input_tokens", 0) + usage.get("output_tokens", 0), cost)
        return {"usage": usage} if cost is None else {"usage": usage, "cost": cost}

    def record_usage(
        self,
        input_tokens: int = 0,
        output_tokens: int = 0,
        *,
        cached_tokens: int = 0,
        model: str = "",
        cost: float | None = None,
    ) -> None:
        """Account for a model call that no seam saw."""
        usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cached_tokens": cached_tokens}
        if not all(0 <= amount < math.inf for amount in (*usage.values(), cost or 0)):
            raise UserError("Tokens and cost must be finite numbers, and not negative.")
        self.record(USAGE, model, data={"model": model, **self.charge(model, usage, cost)})

    def record_cost(self, cost: float) -> None:
        """Account for spending that no seam can price."""
        self.record_usage(cost=cost)

    def trace(self) -> Trace:
        return self.store.trace()

    def leave(self) -> None:
        """Close this writer's record, and store it if others could read it. The trace can still be read."""
        if not self._has_left:
            self._has_left = True
            self.record(RUN_LEFT, data={"writer": self.writer})
        if self.options.folder is not None:
            self.store.finish()

    def close(self) -> None:
        self.leave()
        self.counters.close()
        self.store.close()

    def _shared_store(self) -> sqlite3.Connection | None:
        if not self.options.shared or self.store.failure:
            return None
        try:
            return sqlite.connect_for_writing(self.options.folder)
        except (OSError, sqlite3.Error) as error:
            self.store.fail(error)
            return None
