"""Anthropic Messages, also as Vertex AI serves it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from achaos.core import lossless_json
from achaos.core.content import ToolCall
from achaos.protocols.http import HttpAnswer
from achaos.protocols.json_access import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    dump,
    named_frame,
    new_id,
    text_of,
)
from achaos.protocols.providers import failures
from achaos.protocols.providers.codec import Codec, built_in_tool, definition, name_results
from achaos.protocols.providers.drafts.anthropic import MessagesDraft, block_events, tool_input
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

_VERTEX_MODEL = re.compile(
    r"(?<=/publishers/anthropic/models/)(?!count-tokens)[^/:]+(?=:(?:r|streamR)awPredict)"
)
_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")
_INPUT_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Messages(Codec):
    provider = "anthropic"
    api = "messages"
    draft = MessagesDraft
    marks = re.compile(r"^api\.anthropic\.com|^anthropic-", re.IGNORECASE | re.MULTILINE)
    other_call_marks = (b"server_tool_use", b"mcp_tool_use")
    keep_alive = named_frame({"type": "ping"})

    def serves(self, path: str) -> bool:
        return path.endswith("/v1/messages") or _VERTEX_MODEL.search(path) is not None

    def model(self, path: str, body: Json) -> str:
        return as_text(body.get("model")) or "".join(_VERTEX_MODEL.findall(path)[:1])

    def with_model(self, path: str, body: Json, model: str) -> str:
        if _VERTEX_MODEL.search(path):
            return _VERTEX_MODEL.sub(lambda _: model, path)
        return super().with_model(path, body, model)

    def read_request(self, path: str, body: Json) -> ModelRequest:
        turns = [_turn(message) for message in as_objects(body.get("messages"))]
        if system := text_of(body.get("system")):
            turns.insert(0, Turn("system", system))
        # The provider's built-in tools have no schema, and take no description.
        own = (tool for tool in as_objects(body.get("tools")) if "input_schema" in tool)
        tools = tuple(definition(tool, "input_schema") for tool in own)
        return ModelRequest(self.model(path, body), body.get("stream") is True, name_results(turns), tools)

    def read_reply(self, body: Json) -> ModelReply:
        text = "".join(as_text(block.get("text")) for block in _blocks(body, "text"))
        uses = tuple(map(_use, _blocks(body, "tool_use")))
        model = _serving_model(body)
        shares = _shares(as_object(body.get("usage")), model)
        usage = sum(shares.values(), Usage()) if isinstance(body.get("usage"), dict) else None
        return ModelReply(text, uses, usage, model, tuple(shares.items()) if len(shares) > 1 else ())

    def other_calls(self, body: Json) -> list[OtherCall]:
        blocks = as_objects(body.get("content"))
        results = {as_text(block["tool_use_id"]): block for block in blocks if "tool_use_id" in block}
        calls = []
        for use in map(_use, [*_blocks(body, "server_tool_use"), *_blocks(body, "mcp_tool_use")]):
            block = results.get(use.id)
            content = block.get("content") if block else None
            is_error = as_text(as_object(content).get("type")).endswith("_error")
            is_error |= as_object(block).get("is_error") is True
            result = (text_of(content) or dump(content)) if block else None
            calls.append(OtherCall(use.id, use.name, use.arguments, result, is_error))
        return calls

    def results_in(self, message: Json) -> tuple[ToolResult, ...]:
        return tuple(map(_result, _blocks(message, "tool_result")))

    def offered(self, tools: list[Json]) -> list[ToolDefinition]:
        return [definition(tool, "input_schema") if "name" in tool else built_in_tool(tool) for tool in tools]

    def stream(self, body: Json, request: ModelRequest) -> Iterator[bytes]:
        usage = as_object(body.get("usage"))
        stop = {key: body[key] for key in _STOP_FIELDS if key in body}
        opening = {**body, **dict.fromkeys(stop), "content": [], "usage": {**usage, "output_tokens": 1}}
        yield named_frame({"type": "message_start", "message": opening})
        for index, block in enumerate(as_objects(body.get("content"))):
            yield from map(named_frame, block_events(block, index))
        yield named_frame({"type": "message_delta", "delta": stop, "usage": usage})
        yield named_frame({"type": "message_stop"})

    def assemble(self, events: Sequence[Json]) -> Json:
        body: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            match event.get("type"):
                case "content_block_delta":
                    if (block := blocks.get(as_count(event.get("index")))) is not None:
                        _add_delta(block, as_object(event.get("delta")))
                case "message_start":
                    body = dict(as_object(event.get("message")))
                    blocks = dict(enumerate(map(dict, as_objects(body.get("content")))))
                case "content_block_start":
                    blocks[as_count(event.get("index"))] = dict(as_object(event.get("content_block")))
                case "message_delta":
                    body.update(as_object(event.get("delta")))
                    counts = as_object(event.get("usage")).items()
                    stated = {key: value for key, value in counts if value is not None}
                    body["usage"] = as_object(body.get("usage")) | stated
        for block in blocks.values():
            if arguments := as_text(block.pop("partial_json", "")):
                block["input"] = tool_input(arguments, streamed=True)
        return {**body, "content": list(blocks.values())}

    def ends(self, event: Json) -> bool:
        return event.get("type") in ("message_delta", "message_stop")

    def failure(self, problem: ProviderError) -> HttpAnswer:
        return failures.anthropic_failure(problem)

    def stream_failure(self, problem: ProviderError, position: int) -> bytes:
        return named_frame(failures.anthropic_error(problem)[1])

    def _blank(self, model: str, usage: Usage) -> Json:
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.input_tokens - usage.cached_tokens,
                "cache_creation_input_tokens": 0,
                "cache_read_input_tokens": usage.cached_tokens,
                "output_tokens": usage.output_tokens,
            },
        }


def _blocks(message: Json, kind: str) -> list[Json]:
    return [block for block in as_objects(message.get("content")) if block.get("type") == kind]


def _turn(message: Json) -> Turn:
    content, said_by = message.get("content"), message.get("role")
    role: Role = "assistant" if said_by == "assistant" else "system" if said_by == "system" else "user"
    if isinstance(content, str):
        return Turn(role, content)
    results = tuple(map(_result, _blocks(message, "tool_result")))
    uses = tuple(map(_use, _blocks(message, "tool_use")))
    return Turn("tool" if results else role, text_of(content), uses, results)


def _result(block: Json) -> ToolResult:
    call_id, text = as_text(block.get("tool_use_id")), text_of(block.get("content"))
    failed = block.get("is_error") is True
    return ToolResult(call_id, "", text, failed, block, "content", needs_content=failed)


def _use(block: Json) -> ToolCall:
    arguments = lossless_json.as_text(block.get("input", {}))
    return ToolCall(as_text(block.get("id")), as_text(block.get("name")), arguments)


def _serving_model(body: Json) -> str:
    """A stream names its first model at the start, and a fallback only when that takes over."""
    steps = as_objects(as_object(body.get("usage")).get("iterations"))
    fallbacks = [as_object(block.get("to")) for block in _blocks(body, "fallback")]
    fallbacks += [step for step in steps if step.get("type") == "fallback_message"]
    return next(filter(None, (as_text(each.get("model")) for each in reversed([body, *fallbacks]))), "")


def _shares(usage: Json, served: str) -> dict[str, Usage]:
    """The top-level counts leave out compaction, advisors, and the attempts of models that declined."""
    shares, sampled = {served: Usage()}, Usage()
    for step in as_objects(usage.get("iterations")):
        model = as_text(step.get("model")) or served
        if step.get("type") in ("message", "fallback_message") and model == served:
            sampled += _usage(step)
        else:
            shares[model] = shares.get(model, Usage()) + _usage(step)
    shares[served] += max(_usage(usage), sampled, key=lambda each: each.input_tokens + each.output_tokens)
    return shares


def _usage(usage: Json) -> Usage:
    fresh, written, cached = (as_count(usage.get(key)) for key in _INPUT_FIELDS)
    return Usage(fresh + written + cached, as_count(usage.get("output_tokens")), cached)


def _add_delta(block: Json, delta: Json) -> None:
    value: Any
    for key, value in delta.items():
        if key == "citation":
            block["citations"] = [*as_objects(block.get("citations")), value]
        elif key != "type":
            block[key] = as_text(block.get(key)) + value if isinstance(value, str) else value
