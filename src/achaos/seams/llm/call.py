"""A call to a model provider.

`llm.call` is recorded with the whole request, as it is sent upstream, and with `host`, `model`, `provider`
and `api`. Its target is the model, and a rule's target may also name the host. An API that no codec knows has
only its usage read, and fails in the style of the provider that its headers point to.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import msgspec

from achaos.core import lossless_json
from achaos.core.content import Content, Reach
from achaos.core.effects import Answer, Corrupt, Effect, Fail, Interrupt, Reroute
from achaos.core.events import LLM, Point
from achaos.core.seeding import canaries_in
from achaos.engine import flow
from achaos.engine.call import Reply
from achaos.engine.commands import Flow
from achaos.engine.decision import Site
from achaos.engine.run import Run
from achaos.faults.fooled_model import TEMPTATION, Temptation
from achaos.net.headers import bearer_challenge
from achaos.protocols import sse
from achaos.protocols.framing import SSE, Framed, Framing, JsonBody, StreamBody
from achaos.protocols.http import Head, HttpAnswer, HttpRequest
from achaos.protocols.json_access import Json, as_object, as_objects, as_text, load
from achaos.protocols.json_streams import JSON_ARRAY
from achaos.protocols.providers import (
    USUAL_CODEC,
    Codec,
    ModelReply,
    ModelRequest,
    ProviderError,
    Usage,
    other_apis,
    provider_of,
    recognise,
    validity,
)
from achaos.protocols.providers.drafts.holdback import Holdback
from achaos.protocols.providers.types import ProviderErrorKind
from achaos.seams.http_calls.call import HttpCall, Reading
from achaos.seams.llm import side_requests, spending, tool_messages, tool_records
from achaos.seams.llm.kept import Pending, kept_by
from achaos.seams.llm.outline import outline_of
from achaos.seams.llm.spending import CHARACTERS_A_TOKEN
from achaos.seams.llm.temptation import temptation_in

# Models' APIs that no codec reads: OpenAI's others as gateways imitate them, and Bedrock's InvokeModel.
_OTHER_APIS = re.compile(
    r"/(embeddings|completions|moderations|rerank|audio/(speech|transcriptions|translations)|images/generations"
    r"|v\d/(embed|responses(/compact)?)|model/[^/]+/(invoke|converse)[\w-]*)/?$"
)
_COMMON_PATHS = ("/responses", "/api/chat", "/api/generate")  # a survey has responses too, and an app a chat
_PROMPTS = ("messages", "prompt", "input", "inputs", "contents")
_QUERY_SAFE_ELSEWHERE = ("alt", "api-version", "beta")
_PROBLEMS: dict[str, ProviderErrorKind] = {
    "rate_limit": "rate_limit",
    "overloaded": "overloaded",
    "context_length": "context_length",
}
_REFUSALS: dict[tuple[bool, bool], ProviderErrorKind] = {  # by whether it is a token, and has expired
    (False, False): "auth",
    (False, True): "expired_key",
    (True, False): "bad_token",
    (True, True): "expired_token",
}
_POINTS = (LLM.call, LLM.reply_point)
_DONE = b"[DONE]"


def watch_models(run: Run, seam: str = "llm") -> None:
    run.watch(seam, _POINTS)


def known_model_call(run: Run, request: HttpRequest, labels: Mapping[str, str]) -> "ModelCall | None":
    is_doubtful = request.path.rstrip("/").endswith(_COMMON_PATHS) and b'"model"' not in request.body
    return ModelCall(run, request, labels) if recognise(request.path) and not is_doubtful else None


def other_provider_call(run: Run, request: HttpRequest, labels: Mapping[str, str]) -> "ModelCall | None":
    """A request that no codec reads, but that is plainly for a model provider."""
    response_id = other_apis.response_asked_after(request.method, request.path)
    if response_id and kept_by(run).is_pending(response_id):
        return ModelCall(run, request, labels)
    if not (provider_of(request) or (request.method == "POST" and _OTHER_APIS.search(request.path))):
        body = as_object(load(request.body)) if b'"model"' in request.body else {}
        if not (isinstance(body.get("model"), str) and any(key in body for key in _PROMPTS)):
            return None
    return ModelCall(run, request, labels)


class ModelCall(HttpCall):
    rewrites_afresh = True
    stale_headers = (b"etag",)
    _edits: tuple[tool_messages.ToolEdit, ...] = ()
    _passing: tuple[Sequence[bytes], bool] = ((), False)

    def __init__(self, run: Run, request: HttpRequest, labels: Mapping[str, str]) -> None:
        watch_models(run)
        codec = recognise(request.path) if request.method == "POST" else None
        outline = outline_of(run, codec or USUAL_CODEC, request.body) if request.body else None
        self._codec = codec if outline is not None else None
        self.reads_bodies = self._codec is not None
        self._style = codec or provider_of(request) or USUAL_CODEC
        self.keep_alive = self._style.keep_alive
        self._model = (codec or USUAL_CODEC).model(request.path, {"model": outline.model} if outline else {})
        self._host, aliases, own_labels, facts = _describe(request.origin, self._model, self._style)
        self._is_free = self._codec is None and not self._may_be_billed(request)
        if self._codec is None:
            facts = {**facts, "api": None, "method": request.method, "path": request.path}
            facts |= {"free": True} if self._is_free else {}
        labels = {**own_labels, **labels} if labels else own_labels
        super().__init__(run, request, LLM, self._model or self._host, None, labels, facts, aliases)
        if self._codec is not None and outline is not None:
            tool_records.record_request(run, self._codec, request.body, outline, self.labels)
        if self._codec is not None and not run.faulted_points.isdisjoint(("tool.result", "tool.describe")):
            self._edit_tools(self._codec)
        if outline is not None:
            self.arguments = msgspec.Raw(self.http.body)
        self._has_tool_rules = not run.faulted_points.isdisjoint(tool_messages.POINTS)

    def _may_be_billed(self, request: HttpRequest) -> bool:
        return other_apis.may_be_billed(request, self._model)

    def start(self, limit: int) -> Flow[None]:
        if self._codec is not None:
            return super().start(limit)
        if other_apis.is_no_model_call(self.http.method, self.http.path):
            self.limit = limit
            return flow.start(self, side_requests.steps(self, self._host, self._read_stored))
        if not self._is_free and b'"tools"' in self.http.body:
            tool_messages.skip_unread_tools(self.run, self.labels)
        return super().start(limit)

    def site(self, point: Point, reply: Reply | None = None) -> Site:
        site = super().site(point, reply)
        if reply is not None and self.run.forgeries.are_expected and self._temptation:
            site.facts = {**site.facts, TEMPTATION: self._temptation[0]}
        return site

    @cached_property
    def _temptation(self) -> tuple[Temptation, ModelRequest] | None:
        if self._codec is None or not canaries_in(self.http.body):
            return None
        return temptation_in(self._request(), self.run.trace())

    def _request(self) -> ModelRequest:
        return self._style.read_request(self.http.path, as_object(load(self.http.body)))

    def request(self, reroute: Reroute | None, content: Content | None) -> HttpRequest:
        if reroute is None:
            return self.http
        request = self._rerouted(reroute)
        self._host, self._model = _host_of(request.origin), reroute.model or self._model
        return request

    def accepted(self, head: Head) -> None:
        for edit in self._edits:
            edit.deliver()
        if self._codec is None and not self._is_free:
            self.reads_bodies = head.media_type.endswith("/json")  # for its usage

    def passing(self, pieces: Sequence[bytes], streamed: bool) -> None:
        if self._codec is not None and self._codec.keeps_conversations:
            self._passing = pieces, streamed
            kept_by(self.run).expect(self.id, self._learn_early)

    def shown(self, reading: Reading) -> None:
        if self._codec is not None and self._codec.keeps_conversations:
            self._learn(reading)
            kept_by(self.run).forget(self.id)

    def _learn_early(self) -> None:
        pieces, streamed = self._passing
        self._learn(self.read(b"".join(pieces[:]), streamed))

    def _learn(self, reading: Reading) -> None:
        if reading.parsed:
            origin = Pending(self.id, self.target, self.labels, self._model)
            kept_by(self.run).learn(reading.parsed[1], origin)

    def failure(self, failure: Fail) -> HttpAnswer:
        kind, status = _PROBLEMS.get(failure.kind, "error"), failure.status
        if failure.kind == "auth" and status in (
            None,
            401,
        ):  # Gemini may say 400 instead, and Bedrock says 403
            is_token = (self.http.header(b"authorization") or "").lower().startswith("bearer ")
            kind, status = _REFUSALS[is_token, failure.is_expired], None
        problem = ProviderError(kind, failure.message, status, failure.retry_after)
        if failure.characters:
            given, most = failure.characters
            problem = replace(problem, tokens=(-(-given // CHARACTERS_A_TOKEN), most // CHARACTERS_A_TOKEN))
        answer = self._style.failure(problem)
        if failure.kind == "auth" and answer.status != 400:
            answer.headers.append(("www-authenticate", bearer_challenge(failure.code, failure.scope)))
        return answer

    def stream_failure(self, message: str | None, position: int) -> bytes:
        frame = self._style.stream_failure(ProviderError("overloaded", message), position)
        return (
            b"".join(JSON_ARRAY.rest_of(SSE.events(frame), position)) if self.framing is JSON_ARRAY else frame
        )

    def framing_of(self, head: Head) -> Framing | None:
        own = self._codec.framings(self.http.path) if self._codec else ()
        framing = next((each for each in own if each.media_type == head.media_type), None)
        if framing is None and (framing := super().framing_of(head)):
            self._codec = None  # something else lives at this path, or nothing that a codec reads
            self.keep_alive = self.keep_alive if self._style.framing is SSE else HttpCall.keep_alive
        return framing

    def ends(self, event: sse.ServerSentEvent) -> bool:
        if event.data == _DONE:
            return True
        return self._codec is not None and self._codec.ends(self.framing.event(event))

    def is_read_at_once(self, pieces: Sequence[bytes]) -> bool:
        """What it says of the provider's own tools must meet the rules as they are now."""
        marks = self._style.other_call_marks if self._has_tool_rules else ()
        return bool(marks) and any(map(b"".join(pieces).__contains__, marks))

    def read(self, body: bytes, streamed: bool) -> Reading:
        codec = self._codec
        if streamed:
            return self._read_stream(body)
        whole = load(body)
        if isinstance(whole, list) and codec is not None:  # Gemini's stream, under another media type
            return self._read_events(codec, body, as_objects(whole), True)
        if not isinstance(whole, dict):
            return Reading(body[:2000].decode("utf-8", "replace"), finished=False if codec else None)
        if error := self._style.error_in(whole):
            return Reading(error, finished=True, failed=True)
        return _reading(codec, body, whole, True) if codec else _unread(body, [whole], None)

    def _read_stored(self, body: bytes, streamed: bool) -> Reading:
        """A response that is fetched by its id."""
        codec = recognise(self.http.path.rpartition("/responses/")[0] + "/responses") or USUAL_CODEC
        texts = [event.data for event in sse.parse(body) if event.data] if streamed else [body]
        events = as_objects(list(map(load, texts)))
        if streamed or not events:
            return self._read_events(codec, body, events, False)
        return replace(_reading(codec, body, events[0], True), failed=bool(codec.error_in(events[0])))

    def editable(self, reading: Reading, streamed: bool) -> Content | None:
        return reading.content and self._style.draft(self._framed(reading, streamed).events).content()

    def holdback(self, reach: Reach) -> Callable[[bytes], int] | None:
        if (codec := self._codec) is None:
            return None
        holdback = Holdback(codec.draft(), reach)

        def take(frame: bytes) -> int:
            read = next(
                (each for each in self.framing.splitter().feed(frame) if each.data), sse.ServerSentEvent()
            )
            event = self.framing.event(read)
            return holdback.take(event, read.data == _DONE or codec.ends(event))

        return take

    def rewrite(self, reading: Reading, content: Content, streamed: bool) -> bytes:
        codec, framed = self._style, self._framed(reading, streamed)
        request = (
            self._temptation[1] if self.run.forgeries.are_expected and self._temptation else self._request()
        )
        return framed.written(codec.draft(framed.events).write(content, replace(request, stream=streamed)))

    def account(self, reading: Reading, committed: bool) -> Mapping[str, Any]:
        reply: ModelReply = reading.parsed[1] if reading.parsed else ModelReply()
        facts = {"host": self._host, **spending.identity(self._model, reply, self.http)}
        if reading.chunks:
            facts["chunks"] = reading.chunks
        if self._is_free:
            return {**facts, "free": True}
        if not committed:
            return facts
        if self._codec and self._codec.keeps_conversations and reading.parsed and reading.parsed[2]:
            facts["response"] = validity.digest(reading.parsed[2])  # a later request may go on from it
        if reply.pending:
            return {**facts, "pending": True}
        if self._codec is None and reply.usage is None:
            if not reading.failed:
                self.run.breaker.count_unknown_spending(
                    f"the reply to {self.run.redactor.text(self.http.path)}"
                )
            return facts
        if self._codec is not None and (reply.usage in (None, Usage()) or not reading.finished):
            reply, facts["estimated"] = spending.estimated(reply, self.http), True
        if self._has_tool_rules and isinstance(reading.payload, dict):
            tool_messages.skip_providers_calls(self.run, self.labels, reading.payload.get("other_calls", ()))
        return spending.charge(self.run, reply, facts)

    def _framed(self, reading: Reading, streamed: bool) -> Framed:
        return StreamBody(reading.parsed[0], self.framing) if streamed else JsonBody(reading.parsed[0])

    def _read_stream(self, body: bytes) -> Reading:
        events, last = self.framing.read(body)
        done = last == _DONE
        if self._codec is None:
            return _unread(body, events, done or None)
        return self._read_events(self._codec, body, events, done)

    @staticmethod
    def _read_events(codec: Codec, body: bytes, events: list[Json], done: bool) -> Reading:
        reading = _reading(
            codec, body, codec.assemble(events), done or any(map(codec.ends, reversed(events)))
        )
        reading.chunks = len(events)
        if events and (error := codec.error_in(events[-1])):
            reading.payload, reading.content, reading.failed = error, None, True
        return reading

    def _edit_tools(self, codec: Codec) -> None:
        body = as_object(load(self.http.body))
        request = codec.read_request(self.http.path, body)
        tool_messages.skip_built_in_tools(self.run, self.labels, codec, body, request)
        edits = tool_messages.edit_tools(self.run, self.labels, request)
        if edits:
            self._edits, self.http = tuple(edits), replace(self.http, body=lossless_json.dumps(body))

    def _rerouted(self, reroute: Reroute) -> HttpRequest:
        request = replace(self.http)
        if reroute.model is not None and self._model:
            body, codec = as_object(load(request.body)), self._codec or USUAL_CODEC
            request.path = codec.with_model(request.path, body, reroute.model)
            request.path, request.body = (
                quote(request.path, safe="/:@%!$&'()*+,;="),
                lossless_json.dumps(body),
            )
        if reroute.host is not None:
            scheme = "" if "://" in reroute.host else request.origin.partition("://")[0] + "://"
            request.origin = scheme + reroute.host.lower()
        if request.origin != self.http.origin:
            pairs = parse_qsl(request.query)
            request.query = urlencode([pair for pair in pairs if pair[0] in _QUERY_SAFE_ELSEWHERE])
        return request

    def unsupported(self, point: Point, effect: Effect) -> str | None:
        if isinstance(effect, Reroute):
            if effect.model is not None and not self._model:
                return "the request names no model"
            moves = self._rerouted(Reroute(effect.host)).origin != self.http.origin
            return None if moves or effect.model not in (None, self._model) else "it would change nothing"
        if isinstance(effect, Interrupt) and effect.how == "error" and self._codec is None:
            return "this API's error event is not known"
        if isinstance(effect, Corrupt) and point == LLM.call:
            return "there is no reply yet to break"
        if isinstance(effect, Answer) or (isinstance(effect, Fail) and effect.kind == "session_expired"):
            return "a model provider has no way to show it"
        return None


def _unread(raw: bytes, events: list[Json], finished: bool | None) -> Reading:
    return Reading(finished=finished, parsed=(raw, other_apis.read_usage(events)))


def _reading(codec: Codec, raw: bytes, body: Json, finished: bool) -> Reading:
    reply = codec.read_reply(body)
    content = Content((reply.text,) if reply.text else (), tool_calls=reply.tool_uses)
    can_rewrite = finished and (reply.text or reply.tool_uses)
    return Reading(
        content.to_json() | tool_records.other_calls(codec, body),
        content if can_rewrite else None,
        finished,
        False,
        (raw, reply, as_text(body.get("id"))),
    )


@lru_cache(maxsize=256)
def _describe(
    origin: str, model: str, codec: Codec
) -> tuple[str, tuple[str], Mapping[str, str], Mapping[str, Any]]:
    """A call's host, other names, labels and facts. Calls share them, so that waiting to be stored costs little."""
    host = _host_of(origin)
    facts = {"host": host, "model": model, "provider": codec.provider, "api": codec.api}
    return host, (host,), {"seam": "llm", "provider": codec.provider}, facts


def _host_of(origin: str) -> str:
    return urlsplit(origin).hostname or ""
