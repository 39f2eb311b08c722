"""One run of one experiment, from opening its record to judging it. It can happen in any process."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from achaos.core.errors import UserError
from achaos.core.events import Event
from achaos.core.folders import remove_folder
from achaos.core.json_path import MISSING
from achaos.core.redaction.redactor import Redactor
from achaos.engine.replay.cassette import ReplayMode
from achaos.engine.replay.recording import Recording
from achaos.engine.run import Run, RunOptions
from achaos.engine.store.state_dir import KEPT_WORKSPACE, RUN_FILE, new_run_folder
from achaos.experiments.model import Experiment, concealing
from achaos.experiments.state import state_of, workspace_folder
from achaos.experiments.targets import Target
from achaos.reports.kept_result import Kind, ResultEntry
from achaos.results.evaluate import judge_run
from achaos.results.event_text import short
from achaos.results.model import Phase, RunReport
from achaos.results.replayed_run import as_replayed, replay_notes
from achaos.results.stored_run import record_criteria
from achaos.runner.command_target import let_writers_leave, run_command
from achaos.runner.conversation import UserTurn, converse, turns_for
from achaos.runner.environment import has_apis, needs_stage, staged
from achaos.runner.function_target import bound, run_function, with_variables
from achaos.runner.hosted import Hosted
from achaos.runner.leftovers import none_if_killed
from achaos.runner.open_baseline import OpenBaseline
from achaos.runner.replay_analysis import note_disorder, note_masking, recording_of
from achaos.runner.server_entries import switched_on
from achaos.runner.state.own_process import in_own_process
from achaos.runner.state.run_state import RunState
from achaos.runner.state.template import WorkspaceTemplate, template_of
from achaos.runner.state.trial_state import (
    anchored,
    has_state,
    needs_own_process,
    run_in_state,
    where_judged,
    with_base,
)
from achaos.runner.state.working_directory import not_lent
from achaos.sessions.join import inviting

_KEPT_FAILURES = 10  # by their number, when the user names no folder


@dataclass(frozen=True)
class TrialOptions:
    folder: Path | None = None  # every run is stored below it; by default only telling ones are kept
    keeps_first: bool = False  # store the first chaos run even of a Python target, for `achaos report`
    keeps_any: bool = True  # of the runs that had to be stored anyway, the first and the first failing ones
    events_of: int = 0  # how many runs of each phase come back with their events
    dry_run: bool = False
    redact: bool = True
    redact_patterns: tuple[str, ...] = ()
    attached: bool = False  # a command shares our terminal
    replay_mode: ReplayMode | None = None  # for each chaos run
    outputs: tuple[Path, ...] = ()  # where results go, which is left out of a workspace
    result: Path | None = None  # in the state folder: the one that the runs which are kept there belong to

    def masking(self, *experiments: Experiment) -> Callable[[str], str]:
        """For what a report says of an experiment itself, which no run's redactor has seen."""
        return self.redactor(*experiments).text

    def redactor(self, *experiments: Experiment) -> Redactor:
        return concealing(Redactor.of_this_process(self.redact_patterns, self.redact), *experiments)


@dataclass(frozen=True)
class Trial:
    phase: Phase
    number: int
    folder: Path | None = None  # where it must be stored
    baseline: Path | None = None  # a stored baseline run, for probes that compare
    replay_mode: ReplayMode | None = None  # instead of the options'
    keeps_workspace: bool = True  # if it fails, and the experiment asks for that
    template: WorkspaceTemplate | None = None  # of the workspace, if that is on another machine


@dataclass(frozen=True)
class TrialResult:
    report: RunReport
    events: list[Event] | None = None
    recording: Recording | None = None


def check_target(experiment: Experiment) -> None:
    """Refuse before anything runs."""
    target = experiment.target
    if isinstance(target, Target) and not (target.command or target.url):
        if not target.entrypoint:
            raise UserError(
                f"{experiment.name} has no target. Add `-- COMMAND...` or `--target module:function`."
            )
        bound(target, experiment.folder, turns_for(target)[0])
    if has_apis(experiment):
        from achaos.runner.apis import check_apis

        check_apis(experiment)
    experiment.criteria.load_judge()


