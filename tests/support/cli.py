"""Running the `achaos` command as a user does."""

import json
import os
import subprocess

from tests.support.paths import ACHAOS


def achaos(*arguments, env=None, cwd=None, stdin="", expect=None, program=ACHAOS):
    """Run to the end and return the CompletedProcess. `env` adds variables; `expect` is an exit code."""
    done = subprocess.run(
        [*map(str, program), *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        cwd=cwd,
        env={**os.environ, **(env or {})},
        timeout=150,
    )
    output = f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback (most recent call last)" not in done.stderr, output
    assert expect is None or done.returncode == expect, output
    return done


def report(*runs, **options):
    """The one experiment in the JSON report of these runs, or of the latest run."""
    done = achaos("report", *runs, "--format", "json", expect=0, **options)
    (experiment,) = json.loads(done.stdout)["experiments"]
    return experiment


def fault_file(folder, faults, probes=(), name="faults.json", **more):
    """Write a fault file and return its path."""
    path = folder / name
    path.write_text(json.dumps({"faults": list(faults), "probes": list(probes), **more}))
    return path


def proxied(server, *options, program=ACHAOS):
    """The command that puts the stdio proxy in front of the command `server`."""
    return [*map(str, program), "mcp-proxy", *map(str, options), "--", *map(str, server)]
