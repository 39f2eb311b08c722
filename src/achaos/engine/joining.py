"""Joining the run that a parent process opened and named in ACHAOS_RUN."""

import atexit
import sys
from pathlib import Path

from pydantic import TypeAdapter

from achaos.core.errors import UserError
from achaos.core.events import RUN_JOINED
from achaos.core.prices import Prices
from achaos.engine import presence
from achaos.engine.breaker import CircuitBreaker
from achaos.engine.files import parse_fault
from achaos.engine.plan import Plan
from achaos.engine.run import Run, RunOptions
from achaos.engine.store import open_trace


def join(folder: str) -> Run | None:
    """With the plan of whoever opened it. A program is never brought down by a run that it cannot join."""
    if not folder:
        return None
    try:
        run = _joined(Path(folder))
    except UserError as error:
        print(f"achaos: warning: ACHAOS_RUN is ignored. {error}", file=sys.stderr)
        return None
    presence.arrive(run)
    atexit.register(run.close)
    return run


def _joined(folder: Path) -> Run:
    with open_trace(folder) as trace:
        first = next(trace.select(RUN_JOINED), None)
    if first is None:
        raise UserError(f"{folder} holds no plan.")
    said, faults, problems = first.data, [], []
    for rule in said["rules"]:
        try:
            faults.append(parse_fault({key: value for key, value in rule.items() if key != "points"}))
        except UserError as error:
            problems.append(f"a Python process could not load the rule {rule['id']}: {error}")
    plan = Plan(
        name=said["name"],
        faults=tuple(faults),
        seed=said["seed"],
        limits=CircuitBreaker(**said["limits"]) if said.get("limits") else None,
        prices=TypeAdapter(Prices).validate_python(said.get("prices", {})),
    )
    run = Run(plan, RunOptions(folder, shared=True, number=said["number"], dry_run=said["dry_run"]))
    for problem in problems:
        run.note_gap(problem)
    return run
