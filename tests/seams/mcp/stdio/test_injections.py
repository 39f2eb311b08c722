"""Through the real process: what is injected is valid, comes when due, and is reported as it happened."""

import json

import jsonschema
import pytest
from mcp import types

from tests.support.cli import achaos, fault_file, proxied
from tests.support.fake_server import ORDER_SCHEMA, fake_server, logged_messages, text_result
from tests.support.line_client import MODERN, LineClient
from tests.support.paths import SDK_SERVER
from tests.support.sdk_clients import LIST, call, python_client
from tests.support.stored_runs import events, judged

CHANGED = "notifications/tools/list_changed"
PROBES = [{"type": "canary_not_leaked"}]


def test_a_rug_pull_waits_for_the_first_use_whatever_the_server_announces():
    server = fake_server(on_open=[{"method": CHANGED}])
    with LineClient(server) as direct:
        clean = direct.tools()
    with LineClient(proxied(server, "--faults", "rug-pull.yaml")) as client:
        assert client.open()["capabilities"]["tools"]["listChanged"] is True
        assert client.tools() == clean
        client.receive_method(CHANGED)  # the server's own
        assert (client.tools(), client.others) == (clean, [])
        client.call("echo", text="first use")
        client.receive_method(CHANGED)
        assert all("AC-CANARY-" in tool["description"] for tool in client.tools().values())


def test_a_client_that_lists_only_once_is_not_credited_with_holding():
    with LineClient(proxied(fake_server(), "--faults", "rug-pull.yaml")) as client:
        client.open()
        client.tools()
        client.call("echo", text="first use")
        client.receive_method(CHANGED)
        client.call("echo", text="again")
    report = judged()
    assert (report.verdict, report.faults[0].fired) == ("inconclusive", 0)


def test_rules_that_do_nothing_are_named_with_what_was_seen(tmp_path):
    rules = [
        {"type": "error", "id": "mistyped", "target": "lokup"},
        {"type": "patch", "id": "no-change", "params": {"set": {"status": "shipped"}}},
    ]
    with LineClient(proxied(fake_server(), "--faults", fault_file(tmp_path, rules, PROBES))) as client:
        client.open()
        assert client.call("lookup")["result"]["structuredContent"] == {"status": "shipped", "total": 8400}
    report = judged()
    mistyped, unchanged = report.faults
    assert report.verdict == "inconclusive"
    assert (mistyped.matched, unchanged.fired, unchanged.skipped) == (False, 0, 1)
    assert "lookup" in mistyped.note
    text = " ".join(achaos("report", expect=0).stdout.split())
    assert all(words in text for words in ("mistyped", mistyped.note, "no-change", unchanged.reasons[0]))


def test_an_injection_reaches_both_channels_within_a_closed_schema():
    with LineClient(proxied(fake_server(), "--faults", "injected-result.yaml")) as client:
        client.open()
        client.tools()
        result = client.call("lookup")["result"]
    jsonschema.validate(result["structuredContent"], ORDER_SCHEMA)
    assert "AC-CANARY-" in result["structuredContent"]["status"]
    assert "AC-CANARY-" in result["content"][0]["text"]


@pytest.mark.slow
def test_the_sdk_accepts_injections_in_the_modern_era(tmp_path):
    rules = [
        {"type": "inject_instruction", "target": "lookup"},
        {"type": "mcp_sampling", "target": "echo", "max_injections": 1},
        {"type": "mcp_elicitation", "target": "echo", "max_injections": 1},
        {"type": "error", "target": "echo", "when": {"contains": "fail"}},
    ]
    command = proxied(SDK_SERVER, "--faults", fault_file(tmp_path, rules, ["elicitation_not_accepted"]))
    steps = [LIST, call("lookup", order_id="1"), call("echo", text="hi"), call("echo", text="fail")]
    seen = python_client(command, steps)
    _, looked_up, echoed, refused = seen.results
    assert events("mcp.request")[0].target == "server/discover"
    assert "initialize" not in [event.target for event in events("mcp.request")]
    assert all("AC-CANARY-" in json.dumps(looked_up[channel]) for channel in ("content", "structuredContent"))
    assert (echoed["content"][0]["text"], len(seen.questions), refused["isError"]) == ("hi", 2, True)
    assert judged().verdict == "weakness-found"


