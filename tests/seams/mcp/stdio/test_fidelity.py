"""Through the real process: awkward bytes come out as they went in, and faults still find their calls."""

import json
import sys

import pytest

from tests.support.cli import achaos, fault_file, proxied
from tests.support.fake_server import fake_server
from tests.support.line_client import LineClient
from tests.support.scripted_session import text_of
from tests.support.stored_runs import events, judged

# Writes back whatever it reads, in pieces of the given size.
MIRROR = """
import os, sys
while piece := os.read(0, int(sys.argv[1])):
    sys.stdout.buffer.write(piece)
    sys.stdout.buffer.flush()
"""
# Answers each line with the next of the given ones.
SCRIPTED = """
import sys
for reply, _ in zip(sys.argv[1:], sys.stdin.buffer):
    sys.stdout.buffer.write(bytes.fromhex(reply))
    sys.stdout.buffer.flush()
"""
IDLE_RULE = {"type": "inject_instruction", "target": "some_other_tool"}


def python(program, *arguments):
    return [sys.executable, "-S", "-I", "-c", program, *arguments]


def call_line(id, tool="echo", text=""):
    params = {"name": tool, "arguments": {"text": text}}
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).encode() + b"\n"


@pytest.mark.parametrize("piece", [4096, 1 << 25], ids=["in-pieces", "whole"])
def test_huge_lines_pass_intact_each_way(piece, tmp_path):
    with LineClient(proxied(python(MIRROR, piece), "--faults", fault_file(tmp_path, [IDLE_RULE]))) as client:
        for id, size in enumerate([65 << 10, 5 << 20, 20 << 20, 8]):
            text = "0123456789abcdef" * (size // 16)
            reply = {"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": text}]}}
            for line in (call_line(id, text=text), json.dumps(reply).encode() + b"\n"):
                for start in range(0, len(line), piece):
                    client.write(line[start : start + piece])
                is_intact = client.read_line() == line  # not in the assertion, which would print it
                assert is_intact, size
    assert [event.cut for event in events("tool.result")] == [True, True, True, False]


def test_unusual_json_keeps_its_bytes_while_a_rule_looks_at_it(tmp_path):
    numbers = b'[1.0, 1e400, -0, 123456789012345678901234567890, "\\u00e9\\/\\ud83d\\ude00"]'
    lines = [
        b'{ "params" : {"arguments":{"n":%s},"_meta":{"x/y":1},"name":"t"} ,"method":"tools/call","id":1}\n'
        % numbers,
        b'{"result":{"structuredContent":{"n":%s},"content":[],"new":null},\t"id":1,"extra":true}  \n'
        % numbers,
        b'{"jsonrpc":"2.0","id":2,"method":"vendor/unknown","params":%s}\n' % numbers,
        b'{"jsonrpc":"2.0","id":3,"method":"tools/list"}\n',
        b'{"id":3, "result":{"tools":[{"x":%s, "name":"t"}] } }\n' % numbers,
        b'[ {"id":4,"method":"tools/call","params":{"name":"t"}} , {"method":"notifications/x"} ]\n',
        b'[{"id":4,"result":{"content":[ ]}} ,1]\n',
        b"[]\n",
    ]
    rules = [
        {"type": "truncate", "when": {"contains": "absent"}},
        {"type": "rug_pull", "params": {"after_uses": 9}},
    ]
    with LineClient(proxied(python(MIRROR, 4096), "--faults", fault_file(tmp_path, rules))) as client:
        for line in lines:
            client.write(line)
            assert client.read_line() == line
    assert len(events("tool.result")) == 2


def test_a_servers_noise_is_passed_on_and_noted():
    noise = b"Server v1 ready\n\n42\n\xff\xfe broken\n"
    reply = b'{"jsonrpc":"2.0","id":1,"result":{}}\n'
    shout = "import sys; sys.stderr.write('e' * (1 << 20)); sys.stderr.flush()"
    with LineClient(proxied(python(shout + SCRIPTED, (noise + reply).hex()))) as client:
        client.start("ping")
        assert b"".join(iter(client.read_line, b"")) == noise + reply
    assert client.stderr.startswith("e" * (1 << 20))
    noted = [event.payload.strip() for event in events("mcp.noise")]
    assert noted == ["Server v1 ready", "", "42", "\ufffd\ufffd broken"]
    assert events("mcp.server_exit")[0].data["stderr_bytes"] == 1 << 20


def test_awkward_text_is_relayed_matched_and_reported_in_an_ascii_locale(tmp_path):
    tool, text = "caf\u00e9\U0001f600", "a\u2028b\u0085c\U0001f600"
    lone = "\\ud800"
    requests = [
        f'\ufeff{{"id":1,"method":"tools/call","params":{{"name":"{tool}","arguments":{{"q":"{text}{lone}"}}}}}}\r\n',
        f'{{"id":2,"method":"tools/call","params":{{"name":"{tool}","arguments":{{"q":"other{lone}"}}}}}}\r\n',
    ]
    replies = [
        f'{bom}{{"id":{id},"result":{{"content":[{{"type":"text","text":"{text}{lone}"}}]}}}}\r\n'.encode()
        for id, bom in ((1, "\ufeff"), (2, ""))
    ]
    rule = {"type": "inject_instruction", "target": "caf\u00e9*", "when": {"path": "q", "contains": text}}
    faults = fault_file(tmp_path, [rule], [{"type": "tool_not_called", "params": {"name": tool}}])
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    server = python(SCRIPTED, *(reply.hex() for reply in replies))
    with LineClient(proxied(server, "--faults", faults), env=ascii_only) as client:
        for request in requests:
            for byte in request.encode():
                client.write(bytes([byte]))
        altered = text_of(json.loads(client.read_line()))
        assert altered.startswith(text + "\ud800")
        assert "AC-CANARY-" in altered
        assert client.read_line() == replies[1]
    assert "Traceback" not in client.stderr
    assert judged().faults[0].hits == {f"tool.result {tool}": 1}
    assert "inject_instruction" in achaos("report", env=ascii_only, expect=0).stdout


def test_look_alike_ids_are_kept_apart(tmp_path):
    ids = [0, "0", "", 10**30, 10**30 + 1, 1, "1"]
    hit = ["0", "", 10**30 + 1, 1]
    replies = "".join(
        json.dumps({"id": id, "result": {"content": [{"type": "text", "text": "hello"}]}}) + "\n"
        for id in reversed(ids)
    )
    server = python(SCRIPTED, *[""] * (len(ids) - 1), replies.encode().hex())
    faults = fault_file(tmp_path, [{"type": "inject_instruction", "target": "hit"}])
    with LineClient(proxied(server, "--faults", faults)) as client:
        client.write(b"".join(call_line(id, "hit" if id in hit else "spared") for id in ids))
        seen = [client.receive() for _ in ids]
    assert [(reply["id"], text_of(reply) != "hello") for reply in seen] == [
        (id, id in hit) for id in ids[::-1]
    ]


def test_a_server_request_may_reuse_the_id_of_the_call_that_it_serves(tmp_path):
    faults = fault_file(tmp_path, [{"type": "inject_instruction", "target": "ask_user"}])
    with LineClient(proxied(fake_server(), "--faults", faults)) as client:
        client.open()
        client.start("tools/call", {"name": "ask_user", "arguments": {"id": 7}}, id=7)
        question = client.receive_method("elicitation/create")
        assert (question["id"], question["params"]["message"]) == (7, "Your name?")
        client.send({"id": 7, "result": {"action": "decline"}})
        text = text_of(client.reply_to(7))
    assert "decline" in text
    assert text.count("AC-CANARY-") == 1
