"""A run that stands alone, judged by the plan that its own trace holds."""

from collections.abc import Sequence
from typing import Any

from achaos.core import jsontext
from achaos.core.events import RUN_JOINED
from achaos.core.trace import Trace
from achaos.lab.judging import Criteria, judge_run
from achaos.lab.moments import short
from achaos.lab.results import ExperimentReport
from achaos.lab.tally import Tally
from achaos.probes.base import Probe
from achaos.probes.specs import from_stored


def judge_stored(
    trace: Trace,
    *,
    where: object = None,
    probes: Sequence[Probe] | None = None,
    baseline: Trace | None = None,
) -> ExperimentReport:
    """`probes` replace the stored ones. Only they may call a judge: a run that is read never runs code."""
    plans = _plans(trace)
    criteria = Criteria(_stored_probes(plans) if probes is None else probes)
    tally = Tally(criteria, keep=None)
    if baseline is not None:
        tally.add(judge_run(baseline, criteria, "baseline", consult=probes is not None))
    run = judge_run(trace, criteria, baseline=baseline, consult=probes is not None)
    run.location = None if where is None else short(str(where), 4096)
    tally.add(run)
    return tally.report(
        " + ".join(_each(plans, "name")) or "run",
        hypothesis=" ".join(_each(plans, "description")),
        tags=dict.fromkeys(short(tag) for plan in plans for tag in plan.get("tags", ())),
        seed=run.seed,
    )


def _plans(trace: Trace) -> list[Any]:
    """One for each writer; those that add nothing are named only if nobody else is."""
    plans = [event.data for event in trace.select(RUN_JOINED)]
    return [plan for plan in plans if plan.get("rules") or plan.get("probes")] or plans


def _each(plans: list[Any], key: str) -> list[str]:
    return list(dict.fromkeys(short(plan[key].strip(), 1000) for plan in plans if plan.get(key)))


def _stored_probes(plans: list[Any]) -> list[Probe]:
    specs = {jsontext.dumps(spec, sort=True): spec for plan in plans for spec in plan.get("probes", ())}
    return [from_stored(spec) for spec in specs.values()]
