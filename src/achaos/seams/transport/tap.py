"""A response's own stream, listened to: how a quiet call's reply passes, still compressed if it came so."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from achaos.engine.run import Run
from achaos.seams.calls import quiet
from achaos.seams.calls.dialect import Dialect
from achaos.seams.calls.steps import Head
from achaos.seams.transport.libraries import decoded, head_of


class Tap:
    library: Any
    _size = 0

    def __init__(self, run: Run, dialect: Dialect, response: Any, limit: int) -> None:
        self._run, self._dialect, self._limit = run, dialect, limit
        self._status, self._headers, self._source = response.status_code, response.headers, response.stream
        self._kept: list[bytes] | None = []
        if response.is_closed:  # it is in memory already, and decoded
            self._keep(response.content)
            self._end("ok", None)
        else:
            response.stream = self

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._source:
                self._keep(chunk)
                yield chunk
        except BaseException as error:
            self._end("error" if isinstance(error, Exception) else "cancelled", self.library)
            raise
        self._end("ok", self.library)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._source:
                self._keep(chunk)
                yield chunk
        except BaseException as error:
            self._end("error" if isinstance(error, Exception) else "cancelled", self.library)
            raise
        self._end("ok", self.library)

    def close(self) -> None:
        self._end("cancelled", self.library)
        self._source.close()

    async def aclose(self) -> None:
        self._end("cancelled", self.library)
        await self._source.aclose()

    def _keep(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size <= self._limit and self._kept is not None:
            self._kept.append(chunk)

    def _end(self, outcome: str, decoder: Any) -> None:
        kept, self._kept = self._kept, None
        if kept is not None:
            body = b"".join(kept) if self._size <= self._limit else None
            reply = partial(_reply, decoder, self._status, self._headers, body, self._limit)
            quiet.end(self._run, self._dialect, reply, self._size, outcome, self._limit)


def _reply(
    library: Any, status: int, headers: Any, body: bytes | None, limit: int
) -> tuple[Head, bytes | None]:
    head, coding = head_of(status, headers)
    return head, decoded(library, coding, body, limit) if library and coding and body else body
