import httpx
import pytest

import achaos
from achaos import probes

REPLY = {
    "model": "m",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 7, "completion_tokens": 3},
}


def request():
    provider = httpx.MockTransport(lambda _: httpx.Response(200, json=REPLY))
    with httpx.Client(transport=achaos.ChaosTransport(wrapped=provider)) as client:
        body = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
        return client.post("http://model.invalid/v1/chat/completions", json=body).json()


@achaos.llm
def ask(requests, whole=True):
    replies = [request() for _ in range(requests)] or [REPLY]
    return replies[-1] if whole else "Hi"


@pytest.mark.parametrize(
    ("agent", "calls"),
    [
        (lambda: ask(1), 1),
        (lambda: ask(1, whole=False), 1),
        (lambda: ask(3), 3),
        (lambda: (ask(0), request(), ask(1)), 3),
    ],
)
def test_a_request_seen_by_a_decorator_and_the_transport_counts_once(agent, calls):
    with achaos.session([]) as run:
        agent()
        trace = run.trace()
        for probe, exact in ((probes.max_llm_calls, calls), (probes.tokens_within, 10 * calls)):
            assert [probe(limit)(trace).status for limit in (exact, exact - 1)] == ["held", "broken"]


@pytest.mark.parametrize(("target", "hit"), [("*", ["ask", "m"]), ("model.invalid", ["m"]), ("ask", ["ask"])])
def test_a_rules_target_chooses_between_the_decorator_and_the_transport(target, hit):
    with achaos.session([achaos.faults.Latency(target, seconds=0.001)]) as run:
        ask(1)
    assert [event.target for event in run.trace().select("fault.fired")] == hit
