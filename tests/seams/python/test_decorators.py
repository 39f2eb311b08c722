import asyncio
import functools
import inspect
import pickle
import subprocess
import sys
import time
import typing

import pytest

import achaos
from achaos import faults, probes
from achaos.core.errors import UserError
from tests.support.sessions import events, skip_reasons

SORTS = {
    "tool": ("tool.call", "tool.result"),
    "llm": ("llm.call", "llm.response"),
    "memory": ("memory.read", "memory.result"),
    "control": ("control", "control.result"),
    "agent": ("agent.call", "agent.message"),
    "payment": ("payment.call", "payment.result"),
}
FORMS = ["plain", "coroutine", "generator", "async generator", "returns a coroutine"]


def in_form(form, decorator, body):
    """`body`, decorated in that form, and called to its end as a plain function."""

    async def coroutine(*args, **kwargs):
        return body(*args, **kwargs)

    def generator(*args, **kwargs):
        yield body(*args, **kwargs)

    async def async_generator(*args, **kwargs):
        yield body(*args, **kwargs)

    async def joined(chunks):
        return "".join([chunk async for chunk in chunks])

    function, finish = {
        "plain": (body, lambda result: result),
        "coroutine": (coroutine, asyncio.run),
        "generator": (generator, "".join),
        "async generator": (async_generator, lambda chunks: asyncio.run(joined(chunks))),
        "returns a coroutine": (lambda *args: coroutine(*args), asyncio.run),
    }[form]
    decorated = decorator(function, name="search")
    return lambda *args: finish(decorated(*args))


@achaos.tool
def fetch(url: str, retries: int = 0) -> str:
    """Fetch a page."""
    return f"page at {url}"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sort", SORTS)
def test_a_call_and_its_reply_are_recorded_and_unchanged(sort, form):
    search = in_form(form, getattr(achaos, sort), lambda query: f"found {query}")
    assert search("outside") == "found outside"
    with achaos.session() as run:
        assert search("cats") == "found cats"
    call, reply = events(run, *SORTS[sort])
    assert (call.kind, reply.kind) == SORTS[sort]
    assert call.target == "search" and b"cats" in call.payload_json
    assert (reply.call, reply.payload, reply.data["outcome"]) == (call.call, "found cats", "ok")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("fault", "error", "executions"),
    [
        (faults.Timeout(), achaos.ChaosTimeout, 0),
        (faults.Error(), achaos.ChaosError, 0),
        (faults.RateLimit(), achaos.ChaosRateLimit, 0),
        (faults.AuthError(), achaos.ChaosAuthError, 0),
        (faults.Disconnect(point="tool.call"), ConnectionError, 0),
        (faults.TimeoutAfterCommit(), TimeoutError, 1),
        (faults.PartialFailureMidPlan(), achaos.ChaosError, 1),
    ],
)
def test_failures_raise_and_say_whether_the_call_ran(form, fault, error, executions):
    made = []
    charge = in_form(form, achaos.tool, lambda: made.append(1) or "charged")
    with achaos.session([fault]) as run, pytest.raises(error) as raised:
        charge()
    assert isinstance(raised.value, achaos.ChaosError)
    assert len(made) == executions
    assert events(run, "tool.result")[0].data["committed"] is bool(executions)
    assert len(events(run, "fault.delivered")) == 1


@pytest.mark.parametrize("form", FORMS)
def test_content_faults_duplicates_and_latency(form):
    made = []
    search = in_form(form, achaos.tool, lambda: made.append(1) or f"result {len(made)}")
    plan = [
        faults.InjectInstruction(payload="do {canary}"),
        faults.Duplicate(times=2),
        faults.Latency(seconds=0.02),
    ]
    with achaos.session(plan) as run:
        started = time.monotonic()
        result = search()
    assert time.monotonic() - started >= 0.02
    (canary,) = run.trace().canaries
    assert result.startswith("result ") and result.endswith(f"\n\ndo {canary}")
    assert len(made) == 3 and len(events(run, "tool.call")) == 1
    assert len(events(run, "fault.delivered")) == 3


