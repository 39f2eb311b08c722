"""Which protocol an HTTP request belongs to. One that none recognises is plain HTTP, never a guessed model call."""

from collections.abc import Callable, Mapping

from achaos.core import plugins
from achaos.engine.run import Run
from achaos.protocols.http import HttpRequest
from achaos.seams.a2a.routing import agent_call
from achaos.seams.http_calls.call import HttpCall
from achaos.seams.http_calls.mcp import mcp_request
from achaos.seams.http_calls.plain import PlainHttpCall
from achaos.seams.llm.call import known_model_call, other_provider_call
from achaos.seams.rest.api import UNDESCRIBED, RestApi

# Given the request and the labels of where it comes from. None: it is not this protocol's.
Recogniser = Callable[[Run, HttpRequest, Mapping[str, str]], HttpCall | None]

PROTOCOLS: list[Recogniser] = [known_model_call, agent_call, mcp_request, other_provider_call]


def register_protocol(recogniser: Recogniser) -> Recogniser:
    """It is asked ahead of those that are there already."""
    PROTOCOLS.insert(0, recogniser)
    return recogniser


def call_for(
    run: Run, request: HttpRequest, labels: Mapping[str, str], api: RestApi = UNDESCRIBED
) -> HttpCall:
    """An operation that `api` describes is plain HTTP, whatever it looks like."""
    plugins.load_installed()
    for recogniser in () if api is not UNDESCRIBED and api.operation(request) else PROTOCOLS:
        if (call := recogniser(run, request, labels)) is not None:
            return call
    return PlainHttpCall(run, request, labels, api)
