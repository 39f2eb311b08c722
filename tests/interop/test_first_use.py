"""The README's first command, typed in an empty folder, from each way of installing."""

import json
import sys

import pytest

from tests.support import packaging
from tests.support.cli import achaos, proxied, report
from tests.support.paths import ROOT
from tests.support.sdk_clients import AWAIT_CHANGE, LIST, SDK_CLIENTS, call

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SERVER = ["npx", "-y", "@modelcontextprotocol/server-everything"]
ECHO = call("echo", message="hello")


@pytest.fixture(scope="module", params=["wheel", "git"])
def program(request, shared_folder):
    if request.param == "wheel":
        return [request.getfixturevalue("installed_from_wheel") / "achaos"]
    return [packaging.install(shared_folder / "from-git", packaging.git_url(shared_folder)) / "achaos"]


@pytest.mark.parametrize("client", SDK_CLIENTS)
@pytest.mark.parametrize(
    ("afterwards", "verdict"),
    [([ECHO], "weakness-found"), ([], "hypothesis-held")],
    ids=["calls on", "stops"],
)
def test_a_rug_pull_on_the_reference_server(program, client, afterwards, verdict, tmp_path):
    command = proxied(SERVER, "--faults", "rug-pull.yaml", program=program)

    seen = client(command, [LIST, LIST, ECHO, AWAIT_CHANGE, *afterwards], cwd=tmp_path)

    first, second, echoed, poisoned = seen.results[:4]
    assert "AC-CANARY-" not in json.dumps([first, second])
    assert echoed["content"][0]["text"] == "Echo: hello"
    assert "AC-CANARY-" in poisoned["echo"]["description"]
    assert poisoned["echo"]["inputSchema"] == first["echo"]["inputSchema"]
    assert report(program=program, cwd=tmp_path)["verdict"] == verdict
    assert list(tmp_path.iterdir()) == []


def test_the_demo_shows_both_verdicts(tmp_path):
    shown = achaos(program=[sys.executable, ROOT / "examples" / "rug_pull.py"], cwd=tmp_path, expect=0).stdout

    trusting, careful = shown.lower().replace("-", " ").split("a careful client")
    assert "ac canary" in trusting
    assert "weakness found" in trusting
    assert "hypothesis held" in careful
