"""What is known about an instrumented function before any call: its sort, its name and its parameters."""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from typing import Any

from achaos.core.errors import UserError, did_you_mean
from achaos.core.events import AGENT, CallKind
from achaos.seams.python.arguments import Parameters
from achaos.sessions.context import SEAM
from achaos.sessions.origin import Labels


class Instrument:
    def __init__(
        self,
        kind: CallKind,
        function: Callable[..., Any],
        name: str | None = None,
        name_arg: str | None = None,
        parameters: Parameters | None = None,
    ) -> None:
        self.kind = kind
        self.sort = kind.call.partition(".")[0]
        self.points = tuple(dict.fromkeys((kind.call, kind.reply_point)))
        self.function = function
        self.name = name or _name_of(function)
        self.name_arg = name_arg
        self.parameters = parameters or Parameters(function)
        self._last_labels: tuple[Labels, str, tuple[Labels, Labels]] | None = None
        if name_arg and name_arg not in self.parameters.names and not self.parameters.takes_any_keyword:
            hint = did_you_mean(name_arg, self.parameters.names)
            raise UserError(f"name_arg: {_name_of(function)} has no parameter {name_arg!r}.{hint}")

    def labels(self, outer: Labels, target: str) -> tuple[Labels, Labels]:
        """A call's own, and those of the calls made inside it. As a rule they are the last call's."""
        last = self._last_labels
        if last is None or last[0] is not outer or last[1] != target:
            inner = {**outer, "caller": target, "caller_kind": self.sort}
            if self.kind is AGENT:
                inner["agent"] = target
            last = self._last_labels = outer, target, ({**outer, "seam": SEAM}, inner)
        return last[2]

    def target(self, arguments: Mapping[str, Any]) -> str:
        given = self.parameters.value(self.name_arg, arguments) if self.name_arg else None
        return self.name if given is None else str(given.value if isinstance(given, Enum) else given)


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)
