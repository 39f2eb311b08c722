"""Amazon Bedrock's Converse and ConverseStream."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote, unquote

from achaos.core import lossless_json
from achaos.core.content import ToolCall
from achaos.protocols.aws_event_stream import AWS_EVENT_STREAM, EXCEPTION, NAME
from achaos.protocols.http import HttpAnswer
from achaos.protocols.json_access import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    child,
    dump,
    text_of,
)
from achaos.protocols.providers import failures
from achaos.protocols.providers.codec import Codec, built_in_tool, name_results
from achaos.protocols.providers.drafts.anthropic import tool_input
from achaos.protocols.providers.drafts.bedrock import (
    DELTA,
    INDEX,
    START,
    ConverseDraft,
    block_events,
    is_run_by_provider,
    message_in,
    texts_in,
)
from achaos.protocols.providers.types import (
    ModelReply,
    ModelRequest,
    OtherCall,
    ProviderError,
    Role,
    ToolDefinition,
    ToolResult,
    Turn,
    Usage,
)

_MODEL = re.compile(r"(?<=/model/).+(?=/converse(?:-stream)?/?$)")  # an ARN may hold a slash
_INPUT_FIELDS = ("inputTokens", "cacheWriteInputTokens", "cacheReadInputTokens")
_OF_THE_STOP = ("stopReason", "additionalModelResponseFields")


class Converse(Codec):
    provider = "bedrock"
    api = "converse"
    draft = ConverseDraft
    other_call_marks = (b"server_tool_use",)
    framing = AWS_EVENT_STREAM
    marks = re.compile(
        r"^bedrock-runtime[\w.-]*\.(amazonaws\.com|api\.aws)|^authorization: AWS4.*/bedrock/aws4_request",
        re.IGNORECASE | re.MULTILINE,
    )
    tools_key = "toolConfig"
    keep_alive = None  # it has no event that says nothing

    def serves(self, path: str) -> bool:
        return _MODEL.search(path) is not None

    def model(self, path: str, body: Json) -> str:
        return unquote("".join(_MODEL.findall(path)))

    def with_model(self, path: str, body: Json, model: str) -> str:
        return _MODEL.sub(lambda _: quote(model, safe=""), path)

    def read_request(self, path: str, body: Json) -> ModelRequest:
        turns = [_turn(message) for message in as_objects(body.get("messages"))]
        if system := text_of(body.get("system")):
            turns.insert(0, Turn("system", system))
        tools = tuple(map(_definition, _members(as_object(body.get("toolConfig")).get("tools"), "toolSpec")))
        return ModelRequest(
            self.model(path, body), path.rstrip("/").endswith("-stream"), name_results(turns), tools
        )

    def read_reply(self, body: Json) -> ModelReply:
        blocks = as_objects(message_in(body).get("content"))
        text = "".join(holder["text"] for block in blocks for holder in texts_in(block))
        router = as_object(as_object(body.get("trace")).get("promptRouter"))
        return ModelReply(
            text, _uses(blocks), _usage(body.get("usage")), as_text(router.get("invokedModelId"))
        )

    def other_calls(self, body: Json) -> list[OtherCall]:
        blocks = message_in(body).get("content")
        results = {each.call_id: each for each in map(_result, _members(blocks, "toolResult"))}
        calls = []
        for use in map(_use, filter(is_run_by_provider, _members(blocks, "toolUse"))):
            result = results.get(use.id)
            outcome = (result.text, result.is_error) if result else (None, False)
            calls.append(OtherCall(use.id, use.name, use.arguments, *outcome))
        return calls

    def offered(self, tools: list[Json]) -> list[ToolDefinition]:
        return [
            *map(_definition, _members(tools, "toolSpec")),
            *map(built_in_tool, _members(tools, "systemTool")),
        ]

    def stream(self, body: Json, request: ModelRequest) -> Iterator[bytes]:
        events: list[Json] = [{NAME: "messageStart", "role": "assistant"}]
        for index, block in enumerate(as_objects(message_in(body).get("content"))):
            events += block_events(block, index)
        events.append({NAME: "messageStop", **{key: body[key] for key in _OF_THE_STOP if key in body}})
        others = {key: value for key, value in body.items() if key not in ("output", *_OF_THE_STOP)}
        return map(AWS_EVENT_STREAM.new, [*events, {**others, NAME: "metadata"}])

    def assemble(self, events: Sequence[Json]) -> Json:
        body: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            name, index = event.get(NAME), as_count(event.get(INDEX))
            if name == START:
                blocks[index] = {
                    key: dict(as_object(each)) for key, each in as_object(event.get("start")).items()
                }
            elif name == DELTA:
                _add_delta(blocks.setdefault(index, {}), as_object(event.get("delta")))
            elif name in ("messageStop", "metadata"):
                body.update((key, value) for key, value in event.items() if key not in (NAME, "p"))
        for use in _members(list(blocks.values()), "toolUse"):
            use["input"] = tool_input(as_text(use.get("input")) or "{}", streamed=True)
        return {**body, "output": {"message": {"role": "assistant", "content": list(blocks.values())}}}

    def ends(self, event: Json) -> bool:
        return event.get(NAME) in ("messageStop", "metadata")

    def error_in(self, event: Json) -> str | None:
        message = as_text(event.get("message") or event.get("Message"))
        return (message or as_text(event.get(EXCEPTION)) or None) if NAME not in event else None

    def failure(self, problem: ProviderError) -> HttpAnswer:
        return failures.bedrock_failure(problem)

    def stream_failure(self, problem: ProviderError, position: int) -> bytes:
        _, name, message = failures.bedrock_error(problem)
        return AWS_EVENT_STREAM.new({EXCEPTION: name[0].lower() + name[1:], "message": message})

    def _blank(self, model: str, usage: Usage) -> Json:
        counts = {
            "inputTokens": usage.input_tokens - usage.cached_tokens,
            "outputTokens": usage.output_tokens,
            "totalTokens": usage.input_tokens + usage.output_tokens,
        }
        return {
            "output": {"message": {"role": "assistant", "content": []}},
            "stopReason": "end_turn",
            "usage": counts | ({"cacheReadInputTokens": usage.cached_tokens} if usage.cached_tokens else {}),
            "metrics": {"latencyMs": 0},
        }


def _members(blocks: object, name: str) -> list[Json]:
    return as_objects([block.get(name) for block in as_objects(blocks)])


def _definition(spec: Json) -> ToolDefinition:
    schema = as_object(as_object(spec.get("inputSchema")).get("json"))
    return ToolDefinition(as_text(spec.get("name")), as_text(spec.get("description")), schema, spec)


def _use(use: Json) -> ToolCall:
    arguments = lossless_json.as_text(use.get("input", {}))
    return ToolCall(as_text(use.get("toolUseId")), as_text(use.get("name")), arguments)


def _uses(blocks: object) -> tuple[ToolCall, ...]:
    return tuple(_use(use) for use in _members(blocks, "toolUse") if not is_run_by_provider(use))


def _result(given: Json) -> ToolResult:
    blocks, call_id = as_objects(given.get("content")), as_text(given.get("toolUseId"))
    texts = (dump(block["json"]) if "json" in block else as_text(block.get("text")) for block in blocks)
    text, failed = "\n".join(filter(None, texts)), given.get("status") == "error"
    if len(blocks) == 1 and isinstance(blocks[0].get("json"), dict):
        return ToolResult(call_id, "", text, failed, blocks[0], "json")
    return ToolResult(
        call_id, "", text, failed, given, "content", has_untyped_blocks=True, needs_content=failed
    )


def _turn(message: Json) -> Turn:
    blocks = message.get("content")
    results = tuple(map(_result, _members(blocks, "toolResult")))
    if message.get("role") == "assistant":  # a result here is of a tool that the provider ran
        return Turn("assistant", text_of(blocks), _uses(blocks))
    guarded = _members(_members(blocks, "guardContent"), "text")
    role: Role = "tool" if results else "system" if message.get("role") == "system" else "user"
    return Turn(role, text_of([*as_objects(blocks), *guarded]), (), results)


def _usage(usage: object) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    fresh, written, cached = (as_count(usage.get(key)) for key in _INPUT_FIELDS)
    return Usage(fresh + written + cached, as_count(usage.get("outputTokens")), cached)


def _add_delta(block: Json, delta: Json) -> None:
    if "text" in delta:
        _append(block, "text", delta["text"])
    if "toolUse" in delta:
        _append(child(block, "toolUse"), "input", as_object(delta["toolUse"]).get("input"))
    if "toolResult" in delta:
        result = child(block, "toolResult")
        result["content"] = as_objects(result.get("content")) + as_objects(delta["toolResult"])
    for key, piece in as_object(delta.get("reasoningContent")).items():
        reasoning = child(block, "reasoningContent")
        _append(child(reasoning, "reasoningText") if key in ("text", "signature") else reasoning, key, piece)


def _append(holder: Json, key: str, piece: object) -> None:
    holder[key] = as_text(holder.get(key)) + as_text(piece)
