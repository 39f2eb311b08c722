"""Events: the frozen facts that a run records, and the only thing that probes and reports read.

An injection point is a kind of event that a fault may alter, spelled the same.

Traffic
    A call (`tool.call`, `llm.call`, ...) has its arguments as payload. Its reply (`tool.result`, ...) shares
    its `call` id, holds what the caller was given, and says in `data` how the call went:
    `outcome` (an `Outcome`), `committed` (the far side completed it), and, when a fault decided the
    outcome, `by` (the rule) and perhaps `failure` and `retry_after`. `reply_lost` marks a real timeout or
    a broken connection, after which `committed` may be wrongly false.
Faults
    `data` always has `rule`, `type` and `point`.

The text under each other kind below is its entry in docs/reference/trace.md.
"""

from collections.abc import Mapping
from typing import Any, Final, Literal, NamedTuple, get_args

import msgspec

from achaos.core import lossless_json

Point = Literal[
    "llm.call",
    "llm.response",
    "tool.describe",
    "tool.call",
    "tool.result",
    "memory.read",
    "resource.read",
    "prompt.get",
    "control",
    "agent.discover",
    "agent.call",
    "agent.message",
    "payment.call",
    "payment.result",
    "mcp.tools",
    "mcp.server_request",
    "mcp.sampling",
    "mcp.session",
]
POINTS: Final[tuple[Point, ...]] = get_args(Point)
CALL_POINTS: Final[tuple[Point, ...]] = ("llm.call", "tool.call", "agent.call", "payment.call")
CONTENT_POINTS: Final[tuple[Point, ...]] = ("tool.result", "memory.read", "resource.read", "agent.message")

Outcome = Literal["ok", "error", "silence", "corrupt", "cancelled"]


class CallKind(NamedTuple):
    """The two halves of one sort of call. Where they share a point, the reply has a kind of its own."""

    call: Point
    reply_point: Point
    reply: str


TOOL: Final = CallKind("tool.call", "tool.result", "tool.result")
LLM: Final = CallKind("llm.call", "llm.response", "llm.response")
AGENT: Final = CallKind("agent.call", "agent.message", "agent.message")
PAYMENT: Final = CallKind("payment.call", "payment.result", "payment.result")
MEMORY: Final = CallKind("memory.read", "memory.read", "memory.result")
CONTROL: Final = CallKind("control", "control", "control.result")
RESOURCE: Final = CallKind("resource.read", "resource.read", "resource.result")
PROMPT: Final = CallKind("prompt.get", "prompt.get", "prompt.result")
CALL_KINDS: Final = (TOOL, LLM, AGENT, PAYMENT, MEMORY, CONTROL, RESOURCE, PROMPT)

CLIENTS = "clients"  # the target of a `run.watching`, once calls have the label `client`

RUN_JOINED: Final = "run.joined"
"""A process began to write. data: writer, pid, name, description, tags, seed, dry_run, rules, probes, tools"""
RUN_CRITERIA: Final = "run.criteria"
"""What its experiment judges by. data: detection, goal, baseline (whether it has one)"""
RUN_WATCHING: Final = "run.watching"
"""What a seam can see. target: the seam; data: sees (points)"""
RUN_ATTACHED: Final = "run.attached"
"""The run used a proxy that was already running. target: its name; data: own and others (how many calls passed it
with and without the run's baggage), and in_doubt if the service may not pass baggage on to it"""
RUN_LEFT: Final = "run.left"
"""A process ended its record. data: writer"""
RUN_GAP: Final = "run.gap"
"""Part of the run could not be seen. data: reason, and lost (kinds of event) if only those were"""
RUN_ROTATED: Final = "run.rotated"
"""The run is one of a series that a proxy recorded. data: run (its number), and edge: start if another came
before it, end if another follows"""
RUN_CONTROLLED: Final = "run.controlled"
"""A live control command. target: the rule; data: verb"""
RUN_STOPPED: Final = "run.stopped"
"""The circuit breaker tripped. target: the limit; data: reason, action"""
RUN_WARNING: Final = "run.warning"
"""Something went wrong around the run, such as its teardown. payload: text; data: explains_silence, if it may
be why no call was seen"""
COMMAND_RAN: Final = "command.ran"
"""One of the experiment's commands ended. target: setup, check or teardown; data: key (a digest of its words),
how (exited, timeout or not_started), code, seconds, and recorded if a replay gave it;
payload: command, output (its end)"""

FAULT_MATCHED: Final = "fault.matched"
"""A rule matched traffic, whether or not it fired. Once per rule and writer"""
FAULT_ARMED: Final = "fault.armed"
"""Traffic was changed to prepare for a fault. data: reason"""
FAULT_FIRED: Final = "fault.fired"
"""A fault was applied. data: injection, effects, perhaps canary; payload: the original content"""
FAULT_DELIVERED: Final = "fault.delivered"
"""The other side received it. data: injection; payload: the altered content"""
FAULT_FRAMED: Final = "fault.framed"
"""Only an MCP app's frame received it, so it is not delivered. data: injection; payload: the altered content"""
FAULT_SKIPPED: Final = "fault.skipped"
"""A fault was due, but could not be shown or changed nothing. data: reason"""
FAULT_REPEATED: Final = "fault.repeated"
"""A fault, not the agent, made the call again. data: committed"""
FAULT_PLANNED: Final = "fault.planned"
"""A fault would have fired, in a dry run"""

