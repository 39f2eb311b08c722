"""Running a Python target, in this process."""

import contextvars
import inspect
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from achaos.core.errors import UserError
from achaos.core.events import OUTPUT, TARGET_ENDED
from achaos.core.importing import imported_function
from achaos.core.paths import MISSING
from achaos.engine.run import Run
from achaos.engine.sessions import observed
from achaos.lab.targets import Target


class _OutOfTime(Exception):
    pass


class UnhandledCancellation(Exception):
    """A target let a CancelledError out. That is its own crash: Ctrl-C comes as KeyboardInterrupt."""


def bound(target: Target, beside: Path | None) -> Callable[[], Any]:
    """The entry point with its arguments, and with the task if it asks for one."""
    assert target.entrypoint
    function, arguments = imported_function(target.entrypoint, "target", beside), dict(target.args)
    try:
        signature = inspect.signature(function)
    except ValueError:
        return partial(function, **arguments)
    if target.task is not None and "task" in signature.parameters:
        arguments.setdefault("task", target.task)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise UserError(f"The target {target.entrypoint} does not fit its `args`: {error}.") from None
    return partial(function, **arguments)


def run_function(run: Run, function: Callable[[], Any], task: Any, timeout: float | None) -> Any:
    """Gives what it returned, or MISSING. How it ended is in the trace."""
    with suppress(Exception, SystemExit), observed(run, task) as scope:
        try:
            output = _call(function, timeout)
        except _OutOfTime:
            scope.abandoned = True
            run.record(TARGET_ENDED, data={"how": "timeout", "seconds": timeout})
            return MISSING
        except BaseException as error:
            if _is_cancellation(error):
                raise UnhandledCancellation(str(error)) from error
            raise
        if output is None:
            return MISSING
        run.record(OUTPUT, payload=output)
        return output
    return MISSING


def _is_cancellation(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_cancellation, error.exceptions)) and error.subgroup(KeyboardInterrupt) is None
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)


@contextmanager
def with_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def _call(function: Callable[[], Any], timeout: float | None) -> Any:
    if timeout is not None:
        return _in_thread(lambda: _call(function, None), timeout)
    output = function()
    if not inspect.isawaitable(output):
        return output
    return _in_thread(lambda: _awaited(output), None) if _inside_event_loop() else _awaited(output)


def _awaited(awaitable: Awaitable[Any]) -> Any:
    import asyncio

    async def wait() -> Any:
        return await awaitable

    return asyncio.run(wait())


def _inside_event_loop() -> bool:
    with suppress(KeyError, RuntimeError):
        return bool(sys.modules["asyncio"].get_running_loop())
    return False


def _in_thread(function: Callable[[], Any], timeout: float | None) -> Any:
    """Python cannot stop a thread, so one that is out of time is left behind."""
    from concurrent.futures import Future, wait

    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    if not wait([outcome], timeout).done:
        raise _OutOfTime
    return outcome.result()
