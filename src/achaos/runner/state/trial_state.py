"""How an experiment's state surrounds one of its runs."""

import copy
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from achaos.core import processes
from achaos.core.json_path import MISSING
from achaos.engine.replay.recording import Recording
from achaos.engine.run import Run
from achaos.experiments.model import Experiment
from achaos.experiments.targets import Server, Target
from achaos.probes.commands import commands_of
from achaos.probes.trace_queries import ending
from achaos.results.model import Phase
from achaos.runner.state import working_directory
from achaos.runner.state.own_process import is_in_own_process
from achaos.runner.state.paths import based
from achaos.runner.state.replayed_checks import check_replayed
from achaos.runner.state.run_state import RunState


def has_state(experiment: Experiment) -> bool:
    return bool(
        experiment.workspace or experiment.setup or experiment.teardown or _checks(experiment, "chaos")
    )


def needs_own_process(experiment: Experiment) -> bool:
    target = experiment.target
    may_be_left_running = (
        isinstance(target, Target) and bool(target.entrypoint) and target.timeout is not None
    )
    return (
        may_be_left_running
        and bool(experiment.workspace)
        and processes.can_fork()
        and not is_in_own_process()
    )


def anchored(experiment: Experiment) -> Experiment:
    """Its folder stays the same when the working directory moves."""
    experiment = copy.copy(experiment)
    with working_directory.not_lent() as start:
        experiment.source = experiment.source and start / experiment.source
    return experiment


def with_base(experiment: Experiment) -> Experiment:
    """Fills in `{base}` for the agent and its servers, where no workspace does."""
    target = experiment.target
    if experiment.workspace or "{base}" not in f"{target!r} {experiment.servers!r}":
        return experiment
    with working_directory.not_lent() as start:
        experiment, beside = copy.copy(experiment), start / (experiment.folder or "")

    def filled(env: Mapping[str, str]) -> dict[str, str]:
        return dict(zip(env, based(env.values(), beside), strict=True))

    if isinstance(target, Target) and target.command:
        experiment.target = target.model_copy(
            update={"command": based(target.command, beside), "env": filled(target.env)}
        )
    servers = {name: Server.model_validate(each) for name, each in experiment.servers.items()}
    for name, server in servers.items():
        if server.command is not None:
            command, *arguments = based([server.command, *server.args], beside)
            servers[name] = server.model_copy(
                update={"command": command, "args": tuple(arguments), "env": filled(server.env)}
            )
    experiment.servers = {**servers}
    return experiment


def run_in_state(
    state: RunState,
    run: Run,
    experiment: Experiment,
    phase: Phase,
    replayed: Recording | None,
    run_agent: Callable[[Experiment], Any],
) -> Any:
    """The agent, and then the checks. Gives its output, or MISSING."""
    if not state.begin(run):
        return MISSING
    checks = _checks(experiment, phase)
    before = state.fingerprint() if replayed and checks else None
    output = run_agent(_placed(experiment, state))
    if not checks or ((end := ending(run.trace())) and end.data["how"] == "not_started"):
        return output
    if replayed:
        check_replayed(state, run, checks, replayed, state.fingerprint() != before)
    else:
        state.check(checks)
    return output


def where_judged(state: RunState | None, experiment: Experiment) -> AbstractContextManager[None]:
    """A probe of the user's own may look at files."""
    if state is None or state.problem:
        return nullcontext()
    kinds = [probe.kind for probe in (*experiment.probes, *experiment.detection, *experiment.goal)]
    are_ours = all(kind.type != "custom" and kind.check.__module__.startswith("achaos.") for kind in kinds)
    return nullcontext() if are_ours else state.entered()


def _checks(experiment: Experiment, phase: Phase) -> list[tuple[str, ...]]:
    detection = experiment.detection if phase == "chaos" else ()
    return commands_of([*experiment.probes, *detection, *experiment.goal])


def _placed(experiment: Experiment, state: RunState) -> Experiment:
    placed, paths = copy.copy(experiment), state.paths
    if isinstance(experiment.target, Target):
        placed.target = paths.target(experiment.target, state.environment)
    placed.servers = {
        name: paths.server(Server.model_validate(server), state.environment)
        for name, server in experiment.servers.items()
    }
    return placed
