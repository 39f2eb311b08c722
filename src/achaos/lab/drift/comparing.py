"""Two snapshots, told apart. A part that only one of them holds is named as not compared."""

import difflib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, Final

from msgspec import Struct, field

from achaos.core import jsontext, seeding
from achaos.core.errors import UserError
from achaos.core.likeness import cosine_distance
from achaos.core.redaction import Redactor
from achaos.core.wording import both_ends, counted, listing
from achaos.lab.drift import stored
from achaos.lab.drift.snapshot import Snapshot, Tools
from achaos.lab.drift.stored import tidied

FORMAT: Final = "achaos.drift-report"
PARTS: Final = {  # a snapshot's field: the kind of its finding
    "prompt_text": "prompt",
    "model_name": "model",
    "model_fingerprint": "model_fingerprint",
    "embedding_model": "embedding_model",
    "output_text": "output",
    "retrieval_items": "retrieval",
    "tools": "tools",
    "server_instructions": "server_instructions",
}
_MOST_ROWS, _LONGEST_ROW, _MOST_COMPARED = 60, 600, 2000


@dataclass(frozen=True)
class Thresholds:
    """The distances from which a change is drift."""

    output: float = 0.18
    retrieval: float = 0.4


class Finding(Struct, kw_only=True, omit_defaults=True):
    kind: str
    changed: bool
    message: str
    score: float | None = None  # a distance, from 0 to 1
    threshold: float | None = None
    diff: list[str] = []


class DriftReport(Struct, kw_only=True):
    format: str = FORMAT
    version: int = stored.VERSION
    name: str
    compared_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    has_drift: bool = False
    findings: list[Finding] = []
    not_compared: list[str] = []
    fingerprint: str = ""  # the same as long as the drift is


def compare(baseline: Snapshot, current: Snapshot, thresholds: Thresholds) -> DriftReport:
    report, marks = DriftReport(name=baseline.name), []
    for part, kind in PARTS.items():
        old, new = getattr(baseline, part), getattr(current, part)
        if old is not None and new is not None:
            report.findings.append(finding := _finding(kind, old, new, thresholds))
            # An output is worded anew each time, so only that it has drifted counts.
            marks += [(kind, None if kind == "output" else _plain(new))] if finding.changed else []
        elif old or new:
            report.not_compared.append(kind)
    if not report.findings:
        held = listing(kind for part, kind in PARTS.items() if getattr(baseline, part) is not None)
        raise UserError(f"Nothing could be compared: the baseline holds {held or 'nothing'}, and no more.")
    report.has_drift = bool(marks)
    report.fingerprint = seeding.token(
        jsontext.dumps([baseline.name, str(baseline.captured_at), marks], sort=True)
    )
    _make_showable(report.findings)
    return report


def load_report(path: Path) -> DriftReport:
    return stored.load(path, DriftReport, "a drift report", FORMAT, "baseline_snapshot_id")


def _plain(part: Any) -> Any:
    return tidied(part) if isinstance(part, str) else sorted(_items(part)) if isinstance(part, list) else part


def _finding(kind: str, old: Any, new: Any, thresholds: Thresholds) -> Finding:
    if kind == "tools":
        return _tools(old, new)
    if kind == "retrieval":
        return _retrieval(_items(old), _items(new), thresholds.retrieval)
    old, new = tidied(old), tidied(new)
    if kind == "output":
        return _measured(kind, cosine_distance(old, new), thresholds.output, list(_diff(old, new)))
    if old == new:
        return Finding(kind=kind, changed=False, message="unchanged")
    if "model" in kind:
        return Finding(kind=kind, changed=True, message=f"{old} → {new}")
    return Finding(kind=kind, changed=True, message="changed", diff=list(_diff(old, new)))


def _measured(kind: str, distance: float, threshold: float, diff: list[str]) -> Finding:
    distance = round(distance, 6)
    changed = distance > 0 and distance >= threshold
    message = f"distance {distance:.2f}; drift begins at {threshold:g}"
    return Finding(
        kind=kind, changed=changed, message=message, score=distance, threshold=threshold, diff=diff * changed
    )


def _items(items: list[str]) -> set[str]:
    return {" ".join(tidied(item).split()) for item in items} - {""}


def _retrieval(old: set[str], new: set[str], threshold: float) -> Finding:
    changes = [*(f"-{item}" for item in sorted(old - new)), *(f"+{item}" for item in sorted(new - old))]
    diff = [row[0] + _masked(row[1:]) for row in changes[:_MOST_ROWS]] + ["…"] * len(changes[_MOST_ROWS:])
    return _measured("retrieval", len(old ^ new) / max(1, len(old | new)), threshold, diff)


def _tools(old: Tools, new: Tools) -> Finding:
    said, diff = [], []
    for name in sorted({*old, *new}):
        before, after = old.get(name, {}), new.get(name, {})
        parts = [part for part in {**before, **after} if _spelled(before, part) != _spelled(after, part)]
        if name not in old or name not in new:
            said.append(f"{name} {'added' if name in new else 'removed'}")
        elif parts:
            said.append(f"{name} changed")
        for part in parts if name in new else ():
            diff += [f"@ {name}: {part}", *_diff(_spelled(before, part), _spelled(after, part))]
    message = listing(said, 20) if said else f"{counted(len(new), 'tool')} unchanged"
    return Finding(kind="tools", changed=bool(said), message=message, diff=diff)


def _spelled(tool: dict[str, Any], part: str) -> str:
    value = tool.get(part, "")
    return tidied(value) if isinstance(value, str) else json.dumps(value, indent=1, sort_keys=True)


def _diff(old: str, new: str) -> Iterator[str]:
    """From the first row that differs, and only so far: matching rows takes quadratic time at worst."""
    before, after = (_masked(text).split("\n") if text else [] for text in (old, new))
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    start = max(0, sum(1 for _ in shared) - 1)
    rows = difflib.unified_diff(before[start:][:_MOST_COMPARED], after[start:][:_MOST_COMPARED], n=1)
    return ("…" if row.startswith("@@") else row for row in islice(rows, 3, None))


def _masked(text: str) -> str:
    """Of a whole text, since a private key spans many rows."""
    redactor = Redactor()
    redactor.learn_environment(os.environ)
    return redactor.text(text)


def _make_showable(findings: list[Finding]) -> None:
    for finding in findings:
        rest = len(finding.diff) - _MOST_ROWS
        rows = [both_ends(row, _LONGEST_ROW) for row in finding.diff[:_MOST_ROWS]]
        finding.diff = [*rows, f"… {counted(rest, 'more row')}"] if rest > 0 else rows
        finding.message = _masked(finding.message)
