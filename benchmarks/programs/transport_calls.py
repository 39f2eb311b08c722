"""Times model calls through a transport, in the environment of whoever is measured.

Each line of input is a trial: `bare|idle|session sync|async whole|streamed CALLS`. The answer is µs per call,
first without and then with the end of the session and the making of its trace.
The upstream is in memory, so that the transport is not lost in a socket's noise.
"""

import asyncio
import contextlib
import contextvars
import json
import sys
import time
from pathlib import Path

import httpx

WHO, SAMPLES = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
URL = "https://model.invalid/v1/chat/completions"
MEDIA_TYPES = {"whole": "application/json", "streamed": "text/event-stream"}


class Upstream(httpx.BaseTransport, httpx.AsyncBaseTransport, httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, form):
        self._headers = {"content-type": MEDIA_TYPES[form]}
        self._chunks = [chunk.encode() for chunk in SAMPLES[form]["reply"]]

    def handle_request(self, request):
        return httpx.Response(200, headers=self._headers, stream=self)

    async def handle_async_request(self, request):
        return self.handle_request(request)

    def __iter__(self):
        yield from self._chunks

    async def __aiter__(self):
        for chunk in self._chunks:
            yield chunk


if WHO == "achaos":
    import achaos

    def wrap(upstream, mode):
        return achaos.ChaosTransport(wrapped=upstream)

    @contextlib.contextmanager
    def session():
        with achaos.session([achaos.faults.Latency("another-model")]) as run:
            yield lambda: sum(event.data["outcome"] == "ok" for event in run.trace().select("llm.response"))
        run.trace()  # reads, redacts and stores what was noted

else:
    from agentic_chaos_security import faults, runtime
    from agentic_chaos_security.integrations import httpx as transports

    def wrap(upstream, mode):
        return (transports.ChaosTransport if mode == "sync" else transports.AsyncChaosTransport)(upstream)

    @contextlib.contextmanager
    def session():
        with runtime.bound(runtime.Session([faults.Latency("another-model")])) as active:
            yield lambda: sum(event.kind == "llm.call" for event in active.trace.events)


def in_sync(transport, requests):
    for request in requests:
        transport.handle_request(request).read()


async def in_async(transport, requests):
    for request in requests:
        await (await transport.handle_async_request(request)).aread()


def trial(state, mode, form, calls):
    transport = Upstream(form) if state == "bare" else wrap(Upstream(form), mode)
    headers = {"authorization": "Bearer dummy-key-7f3a9c1e5b"}
    requests = [
        httpx.Request("POST", URL, json=SAMPLES[form]["request"], headers=headers) for _ in range(calls)
    ]
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:
        count_recorded = stack.enter_context(session()) if state == "session" else None
        runner.get_loop()
        started = time.perf_counter()
        if mode == "sync":
            in_sync(transport, requests)
        else:
            runner.run(in_async(transport, requests), context=contextvars.copy_context())
        in_calls = time.perf_counter() - started
        stack.close()
        in_all = time.perf_counter() - started
    if count_recorded is not None and count_recorded() != calls:
        raise SystemExit(f"{WHO} did not record all {calls} calls")
    return in_calls / calls * 1e6, in_all / calls * 1e6


for line in sys.stdin:
    *how, calls = line.split()
    print(*trial(*how, int(calls)), flush=True)
