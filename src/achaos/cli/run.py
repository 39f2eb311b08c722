"""`achaos run` and `achaos exec`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from achaos.cli.option_groups import with_option_groups
from achaos.cli.run_options import AgentOptions, ResultOptions, exit_code_of
from achaos.core.errors import UserError

if TYPE_CHECKING:
    from achaos.lab.experiment import Experiment

Seed = Annotated[int | None, typer.Option(metavar="N", help="Instead of the file's seed.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", metavar="N", min=1, help="Runs at the same time.")]
Tags = Annotated[list[str] | None, typer.Option(metavar="TAG", help="Only experiments with this tag.")]


@with_option_groups
def run(
    context: typer.Context,
    agent: AgentOptions,
    results: ResultOptions,
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH... [-- COMMAND...]", help="Files, folders or bundled names.")
    ],
    runs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Of each phase.")] = None,
    seed: Seed = None,
    jobs: Jobs = 1,
    tag: Tags = None,
) -> None:
    """Run experiments and judge them. Exits 0 if all held, 1 on a weakness, 2 if inconclusive.

    \b
    Examples:
      achaos run experiments/ --jobs 4 --html report.html
      achaos run payments/timeout-after-commit -- node agent.js
    """
    from achaos.lab.running.workers import local

    command, experiments = context.obj, []
    for source, experiment in chosen_experiments(paths, tag):
        experiment = agent.applied(experiment, command)
        experiment.runs, experiment.seed = (
            runs or experiment.runs,
            experiment.seed if seed is None else seed,
        )
        again = ["run", source, "--seed", str(experiment.seed or 0), "--runs", str(experiment.runs)]
        experiments.append(
            replace(experiment, reproduce=results.command_line([*again, *agent.words(command)]))
        )
    report = results.perform(experiments, local(jobs))
    results.publish(report)
    raise typer.Exit(exit_code_of(report, results.min_score))


def chosen_experiments(paths: list[str], tags: list[str] | None) -> list[tuple[str, "Experiment"]]:
    chosen = [(source, each) for source, each in _loaded(paths) if not tags or set(tags) & set(each.tags)]
    if not chosen:
        raise UserError(f"None of these experiments is tagged {' or '.join(tags or ())}.")
    return chosen


def _loaded(paths: list[str]) -> Iterator[tuple[str, "Experiment"]]:
    """Every problem in every file is reported before anything runs."""
    from achaos.engine.files import FileError, Problem
    from achaos.lab.experiment_file import experiment_files, load_experiment

    problems: list[Problem] = []
    for source, path in dict.fromkeys(found for each in paths for found in experiment_files(each)):
        try:
            yield source, load_experiment(path)
        except FileError as error:
            problems += error.problems
    if problems:
        raise FileError(problems)


@with_option_groups
def exec_(
    agent: AgentOptions,
    results: ResultOptions,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...", help="The agent.")] = None,
    faults: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A fault file. Repeatable.")
    ] = None,
    inject: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Faults by name.")] = None,
    probe: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="NAME or NAME:A,B. Repeatable.")
    ] = None,
    seed: Seed = None,
) -> None:
    """Run a command once under faults, and judge it. A Python command's decorators come alive.

    Example: achaos exec --inject rate_limit_storm --probe max_retries:3 -- python agent.py
    """
    from achaos.engine.files import load_plan
    from achaos.lab.experiment import Experiment
    from achaos.lab.running.workers import local
    from achaos.lab.targets import Target
    from achaos.probes.specs import parse

    if not (command or agent.target):
        raise UserError("Name the agent after `--`, as in: achaos exec --inject latency -- python agent.py")
    if not (faults or inject):
        raise UserError(
            "Say what to inject, with --faults FILE or --inject NAME. `achaos faults` lists them."
        )
    plan = load_plan(faults or [])
    names = [name.strip() for each in inject or () for name in each.split(",") if name.strip()]
    experiment = Experiment(
        plan.name if faults else "+".join(names),
        Target(),
        [*plan.faults, *names],
        [*plan.probes, *map(parse, probe or ())],
        plan.description,
        seed=plan.seed if seed is None else seed,
        baseline=False,
        tags=plan.tags,
        limits=plan.limits,
        prices=plan.prices,
        reproduce=results.command_line(sys.argv[1:]),
    )
    report = results.perform([agent.applied(experiment, command or ())], local(1), attached=True)
    results.publish(report, sys.stderr)  # stdout is the agent's
    raise typer.Exit(exit_code_of(report, results.min_score))
