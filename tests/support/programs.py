"""Outside programs that check what we write."""

import subprocess

from filelock import FileLock

from tests.support.paths import ROOT

_TOOLS = ROOT / ".tools"


def actionlint(*workflows, cwd=ROOT):
    """What it finds wrong with these workflow files: empty if nothing. It is installed on first use."""
    _TOOLS.mkdir(exist_ok=True)
    with FileLock(_TOOLS / "actionlint.lock"):
        installed = subprocess.run(
            ["bash", ROOT / "scripts/ensure_actionlint.sh"], capture_output=True, text=True
        )
    assert installed.returncode == 0, installed.stdout + installed.stderr
    assert workflows
    done = subprocess.run(
        [_TOOLS / "actionlint/bin/actionlint", "-no-color", *workflows],
        cwd=cwd,
        capture_output=True,
        text=True,
    )
    assert done.returncode == (1 if done.stdout else 0), done.stderr
    return done.stdout
