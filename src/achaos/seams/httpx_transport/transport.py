"""The transport that users hand to their SDK."""

import atexit
import os
import threading
from collections.abc import Iterable
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from achaos.core.limits import message_limit
from achaos.engine.run import Run, RunOptions
from achaos.engine.store.state_dir import new_run_folder
from achaos.protocols.http import HttpRequest
from achaos.seams.httpx_transport.compat import as_stream, decoded, library_of
from achaos.seams.httpx_transport.driver import AsyncDriver, SyncDriver
from achaos.seams.httpx_transport.routes import Routes
from achaos.seams.registry import call_for
from achaos.seams.rest.api import UNDESCRIBED
from achaos.seams.rest.described import DescribedApis, OpenApiFiles
from achaos.sessions import context
from achaos.sessions.origin import labels
from achaos.sessions.session import FaultSource, plan_of

if TYPE_CHECKING:
    import httpx
    import httpx2

    # For type checkers only: at run time neither library asks, and importing both would be slow.
    class _Transport(  # type: ignore[misc]
        httpx.BaseTransport, httpx.AsyncBaseTransport, httpx2.BaseTransport, httpx2.AsyncBaseTransport
    ): ...
else:
    _Transport = object

# Set while a transport forwards a call, so that one further in (a client patched twice) does not count it again.
_handling: ContextVar[Run | None] = ContextVar("achaos.handling", default=None)


class RunSource:
    """Which run a call belongs to: the active session, or a stored run of these faults, begun at the first call."""

    def __init__(
        self, faults: FaultSource, seed: int | None = None, folder: str | os.PathLike[str] | None = None
    ) -> None:
        self._plan = None if faults is None else plan_of(faults)
        self._seed, self._folder = seed, folder
        self._lock = threading.Lock()
        self._run: Run | None = None

    def current(self) -> Run | None:
        if self._plan is None:
            return context.current()
        if context.is_suspended():
            return None
        if self._run is None:
            with self._lock:
                self._run = self._run or Run(self._plan, self._options())
                atexit.register(self.close)
        return self._run

    def close(self) -> None:
        with self._lock:
            run, self._run = self._run, None
        if run is not None:
            atexit.unregister(self.close)
            run.close()

    def _options(self) -> RunOptions:
        chosen = self._folder or os.environ.get("ACHAOS_RUN")
        return RunOptions(Path(chosen) if chosen else new_run_folder(), bool(chosen), self._seed)


class ChaosTransport(_Transport):
    """Injects faults into calls to models, A2A agents and other APIs, for httpx and httpx2, sync and async.

    `faults` is a fault file, or a list of faults or their names; the run is stored for `achaos report`, in
    `folder` if given. With None, calls belong to whichever session is active, and outside one they pass through.
    `wrapped` is the transport that reaches the network. By default, it is the one a plain client would use.
    `openapi` names REST calls by their `operationId`: it is a file, or a mapping from hosts to files.
    """

    def __init__(
        self,
        faults: FaultSource | RunSource = None,
        wrapped: Any = None,
        seed: int | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        openapi: OpenApiFiles = None,
    ) -> None:
        self._apis = None if openapi is None else DescribedApis(openapi)
        self._source = faults if isinstance(faults, RunSource) else RunSource(faults, seed, folder)
        self._wrapped = wrapped
        self._limit = message_limit()
        self._own_routes: dict[str, dict[type, Routes]] = {"Client": {}, "AsyncClient": {}}

    def handle_request(self, request: Any) -> Any:
        inner = self._wrapped or self._routes("Client", request)
        run = self._source.current()
        if run is None or self._is_seen_elsewhere(run, inner, request):
            return inner.handle_request(request)
        if _is_unread_json(request):
            request.read()
        mark = _handling.set(run)
        try:
            return self._driver(SyncDriver, run, inner, request).respond()
        finally:
            _handling.reset(mark)

    async def handle_async_request(self, request: Any) -> Any:
        inner = self._wrapped or self._routes("AsyncClient", request)
        run = self._source.current()
        if run is None or self._is_seen_elsewhere(run, inner, request):
            return await inner.handle_async_request(request)
        if _is_unread_json(request):
            await request.aread()
        mark = _handling.set(run)
        try:
            return await self._driver(AsyncDriver, run, inner, request).respond(off_loop=run.options.shared)
        finally:
            _handling.reset(mark)

    def close(self) -> None:
        """Closes the connections and ends the run. A later call starts another."""
        self._source.close()
        for inner in self._release("Client"):
            inner.close()

    async def aclose(self) -> None:
        self._source.close()
        for inner in self._release("AsyncClient"):
            await inner.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __deepcopy__(self, memo: object) -> Self:
        return self  # google-genai copies its options, and a run cannot be copied

    def _driver(self, kind: Any, run: Run, inner: Any, request: Any) -> Any:
        url, body = request.url, getattr(request, "_content", b"")
        path, _, query = url.raw_path.decode().partition("?")
        if body and not body.startswith(b"{") and (coding := request.headers.get("content-encoding")):
            body = decoded(library_of(request.__class__), coding.encode(), body, self._limit) or body
        authority = url.netloc.decode()
        origin = f"{url.scheme}://{authority}"
        given = HttpRequest(request.method, origin, path, query, request.headers.raw, body)
        if not hasattr(request, "_content"):
            given.upload = partial(_read_upload, request, self._limit)
        api = self._apis.at(url.host, authority) if self._apis else UNDESCRIBED
        flow = call_for(run, given, labels(), api).start(self._limit)
        return as_stream(kind, request.__class__, kind.stream_kind)(flow, given, inner, request)

    def _is_seen_elsewhere(self, run: Run, inner: Any, request: Any) -> bool:
        is_captured = isinstance(inner, Routes) and inner.lead_to_capture(request.url)
        return _handling.get() is run or (is_captured and context.is_inherited(run))

    def _routes(self, client: str, request: object) -> Routes:
        known = self._own_routes[client]
        kind = type(request)
        return known.get(kind) or known.setdefault(kind, Routes(getattr(library_of(kind), client)()))

    def _release(self, client: str) -> list[Any]:
        known, self._own_routes[client] = self._own_routes[client], {}
        return [self._wrapped] if self._wrapped else list(known.values())


def _read_upload(request: Any, limit: int) -> bytes | None:
    """One of unknown length may be written as the reply comes, so it is not waited for."""
    length = request.headers.get("content-length", "" if "transfer-encoding" in request.headers else "0")
    can_read = length.isdecimal() and int(length) <= limit and isinstance(request.stream, Iterable)
    return request.read() if can_read else None


def _is_unread_json(request: Any) -> bool:
    """Any other body that is not in memory, such as an upload, is left to stream."""
    return not hasattr(request, "_content") and "json" in request.headers.get("content-type", "")
