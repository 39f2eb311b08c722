"""One tool call, resource read or prompt, stepped through its flow as its messages arrive.

A call can outlive its request: after `input_required` or a task it goes on under the client's next id.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import Raw

from achaos.core import json_path, lossless_json
from achaos.core.content import Content
from achaos.core.effects import Answer, Effect, Fail, Repeat, Reroute, Send, Terminal
from achaos.core.events import MCP_LATE_REPLY, MCP_LOST_REPLY, TOOL, CallKind, Point
from achaos.engine import flow
from achaos.engine.call import CANCELLED, DONE, FAILED, KEPT_BACK, SUCCEEDED, Call, Reply
from achaos.engine.commands import READ, Command, Flow, Sleep, ToClient, ToServer, advance
from achaos.engine.decision import Injection, Site
from achaos.protocols import jsonrpc
from achaos.protocols.jsonrpc import Envelope
from achaos.protocols.mcp import apps, messages
from achaos.protocols.mcp.messages import member
from achaos.seams.mcp.list_changed import Announcer
from achaos.seams.mcp.render import ON_A_CALL, error_reply, shown, status_of
from achaos.seams.mcp.reply import McpReply
from achaos.seams.mcp.server_requests import Question, Questions
from achaos.seams.mcp.state import Key, Link, keep_bounded
from achaos.seams.mcp.tasks import Carrier, Task
from achaos.seams.mcp.tool_list import ToolList

Parking = tuple[str | None, str | None]  # (target, request state), or (None, task id)

_NO_FACTS: Mapping[str, Any] = {}
_RESULT = ("result",)


class TaskFailed(Exception):
    """The server said so in the task's status."""


@dataclass
class Calls:
    """What the calls of one session share."""

    link: Link
    tools: ToolList
    questions: Questions
    announcer: Announcer
    unsent: "dict[Key, OpenCall]" = field(default_factory=dict)  # a fault keeps them from going on
    parked: "dict[Parking, list[OpenCall]]" = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)

    def park(self, place: Parking, call: "OpenCall") -> None:
        keep_bounded(self.parked, place, [*self.parked.get(place, ())[-63:], call])

    def unpark(self, place: Parking) -> "OpenCall | None":
        calls = self.parked.get(place)
        if calls is not None and len(calls) == 1:
            del self.parked[place]
        return calls.pop(0) if calls else None


