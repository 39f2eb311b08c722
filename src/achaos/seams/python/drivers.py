"""Carries out a call's commands in this process: for a function, a coroutine, and the two sorts of generator."""

import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from inspect import isawaitable
from types import CoroutineType
from typing import Any

from achaos.engine import flow as engine
from achaos.engine.commands import END, READ, Command, Sleep, ToClient, ToServer, advance
from achaos.engine.decision import mark_delivered
from achaos.seams.python.invocation import Invocation, Raise
from achaos.sessions.origin import origin

# A generator cannot pass StopIteration on, so a function's own goes through the flow in one of these.
_Stopped: type[Exception] = type("StopIteration", (Exception,), {})


class _Steps:
    """A call's flow, and what it is to be resumed with."""

    value: Any = None
    error: BaseException | None = None

    def __init__(self, call: Invocation) -> None:
        self.call, self.flow = call, engine.start(call)

    def next(self) -> Any:
        try:
            return advance(self.flow, self.value, self.error)
        finally:
            self.value = self.error = (
                None  # an error's traceback leads back here, and would keep the call alive
            )


def result(call: Invocation) -> Any:
    """A coroutine, if the function turns out to return one, as wrapped async ones do."""
    steps = _Steps(call)
    try:
        while type(command := steps.next()) is not ToClient:
            try:
                if type(command) is Sleep:
                    time.sleep(command.seconds)
                elif type(value := _called(call, command)) is CoroutineType:
                    return _finished(steps, value)
                else:
                    steps.value = value
            except StopIteration as stop:
                steps.error = _Stopped(*stop.args)
                steps.error.__cause__ = stop
            except BaseException as error:
                steps.error = error
    except _Stopped as stopped:
        raise stopped.__cause__ or stopped from None
    return handed_over(command)


def awaited_result(call: Invocation) -> Awaitable[Any]:
    return _finished(_Steps(call), None)


async def _finished(steps: _Steps, pending: Any) -> Any:
    """`pending` is the coroutine that the flow waits for, if it has been started."""
    call = steps.call
    # The counters of a shared run are in its store, and can wait on another process.
    may_wait = call.run.options.shared and engine.is_watched(call.run, call.kind, call.target, call.aliases)
    command: Any = None
    while type(command) is not ToClient:
        try:
            if type(command) is Sleep:
                await _sleep(command.seconds)
            elif (value := pending if command is None else _called(call, command)) is not None:
                is_pending = type(value) is CoroutineType or isawaitable(value)  # the first is quicker
                steps.value = await _awaited_inside(call, value) if is_pending else value
        except BaseException as error:
            steps.error = error
        command = await _in_thread(steps.next) if may_wait and steps.error is None else steps.next()
    return handed_over(command)


def handed_over(command: ToClient) -> Any:
    if command.carried:
        mark_delivered(command.carried)
    if type(command.message) is Raise:
        raise command.message.error()
    return command.message


class _Source(_Steps):
    """What both drivers of generators keep track of: the source, and what to resume it with."""

    sent: Any = None  # by the caller
    returned: Any = None
    _source: Any = None  # until it has ended
    _thrown: Exception | None = None

    def __init__(
        self, call: Invocation, iterate: Callable[[Any], Any], methods: tuple[str, str, str]
    ) -> None:
        call.streams = True
        super().__init__(call)
        self.opened: list[Any] = []
        self._iterate = iterate
        self._next, self._send, self._throw = methods

    def open(self, command: ToServer) -> Any:
        """Gives the source of a duplicate, which is to be drained."""
        self.opened.append(_called(self.call, command))
        source = self._iterate(self.opened[-1])
        if command.is_duplicate:
            return source
        self._source = source
        return None

    def pull(self) -> Any:
        """Resume the source as the caller resumed us."""
        source, sent, thrown = self._source, self.sent, self._thrown
        self.sent = self._thrown = None
        if thrown is not None:
            return getattr(source, self._throw)(thrown)
        return getattr(source, self._next)() if sent is None else getattr(source, self._send)(sent)

    def caught(self, command: Command, error: Exception) -> None:
        """What the caller throws in goes to the source, if that can still take it."""
        is_thrown = type(command) is ToClient and type(command.message) is not Raise
        if command is READ:
            self._source = None
        if command is READ and isinstance(error, StopIteration | StopAsyncIteration):
            self.value, self.returned = END, getattr(error, "value", None)
        elif is_thrown and hasattr(self._source, self._throw):
            self._thrown = error
        else:
            self.error = error


def chunks(call: Invocation) -> Generator[Any, Any, Any]:
    steps = _Source(call, iter, ("__next__", "send", "throw"))
    try:
        while (command := steps.next()) is not None:
            try:
                if type(command) is ToClient:
                    steps.sent = yield handed_over(command)
                elif type(command) is Sleep:
                    time.sleep(command.seconds)
                elif command is READ:
                    steps.value = _inside(call, steps.pull)
                elif (duplicate := steps.open(command)) is not None:
                    while _inside(call, next, duplicate, END) is not END:
                        pass
            except Exception as error:
                steps.caught(command, error)
    finally:
        steps.flow.close()
        for source in steps.opened:
            getattr(source, "close", lambda: None)()
    return steps.returned


async def async_chunks(call: Invocation) -> AsyncGenerator[Any, Any]:
    steps = _Source(call, aiter, ("__anext__", "asend", "athrow"))
    try:
        while (command := steps.next()) is not None:
            try:
                if type(command) is ToClient:
                    steps.sent = yield handed_over(command)
                elif type(command) is Sleep:
                    await _sleep(command.seconds)
                elif command is READ:
                    steps.value = await _awaited_inside(call, steps.pull())
                elif (duplicate := steps.open(command)) is not None:
                    while await _awaited_inside(call, anext(duplicate, END)) is not END:
                        pass
            except Exception as error:
                steps.caught(command, error)
    finally:
        steps.flow.close()
        for source in steps.opened:
            if isawaitable(closed := getattr(source, "aclose", getattr(source, "close", lambda: None))()):
                await closed


def _called(call: Invocation, command: ToServer) -> Any:
    if command.carried:
        mark_delivered(command.carried)
    token = origin.set(call.inner_origin)  # as `_inside`, whose own call would cost as much again
    try:
        return command.message()
    finally:
        origin.reset(token)


def _inside(call: Invocation, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls made meanwhile have this one as their caller."""
    token = origin.set(call.inner_origin)
    try:
        return function(*arguments)
    finally:
        origin.reset(token)


async def _awaited_inside(call: Invocation, awaitable: Any) -> Any:
    outside = origin.get()
    origin.set(call.inner_origin)
    try:
        return await awaitable
    finally:
        origin.set(outside)  # not `reset`: a coroutine may be closed from another context


async def _sleep(seconds: float) -> None:
    import anyio

    await anyio.sleep(seconds)


async def _in_thread(function: Callable[[], Any]) -> Any:
    import anyio.to_thread

    return await anyio.to_thread.run_sync(function)
