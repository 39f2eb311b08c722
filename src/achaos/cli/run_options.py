"""What the commands that run experiments share: how the agent is set up, and what is written afterwards."""

import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Option

from achaos.core.errors import UserError

if TYPE_CHECKING:
    from achaos.lab.experiment import Experiment
    from achaos.lab.results import ExperimentReport, Report
    from achaos.lab.running.trial import TrialOptions, Tried
    from achaos.lab.running.workers import Workers
    from achaos.lab.shards import Share

_AGENT, _RESULTS = "The agent", "Results"


def option(flag: str, panel: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return Option(flag, help=help, metavar=metavar, rich_help_panel=panel, show_default=False, **more)


def _checked_score(score: float | None) -> float | None:
    if score is not None and not 0 <= score <= 100:
        raise UserError(f"--min-score must be from 0 to 100, not {score:g}.")
    return score


MinScore = Annotated[
    float | None,
    option(
        "--min-score", _RESULTS, "Pass or fail by the safety score, of 100.", "N", callback=_checked_score
    ),
]


@dataclass(frozen=True)
class AgentOptions:
    """Each replaces what the experiment's file says."""

    target: Annotated[str | None, option("--target", _AGENT, "A Python function to run.", "MOD:FN")] = None
    task: Annotated[str | None, option("--task", _AGENT, "What the agent is asked to do.", "TEXT")] = None
    timeout: Annotated[float | None, option("--timeout", _AGENT, "Seconds for each run.", "S", min=0)] = None
    world: Annotated[str | None, option("--world", _AGENT, "Give it this world's tools.", "NAME")] = None
    mcp_config: Annotated[Path | None, option("--mcp-config", _AGENT, "Give it these servers.", "FILE")] = (
        None
    )
    script: Annotated[str | None, option("--script", _AGENT, "Play its model from a script.", "FILE")] = None
    upstream: Annotated[str | None, option("--upstream", _AGENT, "Use this real model provider.", "URL")] = (
        None
    )

    def applied(self, experiment: "Experiment", command: Sequence[str]) -> "Experiment":
        from achaos.lab.targets import Model, Target
        from achaos.worlds.catalog import world_named

        if self.target and command:
            raise UserError("Give --target or a command after `--`, not both.")
        if self.script and self.upstream:
            raise UserError("Give --script or --upstream, not both.")
        target = experiment.target
        assert isinstance(target, Target)
        if self.target or command:
            target = target.model_copy(update={"entrypoint": self.target, "command": tuple(command)})
        said = {"task": self.task, "timeout": self.timeout}
        changes: dict[str, Any] = {
            "target": target.model_copy(update={k: v for k, v in said.items() if v is not None})
        }
        if self.world:
            changes["world"] = world_named(self.world)
        if self.mcp_config:
            changes["servers"] = _servers_in(self.mcp_config)
        if self.script or self.upstream:
            changes["model"] = Model(script=self.script, upstream=self.upstream)
        return replace(experiment, **changes)

    def words(self, command: Sequence[str]) -> list[str]:
        """As they would be typed again."""
        given = (
            (f"--{name.replace('_', '-')}", value) for name, value in vars(self).items() if value is not None
        )
        return [*(str(word) for pair in given for word in pair), *(["--", *command] if command else [])]


def _servers_in(config: Path) -> dict[str, Any]:
    from achaos.engine.files import FileError, read
    from achaos.lab.targets import Server

    document = read(config)
    key = next((key for key in ("mcpServers", "servers") if isinstance(document.at((key,)), dict)), None)
    if key is None:
        raise UserError(f"{config} has no `mcpServers`.")
    servers = {}
    for name, entry in document.at((key,)).items():
        # A client's config holds keys of its own too.
        known = (
            {k: v for k, v in entry.items() if k in Server.model_fields} if isinstance(entry, dict) else entry
        )
        servers[name] = document.check(Server, (key, name), known)
    if document.problems:
        raise FileError(document.sorted_problems())
    return servers


@dataclass(frozen=True)
class ResultOptions:
    report: Annotated[Path | None, option("--report", _RESULTS, "Write the report as JSON.", "FILE")] = None
    traces: Annotated[bool, option("--traces", _RESULTS, "Put every event into the JSON report.")] = False
    junit: Annotated[Path | None, option("--junit", _RESULTS, "Write it as JUnit XML.", "FILE")] = None
    html: Annotated[Path | None, option("--html", _RESULTS, "Write it as a web page.", "FILE")] = None
    markdown: Annotated[Path | None, option("--markdown", _RESULTS, "Append it as Markdown.", "FILE")] = None
    badge: Annotated[Path | None, option("--badge", _RESULTS, "Draw its score as SVG.", "FILE")] = None
    min_score: MinScore = None
    otel: Annotated[bool, option("--otel", _RESULTS, "Send it as OpenTelemetry spans.")] = False
    run: Annotated[Path | None, option("--run", _RESULTS, "Store every run below this folder.", "DIR")] = None
    dry_run: Annotated[bool, option("--dry-run", _RESULTS, "Record what would fire; change nothing.")] = False
    no_redact: Annotated[bool, option("--no-redact", _RESULTS, "Store secrets as they are.")] = False
    redact_pattern: Annotated[
        list[str] | None, option("--redact-pattern", _RESULTS, "Mask this too.", "RE")
    ] = None

    def __post_init__(self) -> None:
        if self.otel:
            from achaos.reports.otel import check_installed

            check_installed()

    def trial_options(self) -> "TrialOptions":
        from achaos.lab.running.trial import TrialOptions

        return TrialOptions(
            folder=self.run,
            keeps_first=True,
            events_of=sys.maxsize if self.traces else 0,
            dry_run=self.dry_run,
            redact=not self.no_redact,
            redact_patterns=tuple(self.redact_pattern or ()),
        )

    def command_line(self, words: Sequence[str]) -> str:
        """For a report, so with its secrets masked."""
        from achaos.core.redaction import Redactor

        return shlex.join(Redactor(self.redact_pattern or (), not self.no_redact).command(["achaos", *words]))

    def perform(
        self,
        experiments: Sequence["Experiment"],
        workers: "Workers",
        *,
        attached: bool = False,
        share: "Share | None" = None,
    ) -> "Report":
        """Run them under a progress bar. Ctrl-C keeps what has finished."""
        from achaos.lab.running.runner import Runner

        runner = Runner(experiments, replace(self.trial_options(), attached=attached), self.runs_kept, share)
        with watching(0 if attached else runner.total) as on_each:
            runner.run(workers, on_each)
        return runner.report()

    @property
    def runs_kept(self) -> int | None:
        return None if self.traces else 10

    def publish(self, report: "Report", stream: TextIO | None = None) -> None:
        from achaos.reports import formats, kept, text

        files = {"json": self.report, "junit": self.junit, "html": self.html, "markdown": self.markdown}
        files["badge"] = self.badge
        kept.keep(report, self.run)
        try:
            text.show(report, stream)
        finally:
            for format, path in files.items():
                if path is not None:
                    formats.save(report, format, path)
        if self.otel:
            from achaos.reports.otel import export

            export(report)


@contextmanager
def watching(total: int) -> Iterator[Callable[["Experiment", "Tried"], None]]:
    """Gives what to call after each run."""
    from achaos.reports.jsonl import event_record

    with until_interrupted(), progress(total) as advance:

        def on_each(experiment: "Experiment", tried: "Tried") -> None:
            if tried.events is not None:
                tried.report.events = list(map(event_record, tried.events))
            advance(experiment.name)

        yield on_each


def exit_code_of(report: "Report", min_score: float | None) -> int:
    """Each agent of a benchmark must reach the score by itself."""
    if min_score is None:
        return report.exit_code
    from achaos.lab.benchmark import BenchmarkReport

    if not isinstance(report, BenchmarkReport):
        return gated(report.experiments, min_score)
    codes = {gated(report.experiments_of(each), min_score, f"{each.name}: ") for each in report.agents}
    return 1 if 1 in codes else max(codes)


def gated(experiments: Sequence["ExperimentReport"], min_score: float, lead: str = "") -> int:
    """The exit code, with its reason on stderr."""
    from achaos.core.printable import printable
    from achaos.lab.scoring import gate

    code, reason = gate(experiments, min_score)
    print(f"achaos: {printable(lead)}{reason}", file=sys.stderr)
    return code


@contextmanager
def until_interrupted() -> Iterator[None]:
    """A CI job that is cancelled gets SIGTERM, and wants its report as much as someone who pressed Ctrl-C."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        print("achaos: interrupted. Here is what had finished.", file=sys.stderr)
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def progress(total: int) -> Iterator[Callable[[str], None]]:
    """A bar on stderr, if that is a terminal. Call what it gives after each step, with a caption."""
    if total < 2 or not sys.stderr.isatty():
        yield lambda caption: None
        return
    import time

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    from achaos.core.printable import printable

    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # No thread refreshes it, because workers are forked.
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    ) as bar:
        task, drawn = bar.add_task("", total=total), 0.0

        def advance(caption: str) -> None:
            nonlocal drawn
            is_due = time.monotonic() - drawn > 0.1
            bar.update(task, advance=1, description=printable(caption), refresh=is_due)
            drawn = time.monotonic() if is_due else drawn

        yield advance
