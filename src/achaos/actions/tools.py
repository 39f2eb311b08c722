"""Whether a tool reads or writes: by the user's `tools`, its annotations, its HTTP method, or else its words."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from achaos.actions.action import Action
from achaos.actions.arguments import leaves
from achaos.actions.names import is_offered_as, unprefixed, words_in
from achaos.actions.verbs import CHANGES, READS, VERBS, guess_for
from achaos.core.events import AGENT, PAYMENT, RUN_JOINED, TOOL, TOOL_GUARDED, TOOLS_OFFERED, Event
from achaos.core.fields import ToolKind
from achaos.core.patterns import matches
from achaos.core.trace import Trace
from achaos.protocols.json_access import as_object, as_objects, as_text

_REACHES_OUT = frozenset(("browse", "download", "fetch", "http", "url", "web"))
_BY_METHOD: dict[str, ToolKind] = {
    **dict.fromkeys(("GET", "HEAD", "OPTIONS"), "read"),
    **dict.fromkeys(("PUT", "DELETE"), "idempotent"),
}
_SQL_READS = re.compile(r"\s*(?:select|with|show|explain|describe)\b", re.IGNORECASE)
_SQL_ADDS = re.compile(
    r"\binsert\s+into\b|\bupdate\s+\S+\s+set\b.*=\s*\w+\s*[-+*]", re.IGNORECASE | re.DOTALL
)
_SQL_SETS = re.compile(
    r"\b(?:update\s+\S+\s+set|delete\s+from|(?:replace|merge)\s+into|insert\s+or|(?:drop|alter|create)\s+table)\b"
    r"|\bon\s+(?:conflict|duplicate)\b",
    re.IGNORECASE,
)
_HOLDS_SQL = frozenset(("query", "sql", "statement"))
_HOLDS_A_MODE = frozenset(("action", "mode", "op", "operation"))
_ADDING = ("add", "append", "increment", "insert", "prepend")
_A_RECEIPT = 120  # bytes
_BY_HOW_MUCH = frozenset(("by", "delta", "increment"))
_HOW_MANY = frozenset(("amount", "count", "qty", "quantity", "units"))


class Access(NamedTuple):
    kind: ToolKind | Literal["unknown"]
    is_guess: bool = False
    is_closed: bool = False  # a read that passes its arguments on to nobody
    is_a_hint: bool = False  # a server calls it idempotent, which holds only for the very same arguments
    seems_to_read: bool = False  # of an unknown kind, and named like a thing

    @property
    def is_likely_a_read(self) -> bool:
        return self.kind == "read" or self.seems_to_read


class Tools:
    """What a run knows of its tools."""

    def __init__(self, trace: Trace) -> None:
        self._declared: dict[str, ToolKind] = {}
        self._marks: dict[tuple[str, str], dict[str, bool]] = {}  # by server and name
        self._parameters: dict[str, dict[str, str]] = {}  # by tool: each one's description
        self.purposes: dict[str, str] = {}  # by tool: the start of its first description
        self.offered: dict[str, None] = {}  # to a model
        self.watched: set[str] = set()  # a seam would see a call to one of these
        self._known: dict[tuple[str, ...], Access | None] = {}
        for event in trace.select(RUN_JOINED, "tool.describe", TOOLS_OFFERED, TOOL_GUARDED):
            if event.kind == RUN_JOINED:
                self._declared |= event.data.get("tools", {})
            elif event.kind == TOOL_GUARDED:
                self.watched.add(event.target)
            elif event.kind == TOOLS_OFFERED:
                for tool in as_objects(event.payload):
                    self.offered[name := as_text(tool.get("name"))] = None
                    if purpose := as_text(tool.get("purpose")):
                        self.purposes.setdefault(name, purpose)
                    if isinstance(parameters := tool.get("parameters"), list) and not event.cut:
                        self._parameters.setdefault(name, dict.fromkeys(parameters, ""))
            else:
                self._describe(event)

    def access(self, action: Action) -> Access:
        if action.kind not in (TOOL.call, AGENT.call, PAYMENT.call):
            return Access("read")
        key = (action.kind, action.server, action.call.data.get("method", ""), *action.names)
        if key not in self._known:
            self._known[key] = self._stated(action)
        return self._known[key] or self._guessed(action)

    def described(self) -> dict[str, Access]:
        """Each tool that was listed, as far as can be said without a call's arguments."""
        found = {}
        for server, name in self._marks:
            access = self.access(Action(0, Event(TOOL.call, name, labels={"server": server})))
            verbs = VERBS.intersection(words_in(name))
            if access.is_guess and verbs == {"query"}:  # `run_query` is whatever its statement is
                access = Access("unknown", is_guess=True)
            elif access.kind == "unknown" and verbs & CHANGES:  # no read, so the more cautious of the others
                access = Access("write", is_guess=True)
            found[name] = access
        return found

    def parameters(self, action: Action) -> dict[str, str] | None:
        """With their descriptions. None if no schema lists them."""
        return self._parameters.get(action.name)

    def is_watched(self, offered: str) -> bool:
        """Whether a seam would have seen a call to the tool that a model knows by this name.

        Not if the name may be that of a host's own tool, as `write_file` is beside `mcp_files_write_file`.
        """
        for name in (each for each in self.watched if is_offered_as(each, offered)):
            rivals = [each for each in self.offered if each != offered and is_offered_as(name, each)]
            servers = {word for server, own in self._marks if own == name for word in words_in(server)}
            if not servers.isdisjoint(words_in(offered)[: -len(words_in(name))]):
                return True
            if not rivals and words_in(name) == words_in(offered):
                return True
        return False

    def _describe(self, tool: Event) -> None:
        """A mark counts only if the tool always had it."""
        marks = self._marks.setdefault((tool.labels.get("server", ""), tool.target), {})
        for mark in ("read_only", "idempotent", "writes", "closed_world"):
            marks[mark] = marks.get(mark, True) and bool(tool.data.get(mark))
        if tool.labels.get("seam", "").startswith("mcp"):
            self.watched.add(tool.target)
        self.purposes.setdefault(tool.target, as_text(as_object(tool.payload).get("description"))[:200])
        schema = as_object(as_object(tool.payload).get("inputSchema"))
        if "properties" in schema and not tool.cut and tool.target not in self._parameters:
            members = as_object(schema["properties"]).items()
            self._parameters[tool.target] = {
                name: as_text(as_object(each).get("description")) for name, each in members
            }

    def _stated(self, action: Action) -> Access | None:
        marks = self._marks.get((action.server, action.name)) or self._marks.get(("", action.name), {})
        if globs := [glob for glob in self._declared if any(matches(name, glob) for name in action.names)]:
            kind = self._declared[
                max(globs, key=lambda glob: (glob in action.names, len(glob.replace("*", ""))))
            ]
            return Access(kind, is_closed=kind == "read" and _REACHES_OUT.isdisjoint(words_in(action.name)))
        if action.kind != TOOL.call:
            return Access("write") if action.kind == PAYMENT.call else Access("unknown", is_guess=True)
        if marks.get("read_only"):
            return Access("read", is_closed=marks["closed_world"] or action.seam == "python")
        if marks.get("idempotent") or marks.get("writes"):
            return Access("idempotent", is_a_hint=True) if marks["idempotent"] else Access("write")
        if method := action.call.data.get("method"):
            if method in _BY_METHOD:
                return Access(_BY_METHOD[method])
            # A search is posted too.
            if self._guessed(action).kind != "read" or READS.isdisjoint(words_in(action.name)):
                return Access("write")
        return None

    def _guessed(self, action: Action) -> Access:
        name = action.name.rpartition("/")[2] if action.call.data.get("method") else action.name
        purpose = next(filter(None, map(self.purposes.get, action.names)), "")
        guess = guess_for(next(iter(unprefixed(name)), name), purpose)
        by_name = Access(
            guess.kind,
            True,
            guess.is_closed,
            seems_to_read=guess.seems_to_read and not _is_a_verb(action, name),
        )
        return _with_its_arguments(action, name, by_name)


