"""The SDK server of the other tests, plus what the conformance suite asks for.

With `--http` it listens on a free port: Streamable HTTP at /mcp (SSE replies, resumable) and /json/mcp
(JSON replies), and the old HTTP+SSE transport at /sse. Its own Host check is off, so that passing
`dns-rebinding-protection` is the proxy's doing. Without it, it speaks stdio.
"""

import asyncio
import json
import socket
import sys
import warnings
from contextlib import AsyncExitStack
from typing import Annotated

import uvicorn
from mcp import MCPError, types
from mcp.server.mcpserver import Audio, Context, Image, UserMessage
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.server.transport_security import TransportSecuritySettings
from pydantic import Field

from tests.support.sdk_server import server

PNG = Image(data=b"\x89PNG\r\n\x1a\n", format="png")
NOTE = types.EmbeddedResource(
    resource=types.TextResourceContents(uri="test://note", mime_type="text/plain", text="A note.")
)
Asking = str | types.InputRequiredResult


def add_tool(name, function, **options):
    server.add_tool(
        function, name=name, description=name.replace("_", " "), structured_output=False, **options
    )


def tool(function):
    add_tool(function.__name__, function)


def returning(value):
    def constant():
        return value

    return constant


add_tool("test_simple_text", returning("Some text."))
add_tool("test_image_content", returning(PNG))
add_tool("test_audio_content", returning(Audio(data=b"RIFF", format="wav")))
add_tool("test_embedded_resource", returning(NOTE))
add_tool("test_multiple_content_types", returning(["Some text.", PNG, NOTE]))


@tool
def test_error_handling():
    return types.CallToolResult(content=[types.TextContent(text="It failed.")], is_error=True)


@tool
def regional(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    return f"Served in {region}"


async def log_three_times(ctx: Context):
    for step in ("started", "processing data", "completed"):
        await ctx.info(f"Tool {step}")
        await asyncio.sleep(0.05)
    return "Logged."


add_tool("test_tool_with_logging", log_three_times)
add_tool("test_logging_tool", log_three_times)


@tool
async def test_tool_with_progress(ctx: Context):
    for progress in (0, 50, 100):
        await ctx.report_progress(progress, 100)
        await asyncio.sleep(0.05)
    return "Done."


@tool
async def test_reconnection(ctx: Context):
    await ctx.close_sse_stream()
    await asyncio.sleep(0.1)
    return "Sent on the resumed stream."


@tool
async def test_trigger_tool_change(ctx: Context):
    await ctx.notify_tools_changed()
    if ctx.session.can_send_request:
        await ctx.session.send_tool_list_changed()
    return "Announced."


@tool
async def test_trigger_prompt_change(ctx: Context):
    await ctx.notify_prompts_changed()
    return "Announced."


@tool
def test_missing_capability(ctx: Context):
    if not ctx.client_capabilities.sampling:
        raise MCPError(-32021, "Sampling is needed.", {"requiredCapabilities": {"sampling": {}}})
    return "Sampling is there."


# Before 2026-07-28, the server asks with a request of its own.


def question(text):
    return [types.SamplingMessage(role="user", content=types.TextContent(text=text))]


@tool
async def test_sampling(prompt: str, ctx: Context):
    answer = await ctx.session.create_message(
        question(prompt), max_tokens=100, related_request_id=ctx.request_id
    )
    return f"LLM response: {answer.content.text}"


async def fill_in(ctx, message, **properties):
    schema = {"type": "object", "properties": properties}
    answer = await ctx.session.elicit_form(message, schema, related_request_id=ctx.request_id)
    return f"Elicitation completed: action={answer.action}, content={json.dumps(answer.content)}"


@tool
async def test_elicitation(message: str, ctx: Context):
    return await fill_in(ctx, message, username={"type": "string"}, email={"type": "string"})


@tool
async def test_elicitation_sep1034_defaults(ctx: Context):
    return await fill_in(
        ctx,
        "Check the defaults.",
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    )


@tool
async def test_elicitation_sep1330_enums(ctx: Context):
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{number}", "title": f"Choice {number}"} for number in (1, 2, 3)]
    return await fill_in(
        ctx,
        "Choose.",
        untitledSingle=plain,
        titledSingle={"type": "string", "oneOf": titled},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["1st", "2nd", "3rd"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled}},
    )


