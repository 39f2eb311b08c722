"""Programs that achaos works with, in one environment of their own: two of them bring pytest plugins."""

import hashlib
import json
import tomllib

from tests.support.cli import achaos
from tests.support.packaging import install
from tests.support.paths import ROOT

REQUIREMENTS = ("agentic-chaos==0.8.0", "agenticlens==0.10.0", "deepeval==4.3.1", "pydantic-evals==2.82.0")
OFFLINE = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DEEPEVAL_DISABLE_DOTENV": "1", "COLUMNS": "200"}


def neighbour(name, *arguments, cwd, expect=0):
    """Run one of that environment's programs. The first use installs it, with this work tree."""
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    mark = hashlib.sha256(repr((REQUIREMENTS, ours, ROOT)).encode()).hexdigest()[:8]
    folder = ROOT / ".tools" / f"neighbours-{mark}"
    folder.parent.mkdir(exist_ok=True)
    # Not by the lock file, which has a newer rich than DeepEval takes.
    scripts = install(folder, *REQUIREMENTS, "--editable", ROOT, locked=False)
    return achaos(*arguments, program=[scripts / name], cwd=cwd, env=OFFLINE, expect=expect)


def printed_by(program, cwd):
    """The JSON on the last line that a Python program prints there."""
    return json.loads(neighbour("python", "-c", program, cwd=cwd).stdout.splitlines()[-1])
