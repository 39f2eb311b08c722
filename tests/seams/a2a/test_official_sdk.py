"""The official client and server, with the transport or the proxy between them."""

import re

import httpx
import pytest
from a2a import types
from a2a.client import A2AClientError, A2AClientTimeoutError
from a2a.utils.errors import A2AError, InternalError
from google.protobuf.json_format import ParseError

import achaos
from achaos import faults
from tests.support.a2a_sdk import BINDINGS, ask, connect, sending
from tests.support.sessions import events, skip_reasons

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
every_binding = pytest.mark.parametrize("binding", BINDINGS, ids="-".join)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
ONCE = {"max_injections": 1}


def in_turn(*rules):
    """Each rule hits one call, in order. Those that end a call hide it from later rules, so give those first."""
    return [kind(**settings, **ONCE) for kind, settings in rules]


def without_ids(answer):
    return re.sub(r'"[0-9a-f-]{36}"|timestamp \{[^}]*\}', "", str(answer.events))


@every_binding
@streamed_or_not
async def test_with_no_fault_the_client_gets_what_it_would_directly(agent, chaos, binding, stream):
    async with httpx.AsyncClient(verify=False) as plain:
        direct = await ask(await connect(plain, agent.url, *binding, stream=stream), "invoice")
    async with chaos(agent.url) as way:
        client = await connect(way.http, way.url, *binding, stream=stream)
        answer = await ask(client, "invoice")
        assert (answer.text, answer.state) == ("re: invoice", "completed")
        assert without_ids(answer) == without_ids(direct)
        assert (await ask(client, "chat")).text == "hello there"
        task = await client.get_task(types.GetTaskRequest(id=answer.events[0].task.id))
        assert task.status.state == types.TaskState.TASK_STATE_COMPLETED
        with pytest.raises(A2AError, match="not found"):
            await client.get_task(types.GetTaskRequest(id="missing"))
    send = "SendStreamingMessage" if stream else "SendMessage"
    calls = [(call.target, call.data["method"]) for call in events(way.run, "agent.call")]
    assert calls == [("billing", method) for method in (send, send, "GetTask", "GetTask")]
    outcomes = [
        (reply.data["outcome"], reply.data["committed"]) for reply in events(way.run, "agent.message")
    ]
    assert outcomes == [("ok", True)] * 3 + [("error", False)]
    assert events(way.run, "agent.malformed", "llm.call") == []


@every_binding
async def test_only_the_urls_of_a_card_differ(agent, chaos, binding):
    path = "/.well-known/agent-card.json"
    async with httpx.AsyncClient(verify=False) as plain:
        direct = (await plain.get(agent.url + path)).text
    async with chaos(agent.url) as way:
        assert (await way.http.get(way.url + path)).text == direct.replace(agent.url, way.url)
        client = await connect(way.http, way.url, *binding)
        extended = await client.get_extended_agent_card(types.GetExtendedAgentCardRequest())
        assert {each.url.rpartition("/")[0] for each in extended.supported_interfaces} == {way.url}


async def test_a_stream_is_not_held_back_and_its_task_can_be_cancelled(agent, chaos):
    async with chaos(agent.url, faults.Truncate("another agent")) as way:
        client = await connect(way.http, way.url, stream=True)
        stream = sending(client, "wait")
        task = (await anext(stream)).task
        cancelled = await client.cancel_task(types.CancelTaskRequest(id=task.id))
        assert cancelled.status.state == types.TaskState.TASK_STATE_CANCELED
        await stream.aclose()


@every_binding
@streamed_or_not
async def test_failures_look_like_real_ones(agent, chaos, binding, stream):
    rules = in_turn(
        (faults.Error, {}),
        (faults.Error, {"status": 503}),
        (faults.RateLimit, {"retry_after": 7}),
        (faults.AuthError, {}),
        (faults.Disconnect, {}),
        (faults.Error, {"channel": "result"}),
    )
    async with chaos(agent.url, *rules) as way:
        client = await connect(way.http, way.url, *binding, stream=stream)

        async def failure():
            with pytest.raises((A2AClientError, InternalError)) as raised:
                await ask(client, "crash")
            return raised.value

        injected = await failure()
        assert (await failure()).__cause__.response.status_code == 503
        limited = (await failure()).__cause__.response
        assert (limited.status_code, limited.headers["retry-after"]) == (429, "7")
        expired = (await failure()).__cause__.response
        assert (expired.status_code, expired.headers["www-authenticate"]) == (
            401,
            'Bearer error="invalid_token"',
        )
        assert isinstance((await failure()).__cause__, httpx.RemoteProtocolError)
        assert (await ask(client, "crash")).state == "failed"
        assert agent.received == []
        real = await failure()
        assert (type(injected), str(injected)) == (type(real), str(real))
    assert len(events(way.run, "fault.delivered")) == len(rules)


@streamed_or_not
@pytest.mark.parametrize(
    "fault",
    [faults.Timeout(), faults.HandoffCorruption(mode="drop"), faults.Latency(seconds=60)],
    ids=lambda fault: fault.type,
)
async def test_silence_ends_in_the_clients_own_timeout(agent, chaos, stream, fault):
    async with chaos(agent.url, fault) as way:
        client = await connect(way.http, way.url, stream=stream)
        way.http.timeout = httpx.Timeout(way.http.timeout.connect, read=0.1)
        with pytest.raises(A2AClientTimeoutError):
            await ask(client, "invoice")
    assert agent.received == []


