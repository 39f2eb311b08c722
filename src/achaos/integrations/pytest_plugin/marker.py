"""What `@pytest.mark.chaos(...)` says."""

from dataclasses import dataclass, replace
from typing import Any

import pytest
from pydantic import Field, ValidationError

from achaos.core.errors import UserError, did_you_mean
from achaos.core.fields import Fraction, ToolKind
from achaos.engine.circuit_breaker import CircuitBreaker
from achaos.engine.plan import Plan
from achaos.experiments.state import StateSettings
from achaos.probes import specs
from achaos.probes.answer_judge import AnswerJudge
from achaos.probes.recovered import recovered_after_failure
from achaos.results.evaluate import Criteria
from achaos.sessions.session import plan_of


class _Keywords(StateSettings):
    faults: Any = None
    probes: Any = ()
    detection: Any = ()
    goal: Any = ()
    must_recover: bool = False
    baseline: bool = False
    runs: int = Field(1, ge=1)
    seed: int | None = None
    pass_rate: Fraction = 1.0
    confidence: float = Field(0.95, gt=0, lt=1)
    require_confidence: bool = False
    limits: CircuitBreaker | None = None
    tools: dict[str, ToolKind] = Field({})
    judge: Any = None


@dataclass(frozen=True)
class Marker:
    plan: Plan
    criteria: Criteria
    baseline: bool = False
    runs: int = 1


def read_marker(item: pytest.Item) -> Marker:
    """Markers on the module, the class and the function add up; for a single value the nearest wins."""
    marks = reversed(list(item.iter_markers("chaos")))
    plans: list[Plan] = []
    lists: dict[str, list[Any]] = {"probes": [], "detection": [], "goal": []}
    values: dict[str, Any] = {}
    for mark in marks:
        said = _checked(mark.kwargs)
        plans += [plan_of(source) for source in (*mark.args, said.faults)]
        for name, found in lists.items():
            found += specs.probes_of(getattr(said, name))
        values |= {name: getattr(said, name) for name in said.model_fields_set}
    said = _Keywords.model_construct(**values)
    seeds = (item.config.getoption("chaos_seed"), said.seed, *(plan.seed or None for plan in plans))
    plan = replace(
        next((plan for plan in plans if plan.limits or plan.prices), Plan()),
        name=item.nodeid,
        faults=tuple(fault for plan in plans for fault in plan.faults),
        probes=(),
        tools={name: kind for plan in plans for name, kind in plan.tools.items()} | said.tools,
        seed=next((seed for seed in seeds if seed is not None), 0),
    )
    probes = [*(probe for each in plans for probe in each.probes), *lists["probes"]]
    if said.must_recover:
        probes.append(recovered_after_failure())
    judge = AnswerJudge.chosen(item.config.getoption("chaos_judge") or said.judge, item.path.parent)
    criteria = Criteria(
        probes,
        lists["detection"],
        lists["goal"],
        said.pass_rate,
        said.confidence,
        said.require_confidence,
        judge,
    )
    runs = item.config.getoption("chaos_runs") if item.get_closest_marker("chaos") else None
    return Marker(
        replace(plan, limits=said.limits or plan.limits), criteria, said.baseline, runs or said.runs
    )


def state_of_marker(item: pytest.Item) -> StateSettings:
    """For each key the nearest marker wins."""
    said = {
        key: value
        for mark in reversed(list(item.iter_markers("chaos")))
        for key, value in mark.kwargs.items()
        if key in StateSettings.model_fields
    }
    return _checked(said)


def _checked(keywords: Any) -> _Keywords:
    try:
        return _Keywords.model_validate(keywords)
    except ValidationError as error:
        found = error.errors()[0]
        name = ".".join(map(str, found["loc"]))
        if found["type"] == "extra_forbidden":
            raise UserError(
                f"There is no option {name!r}.{did_you_mean(name, _Keywords.model_fields)}"
            ) from None
        raise UserError(f"{name}: {found['msg'].removeprefix('Value error, ')}.") from None
