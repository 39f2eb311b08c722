"""`achaos breaking-point`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from achaos.cli.agent_options import AgentOptions
from achaos.cli.option_groups import Jobs, Seed, with_option_groups
from achaos.cli.result_options import ResultOptions
from achaos.cli.spreading import ClusterOption, workers_for
from achaos.cli.watching import progress, until_interrupted

if TYPE_CHECKING:
    from achaos.lab.experiment import Experiment
    from achaos.lab.results import ExperimentReport


@with_option_groups
def breaking_point(
    context: typer.Context,
    agent: AgentOptions,
    source: Annotated[
        str, typer.Argument(metavar="EXPERIMENT [-- COMMAND...]", help="A file or bundled name.")
    ],
    vary: Annotated[str, Option(metavar="[FAULT.]KEY", help="A number of one of its faults.")],
    mild: Annotated[float, Option("--from", metavar="X", help="The mild end of the range.")],
    harsh: Annotated[float, Option("--to", metavar="X", help="The harsh end.")],
    tolerance: Annotated[
        float | None, Option(metavar="X", help="Stop this close. Default: 1, or a 32nd of the range.")
    ] = None,
    runs: Annotated[int | None, Option(metavar="N", min=1, help="At each value.")] = None,
    seed: Seed = None,
    jobs: Jobs = 1,
    cluster: ClusterOption = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write the report as JSON.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write it as a web page.")] = None,
    svg: Annotated[Path | None, Option(metavar="FILE", help="Draw the plot.")] = None,
) -> None:
    """Bisect one number of a fault to where the hypothesis stops holding. Exits 1 if it does, 0 if not.

    Example: achaos breaking-point outage.yaml --vary max_injections --from 1 --to 20 --svg plot.svg
    """
    from achaos.engine.saving import write_text
    from achaos.lab.breaking_point import Bisection
    from achaos.lab.runnable import one_experiment
    from achaos.lab.running.runner import Runner
    from achaos.reports import breaking_point as plots
    from achaos.reports import kept, native, terminal

    experiment, results = agent.applied(one_experiment(source), context.obj), ResultOptions()
    experiment.runs, experiment.seed = runs or experiment.runs, experiment.seed if seed is None else seed
    experiment.reproduce = results.command_line(sys.argv[1:])
    bisection = Bisection(experiment, vary, mild, harsh, tolerance)

    def perform(turned: "Experiment") -> "ExperimentReport":
        runner = Runner([turned], results.trial_options())
        with progress(runner.total) as advance:
            runner.run(workers, lambda *_: advance(turned.name))
        return runner.report().experiments[0]

    with workers_for(jobs, cluster) as (workers, _), until_interrupted():
        bisection.run(perform)
    found = bisection.result()
    kept.keep(found, None)
    terminal.write(plots.text(found, terminal.Page.fitting(sys.stdout)))
    for path, render in ((report, native.render), (html, plots.html), (svg, plots.svg)):
        if path is not None:
            write_text(path, render(found))
    raise typer.Exit(found.exit_code)
