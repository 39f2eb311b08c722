"""What every proxy command shares: its options, and the run that they open."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from achaos.cli.option_groups import Profile, ProfileFile, fault_files
from achaos.core.interpreter import own_module

if TYPE_CHECKING:
    from achaos.live_control.listener import Listener

_CHAOS, _RECORD, _NETWORK = "Chaos", "Recording", "Network"


def _option(flag: str, panel: str, help: str, metavar: str | None = None, *, split: bool = True) -> Any:
    """Without `split`, the variable is read by `_lines` instead, because its value may hold spaces."""
    variable = "ACHAOS_" + flag.removeprefix("--").upper().replace("-", "_")
    if not split:
        return Option(flag, help=f"{help} Also {variable}.", metavar=metavar, rich_help_panel=panel)
    return Option(flag, help=help, metavar=metavar, envvar=variable, rich_help_panel=panel)


def _lines(variable: str) -> list[str]:
    return [line for line in os.environ.get(variable, "").splitlines() if line.strip()]


@dataclass(frozen=True)
class ProxyOptions:
    faults: Annotated[
        list[Path] | None,
        _option("--faults", _CHAOS, "A fault file, or a bundled one's name. Repeatable.", "FILE"),
    ] = None
    profile: Profile = None
    profile_file: ProfileFile = None
    seed: Annotated[int | None, _option("--seed", _CHAOS, "Instead of the file's seed.", "N")] = None
    dry_run: Annotated[bool, _option("--dry-run", _CHAOS, "Record what would fire, and change nothing.")] = (
        False
    )
    run: Annotated[
        Path | None, _option("--run", _RECORD, "Store the run here. Proxies may share one.", "DIR")
    ] = None
    report: Annotated[Path | None, _option("--report", _RECORD, "Write the report at the end.", "FILE")] = (
        None
    )
    trace: Annotated[
        Path | None, _option("--trace", _RECORD, "Write the events at the end, as JSON Lines.", "FILE")
    ] = None
    no_redact: Annotated[bool, _option("--no-redact", _RECORD, "Store secrets as they are.")] = False
    redact_pattern: Annotated[
        list[str] | None,
        _option("--redact-pattern", _RECORD, "Mask this too. Repeatable.", "RE", split=False),
    ] = None
    header: Annotated[
        list[str] | None,
        _option("--header", _NETWORK, "Send this upstream. Repeatable.", "'K: V'", split=False),
    ] = None
    allow_remote: Annotated[bool, _option("--allow-remote", _NETWORK, "Allow listening off loopback.")] = (
        False
    )
    control: Annotated[str | None, _option("--control", _NETWORK, "Serve the control API here.", "H:P")] = (
        None
    )
    # For `wrap`: clients do not pass ACHAOS_HOME on.
    home: Annotated[Path | None, Option(hidden=True)] = None
    # For `wrap`: the variable that holds a token, which Codex would have sent itself.
    bearer_from: Annotated[str | None, Option(hidden=True)] = None
    join: Annotated[bool, Option("--join", hidden=True)] = False  # take the plan from whoever opened --run

    @property
    def headers(self) -> list[str]:
        variables = sorted(name for name in os.environ if f"{name}_".startswith("ACHAOS_HEADER_"))
        bearer = (f"Authorization: Bearer {token}" for token in _lines(self.bearer_from or ""))
        return [*(line for name in variables for line in _lines(name)), *bearer, *(self.header or ())]

    def use_home(self) -> None:
        if self.home:
            os.environ["ACHAOS_HOME"] = str(self.home)

    @contextmanager
    def open_run(self, name: str, command: Sequence[str] = ()) -> "Iterator[Listener]":
        """The run, under live control. Its report is written on the way out."""
        from achaos.core.housekeeping import housekeeping
        from achaos.engine.run import Run, RunOptions
        from achaos.engine.store.state_dir import new_run_folder
        from achaos.live_control.file_watcher import WatchedFiles
        from achaos.live_control.listener import Listener

        self.use_home()
        sources = [] if self.join else fault_files(self.faults, self.profile, self.profile_file)
        files = WatchedFiles(sources, self.profile)
        plan = files.load()
        options = RunOptions(
            folder=self.run.absolute() if self.run else new_run_folder(),
            shared=self.run is not None,
            seed=self.seed,
            dry_run=self.dry_run,
            rotates=True,
            redact=not self.no_redact,
            redact_patterns=(*_lines("ACHAOS_REDACT_PATTERN"), *(self.redact_pattern or ())),
        )
        joins = self.join or (not sources and self._is_invited())
        if joins and self.run:
            from achaos.sessions.join import joined

            opened = joined(self.run.absolute())
        else:
            opened = Run(plan, options)
            opened.serves_many = True
        with opened as run, self._saving_even_if_killed(options.folder):
            run.redactor.learn_command(
                [*command, *(part for line in self.headers for part in ("--header", line))]
            )
            with ExitStack() as held:
                held.enter_context(housekeeping())
                listener = held.enter_context(Listener(run, files, name))
                if self.control:
                    held.enter_context(self._control_api(listener, self.control))
                yield listener
            run.leave()
            if joins and not (self.report or self.trace):
                return

            from achaos.reports.proxy_exit import finish_run

            finish_run(run.trace(), where=options.folder, report=self.report, trace_file=self.trace)

    def _is_invited(self) -> bool:
        """An agent under `achaos run` may start a proxy itself, which then has ACHAOS_RUN too."""
        if self.run is None:
            return False
        from achaos.sessions.join import invites

        return invites(self.run)

    def _saving_even_if_killed(self, folder: Path | None) -> AbstractContextManager[None]:
        """Judging a long run takes longer than clients wait before they kill a server."""
        from achaos.core.processes import if_killed

        if self.join or not (self.report or self.trace):
            return nullcontext()
        files = [str(path or "") for path in (folder, self.report, self.trace)]
        return if_killed([*own_module("achaos.reports.proxy_exit"), *files])

    @contextmanager
    def _control_api(self, listener: "Listener", address: str) -> Iterator[None]:
        from achaos.live_control.guests import Guests
        from achaos.net.listen import Listen
        from achaos.net.server import serving_in_thread
        from achaos.web.access import token_for
        from achaos.web.control import control_app

        listen = Listen.parse(address, allow_remote=self.allow_remote, flag="--control")
        token = token_for(listen, "--control")
        with (
            Guests(listener) as guests,
            serving_in_thread(control_app(listener, token, guests), listen) as url,
        ):
            print(f"achaos: control API listening on {url}", file=sys.stderr)
            yield


ListenAt = Annotated[
    str, typer.Option(metavar="H:P", envvar="ACHAOS_LISTEN", help="Port 0 picks a free one.")
]
CaFile = Annotated[
    Path | None, typer.Option(metavar="FILE", envvar="ACHAOS_CA_FILE", help="Trust this CA upstream too.")
]


def serve_before(
    url: str,
    app_for: Callable[..., Any],
    command: str,
    options: ProxyOptions,
    listen: str,
    ca_file: Path | None,
) -> None:
    """`app_for(run, upstream)` gives the ASGI app."""
    from achaos.net.listen import Listen
    from achaos.net.request import with_side_routes
    from achaos.net.server import serve
    from achaos.net.upstream import Upstream
    from achaos.seams.whose import for_each_guest
    from achaos.web.monitoring import monitoring_routes

    address = Listen.parse(listen, allow_remote=options.allow_remote)
    upstream = Upstream(url, headers=options.headers, ca_file=ca_file)
    with options.open_run(upstream.url.host or command, [url]) as listener:
        app = for_each_guest(listener.run, lambda run: app_for(run, upstream))
        app = with_side_routes(app, monitoring_routes(listener))
        serve(app, address, name=command, resources=upstream)
