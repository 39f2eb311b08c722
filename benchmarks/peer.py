"""The peer, in an environment of its own: it also installs a command named `achaos`."""

from pathlib import Path

from tests.support.packaging import install
from tests.support.paths import ROOT

REQUIREMENTS = ("agentic-chaos-security==1.0.0", "httpx")


def peer_program(name: str) -> Path:
    """The peer's "python" or "achaos". The first use installs it."""
    folder = ROOT / ".tools" / "peer"
    folder.parent.mkdir(exist_ok=True)
    return install(folder, *REQUIREMENTS) / name
