"""The commands that a page of the docs shows, run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.paths import ROOT
from tests.support.waiting import PATIENCE


def blocks_of(page, language):
    return re.findall(
        rf"^```(?:{language})\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S
    )


def shell_blocks(page):
    return blocks_of(page, "sh")


def command_lines(page):
    """Each call of achaos, without the prompt and the variables before it."""
    typed = "".join(blocks_of(page, "sh|console")).replace("\\\n", " ")
    return re.findall(r"^(?:\$ )?(?:\w+=(?:\S+|\".*\") )?(achaos .*)", typed, re.M)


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
