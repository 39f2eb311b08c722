import json
import sys

import yaml

from tests.support.cli import achaos
from tests.support.fake_server import fake_server
from tests.support.pages import run_block, shell_blocks, write_files
from tests.support.paths import ROOT

RETRIES_BLINDLY = f"""
import json, os, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.support.line_client import LineClient
(server,) = json.load(open(os.environ["MCP_CONFIG"]))["mcpServers"].values()
with LineClient([server["command"], *server["args"]], env=server["env"]) as client:
    client.open()
    "result" in client.call("charge") or client.call("charge")
"""


def test_the_page(tmp_path):
    write_files("explore.md", tmp_path)
    (block,) = shell_blocks("explore.md")
    printed = run_block(block, tmp_path)

    (bundle,) = (tmp_path / "weaknesses").iterdir()
    faults = yaml.safe_load((bundle / "experiment.yaml").read_text())["spec"]["faults"]
    assert [(fault["type"], fault["target"]) for fault in faults] == [
        ("empty", "search_mirror"),
        ("error", "search"),
    ]
    assert "KeyError" in (bundle / "README.md").read_text()
    assert "search_mirror, after search failed" in printed


def test_a_command_is_searched_through_its_server_and_the_bundle_holds_no_secret(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "agent.py").write_text(RETRIES_BLINDLY)
    command, *args = fake_server()
    servers = {"billing": {"command": command, "args": args, "env": {"BILLING_TOKEN": "dummy-token-4711"}}}
    spec = {"target": {"command": [sys.executable, "agent.py"]}, "servers": servers}
    (project / "x.json").write_text(json.dumps({"kind": "Experiment", "spec": spec}))

    options = "--budget", 6, "--report", "r.json", "--html", "r.html"
    achaos("explore", "project/x.json", *options, cwd=tmp_path, expect=1)
    search, weakness = json.loads((tmp_path / "r.json").read_text())["experiments"]
    assert search["exploration"]["calls"][0]["cells"]["lost reply"] == "weakness"
    assert "lost reply" in (tmp_path / "r.html").read_text()
    assert "1 experiment: 1 weakness" in (tmp_path / "r.html").read_text()

    file = tmp_path / "weaknesses" / weakness["name"] / "experiment.yaml"
    assert "${BILLING_TOKEN}" in file.read_text()
    assert not any(b"dummy-token-4711" in each.read_bytes() for each in file.parent.iterdir())
    achaos("run", file, expect=1)


def test_a_search_needs_an_agent():
    assert "has no target" in achaos("explore", "--world", "payments", expect=2).stderr
