"""Gemini generateContent, on the developer API and on Vertex AI."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from achaos.core.content import ToolCall
from achaos.protocols.framing import SSE, Framing
from achaos.protocols.http import HttpAnswer
from achaos.protocols.json_access import (
    Json,
    as_count,
    as_object,
    as_objects,
    as_text,
    deltas,
    dump,
    new_id,
    text_of,
)
from achaos.protocols.json_streams import JSON_ARRAY
from achaos.protocols.providers import failures
from achaos.protocols.providers.codec import Codec, definition
from achaos.protocols.providers.drafts.gemini import GenerateDraft, parts_of, with_partial_arguments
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

_STREAM = ":streamGenerateContent"
_SCHEMA_KEYS = ("parameters", "parametersJsonSchema", "parameters_json_schema")
_QUERIES = {
    "webSearchQueries": "googleSearch",
    "imageSearchQueries": "googleSearch",
    "retrievalQueries": "retrieval",
}
_BUILT_IN = {  # by the names that a request gives them
    "GOOGLE_SEARCH_WEB": "googleSearch",
    "GOOGLE_SEARCH_IMAGE": "googleSearch",
    "URL_CONTEXT": "urlContext",
    "GOOGLE_MAPS": "googleMaps",
    "FILE_SEARCH": "fileSearch",
}
_CAPITAL = re.compile("[A-Z]")


class GenerateContent(Codec):
    provider = "gemini"
    api = "generate"
    draft = GenerateDraft
    other_call_marks = (b"executableCode", b"toolCall", b"groundingMetadata", b"urlContextMetadata")
    marks = re.compile(
        r"^(generativelanguage|[\w-]*aiplatform)\.googleapis\.com|^x-goog-api-(key|client)",
        re.IGNORECASE | re.MULTILINE,
    )
    history = "contents"
    keep_alive = b"\r\n"  # its SDK takes a comment for the start of an error body

    def serves(self, path: str) -> bool:
        return path.endswith((":generateContent", _STREAM))

    def framings(self, path: str) -> tuple[Framing, ...]:
        return (SSE, JSON_ARRAY) if _STREAM in path else (SSE,)  # the array, unless `alt=sse` is asked for

    def model(self, path: str, body: Json) -> str:
        return path.rpartition(":")[0].rpartition("/")[2]

    def with_model(self, path: str, body: Json, model: str) -> str:
        resource, _, method = path.rpartition(":")
        return f"{resource.rpartition('/')[0]}/{model}:{method}"

    def read_request(self, path: str, body: Json) -> ModelRequest:
        turns = [_turn(content) for content in as_objects(body.get("contents"))]
        if system := text_of(as_object(_field(body, "systemInstruction")).get("parts")):
            turns.insert(0, Turn("system", system))
        groups = (as_objects(_field(tool, "functionDeclarations")) for tool in as_objects(body.get("tools")))
        tools = tuple(definition(function, *_SCHEMA_KEYS) for group in groups for function in group)
        return ModelRequest(self.model(path, body), _STREAM in path, tuple(turns), tools)

    def read_reply(self, body: Json) -> ModelReply:
        parts = parts_of(_candidate(body))
        text = "".join(part["text"] for part in _texts(parts))
        return ModelReply(
            text, _uses(parts), _usage(body.get("usageMetadata")), as_text(body.get("modelVersion"))
        )

    def other_calls(self, body: Json) -> list[OtherCall]:
        candidate = _candidate(body)
        parts, grounding = parts_of(candidate), as_object(candidate.get("groundingMetadata"))
        calls = []
        for code, result in _paired(parts, "executableCode", "codeExecutionResult"):
            failed = result.get("outcome") not in (None, "OUTCOME_OK")
            calls.append(OtherCall("", "codeExecution", dump(code), as_text(result.get("output")), failed))
        for call, result in _paired(parts, "toolCall", "toolResponse"):
            kind = as_text(call.get("toolType"))
            name = as_text(call.get("toolName")) or _BUILT_IN.get(kind, kind)
            said = dump(result.get("response") or {}) if result else None
            calls.append(OtherCall(as_text(call.get("id")), name, dump(call.get("args") or {}), said))
        # The metadata tells of the same calls, where the reply does not state them.
        pages = as_objects(as_object(candidate.get("urlContextMetadata")).get("urlMetadata"))
        ran = [(name, {"queries": grounding[key]}) for key, name in _QUERIES.items() if grounding.get(key)]
        ran += [("urlContext", {"url": page.get("retrievedUrl")}) for page in pages]
        named = {call.name for call in calls}
        return calls + [OtherCall("", name, dump(given), "") for name, given in ran if name not in named]

    def offered(self, tools: list[Json]) -> list[ToolDefinition]:
        own = (ToolDefinition(key) for tool in tools for key in tool if not key.startswith("function"))
        return [*super().offered(tools), *own]

    def stream(self, body: Json, request: ModelRequest) -> Iterator[bytes]:
        head: Json = {key: body[key] for key in ("modelVersion", "responseId") if key in body}
        closing = []
        for candidate in as_objects(body.get("candidates")):
            pieces = [piece for part in parts_of(candidate) for piece in _split_part(part)]
            for piece in pieces[:-1]:
                partial = {"content": {"parts": [piece], "role": "model"}, "index": candidate.get("index", 0)}
                yield _frame({"candidates": [partial], **head})
            closing.append({**candidate, "content": {"parts": pieces[-1:], "role": "model"}})
        yield _frame({**body, "candidates": closing})

    def assemble(self, events: Sequence[Json]) -> Json:
        body: Json = {}
        candidates: dict[int, Json] = {}
        for event in events:
            body.update(event)
            for partial in as_objects(event.get("candidates")):
                whole = candidates.setdefault(as_count(partial.get("index")), {})
                parts = _join_parts(parts_of(whole), parts_of(partial))
                whole.update(partial, content={"parts": parts, "role": "model"})
        return {**body, "candidates": [candidates[key] for key in sorted(candidates)]}

    def ends(self, event: Json) -> bool:
        blocked = as_object(event.get("promptFeedback")).get("blockReason")
        return bool(blocked) or any(each.get("finishReason") for each in as_objects(event.get("candidates")))

    def failure(self, problem: ProviderError) -> HttpAnswer:
        return failures.gemini_failure(problem)

    def stream_failure(self, problem: ProviderError, position: int) -> bytes:
        return _frame(failures.gemini_error(problem)[1])

    def _blank(self, model: str, usage: Usage) -> Json:
        counts = {
            "promptTokenCount": usage.input_tokens,
            "candidatesTokenCount": usage.output_tokens,
            "totalTokenCount": usage.input_tokens + usage.output_tokens,
        }
        if usage.cached_tokens:
            counts["cachedContentTokenCount"] = usage.cached_tokens
        candidate = {"content": {"parts": [], "role": "model"}, "finishReason": "STOP", "index": 0}
        return {
            "candidates": [candidate],
            "usageMetadata": counts,
            "modelVersion": model,
            "responseId": new_id(""),
        }


def _field(holder: Json, name: str) -> Any:
    """Requests may spell any field in snake case too."""
    return holder.get(name) or holder.get(_CAPITAL.sub(lambda letter: "_" + letter[0].lower(), name))


def _frame(event: Json) -> bytes:
    return b"data: " + dump(event).encode() + b"\r\n\r\n"


def _candidate(body: Json) -> Json:
    return next(iter(as_objects(body.get("candidates"))), {})


def _texts(parts: list[Json]) -> list[Json]:
    return [part for part in parts if isinstance(part.get("text"), str) and not part.get("thought")]


def _members(parts: list[Json], name: str) -> list[Json]:
    return as_objects([_field(part, name) for part in parts if "text" not in part])


def _paired(parts: list[Json], call_key: str, result_key: str) -> Iterator[tuple[Json, Json]]:
    """Each call with the first unclaimed result that has its id, if it has any."""
    results = _members(parts, result_key)
    for call in _members(parts, call_key):
        place = next((at for at, each in enumerate(results) if each.get("id") == call.get("id")), None)
        yield call, {} if place is None else results.pop(place)


def _uses(parts: list[Json]) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(as_text(call.get("id")), as_text(call.get("name")), dump(call.get("args") or {}))
        for call in _members(parts, "functionCall")
    )


def _result(holder: Json) -> ToolResult:
    response = as_object(holder.get("response"))
    call_id, name, failed = as_text(holder.get("id")), as_text(holder.get("name")), "error" in response
    # SDKs wrap a function's plain return value in one member, such as `result`.
    key, value = next(iter(response.items()), ("", None))
    if len(response) == 1 and key in ("result", "output", "error", "content") and isinstance(value, str):
        return ToolResult(call_id, name, value, failed, response, key)
    return ToolResult(call_id, name, dump(response), failed, holder, "response")


def _turn(content: Json) -> Turn:
    parts = as_objects(content.get("parts"))
    results = tuple(map(_result, _members(parts, "functionResponse")))
    role: Role = "tool" if results else "assistant" if content.get("role") == "model" else "user"
    return Turn(role, text_of(_texts(parts)), _uses(parts), results)


def _usage(usage: object) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    output = as_count(usage.get("candidatesTokenCount")) + as_count(usage.get("thoughtsTokenCount"))
    given = as_count(usage.get("promptTokenCount")) + as_count(usage.get("toolUsePromptTokenCount"))
    return Usage(given, output, as_count(usage.get("cachedContentTokenCount")))


def _split_part(part: Json) -> list[Json]:
    pieces = list(deltas(as_text(part.get("text"))))
    if not pieces:
        return [part]
    mark = {"thought": True} if part.get("thought") else {}
    return [*({"text": piece, **mark} for piece in pieces[:-1]), {**part, "text": pieces[-1]}]


def _join_parts(parts: list[Json], more: list[Json]) -> list[Json]:
    for part in more:
        last = parts[-1] if parts else {}
        both_text = isinstance(last.get("text"), str) and isinstance(part.get("text"), str)
        if both_text and last.get("thought") == part.get("thought") and "thoughtSignature" not in last:
            parts[-1] = {**part, "text": last["text"] + part["text"]}
        elif "functionCall" in part and (joined := _joined_call(last, as_object(part["functionCall"]))):
            parts[-1] = joined
        else:
            parts.append(part)
    return parts


def _joined_call(last: Json, more: Json) -> Json | None:
    """The part `last` with more of its arguments, if that is what `more` brings."""
    call = as_object(last.get("functionCall"))
    if not call.get("willContinue") or more.get("name"):
        return None
    updates = as_objects(call.get("partialArgs")) + as_objects(more.get("partialArgs"))
    kept = {key: value for key, value in call.items() if key not in ("partialArgs", "willContinue")}
    kept["args"] = with_partial_arguments(as_object(call.get("args")), updates)
    return {**last, "functionCall": kept | ({"willContinue": True} if more.get("willContinue") else {})}
