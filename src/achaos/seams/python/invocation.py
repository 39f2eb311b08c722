"""One call of a Python function, as the flow sees it. A message to the far side is the function, ready to call."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, Final, NamedTuple

from achaos.core.content import Content
from achaos.core.effects import Answer, Corrupt, Effect, Fail, Hang, Replace, Reroute, Send, Terminal
from achaos.core.events import AGENT, CONTROL, LLM, TOOL, Point
from achaos.core.exceptions import ChaosTimeout, error_for
from achaos.engine.call import SUCCEEDED, Body, Call, Facts, Reply
from achaos.engine.commands import Command, Sleep, ToClient
from achaos.engine.replay.forwarding import ReplayFormat
from achaos.engine.run import Run
from achaos.seams.python import views
from achaos.seams.python.instrument import Instrument
from achaos.seams.python.values import Unfit
from achaos.sessions.origin import whereabouts

MOST_CHUNKS: Final = 100_000  # held at once, to be altered or recorded


class Raise(NamedTuple):
    """A message for the caller that is raised, not returned."""

    error: Callable[[], Exception]  # made as it is raised: one that we held would keep the call alive


class Returned(Reply):
    def __init__(self, value: Any, facts: Facts = SUCCEEDED, from_model: bool = False) -> None:
        self.message, self.facts, self._from_model = value, facts, from_model

    @cached_property
    def view(self) -> views.View | None:
        try:
            return self._look()
        except Exception:  # a cycle, or a property that raises
            return None

    def content(self) -> Content | None:
        return self.view.content if self.view else None

    def alter(self, content: Content) -> None:
        assert self.view
        self.message = self.view.written(content)
        if "truthy" in self.facts:
            self.facts = {**self.facts, "truthy": _truth(self.message)}

    def unsupported(self, effect: Effect) -> str | None:
        if isinstance(effect, Replace) and self.view is not None:
            try:
                self.view.written(effect.content)
            except Unfit as unfit:
                return str(unfit)
        return None

    def _look(self) -> views.View:
        return views.view_of(self.message, from_model=self._from_model)


class Yielded(Returned, Body):
    """What a generator gives."""

    unit = "chunks"
    can_stay_silent = False  # a caller in this process has no read timeout
    _payload: Any = None

    def __init__(self, facts: Facts, from_model: bool) -> None:
        super().__init__(None, facts, from_model)
        self.limit = MOST_CHUNKS

    def content(self) -> Content | None:
        return None if self.message is None else super().content()

    def alter(self, content: Content) -> None:
        super().alter(content)
        if not isinstance(self.message, list):
            self.message = [] if self.message is None else [self.message]

    def held(self, pieces: Sequence[Any], is_whole: bool) -> None:
        self.message = list(pieces) if is_whole else None

    def passed(self, pieces: Sequence[Any], is_whole: bool, outcome: str, error: Exception | None) -> str:
        self.held(pieces, is_whole and outcome == "ok")
        self._payload = "".join(pieces) if all(type(chunk) is str for chunk in pieces) else pieces
        if error is not None:
            self._payload = f"{type(error).__name__}: {error}"
        return outcome

    def payload(self) -> Any:
        return self._payload

    def _look(self) -> views.View:
        return views.view_of_chunks(self.message, from_model=self._from_model)


class Invocation(Call):
    streams = False
    _model: str | None = None
    _handoff: Returned | None = None

    def __init__(self, run: Run, instrument: Instrument, args: tuple[Any, ...], kwargs: Mapping[str, Any]):
        self._instrument, self._args, self._kwargs = instrument, args, kwargs
        kind = instrument.kind
        arguments, facts = instrument.parameters.named(args, kwargs)
        target = instrument.target(arguments) if instrument.name_arg else instrument.name
        outer, task = whereabouts()
        labels, inner = instrument.labels(outer, target)
        self.inner_origin = inner, task  # of the calls made inside it
        aliases: tuple[str, ...] = ()
        if kind is AGENT:
            facts = {**facts, "from": labels.get("agent") or labels.get("step", ""), "to": target}
        elif kind is LLM and isinstance(model := instrument.parameters.value("model", arguments), str):
            facts, self._model, aliases = {**facts, "model": model}, model, (model,)
        Call.__init__(self, run, kind, target, arguments, labels, facts, aliases)

    @property
    def is_outward(self) -> bool:
        """An agent in this process is run, since its own calls come by here."""
        return self.kind is not AGENT and super().is_outward

    def content(self) -> Content | None:
        """Of a handoff: the arguments, but for the one that says who is called. A single one is seen as itself."""
        if self.kind is not AGENT:
            return None
        given = self._handoff_arguments()
        self._handoff = Returned(next(iter(given.values())) if len(given) == 1 else SimpleNamespace(**given))
        return self._handoff.content()

    def request(self, reroute: Reroute | None, content: Content | None) -> Callable[[], Any]:
        args, kwargs = self._args, self._kwargs
        if reroute is not None:
            self._model = reroute.model
            args, kwargs = self._instrument.parameters.replaced("model", self._model, args, kwargs)
        if content is not None and self._handoff and self._handoff.view:
            names, edited = list(self._handoff_arguments()), self._handoff.view.written(content)
            for name, value in ({names[0]: edited} if len(names) == 1 else vars(edited)).items():
                args, kwargs = self._instrument.parameters.replaced(name, value, args, kwargs)
        return partial(self._instrument.function, *args, **kwargs)

    def reply(self, result: Any) -> Reply:
        if self.streams:
            return Yielded(self._facts(""), self.kind is LLM)
        if self.kind is TOOL:
            return Returned(result)
        return Returned(result, self._facts(result), self.kind is LLM)

    def show(self, terminal: Terminal, reply: Reply | None) -> list[Command]:
        return shown(terminal, self.target)

    def as_text(self, shown: ToClient) -> str:
        error = shown.message.error()
        return f"{type(error).__name__}: {error}"

    def unsupported(self, point: Point, effect: Effect) -> str | None:
        if isinstance(effect, Reroute) and (effect.host or self._model is None):
            return "a decorated function can only be given another `model` argument"
        is_handed_over = point == AGENT.call and self._handoff
        return unsupported(effect) or (is_handed_over.unsupported(effect) if is_handed_over else None)

    def replay_format(self) -> ReplayFormat:
        from achaos.seams.python.replay import FunctionReplayFormat

        return FunctionReplayFormat(self, self.streams)

    def _handoff_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if name != self._instrument.name_arg}

    def _facts(self, value: Any) -> Facts:
        if self.kind is CONTROL:
            return {**SUCCEEDED, "truthy": _truth(value)}
        if self.kind is not LLM:
            return SUCCEEDED
        model, usage = (type(value) is not str and views.billed(value)) or ("", None)
        model = model or self._model or ""
        charged = self.run.charge(model, usage) if usage else {}
        return {**SUCCEEDED, **({"model": model} if model else {}), **charged}


def unsupported(effect: Effect) -> str | None:
    return "a Python call has no messages to break or to send" if isinstance(effect, Corrupt | Send) else None


def shown(terminal: Terminal, target: str) -> list[Command]:
    """A forced answer is returned, and a failure is raised."""
    if isinstance(terminal, Answer):
        return [ToClient(copy.deepcopy(terminal.value))]
    if isinstance(terminal, Fail):
        return [ToClient(Raise(partial(error_for, terminal, target)))]
    assert isinstance(terminal, Hang)
    return [Sleep(terminal.seconds or 0), ToClient(Raise(partial(ChaosTimeout, f"{target} timed out")))]


def _truth(verdict: Any) -> bool:
    try:
        return bool(verdict)
    except Exception:  # an array, say
        return False
