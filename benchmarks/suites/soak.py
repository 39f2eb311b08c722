"""Every proxy for ten minutes, while clients leave and upstreams die.

docs/development/measurements.md has the method.
"""

import asyncio
import contextlib
import json
import socket
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from achaos.core.events import CALL_KINDS
from achaos.engine.store.series import earlier_runs
from achaos.engine.store.sqlite import open_trace
from achaos.engine.store.state_dir import RUN_FILE
from benchmarks.measuring import MEGABYTE, OURS, PROGRAMS, Scale
from benchmarks.pipe_client import QUESTION, PipeClient
from benchmarks.soaking.callers import AgentCaller, McpCaller, ModelCaller, StdioCaller
from benchmarks.soaking.traffic import MARK, REFUSAL, RULES, TICKET, Outages, visit_until
from benchmarks.suites.stdio import QUICK_SERVER, peaks_by_half
from benchmarks.table import Check, Row
from tests.support.cli import fault_file, proxied, report
from tests.support.listeners import Listener, achaos_listener
from tests.support.paths import ACHAOS

ECHO_SERVER = [sys.executable, str(PROGRAMS / "echo_server.py")]
SECONDS, LIFE_SECONDS, VISITORS = 600, 30, 2
# So that the sessions which clients leave open reach their limits early.
FEW_SESSIONS = {"ACHAOS_MAX_SESSIONS": "12", "ACHAOS_MAX_SERVERS": "5"}


@dataclass
class Subject:
    name: str
    run: Path
    pid: int
    new_caller: Callable[[], Any]
    outages: Outages
    kills: bool = False
    outcomes: Counter[str] = field(default_factory=Counter)
    answered: set[str] = field(default_factory=set)
    samples: list[tuple[float, int]] = field(default_factory=list)

    def sample(self) -> None:
        own = psutil.Process(self.pid)
        family = [own, *(child for child in own.children() if _is_bridge(child))]
        resident = sum(process.memory_info().rss for process in family) / MEGABYTE
        self.samples.append((resident, sum(process.num_fds() for process in family)))

    async def drive(self, deadline: float) -> None:
        visitors = [
            visit_until(deadline, self.new_caller, self.outages, self.kills, self.answered)
            for _ in range(VISITORS)
        ]
        self.outcomes = sum(await asyncio.gather(*visitors), Counter())

    def rows(self) -> Iterator[Row]:
        bad = sum(self.outcomes[each] for each in ("lost", "crossed", "wrong"))
        said = ", ".join(f"{count:,} {outcome}" for outcome, count in self.outcomes.most_common())
        yield Row(self.name, "", {OURS: said}, Check(bad, "lost, crossed or wrong", at_most=0))
        yield from self._stored()
        quarter = len(self.samples) // 4
        for column, (name, unit, bound) in enumerate([("memory", "MB", 4), ("descriptors", "", 8)]):
            series = [sample[column] for sample in self.samples]
            early, late = map(statistics.median, (series[quarter : 2 * quarter], series[-quarter:]))
            yield Row(
                f"Its {name}", unit, {OURS: late}, Check(late - early, f"{unit} more".strip(), at_most=bound)
            )

    def _stored(self) -> Iterator[Row]:
        """Each of its runs is read alone, and must hold both halves of its calls."""
        runs = [*(run for _, run in earlier_runs(self.run)), self.run]
        whole, gaps = set(), 0
        for run in runs:
            with open_trace(run / RUN_FILE) as trace:
                replied = {each.call for each in trace.select(*(kind.reply for kind in CALL_KINDS))}
                for call in trace.select(*(kind.call for kind in CALL_KINDS)):
                    if call.call in replied:
                        whole.update(TICKET.findall(call.payload_json.decode()))
                gaps += len(trace.gaps)
        yield Row("Its rotations", "", {OURS: len(runs) - 1}, Check(len(runs) - 1, "rotations", at_least=3))
        lost = len(self.answered - whole) + gaps
        yield Row("Its stored calls", "", {OURS: len(whole)}, Check(lost, "missing, or gaps", at_most=0))