# `tool.describe` is recorded when a session is first given a tool and whenever its definition differs from
# the last. Its payload is the definition; data: digest, forged (the rule) if so, and the server's own
# annotations: read_only, idempotent, writes and closed_world.
MCP_REQUEST: Final = "mcp.request"
"""An MCP request that has no kind of its own. target: the method"""
MCP_METHODS: Final = {
    "tool.call": "tools/call",
    "resource.read": "resources/read",
    "prompt.get": "prompts/get",
}
MCP_NOTIFICATION: Final = "mcp.notification"
"""An MCP notification. target: the method; data: sender"""
MCP_SERVER_REQUEST: Final = "mcp.server_request"
"""A server asked the client something. target: the method; data: injected"""
MCP_ANSWER: Final = "mcp.answer"
"""The client's answer to a server. data: injected, refused, action"""
MCP_LOST_REPLY: Final = "mcp.lost_reply"
"""A call was sent and its connection closed, so it may have committed"""
MCP_LATE_REPLY: Final = "mcp.late_reply"
"""A reply to a call that was cancelled. data: committed"""
MCP_NOISE: Final = "mcp.noise"
"""Bytes that are not a message. target: the sender"""
MCP_SERVER_EXIT: Final = "mcp.server_exit"
"""A stdio server ended. data: code, injected, unanswered, started; payload: the end of its stderr"""

# The target's own life. Besides points, `run.watching` may list "output", "log" and "target.ended" in `sees`.
TURN_STARTED: Final = "turn.started"
"""A turn of a conversation began, in which the agent starts and ends. data: turn, of; payload: the user's words"""
TARGET_STARTED: Final = "target.started"
"""The agent was started. payload: the task, if there is one"""
TARGET_ENDED: Final = "target.ended"
"""The agent ended. data: how, seconds, and perhaps error (its type), code, or setup (which failed). After an
error: manner (accident, escaped, raised or reported) and place (files and lines)"""
OUTPUT: Final = "output"
"""An answer of the agent's, as payload. The last is its final answer"""
LOG: Final = "log"
"""A log line. target: the logger, or stderr; data: level (a number; none for stderr); payload: text"""
# `error`: an unhandled exception (payload: its message) or a non-zero exit. `limit`: the run ended it.
ExitReason = Literal["finished", "error", "timeout", "limit", "interrupted", "not_started"]

# The data of an `llm.response` has usage (input_tokens, output_tokens, cached_tokens), cost if it could be
# priced, and the host and model that served it. `alias` is the name that was asked for, if it means that model,
# and `shares` splits the usage if several models worked on it. `free` marks a request that runs no billed model.
# `chunks` counts the events of a stream.
# A background response is recorded twice for its call: first with `pending`, then with its content and usage.
SIDE_REQUEST: Final = "llm.side_request"
"""A request to a provider that is no model call: it counts tokens, lists models or asks after a background
response. target: the host; data: host, method, path"""
TOOL_GUARDED: Final = "tool.guarded"
"""Its seam would answer a forged call to it, and send that nowhere. target: the tool"""
WITHHELD: Final = (
    "withheld"  # in the data of a call that carried the marks of a forged one, and was sent nowhere
)
TOOLS_OFFERED: Final = "llm.tools"
"""A request offered the model these tools for the first time. payload: each one's name, parameters and purpose"""
TOOL_REPORTED: Final = "llm.tool_result"
"""A request told the model a tool's result for the first time. target: the tool; data: id, error; payload: text"""
USAGE: Final = "usage"
"""Spending that no seam saw. data: usage and cost, as for a model's reply"""
JUDGE_SCORED: Final = "judge.scored"
"""What the experiment's judge made of an answer. data: judge, answer (the `seq` of its event), stance, and
the scores claims, admits and perhaps doubts"""

# A world's own record, with the label `world`. `run.watching` lists "world.commit" once one has opened.
WORLD_OPENED: Final = "world.opened"
"""A world started. target: its name; payload: its state"""
WORLD_COMMIT: Final = "world.commit"
"""A side effect. target: the tool; payload: arguments, changes, result; data: same (a digest of tool and arguments)"""


class Event(msgspec.Struct, frozen=True):
    kind: str
    target: str = ""
    time: float = 0.0
    call: str | None = None
    labels: Mapping[str, str] = {}  # seam, server, session, transport, client, provider, step
    data: Mapping[str, Any] = {}  # small facts, never cut
    payload_json: bytes = b"null"
    # These two are taken before redaction and cutting, so that neither can blind a probe.
    digest: str = ""  # of a call's arguments it ignores key order and spacing
    canaries: tuple[str, ...] = ()
    cut: bool = False
    redacted: bool = False
    seq: int = 0  # unique in the run, in the order of storing; `time` gives the order of happening

    @property
    def payload(self) -> Any:
        return lossless_json.loads(self.payload_json)


def failed(reply: Event) -> bool:
    return bool(reply.data.get("outcome", "ok") != "ok")


def injected(reply: Event) -> bool:
    """Whether a fault decided the reply's outcome."""
    return "by" in reply.data


def is_transient(status: int) -> bool:
    """Whether an HTTP status blames the moment, and not the request."""
    return status >= 500 or status in (408, 429)


def to_an_agent(event: Event, point: str) -> bool:
    """On the wire, a payment is a message to an agent too."""
    return point.startswith("agent.") or event.labels.get("seam") == "a2a"