# From 2026-07-28, it asks in its result, and the client calls again.


def form(field, kind="string"):
    schema = {"type": "object", "properties": {field: {"type": kind}}, "required": [field]}
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=f"{field}?", requested_schema=schema)
    )


SAMPLE = types.CreateMessageRequest(
    params=types.CreateMessageRequestParams(messages=question("Hi?"), max_tokens=9)
)
ROOTS = types.ListRootsRequest()


def asking(*rounds, with_state=True):
    def ask(ctx: Context) -> Asking:
        number = int(ctx.request_state or 0)
        if rounds[number].keys() <= (ctx.input_responses or {}).keys():
            number += 1
        if number == len(rounds):
            return f"state-ok: {ctx.input_responses}"
        return types.InputRequiredResult(
            input_requests=rounds[number], request_state=str(number) if with_state else None
        )

    return ask


for suffix, function in {
    "elicitation": asking({"user_name": form("name")}, with_state=False),
    "sampling": asking({"capital_question": SAMPLE}, with_state=False),
    "list_roots": asking({"client_roots": ROOTS}, with_state=False),
    "request_state": asking({"confirm": form("ok", "boolean")}),
    "tampered_state": asking({"confirm": form("ok", "boolean")}),
    "multiple_inputs": asking({"user_name": form("name"), "greeting": SAMPLE, "client_roots": ROOTS}),
    "multi_round": asking({"step1": form("name")}, {"step2": form("color")}),
    "capabilities": asking({"greeting": SAMPLE}),
}.items():
    add_tool(f"test_input_required_result_{suffix}", function)
add_tool("test_streaming_elicitation", asking({"user_name": form("name")}))


for uri, mime_type, content in [
    ("test://static-text", "text/plain", "Some text."),
    ("test://static-binary", "image/png", PNG.data),
    ("test://watched-resource", "text/plain", "Watched."),
]:
    server.resource(uri, name=uri[7:], description=uri, mime_type=mime_type)(returning(content))


@server.resource("test://template/{id}/data", description="A record.", mime_type="application/json")
def record(id: str):
    return json.dumps({"id": id})


def with_arguments(arg1: str, arg2: str):
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


def with_resource(resourceUri: str):
    return [UserMessage(NOTE), UserMessage(f"That was {resourceUri}.")]


server.remove_prompt("greet")  # the suite wants a description on each
for name, function in {
    "test_simple_prompt": returning("Say hello."),
    "test_prompt_with_arguments": with_arguments,
    "test_prompt_with_embedded_resource": with_resource,
    "test_prompt_with_image": returning([UserMessage(PNG.to_image_content()), UserMessage("What is it?")]),
    "test_input_required_result_prompt": asking({"user_context": form("context")}, with_state=False),
}.items():
    server.prompt(name, description=name.replace("_", " "))(function)


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=["paris"])


async def acknowledge(ctx, params):
    return types.EmptyResult()


# MCPServer offers no way to serve these three.
for method in ("logging/setLevel", "resources/subscribe", "resources/unsubscribe"):
    server._lowlevel_server.add_request_handler(method, types.RequestParams, acknowledge)


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        seen = int(last_event_id)
        stream_id = self.events[seen - 1][0]
        for number, (stream, message) in enumerate(self.events[seen:], seen + 1):
            if stream == stream_id and message is not None:
                await send_callback(EventMessage(message, str(number)))
        return stream_id


async def serve_http():
    unguarded = {"transport_security": TransportSecuritySettings(enable_dns_rebinding_protection=False)}
    apps = {
        "/mcp": server.streamable_http_app(event_store=Events(), retry_interval=100, **unguarded),
        "/json/mcp": server.streamable_http_app(
            streamable_http_path="/json/mcp", json_response=True, **unguarded
        ),
    }
    old = server.sse_app(**unguarded)

    async def app(scope, receive, send):
        await apps.get(scope["path"].rstrip("/"), old)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(app, lifespan="off", log_level="critical", timeout_graceful_shutdown=1)
    async with AsyncExitStack() as stack:
        for each in apps.values():
            await stack.enter_async_context(each.router.lifespan_context(each))
        print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        await uvicorn.Server(config).serve([listener])


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # logging and sampling are deprecated, and still in the suite
    if "--http" in sys.argv:
        asyncio.run(serve_http())
    else:
        server.run()
