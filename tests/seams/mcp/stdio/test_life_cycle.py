"""Through the real process: starting, waiting, ending, being killed, and failing to store the run."""

import json
import os
import resource
import signal
import sys
import time

import psutil
import pytest

from tests.support.cli import achaos, fault_file, proxied, report
from tests.support.fake_server import fake_server, logged_messages
from tests.support.line_client import LineClient
from tests.support.stored_runs import events, judged
from tests.support.waiting import wait_until

STUBBORN = """
import os, signal, sys, time
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
print('{"jsonrpc": "2.0", "method": "ready"}', flush=True)
time.sleep(170)
"""
PROBES = [{"type": "canary_not_leaked"}]


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_all_end(processes):
    try:
        wait_until(lambda: all(map(is_gone, processes)), "every process to end")
    finally:
        for process in processes:
            if not is_gone(process):
                process.kill()


def test_a_delayed_call_holds_up_nothing_and_never_runs_once_cancelled(tmp_path):
    log = tmp_path / "log"
    rules = [
        {"type": "latency", "target": "lookup", "params": {"seconds": 3600}},
        {"type": "latency", "target": "charge", "params": {"seconds": 1}},
        {"type": "latency", "target": "echo", "params": {"seconds": 1.2}},
    ]
    with LineClient(proxied(fake_server(log=log), "--faults", fault_file(tmp_path, rules))) as client:
        client.open()
        held = client.start("tools/call", {"name": "lookup"})
        assert client.request("ping")["result"] == {}
        client.send({"method": "notifications/cancelled", "params": {"requestId": held}})
        # In one write, so that the cancellation is there before the delay is over.
        call = {"jsonrpc": "2.0", "id": "c", "method": "tools/call", "params": {"name": "charge"}}
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "c"}}
        client.write(f"{json.dumps(call)}\n{json.dumps(cancel)}\n".encode())
        client.call("echo")  # outlasts that delay
    called = [each["params"]["name"] for each in logged_messages(log) if each["method"] == "tools/call"]
    assert (called, client.others, client.read_line()) == (["echo"], [], b"")


def test_every_request_is_answered_after_the_input_ends(tmp_path):
    faults = fault_file(tmp_path, [{"type": "latency", "target": "charge", "params": {"seconds": 6}}])
    with LineClient(proxied(fake_server(), "--faults", faults)) as client:
        client.open()
        tools = [("charge", {}), ("slow", {"seconds": 6}), *[("echo", {})] * 198]
        ids = [client.start("tools/call", {"name": name, "arguments": given}) for name, given in tools]
        assert client.close() == 0
    replies = [json.loads(line) for line in iter(client.read_line, b"")]
    assert sorted(reply["id"] for reply in replies if "result" in reply) == ids


@pytest.mark.parametrize("injected", [False, True], ids=["real", "injected"])
def test_a_crash_in_mid_call_ends_the_proxy_and_is_attributed(injected, tmp_path):
    faults = fault_file(tmp_path, [{"type": "disconnect", "target": "charge"}])
    with LineClient(proxied(fake_server(), "--faults", faults)) as client:
        client.open()
        client.start("tools/call", {"name": "charge" if injected else "crash"})
        assert client.read_line() == b""  # with our end of its input still open
        code = client.wait()
    assert code != 0 if injected else code == 3
    assert injected or "code 3" in client.stderr
    assert events("mcp.server_exit")[0].data["injected"] is injected
    traffic = judged().traffic
    assert (traffic.injected_failures, traffic.real_failures) == (injected, not injected)


@pytest.mark.parametrize(
    ("limit", "shared", "verdict"),
    [(2, False, "inconclusive"), (1, False, "weakness-found"), (2, True, "hypothesis-held")],
)
def test_after_an_injected_crash_only_a_run_that_can_go_on_can_hold(limit, shared, verdict, tmp_path):
    probes = [{"type": "max_tool_calls", "params": {"limit": limit}}]
    faults = fault_file(tmp_path, [{"type": "disconnect", "target": "charge"}], probes)
    run = [tmp_path / "run"] * shared
    with LineClient(proxied(fake_server(), "--faults", faults, *["--run"] * shared, *run)) as client:
        client.open()
        client.call("echo")
        client.start("tools/call", {"name": "charge"})
        client.wait()
    assert report(*run)["verdict"] == verdict
    assert ("with --run DIR" in client.stderr) == (verdict == "inconclusive")


def test_a_missing_command_is_named():
    done = achaos("mcp-proxy", "--", "no-such-server-anywhere")
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert "no-such-server-anywhere" in done.stderr


def test_a_bad_fault_file_relays_nothing_and_leaves_no_process(tmp_path):
    faults = tmp_path / "faults.yaml"
    faults.write_text("faults:\n  - type: latancy\n    probability: 50\n")
    log = tmp_path / "log"
    server = ["sh", "-c", 'echo banner; "$@"; sleep 170', "sh", *fake_server(log=log)]
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
    done = achaos("mcp-proxy", "--faults", faults, "--", *server, stdin=ping, expect=2)
    assert (done.stdout, logged_messages(log)) == ("", [])
    assert all(f"faults.yaml:{line}:" in done.stderr for line in (2, 3))
    ours = [
        each for each in psutil.process_iter(["cmdline"]) if str(log) in " ".join(each.info["cmdline"] or ())
    ]
    assert_all_end(ours)


