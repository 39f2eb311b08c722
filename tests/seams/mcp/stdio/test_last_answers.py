"""When either side ends, the client still gets the answers that the server gave, whatever a fault does to them."""

import sys

import pytest

from tests.support.cli import fault_file, proxied
from tests.support.line_client import MODERN, LineClient

# Answers a call only once the proxy has had time to see the end of the client's input.
UNHURRIED = """
import json, select, sys
while line := sys.stdin.readline():
    select.select([sys.stdin], [], [], 0.2)
    print("ran", file=sys.stderr)
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": {"content": []}}), flush=True)
"""


@pytest.mark.parametrize(
    ("rule", "runs"),
    [
        ({"type": "duplicate"}, 2),
        ({"type": "latency", "point": "tool.result", "params": {"seconds": 0.3}}, 1),
    ],
)
def test_the_answer_comes(tmp_path, rule, runs):
    command = proxied([sys.executable, "-S", "-c", UNHURRIED], "--faults", fault_file(tmp_path, [rule]))
    with LineClient(command, era=MODERN) as client:
        id = client.start("tools/call", {"name": "charge"})
        client.end_input()
        assert client.reply_to(id)["result"] == {"content": []}
        assert client.wait() == 0
    assert client.stderr.splitlines().count("ran") == runs


def test_a_server_that_dies_of_a_duplicate_has_still_answered_the_call(tmp_path):
    once = UNHURRIED + "    sys.stdin.readline()\n    sys.exit(3)\n"
    rules = fault_file(tmp_path, [{"type": "duplicate", "params": {"times": 2}}])
    with LineClient(proxied([sys.executable, "-S", "-c", once], "--faults", rules), era=MODERN) as client:
        assert client.call("charge")["result"] == {"content": []}
        assert client.wait() == 3
    assert "Traceback" not in client.stderr
