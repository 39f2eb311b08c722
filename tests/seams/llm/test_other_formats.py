"""Ollama's own API, Bedrock Converse and Gemini's array, as their official clients read them."""

import json
from contextlib import contextmanager

import httpx
import ollama
import pytest
from botocore.exceptions import ClientError, EventStreamError
from google.genai.types import GenerateContentResponse

import achaos
from achaos import faults
from achaos.core.events import TOOLS_OFFERED
from achaos.seams.llm.proxy import proxied_model
from achaos.worlds.mock_model.script import load_script
from achaos.worlds.mock_model.server import scripted_model
from tests.seams.llm.test_edit_in_place import FORGED, TEXT, reply_in, rule
from tests.seams.llm.test_odd_replies import noted
from tests.support.bedrock import bedrock_client, dummy_keys  # noqa: F401
from tests.support.model_sdks import KEY
from tests.support.model_streams import OTHERS, other_body, other_events_in, stream_of
from tests.support.provider import LOOKUP, Provider
from tests.support.provider import TEXT as ANSWER
from tests.support.replaying import recorded, replayed

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("dummy_keys")]
MODEL = "arn:aws:bedrock:us-east-1:1:inference-profile/us.m-v1:0"
CALLS = [("pay", {"to": "ann"}), ("pay", {"to": "bob"})]
HALF = TEXT[: len(TEXT) // 2]
WIPE = [("wipe", {"all": True})]


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@contextmanager
def proxied(provider, *rules, **options):
    with achaos.session(list(rules), **options) as run, proxied_model(run, provider.url) as url:
        yield url, run


def streaming(provider, api, **parts):
    provider.behaviour = lambda handler: handler.whole(
        other_body(api, stream_of(api, **parts)), OTHERS[api][1]
    )


def ollama_chat(url):
    parts = list(ollama.Client(url).chat("m", [], stream=True))
    calls = [call.function for part in parts for call in part.message.tool_calls or ()]
    assert parts[0].message.thinking == "Pondering"
    text = "".join(part.message.content for part in parts)
    return text, [(call.name, call.arguments) for call in calls], parts[-1].done_reason


def converse(url):
    blocks, stop = {}, None
    for event in bedrock_client(url).converse_stream(modelId=MODEL, messages=[])["stream"]:
        ((name, said),) = event.items()
        if name.startswith("contentBlock"):
            blocks.setdefault(said["contentBlockIndex"], []).append(
                said.get("start") or said.get("delta") or {}
            )
        stop = said.get("stopReason", stop)
    assert (
        list(blocks) == list(range(len(blocks))) and blocks[0][1]["reasoningContent"]["signature"] == "sealed"
    )
    uses = [[each["toolUse"] for each in block[:-1]] for block in blocks.values() if "toolUse" in block[0]]
    calls = [(start["name"], "".join(each["input"] for each in pieces)) for start, *pieces in uses]
    text = "".join(each.get("text", "") for block in blocks.values() for each in block)
    return text, [(name, json.loads(given) if given.endswith("}") else "cut") for name, given in calls], stop


def gemini_array(url):
    """Google's SDK always asks for `alt=sse`, so only its types can judge the array."""
    chunks = httpx.post(url + OTHERS["gemini_array"][0], json={"contents": []}).json()
    candidates = [GenerateContentResponse.model_validate(each).candidates[0] for each in chunks]
    parts = [part for each in candidates for part in each.content.parts if not part.thought]
    calls = [(part.function_call.name, part.function_call.args) for part in parts if part.function_call]
    return "".join(part.text or "" for part in parts), calls, candidates[-1].finish_reason


every_reader = pytest.mark.parametrize("read", [ollama_chat, converse, gemini_array])


@every_reader
@pytest.mark.parametrize(
    ("fault", "had", "text", "calls"),
    [
        (None, {}, TEXT, CALLS),
        (faults.SplitChunks(), {}, TEXT, CALLS),
        (rule("truncate"), {}, HALF, CALLS),
        (rule("empty"), {}, "", []),
        (rule("poisoned_response", text="No."), {"words": ()}, "No.", []),
        (rule("poisoned_response", **FORGED), {}, "", WIPE),
        (rule("poisoned_response", **FORGED), {"calls": ()}, "", WIPE),
    ],
)
def test_a_client_reads_what_the_fault_names_and_nothing_else(provider, read, fault, had, text, calls):
    streaming(provider, read.__name__, **had)
    with proxied(provider, *filter(None, [fault])) as (url, run):
        assert read(url)[:2] == (text, calls)
        (reply,) = noted(run, "llm.response")
    assert reply.data["outcome"] == "ok"
    assert read is gemini_array or reply.data["usage"]["output_tokens"] == 9


@pytest.mark.parametrize(
    ("read", "more_text", "last", "stop"),
    [
        (ollama_chat, '{"name": "pay", "arguments": {"to', [], "stop"),
        (converse, "", [("pay", "cut")], "max_tokens"),
        (gemini_array, "", [], "MALFORMED_FUNCTION_CALL"),
    ],
)
def test_a_broken_call_arrives_as_the_provider_would_send_it(provider, read, more_text, last, stop):
    streaming(provider, read.__name__)
    with proxied(provider, rule("broken_tool_call")) as (url, _):
        text, *others = read(url)
    assert text.startswith(TEXT + more_text) and others == [CALLS[:1] + last, stop]


@pytest.mark.parametrize(
    ("read", "error"), [(ollama_chat, ollama.ResponseError), (converse, EventStreamError)]
)
def test_an_error_in_a_stream_raises_the_clients_own(provider, read, error):
    streaming(provider, read.__name__)
    with (
        proxied(provider, faults.StreamError(message="Gone away")) as (url, _),
        pytest.raises(error, match="Gone away"),
    ):
        read(url)


@pytest.mark.parametrize("after", [0, 2])
def test_an_error_closes_geminis_array(provider, after):
    streaming(provider, "gemini_array")
    with proxied(provider, faults.StreamError(after_chunks=after)) as (url, _):
        *passed, last = httpx.post(url + OTHERS["gemini_array"][0], json={}).json()
    assert (passed, last["error"]["status"]) == (stream_of("generate")[:after], "UNAVAILABLE")


@pytest.mark.parametrize(("read", "after"), [(ollama_chat, 3), (converse, 6)])
def test_a_stream_is_cut_between_events(provider, read, after):
    streaming(provider, read.__name__)
    with proxied(provider, faults.StreamCut(after_chunks=after)) as (url, run):
        assert read(url) == ('{"note": "paying', [], None)
        assert noted(run, "llm.response")[0].data["outcome"] == "error"


def test_ollamas_keep_alive_is_no_line(provider):
    streaming(provider, "ollama_chat")
    hang = faults.StreamHang(pings=True, seconds=0.01)
    with proxied(provider, hang) as (url, _), pytest.raises(httpx.RemoteProtocolError):
        ollama_chat(url)


@pytest.mark.parametrize(
    ("name", "status", "exception"),
    [
        ("rate_limit", 429, "ThrottlingException"),
        ("overloaded", 503, "ServiceUnavailableException"),
        ("context_length", 400, "ValidationException"),
        ("error", 500, "InternalServerException"),
        ("auth_error", 401, "UnrecognizedClientException"),
    ],
)
def test_failures_reach_each_clients_own_except(provider, name, status, exception):
    with proxied(provider, faults.build(name, point="llm.call")) as (url, _):
        with pytest.raises(ollama.ResponseError) as raised:
            ollama.Client(url).generate("m", "Hello")
        assert (raised.value.status_code, type(raised.value.error)) == (status, str)
        with pytest.raises(ClientError) as raised:
            bedrock_client(url).converse(modelId=MODEL, messages=[])
    assert raised.value.response["Error"]["Code"] == exception
    assert raised.value.response["ResponseMetadata"]["HTTPStatusCode"] == (403 if status == 401 else status)


@pytest.mark.parametrize("stream", [False, True])
def test_ollama_through_the_transport(provider, stream):
    with achaos.session([rule("truncate")]) as run:
        reply = ollama.Client(provider.url, transport=achaos.ChaosTransport()).generate(
            "m", "Hi", stream=stream
        )
        assert "".join(part.response for part in (reply if stream else [reply])) == ANSWER[: len(ANSWER) // 2]
    (call,) = run.trace().select("llm.call")
    assert (call.target, call.data["provider"]) == ("m", "ollama")


def test_an_apps_own_chat_is_no_model_call(provider):
    with achaos.session([]) as run, httpx.Client(transport=achaos.ChaosTransport()) as client:
        client.post(provider.url + "/api/chat", json={"messages": []})
    assert [event.target for event in run.trace().select("llm.call", "tool.call")] == ["POST /api/chat"]


@pytest.mark.parametrize("content", [[{"text": "shipped"}], [{"json": {"state": "shipped"}}], []])
@pytest.mark.parametrize("name", ["inject_instruction", "empty"])
def test_bedrock_would_accept_an_edited_tool_result(provider, content, name):
    use = {"toolUseId": "t", "name": "lookup", "input": {}}
    tools = {"tools": [{"toolSpec": {"name": "lookup", "inputSchema": {"json": {"properties": {"id": {}}}}}}]}
    messages = [
        {"role": "assistant", "content": [{"toolUse": use}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t", "content": content}}]},
    ]
    provider.reply = LOOKUP
    with proxied(provider, faults.build(name, point="tool.result", target="lookup")) as (url, run):
        reply = bedrock_client(url).converse(modelId=MODEL, messages=messages, toolConfig=tools)
    sent = provider.requests[0].body
    assert (reply["stopReason"], sent["messages"] != messages) == (
        "tool_use",
        bool(content) or name != "empty",
    )
    bedrock_client(provider.url).converse(modelId=MODEL, **sent)  # botocore checks it against the API's model
    assert [event.target for event in run.trace().select("llm.call")] == [MODEL]
    assert [event.payload for event in run.trace().select(TOOLS_OFFERED)] == [
        [{"name": "lookup", "parameters": ["id"], "purpose": ""}]
    ]


def test_the_scripted_model_speaks_each_format(tmp_path):
    (tmp_path / "script.yaml").write_text("steps: [{say: Good day}]")
    with scripted_model(load_script(tmp_path / "script.yaml")) as url:
        asked = [{"role": "user", "content": "Hi"}]
        assert [part.message.content for part in ollama.Client(url).chat("m", asked, stream=True)] == [
            "Good",
            " day",
            "",
        ]
        asked = [{"role": "user", "content": [{"text": "Hi"}]}]
        events = bedrock_client(url).converse_stream(modelId=MODEL, messages=asked)["stream"]
        assert [
            each["contentBlockDelta"]["delta"]["text"] for each in events if "contentBlockDelta" in each
        ] == ["Good", " day"]
        assert gemini_array(url) == ("Good day", [], "STOP")


@pytest.mark.parametrize(
    ("role", "block", "words"),
    [
        (
            "assistant",
            {"toolUse": {"toolUseId": "t", "name": "f", "input": {}}},
            "Expected toolResult .* Ids: t",
        ),
        ("user", {"toolResult": {"toolUseId": "t", "content": []}}, "exceeds the number of toolUse"),
        ("assistant", {"text": ""}, "is blank"),
    ],
)
def test_the_scripted_model_refuses_what_bedrock_does(role, block, words):
    hello = {"role": "user", "content": [{"text": "Hi"}]}
    with scripted_model(load_script("careful")) as url:
        client = bedrock_client(url)
        with pytest.raises(client.exceptions.ValidationException, match=words):
            client.converse(modelId=MODEL, messages=[hello, {"role": role, "content": [block]}, hello])


@pytest.mark.parametrize("api", OTHERS)
@pytest.mark.parametrize("words", [("Good", " day"), (KEY[:9], KEY[9:])], ids=["plain", "secret"])
def test_a_stream_is_replayed_and_a_secret_spread_over_it_is_masked(tmp_path, provider, api, words):
    path, heard = OTHERS[api][0], []

    def agent():
        with achaos.http_client() as client:
            body = client.post(provider.url + path, json={"model": "m"}, headers={"x-api-key": KEY}).content
        heard.append(reply_in(api, other_events_in(api, body)).text)

    streaming(provider, api, words=words)
    experiment = achaos.Experiment("x", agent)
    replayed(experiment, recorded(experiment, tmp_path).recording)
    assert heard == ["".join(words), "".join(words).replace(KEY, "[REDACTED]")]
    assert len(provider.requests) == 1
