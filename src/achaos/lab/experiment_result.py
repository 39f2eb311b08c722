"""What `Experiment.run()` gives: the report, with a line for each run."""

from dataclasses import dataclass
from typing import Any

import msgspec

from achaos.core.trace import Trace
from achaos.lab.experiment import Experiment
from achaos.lab.results import ExperimentReport, Phase, ProbeReport, Report, Verdict
from achaos.lab.running.runner import Runner
from achaos.lab.running.trial import TrialOptions, Tried
from achaos.lab.running.workers import local

TRACES_KEPT = 20  # of each phase


@dataclass(frozen=True, slots=True)
class ProbeResult:
    name: str
    passed: bool
    detail: str = ""


@dataclass(frozen=True, slots=True)
class RunResult:
    phase: Phase
    index: int
    passed: bool
    faults_fired: int
    probes: tuple[ProbeResult, ...]
    trace: Trace | None  # for the first few runs only


@dataclass(frozen=True)
class ExperimentResult:
    experiment: Experiment
    report: ExperimentReport
    baseline: list[RunResult]
    chaos: list[RunResult]

    @property
    def verdict(self) -> Verdict:
        return self.report.verdict

    @property
    def reason(self) -> str:
        return self.report.reason

    @property
    def probe_stats(self) -> list[ProbeReport]:
        return self.report.probes

    @property
    def baseline_pass_rate(self) -> float | None:
        return _pass_rate(self.baseline)

    @property
    def chaos_pass_rate(self) -> float | None:
        return _pass_rate(self.chaos)

    def summary(self) -> str:
        """The text report."""
        from achaos.reports.text import render

        return render(Report(experiments=[self.report]))

    def to_dict(self) -> dict[str, Any]:
        """As in the JSON report."""
        plain: dict[str, Any] = msgspec.to_builtins(self.report)
        return plain


def run_for_result(experiment: Experiment, jobs: int) -> ExperimentResult:
    runs: dict[Phase, list[RunResult]] = {"baseline": [], "chaos": []}
    known: dict[tuple[ProbeResult, ...], tuple[ProbeResult, ...]] = {}  # most runs find the same

    def keep(_: Experiment, tried: Tried) -> None:
        run = tried.report
        probes = tuple(ProbeResult(each.probe, each.status == "held", each.detail) for each in run.findings)
        fired = sum(fault.fired for fault in run.faults)
        trace = None if tried.events is None else Trace.of(tried.events)
        runs[run.phase].append(
            RunResult(run.phase, run.number, run.passed, fired, known.setdefault(probes, probes), trace)
        )

    runner = Runner([experiment], TrialOptions(events_of=TRACES_KEPT))
    runner.run(local(jobs), keep)
    baseline, chaos = (sorted(runs[phase], key=lambda run: run.index) for phase in runs)
    return ExperimentResult(experiment, runner.report().experiments[0], baseline, chaos)


def _pass_rate(runs: list[RunResult]) -> float | None:
    return sum(run.passed for run in runs) / len(runs) if runs else None
