"""OpenAI Responses."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from achaos.protocols.http import HttpAnswer
from achaos.protocols.json_access import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    named_frame,
    new_id,
    text_of,
)
from achaos.protocols.providers import failures, responses_items
from achaos.protocols.providers.codec import Codec, built_in_tool, definition, name_results
from achaos.protocols.providers.drafts.openai_responses import LAST_EVENTS, ResponsesDraft, item_events
from achaos.protocols.providers.openai_chat import role_of
from achaos.protocols.providers.types import (
    ModelReply,
    ModelRequest,
    OtherCall,
    ProviderError,
    ToolDefinition,
    ToolResult,
    Turn,
    Usage,
)

_BRING_TOOLS = ("additional_tools", "tool_search_output")  # items of the input
_TOO_LONG = "Your input exceeds the context window of this model. Please adjust your input and try again."


class Responses(Codec):
    provider = "openai"
    api = "responses"
    draft = ResponsesDraft
    other_call_marks = (b'_call"', b'"program"')
    history = "input"
    keeps_conversations = True

    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    def read_request(self, path: str, body: Json) -> ModelRequest:
        given = body.get("input")
        turns = [Turn("user", given)] if isinstance(given, str) else _turns(as_objects(given))
        if instructions := as_text(body.get("instructions")):
            turns.insert(0, Turn("system", instructions))
        lists = [body, *(item for item in as_objects(given) if item.get("type") in _BRING_TOOLS)]
        tools = (tool for each in lists for tool in _named_tools(as_objects(each.get("tools"))))
        return ModelRequest(
            self.model(path, body), body.get("stream") is True, name_results(turns), tuple(tools)
        )

    def read_reply(self, body: Json) -> ModelReply:
        text = "".join(as_text(part.get("text")) for part in _text_parts(body))
        asked = filter(responses_items.is_for_the_host, as_objects(body.get("output")))
        uses = tuple(map(responses_items.call_of, asked))
        is_pending = body.get("background") is True and body.get("status") in ("queued", "in_progress")
        usage, model = _usage(body.get("usage")), as_text(body.get("model"))
        return ModelReply(text, uses, usage, model, pending=as_text(body.get("id")) * is_pending)

    def other_calls(self, body: Json) -> list[OtherCall]:
        return responses_items.providers_calls(as_objects(body.get("output")))

    def results_in(self, message: Json) -> tuple[ToolResult, ...]:
        return (responses_items.result_of(message),) if responses_items.is_result(message) else ()

    def is_from_model(self, message: Json) -> bool:
        is_thought = message.get("type") == "reasoning"
        return super().is_from_model(message) or is_thought or responses_items.is_call(message)

    def offered(self, tools: list[Json]) -> list[ToolDefinition]:
        flat = (each for tool in tools for each in as_objects(tool.get("tools")) or [tool])  # namespaces
        return [definition(tool, "parameters") if "name" in tool else built_in_tool(tool) for tool in flat]

    def stream(self, body: Json, request: ModelRequest) -> Iterator[bytes]:
        for number, event in enumerate(_events(body)):
            yield named_frame({**event, "sequence_number": number})

    def assemble(self, events: Sequence[Json]) -> Json:
        body: Json = {}
        items: dict[int, Json] = {}
        for event in events:
            index = as_count(event.get("output_index"))
            if "response" in event:
                body = as_object(event["response"])
            elif "item" in event:
                items[index] = dict(as_object(event["item"]))
            elif index in items:
                _add_delta(items[index], event)
        return body if body.get("output") else {**body, "output": list(items.values())}

    def ends(self, event: Json) -> bool:
        return event.get("type") in LAST_EVENTS

    def error_in(self, event: Json) -> str | None:
        if event.get("type") == "error" and "error" not in event:
            return as_text(event.get("message")) or "error"
        return super().error_in(as_object(event.get("response")) or event)

    def failure(self, problem: ProviderError) -> HttpAnswer:
        if problem.kind == "context_length":
            problem = replace(problem, message=problem.message or _TOO_LONG)
        return failures.openai_failure(problem, "input")

    def stream_failure(self, problem: ProviderError, position: int) -> bytes:
        error = failures.openai_error(problem, "input")[1]
        error["code"] = error["code"] or error["type"]
        # The reference has the fields at the top. The live service nests them, and only then does the SDK raise.
        return named_frame({**error, "type": "error", "sequence_number": position, "error": error})

    def _blank(self, model: str, usage: Usage) -> Json:
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "model": model,
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        }


def _named_tools(tools: list[Json]) -> Iterator[ToolDefinition]:
    for tool in tools:
        namespace = as_text(tool.get("name")) if tool.get("type") == "namespace" else ""
        for each in as_objects(tool.get("tools")) if namespace else [tool]:
            if "name" in each:
                is_custom = each.get("type") == "custom"
                yield replace(definition(each, "parameters"), namespace=namespace, takes_text=is_custom)


def _turns(items: list[Json]) -> list[Turn]:
    turns: list[Turn] = []
    providers: list[object] = []  # calls that it ran itself. The model read their results long ago
    for item in items:
        if responses_items.is_for_the_host(item):
            # A reply's text and calls are separate items here, but one turn.
            said = turns.pop() if turns and turns[-1].role == "assistant" else Turn("assistant")
            turns.append(Turn("assistant", said.text, (*said.tool_uses, responses_items.call_of(item))))
        elif responses_items.is_call(item) and item.get("call_id"):
            providers.append(item["call_id"])
        elif responses_items.is_result(item):
            if item.get("call_id") not in providers and item.get("execution") != "server":
                turns.append(Turn("tool", tool_results=(responses_items.result_of(item),)))
        elif "role" in item and item.get("type") not in _BRING_TOOLS:
            turns.append(Turn(role_of(item), text_of(item.get("content"))))
    return turns


def _items(body: Json, kind: str) -> list[Json]:
    return [item for item in as_objects(body.get("output")) if item.get("type") == kind]


def _text_parts(body: Json) -> list[Json]:
    parts = (part for item in _items(body, "message") for part in as_objects(item.get("content")))
    return [part for part in parts if part.get("type") == "output_text"]


def _usage(usage: object) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    cached = as_count(as_object(usage.get("input_tokens_details")).get("cached_tokens"))
    return Usage(as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens")), cached)


def _add_delta(item: Json, event: Json) -> None:
    """Keeps what a stream said of an item that it may never finish."""
    delta = as_text(event.get("delta"))
    if event.get("type") == "response.function_call_arguments.delta":
        item["arguments"] = as_text(item.get("arguments")) + delta
    elif event.get("type") == "response.custom_tool_call_input.delta":
        item["input"] = as_text(item.get("input")) + delta
    elif event.get("type") == "response.output_text.delta":
        item["content"] = [{"type": "output_text", "text": text_of(item.get("content")) + delta}]


def _events(body: Json) -> Iterator[Json]:
    started: Json = {**body, "status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    yield {"type": "response.in_progress", "response": started}
    for index, item in enumerate(as_objects(body.get("output"))):
        yield from item_events(item, index)
    status = body["status"] if body.get("status") in ("incomplete", "failed") else "completed"
    yield {"type": f"response.{status}", "response": body}
