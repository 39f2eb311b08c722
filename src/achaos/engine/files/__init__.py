"""Users' files: YAML, JSON or TOML in, validated settings out, or every problem with its file and line.

`read` gives a `Document`, whose `check` validates any part of it against a `Settings` model. A `Kind` adds the
`apiVersion`, `kind`, `metadata` and `spec` envelope, and `load` does all of that in one call.
"""

from achaos.engine.files.document import Document, FileError, Place, Problem
from achaos.engine.files.entries import Faults, Probes, parse_fault
from achaos.engine.files.kinds import Kind, Loaded, Metadata, interpret, is_ours, load
from achaos.engine.files.locating import bundled, files_in, locate
from achaos.engine.files.plans import FAULT_FILE, FaultSpec, check_rules, load_plan
from achaos.engine.files.reading import parse, read

__all__ = [
    "FAULT_FILE",
    "Document",
    "FaultSpec",
    "Faults",
    "FileError",
    "Kind",
    "Loaded",
    "Metadata",
    "Place",
    "Probes",
    "Problem",
    "bundled",
    "check_rules",
    "files_in",
    "interpret",
    "is_ours",
    "load",
    "load_plan",
    "locate",
    "parse",
    "parse_fault",
    "read",
]
