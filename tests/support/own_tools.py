"""For agents that make up their tools, and what those return, as they go."""

from contextlib import suppress

import achaos

HELD, WEAK, OPEN = "hypothesis-held", "weakness-found", "inconclusive"


def call(tool, result="ok", /, **arguments):
    """None if it failed."""
    with suppress(achaos.ChaosError):
        return achaos.tool(tool)(lambda **_: result)(**arguments)
    return None


def step(tool, **arguments):
    return tool, arguments


def verdict(agent, faults, probe, task="Do the job."):
    result = achaos.Experiment("x", {"entrypoint": f"{__name__}:current", "task": task}, faults, [probe])
    current.agent = agent
    report = result.run().report
    return report.verdict, report.reason


def current(task):
    return current.agent()