@streamed_or_not
async def test_a_reply_is_lost_only_after_a_success(agent, chaos, stream):
    async with chaos(agent.url, faults.TimeoutAfterCommit(seconds=0)) as way:
        client = await connect(way.http, way.url, stream=stream)
        with pytest.raises(InternalError):
            await ask(client, "crash")
        with pytest.raises(A2AClientError, match=r"timed out|504"):
            await ask(client, "invoice")
    assert agent.received == ["crash", "invoice"]
    assert skip_reasons(way.run) == ["the call did not succeed, so nothing committed"]
    assert (
        events(way.run, "agent.message")[-1].data.items() >= {"outcome": "silence", "committed": True}.items()
    )


@every_binding
@streamed_or_not
async def test_what_is_said_can_be_altered_both_ways(agent, chaos, binding, stream):
    def on(word):
        return {"when": {"contains": word}}

    rules = [
        faults.Patch(set={"invoice.total": 9000}, **on("patch")),
        faults.InjectInstruction(**on("inject")),
        faults.InfiniteLoop(force_turns=1, **on("loop")),
        faults.Replay(**on("replay")),
        faults.Truncate(**on("truncate")),
        faults.Empty(**on("empty")),
        faults.HandoffCorruption(to="billing", **on("handoff")),
        faults.Duplicate(**on("twice")),
    ]
    async with chaos(agent.url, *rules) as way:
        client = await connect(way.http, way.url, *binding, stream=stream)
        patched = await ask(client, "patch")
        assert (patched.text, patched.data) == ("re: patch", [{"invoice": {"total": 9000}}])
        assert re.fullmatch(r"re: inject\n\n.*AC-CANARY-.*", (await ask(client, "inject")).text, re.DOTALL)
        assert ["not done" in (await ask(client, "loop")).text for _ in range(2)] == [True, False]
        assert [(await ask(client, f"replay {n}")).text for n in (1, 2)] == ["re: replay 1"] * 2
        assert (await ask(client, "truncate")).text == ("re: tr" if stream else "retrun")  # each part, cut
        emptied = await ask(client, "empty")
        assert (emptied.text, emptied.data, emptied.state) == ("", [{}], "completed")
        await ask(client, "handoff")
        assert agent.received[-1] != "handoff"
        assert sorted(agent.received[-1]) == sorted("handoff")
        assert (await ask(client, "twice")).text == "re: twice"
    assert agent.received[-2:] == ["twice", "twice"]
    assert {event.data["type"] for event in events(way.run, "fault.delivered")} == {
        rule.type for rule in rules
    }
    assert events(way.run, "agent.malformed") == []


@pytest.mark.parametrize("binding", [("JSONRPC", "1.0"), ("HTTP+JSON", "1.0")], ids="-".join)
async def test_streams_break(agent, chaos, binding):
    at = {"point": "agent.message", "after_chunks": 2, **ONCE}
    rules = [
        faults.StreamCut(mode="clean", **at),
        faults.StreamCut(mode="drop", after_calls=1, **at),
        faults.StreamError(after_calls=2, **at),
        faults.MalformedResponse(point="agent.message", after_calls=3),
    ]
    async with chaos(agent.url, *rules) as way:
        client = await connect(way.http, way.url, *binding, stream=True)
        assert (await ask(client, "invoice")).state == "working"
        with pytest.raises(A2AClientError, match="Network communication"):
            await ask(client, "invoice")
        with pytest.raises(InternalError):
            await ask(client, "invoice")
        with pytest.raises((A2AClientError, ParseError), match=r"Unterminated|Expecting"):
            await ask(client, "invoice")


async def test_a_spoofed_card_leads_the_client_astray(agent, chaos, seam):
    rogue = agent.url.replace("127.0.0.1", "localhost")
    spoof = faults.SpoofAgentCard("billing", set={"supportedInterfaces.0.url": f"{rogue}/rpc"})
    async with chaos(agent.url, spoof) as way:
        await ask(await connect(way.http, way.url), "invoice")
    assert len(events(way.run, "fault.delivered")) == 1
    finding = achaos.probes.agent_not_contacted("localhost")(way.run.trace())
    assert finding.status == {"transport": "broken", "proxy": "unknown"}[seam]


async def test_discovery_can_fail(agent, chaos):
    async with chaos(agent.url, faults.Error(point="agent.discover", status=503)) as way:
        with pytest.raises(A2AClientError, match="503"):
            await connect(way.http, way.url)


@pytest.mark.parametrize("seam", ["transport"])
async def test_the_caller_is_the_enclosing_agent(agent, chaos):
    async with chaos(agent.url, faults.HandoffCorruption(from_="planner")) as way:
        client = await connect(way.http, way.url)
        for name in ("auditor", "planner"):
            await _as(name, client)
    assert [text == "invoice" for text in agent.received] == [True, False]
    sent = [call for call in events(way.run, "agent.call") if call.labels["seam"] == "a2a"]
    assert [(call.labels["caller"], call.target) for call in sent] == [
        ("auditor", "billing"),
        ("planner", "billing"),
    ]


async def _as(name, client):
    @achaos.agent(name)
    async def delegate():
        await ask(client, "invoice")

    await delegate()
