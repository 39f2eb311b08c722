"""A message to an agent, or a question about one of its tasks.

`agent.call` is recorded with the request's parameters, and with `from`, `to`, `url`, `aliases` and `method`.
`agent.message` has the result (of a stream, the list of them), and the task's `state`. A message that carries
a payment mandate is a `payment.call` instead, and meets the rules of both.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from achaos.core import json_path, lossless_json
from achaos.core.content import Content
from achaos.core.effects import Fail, Reroute
from achaos.core.events import AGENT, PAYMENT
from achaos.engine.call import FAILED
from achaos.engine.commands import Flow
from achaos.engine.decision import TO_AN_AGENT
from achaos.engine.run import Run
from achaos.protocols import sse
from achaos.protocols.a2a import failures
from achaos.protocols.a2a.parts import WAITING, Said
from achaos.protocols.a2a.requests import STREAM, A2aRequest
from achaos.protocols.http import HttpAnswer, HttpRequest
from achaos.protocols.json_access import as_object, load
from achaos.seams.a2a.ap2 import Purchase
from achaos.seams.a2a.directory import Agent
from achaos.seams.http_calls.call import JSON, HttpCall, Reading, status_of

_INTERNAL = "Internal error"
_MESSAGE_ID = ("message", "messageId")


@dataclass(slots=True)
class _Parsed:
    body: bytes
    documents: list[Any]  # the body, or each event's data
    said: Said
    problem: str | None


class A2aCall(HttpCall):
    """What a message and a request for a card share: how they fail."""

    _request: A2aRequest
    keep_alive = b": ping\n\n"

    def failure(self, failure: Fail) -> HttpAnswer:
        if status_of(failure):
            return super().failure(failure)
        request, message = self._request, failure.message or _INTERNAL
        if failure.channel != "result" or not request.sends:
            return HttpAnswer(
                200 if request.enveloped else 500, [JSON], failures.internal_error(request, message)
            )
        task = failures.failed_task(request, as_object(as_object(request.params).get("message")), message)
        if request.method == STREAM:
            return HttpAnswer(200, [("content-type", sse.MEDIA_TYPE)], sse.encode(task))
        return HttpAnswer(200, [JSON], task)

    def error_body(self, status: int, message: str) -> bytes:
        return failures.http_error(status, message)

    def stream_failure(self, message: str | None, position: int) -> bytes:
        return sse.encode(failures.internal_error(self._request, message or _INTERNAL), event="error")


class AgentCall(A2aCall):
    _is_edited = False

    def __init__(
        self, run: Run, http: HttpRequest, request: A2aRequest, agent: Agent, labels: Mapping[str, str]
    ) -> None:
        self._request = request
        self._unanswered = 0
        self._sent = self._said([{"message": as_object(request.params).get("message")}] * request.sends)
        self._purchase = Purchase(run, agent.name, labels, self._sent.data)
        facts = {
            "from": labels.get("agent") or labels.get("step", ""),
            "to": agent.name,
            "url": agent.url,
            "aliases": agent.aliases,
            "method": request.method,
        }
        # A retry gets a new id, and must still be seen to be the same call.
        arguments = json_path.put(request.params, _MESSAGE_ID, json_path.MISSING)
        if request.params is None and request.body is None:
            arguments = http.body.decode("utf-8", "replace")
        super().__init__(run, http, AGENT, agent.name, arguments, labels, facts, (*agent.aliases, agent.url))
        if mandate := self._purchase.mandate:
            self.kind, self.aliases = PAYMENT, (*self.aliases, TO_AN_AGENT)
            self.facts = {**facts, "idempotency_key": mandate.name}

    def start(self, limit: int) -> Flow[None]:
        if problem := self._sent.problem if self._request.method else "it is no request of A2A's":
            self._purchase.unread("message", f"a message to {self.target} cannot be read: {problem}")
        self._purchase.submitted()
        try:
            yield from super().start(limit)
        finally:
            for _ in range(self._unanswered):
                self._purchase.answered(None)

    def content(self) -> Content | None:
        return self._sent.content()

    def request(self, reroute: Reroute | None, content: Content | None) -> HttpRequest:
        self._unanswered += 1
        if content is not None and not self._is_edited:
            self._is_edited = True
            self.arguments = load(lossless_json.dumps(self.arguments))  # `when` tests what was sent
            self._sent.write(content)
            self.http = replace(self.http, body=lossless_json.dumps(self._request.body))
        return self.http

    def ends(self, event: sse.ServerSentEvent) -> bool:
        return Said([self._result(load(event.data or b""))]).ended

    def is_read_at_once(self, pieces: Sequence[bytes]) -> bool:
        return True  # the buyer's next call may depend on it

    def read(self, body: bytes, streamed: bool) -> Reading:
        texts = [event.data for event in sse.parse(body) if event.data] if streamed else [body] * bool(body)
        documents = [load(text) for text in texts]
        errors = [each["error"] for each in map(as_object, documents) if each.get("error") is not None]
        results = [self._result(each) for each in documents if as_object(each).get("error") is None]
        said = self._said(results if self._request.is_about_a_task and results != [{}] else [])
        problem = "it is not JSON" if None in documents else said.problem
        payload: Any = body.decode("utf-8", "replace") if problem else results + errors
        if not (streamed or problem):
            payload = next(iter(payload), None)
        # Asking after a task that has failed is not itself a failure.
        failed = bool(errors) or (said.failed and (self._request.sends or streamed))
        finished = said.ended if streamed else (False if None in documents else bool(body) or None)
        content = None if failed or problem else said.content()
        return Reading(payload, content, finished, failed, _Parsed(body, documents, said, problem))

    def rewrite(self, reading: Reading, content: Content, streamed: bool) -> bytes:
        parsed: _Parsed = reading.parsed
        before = [lossless_json.dumps(each) for each in parsed.documents]
        parsed.said.write(content)
        after = [lossless_json.dumps(each) for each in parsed.documents]
        if not streamed:
            return after[0]
        events = sse.parse(parsed.body)
        places = [index for index, event in enumerate(events) if event.data]
        for index, old, new in zip(places, before, after, strict=True):
            events[index] = events[index] if old == new else events[index].with_data(new)
        return b"".join(map(bytes, events))

    def account(self, reading: Reading, committed: bool) -> Mapping[str, Any]:
        self._unanswered -= 1
        parsed: _Parsed | None = reading.parsed
        if not committed:
            return {}
        if parsed and parsed.problem:
            self._purchase.unread("message", f"a reply of {self.target} cannot be read: {parsed.problem}")
        if parsed is None or not reading.failed or parsed.said.state:
            self._purchase.answered(parsed.said if parsed else None)
        facts: dict[str, Any] = {"state": parsed.said.state} if parsed and parsed.said.state else {}
        if self._purchase.mandate and facts.get("state") in WAITING:
            facts["committed"] = False  # a challenge came back, so nothing has been paid yet
        return {**FAILED, **facts} if reading.failed else facts

    def shown(self, reading: Reading) -> None:
        if reading.parsed:
            self._purchase.shown(reading.parsed.said)

    def _said(self, results: list[Any]) -> Said:
        return Said(results, wraps_data=self._request.wraps_data)

    def _result(self, document: Any) -> Any:
        return as_object(document).get("result") if self._request.enveloped else document