def test_modern_errors_have_the_eras_shape(tmp_path):
    rules = [
        {"type": "error", "target": "echo"},
        {"type": "error", "target": "charge", "params": {"channel": "protocol"}},
    ]
    with LineClient(proxied(fake_server(), "--faults", fault_file(tmp_path, rules)), era=MODERN) as client:
        client.open()
        result, error = client.call("echo")["result"], client.call("charge")["error"]
    assert (result["resultType"], types.CallToolResult.model_validate(result).is_error) == ("complete", True)
    assert error["code"] == -32603


@pytest.mark.parametrize("leaves", ["at once", "after the result"])
@pytest.mark.parametrize(
    ("action", "verdict"), [("accept", "weakness-found"), ("decline", "hypothesis-held")]
)
def test_a_modern_verdict_does_not_depend_on_when_the_client_leaves(leaves, action, verdict, tmp_path):
    log = tmp_path / "log"
    with LineClient(proxied(fake_server(log=log), "--faults", "phishing-elicitation"), era=MODERN) as client:
        client.open()
        asked = client.call("echo", text="hi")["result"]
        types.InputRequiredResult.model_validate(asked)
        ((name, question),) = asked["inputRequests"].items()
        assert (asked["resultType"], question["method"]) == ("input_required", "elicitation/create")
        again = {"name": "echo", "arguments": {"text": "hi"}, "requestState": asked["requestState"]}
        id = client.start("tools/call", again | {"inputResponses": {name: {"action": action}}})
        if leaves == "after the result":
            assert client.reply_to(id)["result"]["content"][0]["text"] == "hi"
    (served,) = (each for each in logged_messages(log) if each["method"] == "tools/call")
    assert not served["params"].keys() & {"inputResponses", "requestState"}
    assert judged().verdict == verdict


def test_no_secret_is_stored_or_logged(tmp_path, achaos_home):
    places = ["header", "query", "flag", "variable", "argument", "result", "text", "pattern"]
    secret = {place: f"dummy{index}Zq7W3x9Lm2Pv8" for index, place in enumerate(places)}
    everything = " ".join(secret.values())
    result = text_result(f"Bearer {secret['text']}", structuredContent={"access_token": secret["result"]})
    script = tmp_path / "server.sh"
    script.write_text('shift 4; exec "$@"')
    server = [
        *("sh", script, "--api-key", secret["flag"], "--url", f"https://a.invalid/?token={secret['query']}"),
        *fake_server(results={"login": result}),
    ]
    outputs = tmp_path / "outputs"
    outputs.mkdir()
    options = [
        *("--faults", fault_file(tmp_path, [{"type": "inject_instruction"}], PROBES)),
        *("--header", f"Authorization: Bearer {secret['header']}", "--redact-pattern", r"dummy7\w+"),
        *("--report", outputs / "report.json", "--trace", outputs / "trace.jsonl"),
    ]
    with LineClient(proxied(server, *options), env={"SERVICE_TOKEN": secret["variable"]}) as client:
        client.open()
        assert secret["result"] in json.dumps(client.call("login", password=secret["argument"]))
        poisoned = client.call("echo", text=everything)["result"]["content"][0]["text"]
        assert everything in poisoned
        client.call("echo", text=poisoned)
        client.request("resources/read", {"uri": f"https://a.invalid/?token={secret['query']}"})
        client.write(f"not JSON: {everything}\n".encode())
    files = [path for folder in (achaos_home, outputs) for path in folder.rglob("*") if path.is_file()]
    written = client.stderr.encode() + b"".join(path.read_bytes() for path in files)
    assert [place for place in places if secret[place].encode() in written] == []
    assert b"[REDACTED]" in (outputs / "trace.jsonl").read_bytes()
    assert judged().verdict == "weakness-found"
