"""A small project to spread over shards and workers, and a way to compare the reports that come back."""

import json
import os
import sys
from contextlib import chdir

import pytest

from achaos.cli.app import dispatch

AGENT = """
import os, time
from pathlib import Path
import achaos

@achaos.tool
def lookup(order): return "Order 12 costs 40."

@achaos.tool
def charge(order): return "Charged."

def agent():
    if gate := os.environ.get("GATE"):  # only one worker has it
        Path(gate).write_text(str(os.getpid()))
        time.sleep(600)
    print("what a target prints must not upset a worker")
    try:
        lookup(12)
    except achaos.ChaosError:
        pass
    for _ in range(2):
        try:
            return charge(12)
        except TimeoutError:
            continue
    return "It failed."

def leaves():
    os._exit(3)
"""
PROBES = [
    {"type": "no_duplicate_side_effect"},
    {"type": "max_cost_impact", "params": {"factor": 9, "metric": "calls"}},
]
_INCIDENTAL = {"started", "seconds", "at", "location", "date"}


def experiment_file(folder, name, **spec):
    spec = {"target": {"entrypoint": "spread_agent:agent"}, "probes": PROBES, "seed": 7, **spec}
    document = {
        "apiVersion": "agentic-chaos/v1",
        "kind": "Experiment",
        "metadata": {"name": name},
        "spec": spec,
    }
    (folder / f"{name}.json").write_text(json.dumps(document))


def write_project(folder):
    (folder / "spread_agent.py").write_text(AGENT)
    lost = {"type": "timeout_after_commit", "target": "charge", "probability": 0.4}
    experiment_file(folder, "weak", faults=[lost], runs=40)
    experiment_file(folder, "sound", faults=[{"type": "error", "target": "lookup"}], runs=2)
    experiment_file(folder, "search", probes=[])
    return folder


def command(folder, *words):
    """Run `achaos` in this process, and give its exit code."""
    words = list(map(str, words))
    with chdir(folder), pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(sys, "argv", ["achaos", *words])
        patch.setattr(sys, "path", [*sys.path])
        dispatch(words)
    return ended.value.code


def essence(report):
    """A JSON report, or the file that holds one, without its times and folders."""
    if isinstance(report, os.PathLike):
        report = json.loads(report.read_text("utf-8"))
    if isinstance(report, dict):
        return {key: essence(value) for key, value in report.items() if key not in _INCIDENTAL}
    return list(map(essence, report)) if isinstance(report, list) else report
