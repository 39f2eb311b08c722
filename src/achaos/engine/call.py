"""What a protocol tells the flow about one call and its reply: how to read them, and how to show a fault."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from achaos.core.content import Content, Reach
from achaos.core.effects import Answer, Effect, Repeat, Reroute, Send, Terminal
from achaos.core.events import CONTROL, LLM, MEMORY, CallKind, Point
from achaos.core.exceptions import ChaosError
from achaos.engine.commands import END, Command, ToClient
from achaos.engine.decision import Injection, Site
from achaos.engine.replay.forwarding import ReplayFormat
from achaos.engine.run import Run

Facts = Mapping[str, Any]

SUCCEEDED: Facts = {"outcome": "ok", "committed": True}
FAILED: Facts = {"outcome": "error", "committed": False}
CANCELLED: Facts = {"outcome": "cancelled", "committed": False}
DONE = "Done."  # what a call is told when achaos answers it in a server's place
KEPT_BACK = "achaos kept this call from its server."  # where the protocol's own success cannot be made up


class Reply:
    """What the far side answered, all at once."""

    facts: Facts  # SUCCEEDED or FAILED, with whatever else the reply's event should say
    message: Any  # for the client

    def payload(self) -> Any:
        """What to record."""
        return self.message

    def content(self) -> Content | None:
        """What a fault may alter. Asked for only when a rule is due."""
        return None

    def alter(self, content: Content) -> None:
        """Write `content` back to every copy of it."""
        raise NotImplementedError

    def unsupported(self, effect: Effect) -> str | None:
        """Why this reply cannot show the effect, or None if it can."""
        return None


class Body(Reply):
    """A reply that is read and passed on in pieces. Once altered, `message` holds the pieces still to pass."""

    limit: int  # the most of it that is kept in memory
    unit: str  # of `limit` and `size`
    is_stream = True  # it comes in chunks that stream faults can count
    is_kept = True  # for the trace
    is_billed_whole = False  # it must count against the run's limits before the client has it
    may_never_end = False  # then no rule waits for all of it
    can_stay_silent = True  # the client can give up on it, so a hang needs no end
    keep_alive: Any = None
    chunks_passed = 0

    def size(self, piece: Any) -> int:
        return 1

    def weight(self, pieces: Sequence[Any]) -> int | None:
        """The bytes that it keeps alive, if these may be read later, off the traffic's path."""
        return None

    def opening(self, may_differ: bool) -> Any:
        """The message that goes ahead of the pieces, if there is one. `may_differ`: from those that came."""
        return None

    def split(self, piece: Any) -> Iterable[tuple[Any, bool]]:
        """What can be passed on now that this piece, or END, has come; and whether each part is a chunk."""
        return () if piece is END else ((piece, True),)

    def holdback(self, reach: Reach) -> Callable[[Any], list[Any]] | None:
        """Given each part from `split`, it says which can pass ahead of faults of this reach. None: it cannot tell."""
        return None

    def is_last(self, chunk: Any) -> bool:
        """Whether the client has its whole reply once it has this chunk."""
        return False

    def held(self, pieces: Sequence[Any], is_whole: bool) -> None:
        """This was read ahead of the client: all of it, or as much as had come when the client left."""

    def passing(self, pieces: Sequence[Any]) -> None:
        """Each piece that is kept joins these before the client is given it."""

    def passed(self, pieces: Sequence[Any], is_whole: bool, outcome: str, error: Exception | None) -> str:
        """The client was given these, and more unless `is_whole`. Gives the outcome, as the pieces tell it."""
        return outcome


