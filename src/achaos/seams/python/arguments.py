"""A call's arguments by name, as a tool call on the wire has them, so that one `when` fits both."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

# What a framework hands in holds the whole conversation: a canary there is not one that the agent passed on.
_SUPPLIED = re.compile(
    r"\b(?:RunContext(?:Wrapper)?|ToolContext|ToolRuntime|RunnableConfig|Injected[A-Z]\w+)\b"
)
_Kind = inspect.Parameter


class Parameters:
    def __init__(self, function: Callable[..., Any], hidden: Iterable[str] = ()) -> None:
        try:
            declared = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-ins
            declared = [_Kind("args", _Kind.VAR_POSITIONAL), _Kind("kwargs", _Kind.VAR_KEYWORD)]
        self.names = tuple(p.name for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
        self.takes_any_keyword = any(p.kind is p.VAR_KEYWORD for p in declared)
        self._positional = tuple(p.name for p in declared if p.kind <= p.POSITIONAL_OR_KEYWORD)
        self._rest = next((p.name for p in declared if p.kind is p.VAR_POSITIONAL), "args")
        self._defaults = {p.name: p.default for p in declared if p.default is not p.empty}
        receiver = [name for name in self._positional[:1] if name in ("self", "cls")]
        supplied = [p.name for p in declared if _SUPPLIED.search(str(p.annotation))]
        self._hidden = (*receiver, *supplied, *hidden)

    def named(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The arguments, and facts that say which of them were passed by position."""
        arguments = dict(zip(self._positional, args))  # noqa: B905 - a keyword slows every call
        for name in self._hidden:
            arguments.pop(name, None)
        facts: dict[str, Any] = {"positional": len(arguments)} if arguments else {}
        if len(args) > len(self._positional):
            arguments[self._rest] = args[len(self._positional) :]
            facts["rest"] = self._rest
        for name in kwargs:
            if name not in self._hidden:
                arguments[name] = kwargs[name]
        return arguments, facts

    def value(self, name: str, arguments: Mapping[str, Any]) -> Any:
        return arguments[name] if name in arguments else self._defaults.get(name)

    def replaced(
        self, name: str, value: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
        if name in self._positional[: len(args)]:
            index = self._positional.index(name)
            return (*args[:index], value, *args[index + 1 :]), kwargs
        if name == self._rest and len(args) > len(self._positional):
            return (*args[: len(self._positional)], *value), kwargs
        return args, {**kwargs, name: value}
