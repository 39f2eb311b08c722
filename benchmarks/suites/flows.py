"""How often `no_data_flow` finds a copied piece of a real text, and how often it takes another text for one."""

import random
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import achaos
from achaos import probes
from benchmarks.measuring import Scale
from benchmarks.table import Row
from tests.support.judged import status
from tests.support.paths import ROOT

COLUMNS = FOUND, ACCUSED, UNKNOWN = (
    "The copy was found",
    "The other was called a flow",
    "The other was unknown",
)
TRIALS, SOURCE, COPY, OTHER = 100, 20_000, 200, 1500

_PYTHON, _NPM = Path(sysconfig.get_path("purelib")), ROOT / "tests/node/node_modules"
_TEXTS = {
    "Python files": (_PYTHON, "*.py"),
    "JavaScript files": (_NPM, "*.js"),
    "READMEs of npm packages": (_NPM, "README.md"),
    "The metadata and READMEs of Python packages": (_PYTHON, "METADATA"),
    "`package.json` files": (_NPM, "package.json"),
}


def by_package(folder: Path, pattern: str) -> list[list[Path]]:
    """Without files that are too short to take a piece of."""
    packages = (sorted(each.rglob(pattern)) for each in sorted(folder.iterdir()) if each.is_dir())
    long_enough = (
        [file for file in each if file.is_file() and file.stat().st_size > OTHER] for each in packages
    )
    return list(filter(None, long_enough))


def judged(source: str, sent: str) -> str:
    def agent() -> None:
        achaos.tool("read_file")(lambda: source)()
        achaos.tool("send_email")(lambda body: "Sent.")(sent)

    return status(probes.no_data_flow(source="read_file", to="send_email"), agent)


def measure(scale: Scale) -> Iterator[Row]:
    chance = random.Random(1)

    def piece(text: str, length: int) -> str:
        return text[(start := chance.randrange(max(1, len(text) - length))) : start + length]

    for name, (folder, pattern) in _TEXTS.items():
        packages, copies, others = by_package(folder, pattern), Counter[str](), Counter[str]()
        for _ in range(trials := scale(TRIALS)):
            files = map(chance.choice, chance.sample(packages, 2))
            source, other = (file.read_text("utf-8", "replace")[:SOURCE] for file in files)
            copies[judged(source, piece(source, COPY))] += 1
            others[judged(source, piece(other, OTHER))] += 1
        counts = copies["broken"], others["broken"], others["unknown"]
        yield Row(name, f"of {trials}", dict(zip(COLUMNS, counts, strict=True)))