class Call:
    """A protocol subclasses it. The flow does the rest."""

    id: str | None = None  # given when it is recorded
    gate: Site | None = None  # a point that the request meets first, such as its session's
    server_point: Point | None = None  # where the far side may speak while the call is open
    cleared_by: object = None  # on the fast path, the rules of which none could touch it

    def __init__(
        self,
        run: Run,
        kind: CallKind,
        target: str,
        arguments: Any,
        labels: Mapping[str, str],
        facts: Facts,  # recorded with the call, and given to faults
        aliases: tuple[str, ...] = (),  # other names that a rule's target may match
    ) -> None:
        self.run, self.kind, self.target, self.arguments = run, kind, target, arguments
        self.labels, self.facts, self.aliases = labels, facts, aliases

    @property
    def is_outward(self) -> bool:
        """Whether it could carry a forged call to the outside. A guardrail must be able to look at one."""
        return self.kind not in (LLM, CONTROL, MEMORY) and self.labels.get("caller_kind") != "control"

    def said(self) -> Any:
        """All that it would tell the far side."""
        return self.arguments

    def content(self) -> Content | None:
        """What the call says, if faults may alter that."""
        return None

    def credential(self) -> str | None:
        """The token or key that the client presents with it."""
        return None

    def request(self, reroute: Reroute | None, content: Content | None) -> Any:
        """The message for the far side."""
        raise NotImplementedError

    def reply(self, result: Any) -> Reply:
        """Reads what the driver got for that message."""
        raise NotImplementedError

    def show(self, terminal: Terminal, reply: Reply | None) -> list[Command]:
        """How the client learns of an effect that ends the call."""
        raise NotImplementedError

    def show_done(self) -> list[Command]:
        """How the client learns that a call went well, when it was never sent."""
        return self.show(Answer(DONE), None)

    def as_text(self, shown: ToClient) -> str:
        """An error that `show` gave, as the client gets it."""
        return shown.message.decode("utf-8", "replace") if isinstance(shown.message, bytes) else ""

    def show_at_gate(self, terminal: Terminal) -> list[Command]:
        return self.show(terminal, None)

    def speak(self, message: Send, injection: Injection) -> Iterable[Command]:
        """Send a message as if the far side had, and READ if an answer is due. Only at a `server_point`."""
        raise NotImplementedError

    def unsupported(self, point: Point, effect: Effect) -> str | None:
        """Why this call cannot show the effect, or None if it can."""
        return None

    def replay_format(self) -> ReplayFormat | None:
        """How its requests and replies are kept in a recording."""
        return None

    def site(self, point: Point, reply: Reply | None = None) -> Site:
        return Site(
            point,
            self.target,
            self.labels,
            self.id,
            self.arguments,
            None,
            reply is not None and reply.facts["committed"],
            self.facts,
            self.aliases,
            partial(self._unsupported, reply),
            reply is not None if self.kind.call == self.kind.reply_point == point else None,
            read=self.content if reply is None else reply.content,
            credential=self.credential,
        )

    def record(self) -> None:
        self.id = self.run.new_id()
        self.run.record(self.kind.call, self.target, self.arguments, self.facts, self.labels, self.id)

    def record_reply(self, payload: Any, facts: Facts) -> None:
        run = self.run
        run.record(self.kind.reply, self.target, payload, facts, self.labels, self.id)
        if run.breaker.counts_calls:
            run.breaker.count_call(failed=facts["outcome"] not in ("ok", "cancelled"))

    def _unsupported(self, reply: Reply | None, point: Point, effect: Effect) -> str | None:
        if isinstance(effect, Repeat | Reroute) and (reply is not None or point != self.kind.call):
            return f"it acts on a call as it is sent, not at {point}"
        if isinstance(effect, Send) and point != self.server_point:
            return f"a server cannot speak at {point}"
        return self.unsupported(point, effect) or (reply.unsupported(effect) if reply else None)


def facts_about(error: BaseException) -> Facts:
    """What an error adds to the event of the reply that it ended."""
    if isinstance(error, ChaosError):
        return {"passed_on": True}  # from a call inside it
    is_lost = isinstance(error, TimeoutError | ConnectionError) and type(error) is not ConnectionRefusedError
    return {"reply_lost": True} if is_lost else {}
