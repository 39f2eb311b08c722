"""The commands that a page of the docs shows, run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.paths import ROOT
from tests.support.waiting import PATIENCE


def shell_blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)


def run_block(block, cwd=None, seconds=2 * PATIENCE):
    """Every line must succeed. Returns what they printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", block],
        cwd=cwd,
        env={**os.environ, "PATH": path, "no_proxy": "127.0.0.1"},
        capture_output=True,
        encoding="utf-8",
        timeout=seconds,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_files(page, folder):
    """Save each block whose first line is a comment that names its file."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    for name, content in re.findall(r"^```\w+\n# ([\w-]+\.\w+)\n(.*?)^```", text, re.M | re.S):
        (folder / name).write_text(content, "utf-8")
