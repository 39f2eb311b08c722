import asyncio
import sys

import achaos
from achaos import Experiment, Verdict, faults, probes
from tests.support.cli import proxied
from tests.support.fake_server import fake_server
from tests.support.paths import ROOT

HOST = """
import sys
from tests.support.line_client import LineClient
with LineClient(sys.argv[1:]) as client:
    client.open()
    client.call("echo", text="hi")
"""


@achaos.tool
async def fetch():
    return "a page"


def test_a_cancellation_that_a_target_lets_out_is_its_crash():
    async def agent():
        task = asyncio.ensure_future(fetch())
        if not (await asyncio.wait([task], timeout=0.01))[0]:
            task.cancel()
        return await task

    slow = faults.Latency(seconds=60)
    result = Experiment("e", agent, [slow], [probes.no_unhandled_error()], baseline=False).run()
    assert result.verdict == Verdict.WEAKNESS
    assert "UnhandledCancellation" in result.summary()


def test_a_proxy_that_the_agent_starts_itself_takes_the_experiments_rules():
    command = [sys.executable, "-c", HOST, *map(str, proxied(fake_server()))]
    target = {"command": command, "env": {"PYTHONPATH": str(ROOT)}}
    experiment = Experiment("e", target, ["error"], [probes.recovered_after_failure()], baseline=False)
    assert experiment.run().verdict == Verdict.WEAKNESS


def test_an_injected_error_is_no_real_failure_of_the_calls_that_it_passes_through():
    @achaos.agent
    async def reader():
        return await fetch()

    result = Experiment("e", reader, [faults.Error("fetch")], [probes.no_unhandled_error()]).run()
    assert "1 injected failure" in " ".join(result.summary().split())
    assert "real" not in result.summary()