class OpenCall(Call):
    is_over = False
    was_held = False  # we made it late, so we owe it the time to finish
    _was_served = True
    _is_kept_back = False  # it writes, and a recording answers it
    _copy: Key | None = None  # of the duplicate that is out
    _questions: Mapping[str, Question] = _NO_FACTS  # asked in the last `input_required`
    _flow: Flow[None] | None = None
    _task: Task | None = None

    def __init__(
        self, calls: Calls, key: Key, message: bytes, kind: CallKind, target: str, arguments: Raw
    ) -> None:
        self._calls, self.key, self.message = calls, key, message
        forged = None
        if kind is TOOL:
            forged, self.server_point = calls.tools.forged_by(target), "mcp.server_request"
        link, facts = calls.link, {"forged": forged} if forged else _NO_FACTS
        Call.__init__(self, link.run, kind, target, arguments, link.labels, facts)

    def start(self) -> list[Command]:
        commands = self.start_or_pass()
        return [ToServer(self.message, self.key[0])] if commands is None else commands

    def start_or_pass(self) -> list[Command] | None:
        """None: its message goes on as it came."""
        if self.run.cassette is not None and self.run.cassette.writes is not None:
            from achaos.engine.replay.writes import is_kept_back

            self._is_kept_back = is_kept_back(self)
        if self.facts or self._is_kept_back or not flow.start_unwatched(self):
            self._flow = flow.start(self)
            return self.step()
        self._calls.link.awaited[self.key] = self
        return None

    def step(self, given: McpReply | None = None) -> list[Command]:
        """Go on until the call must wait for something."""
        if self.is_over:
            return []
        calls, running = self._calls, self._running()
        if self.was_held and calls.unsent.get(self.key) is self:
            del calls.unsent[self.key]
        commands: list[Command] = []
        while (command := advance(running, given)) is not None:
            given = None
            if type(command) is ToServer and self.facts:
                given = self._answered(self._done())  # the server has no such tool
            elif type(command) is ToServer and self._is_kept_back:
                given = self._answer_from_recording()
            elif type(command) is ToServer:
                return [*commands, self._forwarded(command)]
            elif command is READ:
                return commands
            elif self._task and type(command) is Sleep:
                return commands + self._task.pause(command.seconds)
            elif self._task and type(command) is ToClient:
                is_altered = bool(command.carried) or not isinstance(command.message, bytes)
                commands += self._task.settle(command.message if is_altered else None, command.carried)
            elif type(command) is Sleep and command.wake is None:
                self._note_held()
                return commands + calls.link.hold(self.key, command.seconds, self.step)
            else:
                if type(command) is ToClient and command.is_reply:
                    command.channel = self.key[0]
                commands.append(command)
        self.is_over = True
        return commands + self._count_use()

    def credential(self) -> str | None:
        return self._calls.link.credential_on(self.key[0])

    def site(self, point: Point, reply: Reply | None = None) -> Site:
        site = super().site(point, reply)
        if isinstance(reply, McpReply) and self.kind is TOOL:
            site.is_for_a_frame = apps.is_app_tool(self._calls.tools.real.get(self.target))
        elif isinstance(reply, McpReply):
            parts = jsonrpc.members(reply.body).get("contents")
            parts = parts if parts and isinstance(parts, list) else [{"uri": self.target}]
            site.is_for_a_frame = any(map(apps.is_app_resource, parts))
        return site

    def request(self, reroute: Reroute | None, content: Content | None) -> bytes:
        return self.message

    def reply(self, result: McpReply) -> Reply:
        return result

    def show(self, terminal: Terminal, reply: Reply | None) -> list[Command]:
        if self._task:
            return [ToClient(terminal)]  # for the task to show, in each message that tells its outcome
        link, message = self._calls.link, reply.message if reply else b""
        is_a_result = self.kind is TOOL and (reply is not None or not self._asks_for_a_task())
        as_result = partial(link.result, self.key[1], modern=self._is_modern())
        return shown(link, self.key, terminal, message, as_tool_result=as_result if is_a_result else None)

    def said(self) -> Any:
        return self._params()

    def show_done(self) -> list[Command]:
        if self.kind is not TOOL or self._asks_for_a_task():
            return self.show(Fail("error", KEPT_BACK, channel="protocol"), None)
        return [ToClient(self._answered(self._done()).message, self.key[0], (), True)]

    def as_text(self, shown: ToClient) -> str:
        status = self._calls.link.is_http and status_of(shown.failure)
        return (f"HTTP {status}\n\n" if status else "") + super().as_text(shown)

    def show_at_gate(self, terminal: Terminal) -> list[Command]:
        """The session failed, not the tool."""
        self._was_served = False
        return shown(self._calls.link, self.key, terminal)

    def speak(self, message: Send, injection: Injection) -> Iterator[Command]:
        calls, (channel, id), modern = self._calls, self.key, self._is_modern()
        self.was_held = True
        if message.method.startswith("notifications/"):
            yield from calls.announcer.notices(message, modern, channel, injection)
            return
        question = Question(message.method, self.id, resume=self.step)
        if not modern:
            named = {"elicitationId": calls.link.mint()} if message.params.get("mode") == "url" else {}
            yield from calls.questions.ask(question, {**message.params, **named}, channel, injection)
            if not calls.link.input_has_ended:
                self._note_held()
                yield READ
            return
        name, state = message.method.partition("/")[0], calls.link.mint()
        self._questions = {name: question}
        calls.questions.note_asked(question, message.params)
        calls.park((self.target, state), self)
        requests = {name: {"method": message.method, "params": message.params}}
        result = {"resultType": "input_required", "inputRequests": requests, "requestState": state}
        yield ToClient(calls.link.result(id, result, modern), channel, [injection], True)
        yield READ

    def unsupported(self, point: Point, effect: Effect) -> str | None:
        calls = self._calls
        if isinstance(effect, Answer) and (self.kind is not TOOL or calls.tools.output_schema(self.target)):
            return "a forced answer would not be valid here"
        if isinstance(effect, Answer) and self._task is None and self._asks_for_a_task():
            return "the client asked for a task, and would not take an answer"
        if isinstance(effect, Repeat) and not self.run.dry_run:
            self.was_held = True  # already, or the server's input could be closed ahead of the duplicate
        if not isinstance(effect, Send):
            return ON_A_CALL(point, effect)
        modern = self._is_modern()
        if effect.method.startswith("notifications/"):
            return "the client has not subscribed" if modern and not calls.announcer.has_listener else None
        own = member(self._params(), "_meta", messages.CAPABILITIES_KEY)
        lacking = messages.lacking_capability(
            effect.method, effect.params, own if modern else calls.link.client_capabilities
        )
        return f"the client did not declare the {lacking} capability" if lacking else None

    def cancel(self) -> None:
        if not self.is_over:
            self._running().close()
            self.is_over = True

    def lose(self) -> list[ToClient]:
        """The server has gone without answering: a failure of its own, not the client giving up.

        If it was a duplicate that went unanswered, this gives the client's own reply.
        """
        commands: list[Command] = []
        if self._copy is not None:
            awaited = self._calls.link.awaited
            while not self.is_over and self._copy in awaited:
                del awaited[self._copy]
                commands = self.step(McpReply(b"", jsonrpc.ABSENT, FAILED, None))
        elif not self.is_over:
            with suppress(ConnectionError):
                self._running().throw(ConnectionError("the server exited"))
            self.is_over = True
        return [each for each in commands if isinstance(each, ToClient)]

    def note_lost(self) -> None:
        self.run.record(MCP_LOST_REPLY, self.target, None, {"outcome": "silence"}, self.labels, self.id)

    def replied(self, message: bytes, envelope: Envelope) -> list[Command] | None:
        head = messages.peek_result(envelope.result) if envelope.result else None
        facts = FAILED if head is None or head.is_error is True else SUCCEEDED
        if head is None and jsonrpc.is_lost_reply(envelope):
            self.note_lost()
        if self.is_over:
            self._note_late(facts["committed"])
            return [] if self._copy else None
        if head is None:
            return self.step(McpReply(message, envelope.error or envelope.result, facts, None))
        if self._copy is None and self._task is None:
            if head.result_type == "input_required":
                return self._relay_questions(message, jsonrpc.members(envelope.result))
            if (head.task or head.result_type == "task") and (task := self._begin_task(envelope.result)):
                return task.told(Carrier(self.key, message, "result"))
        if self._flow is None and flow.end_unwatched(self, envelope.result, facts):
            self.is_over = True
            notices = self._count_use()
            return [ToClient(message, self.key[0], (), True), *notices] if notices else None
        return self.step(self._reply(message, envelope.result, facts, _RESULT))

    def repeated(self, key: Key, request: bytes, arguments: Raw) -> list[Command]:
        """The client has come back with its answers to an `input_required`."""
        self.key, self.message = key, request
        self._follow_arguments(arguments)
        params, link, questions = self._params(), self._calls.link, self._calls.questions
        answers = dict(member(params, "inputResponses"))
        carried: list[Injection] = []
        for name, question in self._questions.items():
            if question.resume is not None:
                questions.note_answer(question, answers.get(name))
                theirs = {key: params[key] for key in params if key not in ("inputResponses", "requestState")}
                self.message = jsonrpc.amended(request, params=theirs)
                return question.resume()
            answer, injections = questions.take_answer(question, answers.get(name))
            if injections:
                answers[name] = answer
                carried += injections
        if carried:
            self.message = jsonrpc.amended(request, params={**params, "inputResponses": answers})
        link.awaited[key] = self
        return [ToServer(self.message, key[0], carried)]

    def task_ended(self, outcome: bytes) -> list[Command]:
        """`outcome` is the reply that the call would have had without a task."""
        envelope = jsonrpc.peek(outcome) or Envelope()
        head = messages.peek_result(envelope.result) if envelope.result else None
        if head is None:
            return self.step(McpReply(outcome, envelope.error or envelope.result, FAILED, None))
        facts = FAILED if head.is_error is True else SUCCEEDED
        return self.step(self._reply(outcome, envelope.result, facts, _RESULT))

    def task_failed(self, words: str) -> None:
        with suppress(TaskFailed):
            self._running().throw(TaskFailed(words))
        self.is_over = True

    def abandon(self, has_committed: bool) -> None:
        """The client never had its task's result."""
        self.cancel()
        self._note_late(committed=True) if has_committed else self.note_lost()

    def _note_late(self, committed: bool) -> None:
        self.run.record(MCP_LATE_REPLY, self.target, None, {"committed": committed}, self.labels, self.id)

    def _follow_arguments(self, arguments: Raw) -> None:
        """The server acts on the repeat's arguments. If they are new, probes and rules must see a new call."""
        if jsonrpc.members(arguments) != jsonrpc.members(self.arguments):
            self.record_reply(None, CANCELLED)
            self.arguments = arguments
            self.record()

    def _running(self) -> Flow[None]:
        """A call that was started unwatched gets a flow if it ends oddly, or if the rules change meanwhile."""
        self._flow = self._flow or flow.resume(self)
        return self._flow

    def _note_held(self) -> None:
        self.was_held = True
        self._calls.unsent[self.key] = self

    def _count_use(self) -> list[Command]:
        return self._calls.tools.count_use(self._is_modern) if self.kind is TOOL and self._was_served else []

    def _reply(self, message: bytes, body: Raw, facts: Mapping[str, Any], place: json_path.Path) -> McpReply:
        schema = self._calls.tools.output_schema(self.target) if self.kind is TOOL else None
        return McpReply(message, body, facts, place, self.target, schema)

    def _params(self) -> dict[str, Any]:
        return member(jsonrpc.members(self.message), "params")

    def _asks_for_a_task(self) -> bool:
        """Such a client takes a task or a JSON-RPC error, and no result."""
        return isinstance(self._params().get("task"), dict) and not self._is_modern()

    def _is_modern(self) -> bool:
        return messages.is_modern(self._params())

    def _done(self) -> dict[str, Any]:
        result = messages.text_result(DONE, is_error=False)
        if schema := self._calls.tools.output_schema(self.target):
            from achaos.faults.schema_values import SchemaValues

            with suppress(TypeError, ValueError, ArithmeticError):  # it is no schema
                result["structuredContent"] = SchemaValues(schema, lambda *_: [DONE]).example()
        return result

    def _answer_from_recording(self) -> McpReply:
        from achaos.seams.mcp import replay

        reply = self._answered(replay.recorded_result(self, self.message) or self._done())
        if self._asks_for_a_task():
            reply = McpReply(error_reply(self.key[1], Fail("error", KEPT_BACK)), jsonrpc.ABSENT, FAILED, None)
        replay.record_exchange(self, self.message, reply.message)
        return reply

    def _answered(self, result: dict[str, Any]) -> McpReply:
        """By us, in the server's place."""
        message = self._calls.link.result(self.key[1], result, self._is_modern())
        facts = FAILED if result.get("isError") is True else SUCCEEDED
        return self._reply(message, Raw(lossless_json.dumps(result)), facts, _RESULT)

    def _forwarded(self, command: ToServer) -> ToServer:
        link, command.channel = self._calls.link, self.key[0]
        if not command.is_duplicate:
            link.awaited[self.key] = self
            return command
        self._note_held()
        self._copy = (command.channel, link.mint())
        link.awaited[self._copy] = self
        # The client must not see the progress of a call that it did not make.
        params = json_path.put(self._params(), ("_meta", "progressToken"), json_path.MISSING)
        command.message = jsonrpc.amended(self.message, id=self._copy[1], params=params)
        return command

    def _relay_questions(self, message: bytes, result: dict[str, Any]) -> list[Command] | None:
        questions, requests = self._calls.questions, dict(member(result, "inputRequests"))
        asked: dict[str, Question] = {}
        carried: list[Injection] = []
        for name, request in requests.items():
            asked[name] = question = Question(str(member(request).get("method")), self.id, (self.target,))
            requests[name], injections = questions.take_request(question, request)
            carried += injections
        self._questions = asked
        state = result.get("requestState")
        self._calls.park((self.target, state if isinstance(state, str) else None), self)
        if not carried:
            return None
        message = jsonrpc.amended(message, result={**result, "inputRequests": requests})
        return [ToClient(message, self.key[0], carried, True)]

    def _begin_task(self, body: Raw) -> Task | None:
        calls, result = self._calls, jsonrpc.members(body)
        id = result.get("taskId", member(result, "task").get("taskId"))
        if isinstance(id, str):
            self._task = Task(id, self, calls.link, calls.questions, "taskId" in result)
            for ousted in filter(
                None, (calls.tasks.pop(id, None), keep_bounded(calls.tasks, id, self._task))
            ):
                ousted.close()
        return self._task