def check_workspace(experiment: Experiment, options: TrialOptions) -> WorkspaceTemplate | None:
    """Refuse one that cannot be copied, before anything runs."""
    if not experiment.workspace:
        return None
    with not_lent():
        folder = workspace_folder(str(experiment.workspace), experiment.folder)
        return template_of(folder, (options.folder, *options.outputs))


def folder_name(experiment: Experiment, mask: Callable[[str], str] = str) -> str:
    return re.sub(r"[^\w.-]+", "-", mask(experiment.name)).strip(".-")[:100] or "experiment"


def agent_of(experiment: Experiment, options: TrialOptions) -> str:
    """For a report, so with its secrets masked."""
    target, redactor = experiment.target, options.redactor(experiment)
    if not isinstance(target, Target):
        named = target if hasattr(target, "__qualname__") else type(target)
        return short(f"{named.__module__}:{named.__qualname__}")
    words = redactor.command(word.replace("{python}", "python") for word in target.command)
    return short(" ".join(words) or redactor.text(target.url or target.entrypoint or ""), 200)


def entry_for(experiment: Experiment, options: TrialOptions, kind: Kind = "experiment") -> ResultEntry:
    """How it is listed until it has a report."""
    mask = options.masking(experiment)
    name, reproduce = short(mask(experiment.name), 300), short(mask(experiment.reproduce), 32_000)
    return ResultEntry(kind=kind, name=name, agent=agent_of(experiment, options), reproduce=reproduce)


def starts_processes(experiment: Experiment) -> bool:
    """If so, its runs are stored, for those processes to write to."""
    target = experiment.target
    return needs_stage(experiment) or (isinstance(target, Target) and bool(target.command or target.url))


def run_trial(
    experiment: Experiment, trial: Trial, options: TrialOptions, opened: OpenBaseline | None = None
) -> TrialResult:
    if needs_own_process(experiment):
        return in_own_process(partial(run_trial, experiment, trial, options))
    experiment = anchored(experiment) if experiment.workspace else experiment
    may_keep = bool(experiment.workspace) and experiment.keep_workspace and trial.keeps_workspace
    has_processes = starts_processes(experiment)
    is_first = trial.phase == "chaos" and trial.number == 0
    folder = trial.folder
    if folder is None and (has_processes or may_keep or (is_first and options.keeps_first)):
        folder = new_run_folder(options.result)
    if folder is not None and (folder / RUN_FILE).exists():
        raise UserError(f"{folder} already holds a run. Name a new folder.")
    replay_mode = trial.replay_mode or (options.replay_mode if trial.phase == "chaos" else None)
    replayed = replay_mode.replays if replay_mode else None
    number = replayed.header.number if replayed else trial.number
    run_options = RunOptions(
        folder, has_processes, None, number, options.dry_run, options.redact, options.redact_patterns
    )
    state = _state_for(experiment, trial, options)
    with state or nullcontext(), Run(experiment.plan(trial.phase), run_options) as run, ExitStack() as stack:
        if folder is not None:
            has_baseline = experiment.baseline and trial.phase == "chaos"
            servers = [*filter(None, [experiment.world]), *switched_on(experiment.servers)]
            record_criteria(run, experiment.criteria, has_baseline=has_baseline, servers=servers)
        cassette = stack.enter_context(run.use_cassette(replay_mode)) if replay_mode else None
        run_agent = (
            partial(_run_staged, run, options, state)
            if has_processes
            else partial(_run_in_process, run, state)
        )
        output = (
            run_in_state(state, run, with_base(experiment), trial.phase, replayed, run_agent)
            if state
            else run_agent(with_base(experiment))
        )
        if replayed:
            note_disorder(run, replayed)
            note_masking(run, replayed)
        run.leave()
        trace, criteria = run.trace(), experiment.criteria
        recording = recording_of(cassette.entries(), trace, number) if cassette and cassette.records else None
        if replayed:
            judged, criteria = as_replayed(trace, criteria)
            trace, output = judged, output if judged is trace else MISSING
        stack.callback(trace.forget_views)  # they lead back to it, and would keep the whole run alive
        opened = opened or stack.enter_context(OpenBaseline())
        baseline = opened.at(trial.baseline) if trial.baseline and trial.phase == "chaos" else None
        with where_judged(state, experiment):
            report = judge_run(
                trace,
                criteria,
                trial.phase,
                baseline=baseline,
                output=output,
                error=run.error,
                redactor=run.redactor,
                record=run.record,
            )
        report.notes += replay_notes(run.trace()) if replayed else ()
        if recording:
            asked = zip(criteria.asked_in(trial.phase), report.findings, strict=True)
            recording.header.broke = sorted(
                {probe.type for (_, probe), found in asked if found.status == "broken"}
            )
        if state:
            state.conclude(report, folder / KEPT_WORKSPACE if folder and may_keep else None)
        events = list(run.trace().select()) if trial.number < options.events_of else None
    is_telling = options.keeps_any and (is_first or (not report.passed and trial.number < _KEPT_FAILURES))
    if folder is not None and trial.folder is None and not (is_telling or report.kept_workspace):
        remove_folder(folder)
    elif folder is not None:
        report.location = str(folder)
    return TrialResult(report, events, recording)


