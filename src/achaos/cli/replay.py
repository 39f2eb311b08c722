"""`achaos replay`"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from achaos.cli.option_groups import with_option_groups
from achaos.cli.run_options import AgentOptions, ResultOptions, exit_code_of


@with_option_groups
def replay(
    context: typer.Context,
    results: ResultOptions,
    folder: Annotated[
        Path, typer.Argument(metavar="BUNDLE [-- COMMAND...]", help="From `explore`, or `run --record`.")
    ],
    target: Annotated[
        str | None, typer.Option(metavar="MOD:FN", help="A Python function to run instead.")
    ] = None,
    timeout: Annotated[float | None, typer.Option(metavar="S", min=0, help="Seconds for the run.")] = None,
) -> None:
    """Run an agent against a recording, with the same faults and with no server or model. Exits as `run` does.

    \b
    Examples:
      achaos replay weaknesses/no-duplicate-side-effect-charge
      achaos replay weaknesses/no-duplicate-side-effect-charge -- python fixed_agent.py
    """
    from achaos.engine.tape.tape import Taping
    from achaos.lab.explore.bundle import opened
    from achaos.lab.running.function import with_variables
    from achaos.lab.running.recorded import TapedWorkers
    from achaos.lab.running.workers import local
    from achaos.seams.calls.llm_proxy import KEY_VARIABLES

    experiment, recording = opened(folder)
    experiment = AgentOptions(target=target, timeout=timeout).applied(experiment, context.obj)
    experiment = replace(experiment, reproduce=results.command_line(sys.argv[1:]))
    # An SDK refuses to start without a key, though none will be sent anywhere.
    with with_variables({name: "replayed" for name in KEY_VARIABLES if name not in os.environ}):
        report = results.perform([experiment], TapedWorkers(local(1), Taping(replays=recording)))
    results.publish(report)
    raise typer.Exit(exit_code_of(report, results.min_score))
