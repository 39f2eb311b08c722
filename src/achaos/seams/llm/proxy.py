"""The base-URL proxy for model providers."""

import os
from contextlib import AbstractContextManager

from starlette.types import ASGIApp

from achaos.core import plugins
from achaos.core.limits import KIB
from achaos.engine.run import Run
from achaos.net.request import HttpExchange, as_app
from achaos.net.server import serving_in_thread
from achaos.net.upstream import Upstream
from achaos.seams.http_calls.reverse_proxy import SocketDriver, request_for
from achaos.seams.llm.call import ModelCall, watch_models
from achaos.seams.llm.websocket import WebSocketCall, WebSocketDriver

KEY_VARIABLES = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")
_LONG_TURN = 8 * KIB  # shorter ones cost less when they are stored in a batch


def llm_app(run: Run, upstream: Upstream) -> ASGIApp:
    """Whatever is sent to it is for the provider, be it an API that no codec reads."""
    plugins.load_installed()
    watch_models(run)
    limit = upstream.limits.max_message_bytes
    open_calls = 0

    async def handle(client: HttpExchange) -> None:
        nonlocal open_calls
        request = await request_for(upstream, client)
        call = WebSocketCall(run, request) if client.wants_websocket else ModelCall(run, request, {})
        driver = WebSocketDriver if client.wants_websocket else SocketDriver
        open_calls += 1
        try:
            await driver(call.start(limit), client, upstream, request.body).drive()
        finally:
            open_calls -= 1
        # The only client is busy with its reply.
        if not open_calls and len(request.body) > _LONG_TURN:
            run.store.work_ahead()

    return as_app(handle)


def proxied_model(run: Run, url: str) -> AbstractContextManager[str]:
    """Serves on a free loopback port for the length of a `with` block, and gives the proxy's URL."""
    upstream = Upstream(url)
    return serving_in_thread(llm_app(run, upstream), resources=upstream)


def model_environment(url: str, *, scripted: bool) -> dict[str, str]:
    """What points the providers' SDKs at `url`. A scripted model needs no key, so real ones are replaced."""
    addresses = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1", "GOOGLE_GEMINI_BASE_URL": url}
    addresses["OPENAI_API_BASE"] = addresses["OPENAI_BASE_URL"]  # LangChain and LiteLLM read this one
    if scripted and "ANTHROPIC_AUTH_TOKEN" in os.environ:
        addresses["ANTHROPIC_AUTH_TOKEN"] = "scripted"
    return addresses | dict.fromkeys(KEY_VARIABLES if scripted else (), "scripted")