def _state_for(experiment: Experiment, trial: Trial, options: TrialOptions) -> RunState | None:
    if not has_state(experiment):
        return None
    return RunState(
        state_of(experiment),
        experiment.folder,
        options.redactor(experiment),
        timeout=experiment.target.timeout if isinstance(experiment.target, Target) else None,
        outputs=(options.folder, *options.outputs),
        template=trial.template,
    )


def _run_in_process(run: Run, state: RunState | None, experiment: Experiment) -> Any:
    target = experiment.target
    entered = state.entered if state else nullcontext
    if not isinstance(target, Target):
        with entered():
            return run_function(run, target, None, None)  # type: ignore[arg-type]
    run.redactor.value(dict(target.args), sys.maxsize)  # to learn their secrets, which may be echoed

    def ask(turn: UserTurn) -> Any:
        function = bound(target, experiment.folder, turn)
        with entered(), with_variables(turn.variables if target.turns else {}):
            return run_function(run, function, turn.task, target.timeout)

    return converse(run, turns_for(target), ask)


def _run_staged(run: Run, options: TrialOptions, state: RunState | None, experiment: Experiment) -> Any:
    target = experiment.target if isinstance(experiment.target, Target) else Target()
    inherited = state.environment if state else os.environ
    if has_apis(experiment):
        from achaos.runner.apis import without_replaced

        target = without_replaced(target, experiment)
    host = Hosted.of(experiment, state)
    experiment = host.with_own_servers(experiment, run) if host else experiment
    with ExitStack() as stack:
        stack.enter_context(none_if_killed(run.options.folder))
        stack.enter_context(inviting(run))
        variables = stack.enter_context(staged(run, experiment, target.task, inherited))
        later = target
        if host:
            target, later = stack.enter_context(host.launched(target, experiment, variables, run))
        if target.command or target.url:
            beside = (
                None if experiment.workspace else experiment.folder
            )  # with one, its files have been found
            where = (state.paths.folder, state.environment) if state else ()
            if target.url:
                from achaos.runner.service.target import run_service

                return run_service(run, target, variables, beside, *where)

            def ask(turn: UserTurn) -> Any:
                asked = target if turn.number == 1 else later
                return run_command(run, asked, turn, variables, beside, options.attached, *where)

            return converse(run, turns_for(target), ask)
        try:
            with with_variables(variables):
                return _run_in_process(run, state, experiment)
        finally:
            let_writers_leave(run)
