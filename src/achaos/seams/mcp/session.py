"""One client's conversation with one server, whatever the transport. No I/O: messages in, commands out.

`from_client` and `from_server` give None for "pass the original bytes on", which is also what happens to anything
that cannot be parsed. A session is not thread-safe.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from msgspec import UnsetType

from achaos.core.effects import Delay, Effect, Fail, Hang
from achaos.core.events import MCP_NOISE, MCP_NOTIFICATION, MCP_REQUEST, Point
from achaos.engine.commands import Channel, Command, ToClient, ToServer
from achaos.engine.decision import Site
from achaos.engine.run import Run
from achaos.protocols import jsonrpc
from achaos.protocols.jsonrpc import Envelope
from achaos.protocols.mcp import messages
from achaos.protocols.mcp.messages import member
from achaos.seams.mcp.batches import relay_batch
from achaos.seams.mcp.call import Calls, OpenCall, Parking
from achaos.seams.mcp.context import baggage_of
from achaos.seams.mcp.list_changed import LISTING, Announcer, Subscription
from achaos.seams.mcp.narration import Narration
from achaos.seams.mcp.opening import relay_opening
from achaos.seams.mcp.render import only, shown
from achaos.seams.mcp.server_requests import Question, Questions
from achaos.seams.mcp.state import Awaited, Key, Link, keep_bounded
from achaos.seams.mcp.tasks import Carrier, Poll, Task
from achaos.seams.mcp.tool_list import ToolList
from achaos.seams.whose import guest_named, with_client

if TYPE_CHECKING:
    from achaos.seams.mcp.replay import McpRecorder

SEES: tuple[Point, ...] = (
    "tool.describe",
    "tool.call",
    "tool.result",
    "resource.read",
    "prompt.get",
    "mcp.tools",
    "mcp.server_request",
    "mcp.sampling",
    "mcp.session",
)

_FOLLOWED = (*messages.OPENINGS, LISTING, "subscriptions/listen", "tasks/get", "tasks/result", "tasks/cancel")
_ON_A_REQUEST = only(Delay, Fail, Hang)


@dataclass(slots=True)
class _OnReply:
    replied: Callable[[bytes, Envelope], list[Command] | None]


_PASS_ON = _OnReply(lambda message, envelope: None)


class Session:
    def __init__(self, run: Run, server: str = "server", *, over_http: bool = False) -> None:
        transport = {"transport": "http"} if over_http else {}
        self.link = Link(run, {"seam": "mcp", "server": server, "session": run.new_id(), **transport})
        self.announcer = Announcer(self.link)
        self.tools = ToolList(self.link, self.announcer)
        self.questions = Questions(self.link)
        self._narration = Narration(run.redactor)
        self.can_expire = False  # set by a transport that has sessions
        self._calls = Calls(self.link, self.tools, self.questions, self.announcer)
        self.recorder: McpRecorder | None = None  # for the transport to tell what passes at the server's end
        if run.cassette is not None and run.cassette.records and not run.cassette.replays:
            from achaos.seams.mcp import replay

            self.recorder = replay.McpRecorder(run.cassette, server)
        self._abandoned: dict[Key, Awaited] = {}  # cancelled, but the server may answer yet
        self.headers_of: Callable[[Channel], Sequence[tuple[bytes, bytes]]] = lambda _: ()  # over HTTP
        self.has_one_connection = True  # for all its requests
        self._guests: dict[Run, Session] = {}
        run.watch("mcp", SEES)

    @property
    def unanswered(self) -> int:
        return sum(not isinstance(each, Subscription) for each in self.link.awaited.values())

    @property
    def owes_time(self) -> bool:
        """A call that a fault made late is still with the server."""
        return any(isinstance(each, OpenCall) and each.was_held for each in self.link.awaited.values())

    def from_client(self, message: bytes, channel: Channel = None) -> list[Command] | None:
        envelope = jsonrpc.peek(message)
        if envelope is None:
            return self._not_a_message(message, channel, "client")
        method, id = envelope.method, envelope.id
        if isinstance(id, UnsetType):
            return self._notification(message, envelope, channel, "client")
        if method is None:
            asker = next((each for each in self._guests.values() if each.questions.is_open(id)), self)
            answered = asker.questions.relay_answer(message, id, envelope, channel)
            return None if answered is None or _just_passes(answered, message, ToServer) else answered
        serving = self._serving(envelope, channel) if self.link.run.guests else self
        commands = serving._request((channel, id), method, message, envelope)
        return None if commands is None or _just_passes(commands, message, ToServer) else commands

    def from_server(self, message: bytes, channel: Channel = None) -> list[Command] | None:
        envelope = jsonrpc.peek(message)
        if envelope is None:
            return self._not_a_message(message, channel, "server")
        method, id = envelope.method, envelope.id
        if isinstance(id, UnsetType):
            commands = self._notification(message, envelope, channel, "server")
        elif method is not None:
            calls = self._calls_asking(envelope, channel)
            question = Question(method, calls[0].id if len(calls) == 1 else None)
            question.tools = tuple(call.target for call in calls[:16])
            commands = self._owner_of(calls).questions.relay_request(message, id, question, channel)
        else:
            awaited = self.link.awaited.pop((channel, id), None) or self._abandoned.pop((channel, id), None)
            commands = awaited.replied(message, envelope) if awaited else None
        return None if commands is None or _just_passes(commands, message, ToClient) else commands

    def cancel(self, key: Key) -> None:
        """The client has given up on a request. If it is still held, it never runs."""
        self.announcer.forget(key)
        for task in self._calls.tasks.values():
            task.forget(key)
        if held := self.link.held.pop(key, None):
            held.cancelled, held.wake = True, None
        if awaited := self.link.awaited.pop(key, None):
            _note_lost(keep_bounded(self._abandoned, key, awaited))
        call = self._calls.unsent.pop(key, None) or awaited
        if isinstance(call, OpenCall):
            call.cancel()

    def give_up_on(self, keys: list[Key], may_resume: bool) -> None:
        """The requests' channel has closed. With `may_resume`, a reply that the server owes can come on another."""
        for key in keys:
            if not (may_resume and key in self.link.awaited):
                self.note_lost(key)
                self.cancel(key)
                self._abandoned.pop(key, None)

    def note_lost(self, key: Key) -> None:
        """No reply can come any more, so nobody will know what the server did."""
        _note_lost(self.link.awaited.get(key) or self._abandoned.get(key))

    def channel_awaiting(self, id: jsonrpc.Id) -> Channel:
        """Safe to ask from another thread, as are `waits_at` and `may_count`."""
        return next((key[0] for key in (*self.link.awaited, *self._abandoned) if key[1] == id), None)

    @staticmethod
    def place_continued_by(request: Envelope) -> Parking | None:
        """Where the call that this request goes on with would be parked."""
        if (request.method or "").startswith("tasks/"):
            return None, str(jsonrpc.members(request.params).get("taskId"))
        if request.method == "subscriptions/listen":
            tasks = member(jsonrpc.members(request.params), "notifications").get("taskIds")
            return (None, str(tasks[0])) if tasks and isinstance(tasks, list) else None
        params = messages.peek_call(request.params) if request.method in messages.CALLS else None
        if params is None or (params.request_state is None and not params.input_responses):
            return None
        return params.name or params.uri, params.request_state

    def waits_at(self, place: Parking) -> bool:
        return place[1] in self._calls.tasks if place[0] is None else place in self._calls.parked

    def may_count(self, requests: list[Envelope]) -> bool:
        """Whether these messages or their replies could touch the run's counters."""
        run = self.link.run
        if run.breaker.counts_calls or not run.faulted_points.isdisjoint(("mcp.session", "mcp.sampling")):
            return True
        kind = messages.CALLS.get(requests[0].method or "") if len(requests) == 1 else None
        params = messages.peek_call(requests[0].params) if kind else None
        if kind is None or params is None:
            return bool(run.faulted_points)
        points: tuple[Point, ...] = (kind.call, kind.reply_point, "mcp.server_request")
        return any(run.has_rule(point, params.name or params.uri or "") for point in points)

    def note_failure(self, error: Exception) -> None:
        """Our own failure must not become the agent's: the message goes on, and the verdict knows."""
        self.link.run.note_gap(f"a message could not be examined ({type(error).__name__}: {error})")

    def end_of_input(self) -> list[Command]:
        self.link.input_has_ended = True
        guests = [command for each in self._guests.values() for command in each.end_of_input()]
        return self.questions.give_up() + guests

    def close(self) -> None:
        """End the calls that are still open, so that the trace says what became of each."""
        parked = [call for calls in self._calls.parked.values() for call in calls]
        for task in self._calls.tasks.values():
            task.close()
        for owed in (*self.link.awaited.values(), *self._abandoned.values()):
            _note_lost(owed)
        for call in (*self.link.awaited.values(), *self._calls.unsent.values(), *parked):
            if isinstance(call, OpenCall):
                call.cancel()

    def _serving(self, request: Envelope, channel: Channel) -> "Session":
        """An attached run's requests meet its rules and go into its trace, in a session that others share too."""
        link, present = self.link, list(self.link.run.guests.values())
        run = guest_named(link.run, baggage_of(request, self.headers_of(channel)))
        if run is None or request.method == "subscriptions/listen":  # which may outlast the run
            return self
        if request.method == "initialize":
            link.client_capabilities = member(jsonrpc.members(request.params), "capabilities")
        if run not in self._guests:
            guest = Session(run, link.labels["server"], over_http="transport" in link.labels)
            guest.link.awaited, guest.link.held = link.awaited, link.held
            guest.link.client_capabilities, guest.link.server_info = (
                link.client_capabilities,
                link.server_info,
            )
            guest._calls.unsent, guest._calls.parked = self._calls.unsent, self._calls.parked
            guest._calls.tasks, guest.link.credential_on = self._calls.tasks, link.credential_on
            guest.link.is_http = link.is_http
            guest.tools.share(self.tools)
            if self.has_one_connection:
                run.share_connection()
            self._guests = {key: each for key, each in self._guests.items() if key in present} | {run: guest}
        return self._guests[run]

    def _calls_asking(self, request: Envelope, channel: Channel) -> list[OpenCall]:
        """Those that a server's question could come from."""
        meta = member(jsonrpc.members(request.params), "_meta") if self._calls.tasks else {}
        task = self._calls.tasks.get(str(member(meta, messages.RELATED_TASK_KEY).get("taskId")))
        awaited = (each for key, each in self.link.awaited.items() if key[0] == channel)
        found = (
            [task.call] if task else [each.task.call if isinstance(each, Poll) else each for each in awaited]
        )
        return [each for each in found if isinstance(each, OpenCall)]

    def _owner_of(self, calls: list[OpenCall]) -> "Session":
        """A server's question is a guest's if all the calls that it could come from are."""
        runs = {call.run for call in calls}
        return self._guests.get(runs.pop(), self) if len(runs) == 1 else self

    def _gate(self, channel: Channel, method: str, envelope: Envelope) -> Site | None:
        def unsupported(point: Point, effect: Effect) -> str | None:
            if isinstance(effect, Fail) and effect.kind == "session_expired":
                if not self.can_expire:
                    return "this connection has no session to expire"
                if method == "initialize":
                    return "the session has not begun yet"
            return _ON_A_REQUEST(point, effect)

        # A fault on this probe would not show as a failure: the client would quietly pick the other era.
        if method == "server/discover":
            return None
        params = envelope.params or None
        site = Site("mcp.session", method, self.link.labels, arguments=params, unsupported=unsupported)
        site.credential = partial(self.link.credential_on, channel)
        site.on_reply = False if method == "initialize" else None  # whose reply meets the point too
        return site

    def _send(self, key: Key, method: str, message: bytes, envelope: Envelope) -> list[Command]:
        self.link.awaited[key] = self._reply_handler(key, method, envelope)
        if method == "tasks/update" and (task := self._task_in(envelope)):
            message, carried = task.answered(message)
            return [ToServer(message, key[0], carried)]
        return [ToServer(message, key[0])]

    def _task_in(self, envelope: Envelope) -> Task | None:
        return self._calls.tasks.get(str(jsonrpc.members(envelope.params).get("taskId")))

    def _request(self, key: Key, method: str, message: bytes, envelope: Envelope) -> list[Command] | None:
        """Recorded as it arrives: the agent has made it, even if it gives up before a fault lets go."""
        link, kind = self.link, messages.CALLS.get(method)
        gate = self._gate(key[0], method, envelope) if "mcp.session" in link.run.faulted_points else None
        params = messages.peek_call(envelope.params) if kind else None
        if kind is None or params is None or (target := params.name or params.uri) is None:
            link.record(MCP_REQUEST, method, envelope.params)
            send = partial(self._send, key, method, message, envelope)
            return link.intercept(key, gate, partial(shown, link, key), lambda _: send()) if gate else send()
        call = OpenCall(self._calls, key, message, kind, target, params.arguments)
        if link.run.serves_many and ((headers := self.headers_of(key[0])) or b'"baggage"' in message):
            call.labels = with_client(link.run, link.labels, baggage_of(envelope, headers), headers)
        if params.request_state is not None or params.input_responses:
            if self.waits_at(place := (target, params.request_state)):  # it is in the trace already
                go_on = partial(self._go_on_with, place, call)
                return (
                    link.intercept(key, gate, call.show_at_gate, lambda _: go_on(), call) if gate else go_on()
                )
            if params.input_responses:
                self.questions.note_answer(Question("unknown"), params.input_responses)
        call.gate = gate
        return call.start_or_pass()

    def _go_on_with(self, place: Parking, repeat: OpenCall) -> list[Command]:
        parked = self._calls.unpark(place)
        return parked.repeated(repeat.key, repeat.message, repeat.arguments) if parked else repeat.start()

    def _reply_handler(self, key: Key, method: str, envelope: Envelope) -> Awaited:
        if method not in _FOLLOWED:
            return _PASS_ON
        params = jsonrpc.members(envelope.params)
        if method == "initialize":
            self.link.client_capabilities = member(params, "capabilities")
        if method in messages.OPENINGS:
            return _OnReply(partial(relay_opening, self.link, self.announcer, key, method))
        if method == LISTING:
            return _OnReply(partial(self.tools.relay_page, key, params.get("cursor") is None))
        if method == "subscriptions/listen":
            return self.announcer.listen(key, params)
        task = self._task_in(envelope)
        return Poll(task, key, fetches=method == "tasks/result") if task else _PASS_ON

    def _notification(
        self, message: bytes, envelope: Envelope, channel: Channel, sender: str
    ) -> list[Command] | None:
        if envelope.method is None:
            self._note_noise(message, sender)
            return None
        params = self._narration.to_record(envelope.method, envelope.params)
        self.link.record(MCP_NOTIFICATION, envelope.method, params, sender=sender)
        if sender == "server" and envelope.method == messages.ACKNOWLEDGED:
            return self.announcer.acknowledged(message, jsonrpc.members(envelope.params), channel)
        if (
            sender == "server"
            and envelope.method in messages.TASK_NOTICES
            and (task := self._task_in(envelope))
        ):
            subscription = member(jsonrpc.members(envelope.params), "_meta").get(messages.SUBSCRIPTION_KEY)
            listening = channel, subscription if isinstance(subscription, int | str) else None
            return task.told(Carrier(listening, message, "params"))
        if sender == "client" and envelope.method == "notifications/cancelled":
            id = jsonrpc.members(envelope.params).get("requestId")
            # Over HTTP a cancellation has a channel of its own, so only the id can find the request.
            tables = (self.link.held, self._calls.unsent, self.link.awaited)
            for key in [(None, id)] if channel is None else [key for table in tables for key in table]:
                if jsonrpc.same_id(id, key[1]):
                    self.cancel(key)
        return None

    def _not_a_message(self, text: bytes, channel: Channel, sender: str) -> list[Command] | None:
        members = jsonrpc.members_of_batch(text)
        if not any(each.startswith(b"{") for each in members):
            self._note_noise(text, sender)
            return None
        if sender == "client":
            return relay_batch(members, channel, self.from_client, ToServer)
        return relay_batch(members, channel, self.from_server, ToClient)

    def _note_noise(self, text: bytes, sender: str) -> None:
        self.link.record(MCP_NOISE, sender, text.decode("utf-8", "replace"))


def _note_lost(awaited: Awaited | None) -> None:
    if isinstance(awaited, OpenCall):
        awaited.note_lost()


def _just_passes(commands: list[Command], message: bytes, onward: type[ToServer] | type[ToClient]) -> bool:
    if len(commands) != 1:
        return False
    command = commands[0]
    return isinstance(command, onward) and command.message is message and not command.carried