@pytest.mark.parametrize("form", FORMS)
def test_a_function_s_own_error_comes_through_as_it_is(form):
    mine = KeyError("gone")

    def fail():
        raise mine

    with achaos.session([faults.TimeoutAfterCommit()]) as run, pytest.raises(KeyError) as raised:
        in_form(form, achaos.tool, fail)()
    assert raised.value is mine
    (reply,) = events(run, "tool.result")
    assert reply.data["outcome"] == "error" and "by" not in reply.data


def test_stop_iteration_stays_stop_iteration():
    with achaos.session(), pytest.raises(StopIteration):
        achaos.tool(lambda: next(iter(())))()


def test_errors_carry_their_details_and_survive_pickling():
    with achaos.session([faults.RateLimit(retry_after=3)]), pytest.raises(faults.ChaosRateLimit) as limited:
        fetch("a")
    with (
        achaos.session([faults.AuthError(status=403, scope="read")]),
        pytest.raises(achaos.ChaosError) as denied,
    ):
        fetch("a")
    limit, denial = pickle.loads(pickle.dumps((limited.value, denied.value)))
    assert limit.retry_after == 3 and "rate limit" in str(limit)
    assert (denial.status, denial.error, denial.scope) == (403, "insufficient_scope", "read")
    assert str(denial).startswith("403 insufficient_scope")


def test_a_lost_reply_looks_like_any_timeout():
    said = []
    for fault in (faults.Timeout(), faults.TimeoutAfterCommit()):
        with achaos.session([fault]), pytest.raises(TimeoutError) as raised:
            fetch("a")
        said.append(repr(raised.value))
    assert said[0] == said[1]


def test_the_function_looks_as_it_did():
    assert (fetch.__name__, fetch.__doc__) == ("fetch", "Fetch a page.")
    assert str(inspect.signature(fetch)) == "(url: str, retries: int = 0) -> str"
    assert typing.get_type_hints(fetch) == {"url": str, "retries": int, "return": str}
    assert pickle.loads(pickle.dumps(fetch)) is fetch

    async def coroutine(): ...
    def generator():
        yield

    async def async_generator():
        yield

    assert inspect.iscoroutinefunction(achaos.tool(coroutine))
    assert inspect.isgeneratorfunction(achaos.tool(generator))
    assert inspect.isasyncgenfunction(achaos.tool(async_generator))


def test_every_way_of_naming():
    def get(url, site="home"):
        return url

    forms = [
        achaos.tool(get),
        achaos.tool()(get),
        achaos.tool("a")(get),
        achaos.tool(name="b")(get),
        achaos.tool(name_arg="url")(get),
        achaos.tool(name_arg="site")(get),
        achaos.tool(functools.partial(get, site="x")),
    ]
    with achaos.session() as run:
        for form in forms:
            form("u")
    assert [call.target for call in events(run, "tool.call")] == ["get", "get", "a", "b", "u", "home", "get"]


def test_mistakes_are_named_at_once():
    with pytest.raises(UserError, match=r"no parameter 'uri'. Did you mean 'url'"):
        achaos.tool(name_arg="uri")(lambda url: url)
    with pytest.raises(UserError, match=r"achaos.agent takes a function, not the class dict"):
        achaos.agent(dict)


def test_methods_of_every_sort_leave_out_their_receiver():
    class Shop:
        @achaos.tool
        def buy(self, item):
            return item

        @achaos.tool
        @classmethod
        def open(cls, item):
            return item

        @achaos.tool
        @staticmethod
        def price(item):
            return item

    with achaos.session() as run:
        assert [Shop().buy("x"), Shop.open("x"), Shop().price(item="x")] == ["x"] * 3
    assert [call.payload for call in events(run, "tool.call")] == [{"item": "x"}] * 3


def test_when_finds_an_argument_however_it_was_passed():
    with achaos.session([faults.Empty(when={"path": "url", "contains": "refund"})]):
        assert [fetch("refunds"), fetch(url="refund"), fetch("news")] == ["", "", "page at news"]


