"""Where trials run: in this process, or in several."""

import multiprocessing
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import replace
from itertools import islice

from achaos.core import processes
from achaos.core.errors import UserError
from achaos.engine.replay.cassette import ReplayMode
from achaos.engine.replay.recording import Recording
from achaos.experiments.model import Experiment
from achaos.runner.open_baseline import OpenBaseline
from achaos.runner.trial import Trial, TrialOptions, TrialResult, run_trial

Job = tuple[int, Trial]  # the experiment's position, and which of its runs
# Runs jobs, in any order, and gives each result with its experiment's position.
Workers = Callable[[Sequence[Experiment], Iterable[Job], TrialOptions], Iterator[tuple[int, TrialResult]]]

_WHERE_SPAWNED = " Here each worker imports your script, so start runs under `if __name__ == '__main__':`."

_assignment: tuple[Sequence[Experiment], TrialOptions, OpenBaseline]


def local(count: int) -> Workers:
    def in_this_process(
        experiments: Sequence[Experiment], jobs: Iterable[Job], options: TrialOptions
    ) -> Iterator[tuple[int, TrialResult]]:
        with OpenBaseline() as baseline:
            for position, trial in jobs:
                yield position, run_trial(experiments[position], trial, options, baseline)

    def in_processes(
        experiments: Sequence[Experiment], jobs: Iterable[Job], options: TrialOptions
    ) -> Iterator[tuple[int, TrialResult]]:
        if not processes.can_fork():
            _refuse_what_cannot_be_sent(experiments)
        context = multiprocessing.get_context("fork" if processes.can_fork() else "spawn")
        pool = ProcessPoolExecutor(count, context, _begin, (experiments, options))
        try:
            yield from completed(lambda job: pool.submit(_work, job), jobs, 2 * count)
        except BrokenExecutor:
            raise UserError(
                "A worker process died. A target that can end its process must be run as a command."
                + ("" if processes.can_fork() else _WHERE_SPAWNED)
            ) from None
        except BaseException:
            _interrupt(pool)
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    return in_this_process if count <= 1 else in_processes


class ReplayWorkers:
    """Of each experiment they keep one recording: that of its first run with a weakness, or else of its first."""

    def __init__(self, workers: Workers, replay_mode: ReplayMode) -> None:
        self._workers, self._replay_mode = workers, replay_mode
        self._kept: dict[int, tuple[tuple[bool, int], Experiment, Recording]] = {}

    def __call__(
        self, experiments: Sequence[Experiment], jobs: Iterable[Job], options: TrialOptions
    ) -> Iterator[tuple[int, TrialResult]]:
        for position, tried in self._workers(
            experiments, jobs, replace(options, replay_mode=self._replay_mode)
        ):
            if self._replay_mode.replays:
                tried.report.number = 0  # it ran under the recorded run's number, but is the only one
            broke = any(each.status == "broken" and each.role != "goal" for each in tried.report.findings)
            rank = (not broke, tried.report.number)
            if tried.recording and (position not in self._kept or rank < self._kept[position][0]):
                self._kept[position] = (rank, experiments[position], tried.recording)
            yield position, tried

    @property
    def recordings(self) -> list[tuple[Experiment, Recording]]:
        return [self._kept[position][1:] for position in sorted(self._kept)]


def completed(
    submit: Callable[[Job], Future[tuple[int, TrialResult]]], jobs: Iterable[Job], ahead: int
) -> Iterator[tuple[int, TrialResult]]:
    """Only a few jobs are submitted ahead, so that memory does not grow with their number."""
    waiting = iter(jobs)
    running: set[Future[tuple[int, TrialResult]]] = set()
    while running := running | set(map(submit, islice(waiting, ahead - len(running)))):
        done, running = wait(running, processes.WAKE_SECONDS, FIRST_COMPLETED)
        yield from (each.result() for each in done)


def _refuse_what_cannot_be_sent(experiments: Sequence[Experiment]) -> None:
    for experiment in experiments:
        try:
            pickle.dumps(experiment)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise UserError(
                f"{experiment.name} cannot be sent to a worker process: {error}. On this system its target and "
                "probes must be functions at the top of a module, not lambdas. Or run it with one job."
            ) from None


def _begin(experiments: Sequence[Experiment], options: TrialOptions) -> None:
    global _assignment
    _assignment = (experiments, options, OpenBaseline())
    processes.obey_parent()


def _work(job: Job) -> tuple[int, TrialResult]:
    experiments, options, baseline = _assignment
    return job[0], run_trial(experiments[job[0]], job[1], options, baseline)


def _interrupt(pool: ProcessPoolExecutor) -> None:
    """A worker tears its run down first. Each command's watchdog ends its processes once its worker has gone."""
    for process in list(pool._processes.values()):
        process.terminate()