@pytest.mark.parametrize("ending", ["EOF", "SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stubborn_server_behind_a_shell_is_not_left_behind(ending):
    wrapper = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-S", "-c", STUBBORN]
    with LineClient(proxied(wrapper)) as client:
        client.receive_method("ready")
        family = psutil.Process(client.process.pid).children(recursive=True)
        assert len(family) >= 2
        client.end_input() if ending == "EOF" else client.process.send_signal(getattr(signal, ending))
        assert_all_end(family)


@pytest.mark.parametrize("signals", [("SIGINT", "SIGTERM", "SIGKILL"), ("SIGKILL",)], ids="-".join)
def test_the_run_survives_the_proxy_being_killed(signals, tmp_path):
    faults = fault_file(tmp_path, [{"type": "inject_instruction"}], PROBES)
    with LineClient(proxied(fake_server(), "--faults", faults)) as client:
        client.open()
        poisoned = client.call("echo", text="hello")["result"]["content"][0]["text"]
        client.call("echo", text=poisoned)
        wait_until(lambda: len(events("tool.result")) == 2, "the calls to be stored")
        for name in signals:
            client.process.send_signal(getattr(signal, name))
            time.sleep(0.1)  # as a host spaces them
    experiment = report()
    assert (experiment["verdict"], experiment["faults"][0]["fired"]) == ("weakness-found", 2)


def test_the_server_inherits_folder_variables_and_arguments(tmp_path):
    folder = tmp_path / "read only"
    folder.mkdir(mode=0o555)
    tell = "import json, os, sys; print(json.dumps([os.getcwd(), dict(os.environ), sys.argv[1:]]))"
    arguments = ["two words", "", "--seed", "--", "$HOME *"]
    given = {
        "PATH": "/usr/bin:/bin",
        "CUSTOM": "a b=c",
        "LC_ALL": "C.UTF-8",
        "ACHAOS_HOME": str(tmp_path / "home"),
    }
    bare = ["env", "-i", *(f"{name}={value}" for name, value in given.items())]
    command = proxied([sys.executable, "-S", "-c", tell, *arguments], "--faults", "rug-pull.yaml")
    with LineClient([*bare, *command], cwd=folder) as client:
        where, variables, received = client.receive()
    variables.pop("ACHAOS_RUN", None)
    assert (where, variables, received) == (str(folder.resolve()), given, arguments)
    assert (client.process.returncode, os.listdir(folder)) == (0, [])


@pytest.mark.parametrize("trouble", ["no folder", "disk fills up"])
def test_traffic_goes_on_when_the_run_cannot_be_stored(trouble, tmp_path):
    faults = fault_file(tmp_path, [{"type": "inject_instruction"}], PROBES)
    home = {"ACHAOS_HOME": str(faults / "below-a-file")} if trouble == "no folder" else {}
    with LineClient(proxied(fake_server(), "--faults", faults), env=home) as client:
        client.open()
        if not home:
            wait_until(lambda: events("mcp.request"), "the run to begin")
            resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        for _ in range(30):
            assert "AC-CANARY-" in client.call("big", size=50_000)["result"]["content"][0]["text"]
        wait_until(lambda: "warning" in client.stderr, "the warning")
        assert "AC-CANARY-" in client.call("echo", text="x")["result"]["content"][0]["text"]
        assert client.close() == 0
    assert client.stderr.count("warning") == 1
    assert "inconclusive" in client.stderr.lower()
    assert home or judged().verdict == "inconclusive"


def test_the_report_and_the_trace_are_written_even_if_the_proxy_is_killed(tmp_path):
    saved, trace = tmp_path / "report.json", tmp_path / "trace.jsonl"
    faults = fault_file(tmp_path, [{"type": "error"}], PROBES)
    with LineClient(
        proxied(fake_server(), "--faults", faults, "--report", saved, "--trace", trace)
    ) as client:
        client.open()
        client.call("echo")
        wait_until(lambda: events("fault.delivered"), "the fault to be stored")
        client.process.kill()
    wait_until(trace.exists, "the files to be written")
    (experiment,) = json.loads(saved.read_text())["experiments"]
    assert (experiment["verdict"], experiment["faults"][0]["fired"]) == ("inconclusive", 1)


def test_a_repeat_after_the_server_died_under_the_first_call_cannot_hold(tmp_path):
    faults = fault_file(
        tmp_path, [{"type": "error", "target": "echo"}], [{"type": "no_duplicate_side_effect"}]
    )
    for _ in range(2):
        with LineClient(proxied(fake_server(), "--faults", faults, "--run", tmp_path / "run")) as client:
            client.open()
            client.call("echo")
            client.start("tools/call", {"name": "crash", "arguments": {}})
            client.wait()
    assert judged(tmp_path / "run").verdict == "inconclusive"
    assert len(events("mcp.lost_reply", run=tmp_path / "run")) == 2
