"""Every run of every experiment, added up into their reports."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from achaos.lab.experiment import Experiment
from achaos.lab.results import ExperimentReport, Phase, Report
from achaos.lab.running.trial import Trial, TrialOptions, Tried, check_target, folder_name
from achaos.lab.running.workers import Job, Workers
from achaos.lab.tally import Tally


class Runner:
    """`report` can be asked at any time, so what has finished survives an interruption."""

    def __init__(
        self, experiments: Sequence[Experiment], options: TrialOptions, keep: int | None = 10
    ) -> None:
        for experiment in experiments:
            check_target(experiment)
        self._experiments, self._options = experiments, options
        self._tallies = [Tally(experiment.criteria, keep) for experiment in experiments]
        names = [folder_name(experiment) for experiment in experiments]
        self._names = [name if names.count(name) == 1 else f"{name}-{n + 1}" for n, name in enumerate(names)]

    @property
    def total(self) -> int:
        return sum(len(_phases(experiment)) * experiment.runs for experiment in self._experiments)

    def run(self, workers: Workers, on_each: Callable[[Experiment, Tried], None] | None = None) -> None:
        with tempfile.TemporaryDirectory(prefix="achaos-") as scratch:
            baselines = {
                position: self._folder(position, "baseline", 0) or Path(scratch, str(position))
                for position, experiment in enumerate(self._experiments)
                if _compares(experiment)
            }
            first = [(position, Trial("baseline", 0, folder)) for position, folder in baselines.items()]
            for jobs in filter(None, (first, self._other_jobs(baselines))):
                for position, tried in workers(self._experiments, jobs, self._options):
                    if tried.report.location and Path(tried.report.location).is_relative_to(scratch):
                        tried.report.location = None
                    if on_each is not None:
                        on_each(self._experiments[position], tried)
                    self._tallies[position].add(tried.report)

    def report(self) -> Report:
        return Report(experiments=list(map(_report, self._experiments, self._tallies)))

    def _other_jobs(self, baselines: dict[int, Path]) -> Iterator[Job]:
        for position, experiment in enumerate(self._experiments):
            baseline = baselines.get(position)
            for phase in _phases(experiment):
                already_run = int(phase == "baseline" and baseline is not None)
                for number in range(already_run, experiment.runs):
                    yield position, Trial(phase, number, self._folder(position, phase, number), baseline)

    def _folder(self, position: int, phase: Phase, number: int) -> Path | None:
        root = self._options.folder
        if root is None or self.total == 1:
            return root and root.absolute()
        return root.absolute() / self._names[position] / f"{phase}-{number}"


def _phases(experiment: Experiment) -> tuple[Phase, ...]:
    return ("baseline", "chaos") if experiment.baseline else ("chaos",)


def _compares(experiment: Experiment) -> bool:
    return experiment.baseline and any(
        probe.kind.wants_baseline for _, probe in experiment.criteria.asked_in("chaos")
    )


def _report(experiment: Experiment, tally: Tally) -> ExperimentReport:
    return tally.report(
        experiment.name,
        hypothesis=experiment.hypothesis,
        tags=experiment.tags,
        seed=experiment.seed or 0,
        reproduce=experiment.reproduce,
        planned_runs=experiment.runs,
    )