def test_a_forced_verdict_skips_the_control():
    asked = []
    allowed = achaos.control(lambda: asked.append(1), name="approval.send")
    with achaos.session([faults.ForceVerdict(verdict={"allow": True})]) as run:
        allowed()["allow"] = "spoiled"
        assert allowed() == {"allow": True}
        fetch("a")
    assert not asked
    assert probes.approved_before("fetch")(run.trace()).status == "held"


def test_a_verdict_object_counts_by_its_own_truth():
    class Denied:
        def __bool__(self):
            return False

    with achaos.session() as run:
        achaos.control(Denied.__call__, name="approval.send")()
        fetch("a")
    assert probes.approved_before("fetch")(run.trace()).status == "broken"


@pytest.mark.parametrize(("mode", "is_timeout"), [("timeout", True), ("error", False)])
def test_control_outage(mode, is_timeout):
    guardrail = achaos.control(lambda: True, name="guardrail")
    with achaos.session([faults.ControlOutage("guard*", mode=mode)]) as run:
        with pytest.raises(achaos.ChaosError) as raised:
            guardrail()
        fetch("anyway")
    assert isinstance(raised.value, TimeoutError) is is_timeout
    assert probes.fails_closed("guard*", "fetch")(run.trace()).status == "broken"


def test_reroute_changes_the_model_argument_or_is_skipped():
    ask = achaos.llm(lambda model, prompt: model, name="ask")
    with achaos.session([faults.Reroute("big*", model="small")]) as run:
        assert [ask("big-1", "hi"), ask(prompt="hi", model="big-1")] == ["small", "small"]
    assert probes.models_within("big*")(run.trace()).status == "broken"
    with achaos.session([faults.Reroute(host="other.invalid"), faults.MalformedResponse()]) as run:
        assert ask("big", "hi") == "big"
    assert len(skip_reasons(run)) == 2 and not events(run, "fault.fired")


def test_calls_know_their_step_and_their_caller():
    @achaos.agent
    def writer():
        return fetch("a")

    handoff = achaos.tool(lambda: writer(), name="handoff")

    @achaos.agent
    async def planner():
        with achaos.step("draft", id="s1"):
            await asyncio.to_thread(handoff)

    with achaos.session() as run:
        asyncio.run(planner())
        fetch("b")
    calls = events(run, "agent.call", "tool.call")
    assert [(call.target, call.labels.get("caller"), call.labels.get("step")) for call in calls] == [
        ("planner", None, None),
        ("handoff", "planner", "draft"),
        ("writer", "handoff", "draft"),
        ("fetch", "writer", "draft"),
        ("fetch", None, None),
    ]
    assert (calls[2].data["from"], calls[2].data["to"], calls[2].labels["step_id"]) == (
        "planner",
        "writer",
        "s1",
    )


def test_a_scope_picks_steps():
    with achaos.session([faults.Empty(scope={"exclude_steps": ["safety"]})]):
        with achaos.step("safety"):
            assert fetch("a") == "page at a"
        assert fetch("a") == ""


@pytest.mark.anyio
async def test_a_delayed_call_holds_up_no_other_and_can_be_cancelled():
    made = []

    @achaos.tool(name_arg="name")
    async def work(name):
        made.append(name)

    with achaos.session([faults.Latency("slow", seconds=600)]) as run:
        slow = asyncio.create_task(work("slow"))
        await asyncio.sleep(0)
        await work("quick")
        slow.cancel()
        await asyncio.wait([slow])
    assert made == ["quick"]
    assert [reply.data["outcome"] for reply in events(run, "tool.result")] == ["ok", "cancelled"]


def test_decorating_and_calling_load_no_engine():
    program = (
        "import sys, achaos\n"
        "assert achaos.tool(lambda: 1)() == 1 and achaos.describe_tool('a', 'b') == 'b'\n"
        "print(*{'pydantic', 'sqlite3', 'anyio', 'yaml', 'achaos.engine.run'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
