"""The image's entry command with each file's variables, as a plain process.

Only what ties a value to a container is swapped: mounts become temporary folders, and addresses become loopback.
"""

import json
import re
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import yaml

from tests.support.cli import achaos
from tests.support.fake_server import fake_server
from tests.support.listeners import Listener, achaos_listener, dead_url
from tests.support.paths import ROOT
from tests.support.waiting import wait_until

DOCKER = ROOT / "docker"
IMAGE = (DOCKER / "Dockerfile").read_text().rpartition("\nFROM ")[2]
TOKEN = "a-dummy-token-for-this-test"
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}


def instruction(name):
    return json.loads(re.search(rf"^{name} .*?(\[.*\])$", IMAGE, re.M)[1])


def compose():
    """Its arguments, variables and fault file."""
    service = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]["proxy"]
    mounted = next(volume.split(":")[0] for volume in service["volumes"] if ":/etc/achaos" in volume)
    return instruction("CMD"), service["environment"], (DOCKER / mounted / "faults.yaml").read_text()


def kubernetes():
    config_map, deployment = yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text())
    (sidecar,) = deployment["spec"]["template"]["spec"]["initContainers"]
    variables = {each["name"]: each.get("value", TOKEN) for each in sidecar["env"]}
    assert variables["ACHAOS_CONTROL"].endswith(f":{sidecar['ports'][0]['containerPort']}")
    return sidecar["args"], variables, config_map["data"]["faults.yaml"]


def started(deployment, root, upstream):
    arguments, variables, faults = deployment()
    (root / "etc/achaos").mkdir(parents=True)
    (root / "etc/achaos/faults.yaml").write_text(faults)
    variables = dict(re.findall(r"^ENV (ACHAOS_\w+)=(\S+)$", IMAGE, re.M)) | variables
    for name, value in variables.items():
        variables[name] = (
            f"{root}{value}" if value.startswith("/") else re.sub(r"^[\d.]+:\d+$", "127.0.0.1:0", value)
        )
    (program,) = instruction("ENTRYPOINT")
    variables["ACHAOS_UPSTREAM"] = upstream
    return Listener([Path(sys.executable).with_name(program), *arguments], env=variables), variables


def health_check(url):
    _, script = instruction("HEALTHCHECK")
    source = re.search(rf"^COPY (\S+) {script}$", IMAGE, re.M)[1]
    environment = {"ACHAOS_LISTEN": f"0.0.0.0:{urlsplit(url).port}"}
    return subprocess.run([sys.executable, ROOT / source], env=environment, capture_output=True).returncode


@pytest.fixture(scope="module")
def upstream():
    with achaos_listener("mcp-proxy", "--", *fake_server()) as server:
        yield server.url


@pytest.mark.parametrize("deployment", [compose, kubernetes])
def test_it_relays_is_healthy_obeys_and_ends_cleanly(deployment, upstream, tmp_path):
    proxy, variables = started(deployment, tmp_path, upstream)
    with (
        proxy,
        httpx.Client(
            trust_env=False, timeout=60, headers={"Accept": "application/json, text/event-stream"}
        ) as http,
    ):
        url = wait_until(lambda: re.search(r"listening on (\S+/mcp)\s", proxy.stderr))[1]
        assert health_check(url) == 0
        opened = http.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO})
        assert "serverInfo" in opened.text

        listed = achaos("ctl", "disable", "slow", env=variables, expect=0).stdout
        assert re.search(r"slow +off", listed)
        if "ACHAOS_CONTROL" in variables:
            control = re.search(r"control API listening on (\S+)", proxy.stderr)[1]
            assert [http.get(control + path).status_code for path in ("/healthz", "/v1/rules")] == [200, 401]

        assert proxy.stop() == 0
        assert TOKEN not in proxy.stderr
    events = achaos(
        "report", *filter(None, [variables.get("ACHAOS_RUN")]), "--format", "jsonl", env=variables
    )
    assert '"initialize"' in events.stdout and "run.left" in events.stdout


def test_the_health_check_fails_when_nothing_answers():
    with dead_url() as url:
        assert health_check(url) == 1


def test_the_build_is_given_everything_that_goes_into_the_package():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [*wheel["packages"], *wheel["force-include"], "README.md", "LICENSE", "requirements-dev.txt"]
    ignored = (DOCKER / "Dockerfile.dockerignore").read_text().split()
    assert [path for path in needed if any(fnmatch(path.split("/")[0], glob) for glob in ignored)] == []
