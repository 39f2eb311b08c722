"""The official conformance suite, directly and through the proxy. Nothing may get worse."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.http_mcp import FIXTURE_SERVER
from tests.support.line_client import ERAS, MODERN
from tests.support.listeners import achaos_listener
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow

MODULES = Path(__file__).parent / "node_modules"
SUITE = MODULES / "@modelcontextprotocol" / "conformance"
REBINDING = "dns-rebinding-protection"


def run_suite(url, era, folder):
    """{scenario: [(check, status)]}"""
    command = [MODULES / "node" / "bin" / "node", SUITE / "dist" / "index.js", "server", "--url", url]
    done = subprocess.run([*command, "--requirements", era, "-o", folder], capture_output=True, text=True)
    results = {}
    for path in folder.glob("*/checks.json"):
        scenario = re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]
        checks = json.loads(path.read_text())
        results[scenario] = sorted(
            (each["id"], each["status"]) for each in checks if each["status"] != "INFO"
        )
    assert results, done.stdout + done.stderr
    return results


def failed_of_the_required(results, era):
    required = yaml.safe_load((SUITE / "requirements" / f"{era}.yaml").read_text())["server"]
    return {
        name
        for name in required
        if not results[name] or any(status == "FAILURE" for _, status in results[name])
    }


@pytest.mark.parametrize("era", ERAS)
def test_every_check_ends_as_it_does_directly_and_rebinding_is_stopped_besides(sdk_http, era, tmp_path):
    direct = run_suite(f"{sdk_http}/mcp", era, tmp_path / "direct")
    with achaos_listener("mcp-proxy", "--upstream", f"{sdk_http}/mcp") as proxy:
        proxied = run_suite(proxy.url, era, tmp_path / "proxied")

    assert failed_of_the_required(direct, era) == {REBINDING}
    assert failed_of_the_required(proxied, era) == set()
    assert {**proxied, REBINDING: None} == {**direct, REBINDING: None}


def test_a_stdio_server_conforms_behind_the_bridge(tmp_path):
    """In the modern era only: in the other, each scenario's session would start a process."""
    with achaos_listener("mcp-proxy", "--", *FIXTURE_SERVER, cwd=ROOT) as proxy:
        assert failed_of_the_required(run_suite(proxy.url, MODERN, tmp_path), MODERN) == set()
