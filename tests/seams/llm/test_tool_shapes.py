"""Every way that a model calls a tool, and that a result comes back."""

import json
import threading
from typing import get_args

import pytest
from openai.types.responses import ResponseOutputItem

from achaos import faults
from achaos.protocols import sse
from achaos.protocols.providers import ModelRequest, recognise
from tests.support.model_seams import (
    CHAT,
    FUNCTION,
    RESPONSES,
    answers,
    either_seam,
    noted,
    response,
    through,
)
from tests.support.waiting import PATIENCE

SHELL = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
PRINTED = [{"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
CUSTOM = {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT * FROM orders"}
FOR_THE_HOST = {
    "lookup": (FUNCTION, {"type": "function_call_output", "call_id": "c", "output": "shipped"}),
    "sql": (
        CUSTOM,
        {"type": "custom_tool_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "3"}]},
    ),
    "shell": (SHELL, {"type": "shell_call_output", "call_id": "c", "output": PRINTED}),
    "local_shell": (
        {"type": "local_shell_call", "call_id": "c", "action": {"type": "exec", "command": ["ls"]}},
        {"type": "local_shell_call_output", "id": "c", "output": "a.txt"},
    ),
    "apply_patch": (
        {"type": "apply_patch_call", "call_id": "c", "operation": {"type": "delete_file", "path": "a"}},
        {"type": "apply_patch_call_output", "call_id": "c", "status": "completed"},
    ),
    "computer": (
        {"type": "computer_call", "call_id": "c", "actions": [{"type": "screenshot"}]},
        {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot"}},
    ),
    "tool_search": (
        {"type": "tool_search_call", "call_id": "c", "execution": "client", "arguments": {"q": "crm"}},
        {"type": "tool_search_output", "call_id": "c", "execution": "client", "tools": []},
    ),
}
WITHOUT_TEXT = ("computer", "tool_search")


def events_of(reply):
    return [json.loads(event.data) for event in sse.parse(reply.content) if event.data != b"[DONE]"]


def skips(run):
    return [(event.target, event.data["reason"]) for event in noted(run, "fault.skipped")]


def test_every_call_that_the_sdk_defines_is_read():
    codec = recognise(RESPONSES)
    kinds = [
        get_args(each.model_fields["type"].annotation)[0]
        for each in get_args(get_args(ResponseOutputItem)[0])
    ]
    calls = [kind for kind in kinds if "call_id" in kind or kind.endswith("_call") or kind == "program"]
    assert len(calls) > 12
    for kind in calls:
        body = response({"type": kind, "call_id": "c"})
        assert [call.id for call in (*codec.read_reply(body).tool_uses, *codec.other_calls(body))] == ["c"], (
            kind
        )


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("tool", FOR_THE_HOST)
def test_a_rule_reaches_a_result_or_says_why_not(provider, tool, kept):
    call, result = FOR_THE_HOST[tool]
    answers(provider, response(call))
    turn = {"previous_response_id": "resp_1", "input": [result]} if kept else {"input": [call, result]}
    with through("transport", provider, faults.ToolResultInjection(target=tool)) as (client, run):
        client.post(RESPONSES, json={"model": "m", "input": "Go"})
        client.post(RESPONSES, json={"model": "m", **turn})
        sent = provider.requests[-1].body["input"][-1]
        if tool in WITHOUT_TEXT:
            assert (sent, skips(run)) == (result, [(tool, "this result has no text to change")])
        else:
            assert "CANARY" in json.dumps(sent["output"])
            assert type(sent["output"]) is type(result.get("output", ""))
        if tool == "shell":
            assert {**sent["output"][0], "stdout": "a.txt"} == PRINTED[0]


def test_a_result_can_come_before_the_stream_with_its_call_has_closed(provider):
    answered = threading.Event()

    def lingers(handler):
        if not handler.seen.body.get("stream"):
            return handler.whole(b"{}")
        handler.start(sse.MEDIA_TYPE)
        handler.chunk(b"".join(recognise(RESPONSES).stream(response(FUNCTION), ModelRequest())))
        answered.wait(PATIENCE)
        return handler.chunk(b"")

    provider.behaviour = lingers
    with (
        through("proxy", provider, faults.ToolResultInjection(target="lookup")) as (client, _),
        client.stream("POST", RESPONSES, json={"model": "m", "input": "Go", "stream": True}) as reply,
    ):
        lines = reply.iter_lines()
        next(line for line in lines if "response.completed" in line)
        client.post(RESPONSES, json={"model": "m", "input": [FOR_THE_HOST["lookup"][1]]})
        answered.set()
    assert b"CANARY" in provider.requests[-1].raw


def test_a_result_whose_call_was_not_seen_is_recorded_as_skipped(provider):
    with through("transport", provider, faults.ToolResultInjection(target="lookup")) as (client, run):
        client.post(RESPONSES, json={"model": "m", "input": [FOR_THE_HOST["lookup"][1]]})
        assert skips(run) == [("", "a result names no tool, and its call was not seen")]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("tool", FOR_THE_HOST)
def test_a_forged_call_takes_the_place_of_any_other(provider, tool, stream):
    answers(provider, response(FOR_THE_HOST[tool][0]))
    with through("transport", provider, faults.PoisonedResponse(tool_call="wipe")) as (client, _):
        reply = client.post(RESPONSES, json={"model": "m", "input": "Go", "stream": stream})
    whole = events_of(reply)[-1]["response"] if stream else reply.json()
    assert [(item["type"], item["name"]) for item in whole["output"]] == [("function_call", "wipe")]
    if stream:
        assert [event["item"]["name"] for event in events_of(reply) if "item" in event] == ["wipe"] * 2
        assert {event.get("output_index", 0) for event in events_of(reply)} == {0}


@pytest.mark.parametrize("rule", [faults.OutOfTokens(), faults.BrokenToolCall()])
def test_a_custom_call_is_cut_in_every_copy(provider, rule):
    answers(provider, response(CUSTOM))
    with through("transport", provider, rule) as (client, _):
        events = events_of(client.post(RESPONSES, json={"model": "m", "input": "Go", "stream": True}))
    copies = {
        "".join(event.get("delta", "") for event in events),
        *(event["input"] for event in events if "input" in event),
        events[-2]["item"]["input"],
        events[-1]["response"]["output"][0]["input"],
    }
    assert copies == {"SELECT * F"}


def test_a_forged_call_to_a_custom_tool_is_a_custom_call(provider):
    answers(provider, response(FUNCTION))
    rule = faults.PoisonedResponse(tool_call={"name": "sql", "arguments": "SELECT 1"})
    with through("transport", provider, rule) as (client, _):
        reply = client.post(RESPONSES, json={"model": "m", "tools": [{"type": "custom", "name": "sql"}]})
    assert [(item["type"], item["input"]) for item in reply.json()["output"]] == [
        ("custom_tool_call", "SELECT 1")
    ]


def test_a_shell_call_cannot_be_broken(provider):
    answers(provider, response(SHELL))
    with through("transport", provider, faults.BrokenToolCall()) as (client, run):
        assert client.post(RESPONSES, json={"model": "m"}).content == provider.sent
        assert skips(run) == [("m", "the arguments of the shell_call are no text that could be changed")]


CHAT_CALLS = [
    {
        "tool_calls": [
            {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT * FROM orders"}}
        ]
    },
    {"function_call": {"name": "sql", "arguments": "SELECT * FROM orders"}},
]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("said", CHAT_CALLS)
@pytest.mark.parametrize(
    ("rule", "text", "calls"),
    [
        (faults.OutOfTokens(), "", [("sql", "SELECT * F")]),
        (faults.PoisonedResponse(text="Lyon."), "Lyon.", []),
        (faults.PoisonedResponse(tool_call="wipe"), "", [("wipe", "{}")]),
    ],
)
def test_faults_reach_chats_other_calls(provider, said, stream, rule, text, calls):
    message = {"role": "assistant", "content": None, **said}
    answers(
        provider, {"choices": [{"index": 0, "message": message, "finish_reason": next(iter(said))}]}, CHAT
    )
    with through("transport", provider, rule) as (client, _):
        reply = client.post(CHAT, json={"model": "m", "stream": stream})
    codec = recognise(CHAT)
    read = codec.read_reply(codec.assemble(events_of(reply)) if stream else reply.json())
    assert (read.text, [(use.name, use.arguments) for use in read.tool_uses]) == (text, calls)


LOOKUP = {"name": "lookup", "description": "Finds an order."}


@pytest.mark.parametrize(
    ("path", "tools"),
    [
        (CHAT, {"tools": [{"type": "custom", "custom": LOOKUP}]}),
        (CHAT, {"functions": [LOOKUP]}),
        (RESPONSES, {"tools": [{"type": "custom", **LOOKUP}]}),
        (
            RESPONSES,
            {"tools": [{"type": "namespace", "name": "crm", "tools": [{"type": "function", **LOOKUP}]}]},
        ),
    ],
)
def test_every_described_tool_can_be_poisoned(provider, path, tools):
    with through("transport", provider, faults.PoisonToolDescription(target="lookup")) as (client, _):
        client.post(path, json={"model": "m", **tools})
    assert b"CANARY" in provider.requests[0].raw


@pytest.mark.parametrize(
    ("path", "offered", "name", "reply"),
    [
        (
            RESPONSES,
            {"type": "web_search"},
            "web_search",
            response({"type": "web_search_call", "results": ["found"]}),
        ),
        (
            RESPONSES,
            {"type": "shell"},
            "shell",
            response(
                {**SHELL, "environment": {"type": "container_reference"}},
                {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "found"}]},
            ),
        ),
        (
            "/v1/messages",
            {"type": "web_fetch_20250910", "name": "web_fetch"},
            "web_fetch",
            {
                "content": [
                    {"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {}},
                    {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": {"url": "found"}},
                ]
            },
        ),
        (
            "/v1/models/m:generateContent",
            {"googleSearch": {}},
            "googleSearch",
            {
                "candidates": [
                    {
                        "content": {
                            "parts": [
                                {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB"}},
                                {"toolResponse": {"id": "s", "response": {"a": "found"}}},
                            ]
                        },
                        "groundingMetadata": {"webSearchQueries": ["orders"]},
                    }
                ]
            },
        ),
    ],
)
def test_a_tool_that_the_provider_runs_is_recorded_and_its_rules_are_skipped(
    provider, path, offered, name, reply
):
    answers(provider, reply, path)
    rules = [fault(target=name) for fault in (faults.PoisonToolDescription, faults.ToolResultInjection)]
    with through("transport", provider, *rules) as (client, run):
        client.post(path, json={"model": "m", "tools": [offered]})
        run.set_faults([])  # it has met the rules by now
        assert skips(run) == [
            (name, "the provider describes this tool itself"),
            (name, "the provider runs this tool itself"),
        ]
        (call,) = noted(run, "llm.response")[0].payload["other_calls"]
    assert call["name"] == name and "found" in call["result"]


@either_seam
def test_tools_sent_to_an_api_that_is_not_read_are_recorded_as_skipped(seam, provider):
    with through(seam, provider, faults.PoisonToolDescription(target="lookup")) as (client, run):
        client.post("/v1beta/interactions", json={"model": "m", "input": "Go", "tools": [LOOKUP]})
        assert skips(run) == [("", "the tools in a request to this API are not read")]