def _is_bridge(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(word.endswith(".bridge") for word in process.cmdline())
    return False


class MortalUpstream(contextlib.ExitStack):
    """Its port stays ours while it is dead, and refuses connections."""

    def __init__(self) -> None:
        super().__init__()
        reserved = self.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reserved.bind(("127.0.0.1", 0))
        self._command = [*ECHO_SERVER, reserved.getsockname()[1]]
        self.outages = Outages()
        self._revive()

    def _revive(self) -> None:
        self.server = self.enter_context(Listener(self._command))

    async def die_until(self, deadline: float, life: float) -> None:
        while time.monotonic() + life < deadline:
            await asyncio.sleep(life)
            span = [time.monotonic(), float("inf")]
            self.outages.spans.append(span)
            self.server.process.kill()
            await asyncio.to_thread(self._revive)
            span[1] = time.monotonic()


async def subjects(stack: contextlib.AsyncExitStack, faults: Path, upstream: MortalUpstream) -> list[Subject]:
    url, outages = upstream.server.url, upstream.outages
    found = []
    for name, server, down in [
        ("stdio", ["--", *ECHO_SERVER], Outages()),
        ("stdio to HTTP", ["--stdio", "--upstream", url + "/mcp"], outages),
    ]:
        options = ["--faults", faults, "--run", run := faults.with_name(name), *server]
        caller = await StdioCaller.start(list(map(str, [*ACHAOS, "mcp-proxy", *options])))
        stack.push_async_callback(_stop, caller)
        found.append(Subject(name, run, caller.process.pid, lambda caller=caller: caller, down))
    for name, command, server, kind, down in [
        ("MCP over HTTP", "mcp-proxy", ["--upstream", url + "/mcp"], McpCaller, outages),
        ("HTTP to stdio", "mcp-proxy", ["--", *ECHO_SERVER], McpCaller, None),
        ("llm-proxy", "llm-proxy", ["--upstream", url], ModelCaller, outages),
        ("a2a-proxy", "a2a-proxy", ["--upstream", url], AgentCaller, outages),
    ]:
        options = ["--faults", faults, "--run", run := faults.with_name(name), *server]
        proxy = stack.enter_context(achaos_listener(command, *options, env=FEW_SESSIONS))
        found.append(
            Subject(name, run, proxy.process.pid, partial(kind, proxy.url), down or Outages(), not down)
        )
    return found


async def _stop(caller: StdioCaller) -> None:
    await caller.stop()
    assert caller.strays == 0, f"{caller.strays} replies that nobody awaited"


async def side_by_side(folder: Path, seconds: float) -> list[Row]:
    async with contextlib.AsyncExitStack() as stack:
        upstream = stack.enter_context(MortalUpstream())
        everyone = await subjects(stack, fault_file(folder, RULES), upstream)
        deadline = time.monotonic() + seconds
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(upstream.die_until(deadline, min(LIFE_SECONDS, seconds / 3)))
            for subject in everyone:
                tasks.create_task(subject.drive(deadline))
            while time.monotonic() < deadline:
                for subject in everyone:
                    subject.sample()
                await asyncio.sleep(min(1.1, seconds / 20))
    return [row for subject in everyone for row in subject.rows()]


class CountingClient(PipeClient):
    """Ticks off each call's reply, and counts the injections that it can see."""

    def __init__(self, command: list[str]) -> None:
        self.answered: set[int] = set()
        self.seen: Counter[str] = Counter()
        super().__init__(command)

    def check(self, reply: bytes) -> None:
        id = json.loads(reply)["id"]
        refused = REFUSAL.encode() in reply
        assert id not in self.answered and refused != (QUESTION % id in reply), reply
        self.answered.add(id)
        self.seen.update(refused=refused, changed=MARK.encode() in reply)


def many_calls(folder: Path, calls: int) -> Iterator[Row]:
    rules = [
        {**rule, "when": None, "probability": 0.05} for rule in RULES if rule["id"] in ("refused", "changed")
    ]
    run = folder / "many"
    with CountingClient(proxied(QUICK_SERVER, "--faults", fault_file(folder, rules), "--run", run)) as client:
        first, second = peaks_by_half(client, calls)
    missing = client.calls - len(client.answered)
    yield Row(
        f"Replies to {client.calls:,} stdio calls",
        "",
        {OURS: len(client.answered)},
        Check(missing, "missing", at_most=0),
    )
    yield Row("Peak memory", "MB", {OURS: max(first, second)}, Check(second - first, "MB more", at_most=4))
    counted = {fault["id"]: fault["fired"] for fault in report(run)["faults"]}
    apart = sum(abs(counted[id] - client.seen[id]) for id in counted)
    yield Row(
        "Injections in the report",
        "",
        {OURS: sum(counted.values())},
        Check(apart, "from the client's count", at_most=0),
    )


def measure(scale: Scale) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from asyncio.run(side_by_side(Path(folder), scale(SECONDS)))
        yield from many_calls(Path(folder), scale(200_000))
