"""The table of formats. A renderer is imported only when it is asked for."""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

from achaos.core.errors import UserError, did_you_mean
from achaos.lab.results import Report

# Name: the module in this package whose `render(report) -> str` writes it.
RENDERERS = {
    "text": "text",
    "json": "native",
    "html": "html",
    "markdown": "markdown",
    "junit": "junit",
    "badge": "badge",
    "topology": "topology",
    "mermaid": "mermaid",
}
# Views of one run's events. Name: the module whose `lines(trace) -> Iterator[bytes]` writes it.
TRACE_RENDERERS = {"jsonl": "jsonl"}
SUFFIXES = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".html": "html",
    ".md": "markdown",
    ".xml": "junit",
    ".svg": "badge",
    ".mmd": "mermaid",
}


def checked(format: str) -> str:
    known = [*RENDERERS, *TRACE_RENDERERS]
    if format.lower() not in known:
        hint = did_you_mean(format.lower(), known) or f" Choose from {', '.join(known)}."
        raise UserError(f"There is no format {format!r}.{hint}")
    return format.lower()


def render(report: Report, format: str) -> str:
    rendered: str = import_module(f"achaos.reports.{RENDERERS[format]}").render(report)
    return rendered


def save(report: Report, format: str, path: Path) -> None:
    """Markdown is appended, as a CI job's summary wants."""
    content = render(report, format).encode("utf-8", "backslashreplace")
    write_file(path, [content], append=format == "markdown")


def write_file(path: Path, chunks: Iterable[bytes], *, append: bool = False, mode: int = 0o666) -> None:
    """A file that is replaced is replaced whole or not at all."""
    try:
        in_place = append or (path.exists() and not path.is_file()) or path.is_symlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path if in_place else path.with_name(f".{path.name}.{os.getpid()}")
        try:
            with open(
                draft, "ab" if append else "wb", opener=lambda name, flags: os.open(name, flags, mode)
            ) as file:
                file.writelines(chunks)
            if not in_place:
                draft.replace(path)
        finally:
            if not in_place:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