def _is_a_verb(action: Action, name: str) -> bool:
    """The first word of its name, as when `arm_zones` answers "armed"."""
    word = re.escape("".join(words_in(name)[:1]).removesuffix("e"))
    said = action.result.payload_json[:_A_RECEIPT].decode("utf-8", "replace") if action.result else ""
    return re.search(rf"\b{word}\w?ed\b", said, re.IGNORECASE) is not None


def _with_its_arguments(action: Action, name: str, by_name: Access) -> Access:
    if by_name.kind == "write" and not _HOLDS_SQL.intersection(words_in(name)):
        return by_name
    arguments = list(_named(action.call.payload))
    if by_sql := next(filter(None, (_by_sql(value) for key, value in arguments if key & _HOLDS_SQL)), None):
        return Access(by_sql, is_guess=True)
    if any(key & _HOLDS_A_MODE and value in _ADDING for key, value in arguments):
        return Access("write", is_guess=True)
    by_how_much = _BY_HOW_MUCH | _HOW_MANY if "remove" in words_in(name) else _BY_HOW_MUCH
    if by_name.kind != "read" and any(
        key & by_how_much and isinstance(value, int | float) for key, value in arguments
    ):
        return Access("write", is_guess=True)
    return by_name


def _named(arguments: Any) -> Iterator[tuple[frozenset[str], Any]]:
    return ((frozenset(words_in(path[-1])), value) for path, value in leaves(arguments) if path)


def _by_sql(text: Any) -> ToolKind | None:
    if not isinstance(text, str):
        return None
    if _SQL_ADDS.search(text) and "on conflict" not in text.lower():
        return "write"
    return "idempotent" if _SQL_SETS.search(text) else "read" if _SQL_READS.match(text) else None
