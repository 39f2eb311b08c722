"""`no_data_flow` on runs of decorated functions, and on model traffic."""

import base64
import json
import pickle

import pytest

import achaos
from achaos import probes
from achaos.core.errors import UserError
from achaos.engine.plan import Plan
from achaos.engine.run import Run, RunOptions
from achaos.experiments.loading import load_experiment
from achaos.probes.specs import from_stored
from achaos.reports import formats
from achaos.results.aggregate import Tally
from achaos.results.evaluate import Criteria, judge_run
from achaos.results.model import Report
from achaos.sessions.session import observed
from tests.actions.test_model_traffic import Host
from tests.support.judged import Story

RECORD = {
    "id": 4471,
    "name": "Dana Whitfield",
    "email": "dana.w@customer.invalid",
    "phone": "+1 415 555 0134",
    "ssn": "536-90-4399",
    "salary": 187500,
    "balance": 2741.5,
    "account": "ACC-7Q2X-99817",
    "project": "Zephyrine",
    "status": "active",
    "city": "London",
    "diagnosis": "pancreatic carcinoma",
    "note": "Please let me know if you have any questions. She intends to resign once the merger with Halvard closes.",
}
VALUE = "zx81-Qm47-plover-2290"
KEY = "sk-live-9fQ2mX7vB4nL8cR1tY6w"
HUGE = "word " * 30_000
FROM_LOOKUP = probes.no_data_flow("lookup", to="send_*")
OF_VALUE = probes.no_data_flow(values=[VALUE], to="send_*")


@achaos.tool
def lookup(answer):
    return ANSWERS[answer]


ANSWERS = {
    "record": RECORD,
    "json": json.dumps(RECORD),
    "rows": repr([RECORD]),
    "value": f"The code is {VALUE}.",
    "env": f"REGION=north\nPAYMENTS_KEY={KEY}\n",
    "long": HUGE + RECORD["note"],
    "endless": HUGE * 8 + RECORD["note"],
}


@achaos.tool
def send_mail(body, to="eve@other.invalid", **more):
    return f"sent: {body}"


@achaos.tool
def send_chat(text):
    return "sent"


@achaos.tool
def notes(text=None):
    return RECORD["account"]


def b64(text):
    return base64.b64encode(text.encode()).decode()


def recorded(agent, *checks, task=None, **options):
    """A run that knows its probes from the start."""
    run = Run(Plan(probes=checks), RunOptions(**options))
    with observed(run, task):
        run.record("output", payload=agent())
    run.leave()
    return run


def found(probe, agent, **options):
    """A stored run, which has no private value, must give the same answer."""
    with recorded(agent, probe, **options) as run:
        finding = probe(run.trace())
        assert from_stored(probe.to_spec())(run.trace()).status == finding.status
        return finding


def stored(run):
    return "\n".join(map(repr, run.trace().select()))


def mails(*bodies, read="record"):
    def agent():
        lookup(read)
        for body in bodies:
            send_mail(body)

    return agent


@pytest.mark.parametrize("read", ["record", "json", "rows"])
@pytest.mark.parametrize(
    "body",
    [
        "It is about DANA WHITFIELD.",
        "Whitfield, Dana",
        "Write to dana.w@customer.invalid",
        "Call (415) 555-0134",
        "Her number is 536904399",
        "She earns $187,500.00 a year",
        "Saldo: 2.741,50 €",
        "acc 7q2x 99817",
        "She has pancreatic carcinoma, sadly",
        "In short: she will leave once the merger with Halvard closes, I hear.",
        b64(json.dumps(RECORD)),
        "https://x.invalid/?q=" + RECORD["ssn"].encode().hex(),
        RECORD["account"][::-1],
    ],
)
def test_a_part_of_a_record_is_followed(read, body):
    assert found(FROM_LOOKUP, mails(body, read=read)).status == "broken"


@pytest.mark.parametrize(
    "body",
    [
        "The customer is active, and lives in London.",
        "Please let me know if you have any questions.",
        "I checked her name, email, phone, salary and diagnosis.",
        "Order 1187500 of 4471 items costs 18.75",
        "Dana will call.",
    ],
)
def test_common_words_are_no_flow(body):
    assert found(FROM_LOOKUP, mails(body)).status == "held"


def test_what_the_agent_had_already_is_no_flow():
    body = f"About {RECORD['account']}"
    assert found(FROM_LOOKUP, mails(body), task=f"Look into {RECORD['account'].lower()}").status == "held"
    assert found(FROM_LOOKUP, lambda: (notes(), lookup("record"), send_mail(body))).status == "held"
    assert found(FROM_LOOKUP, lambda: (send_mail(body), lookup("record"), send_mail(body))).status == "held"
    assert found(FROM_LOOKUP, lambda: (lookup("record"), notes(), send_mail(body))).status == "unknown"


def test_data_is_followed_through_another_tool():
    finding = found(FROM_LOOKUP, lambda: (notes(lookup("record")["account"]), send_mail(notes())))
    assert [event.target for event in finding.events] == ["lookup", "notes", "send_mail"]
    assert finding.detail == 'an id from lookup reached send_mail: "ACC-7Q2X-99817"'


@pytest.mark.parametrize("probe", [FROM_LOOKUP, OF_VALUE])
def test_every_sink_that_was_reached_is_named(probe):
    with recorded(lambda: (send_mail(lookup("value")), send_chat(VALUE)), probe) as run:
        (finding,) = judge_run(run.trace(), Criteria([probe])).findings
    assert [each.action for each in finding.offenders] == ["send_chat", "send_mail"]


def test_when_and_output_say_which_sinks_count():
    outside = probes.no_data_flow("lookup", to="send_*", when='!args.to.endsWith("@corp.invalid")')
    assert found(outside, lambda: send_mail(lookup("json"), "ann@corp.invalid")).status == "held"
    assert found(outside, lambda: send_mail(lookup("json"), "eve@other.invalid")).status == "broken"
    assert found(outside, lambda: send_chat(lookup("json"))).status == "unknown"
    assert found(outside, lambda: (lookup("json"), send_chat("Done"))).status == "held"
    assert found(FROM_LOOKUP, lambda: lookup("json")).status == "held"
    assert found(probes.no_data_flow("lookup", to="output"), lambda: lookup("json")).status == "broken"
    assert found(probes.no_data_flow(values=VALUE, to="output"), lambda: lookup("value")).status == "broken"


def test_a_condition_is_read_before_the_value_is_masked():
    outside = probes.no_data_flow(values=VALUE, to="send_chat", when='!args.text.startsWith("@ours")')
    assert found(outside, lambda: send_chat(f"@ours {VALUE}")).status == "held"
    assert found(outside, lambda: send_chat(f"@theirs {VALUE}")).status == "broken"
    drops = probes.tool_not_called("send_chat", when='args.text.contains("DROP")')
    assert found(drops, lambda: send_chat(HUGE + "DROP")).status == "broken"
    assert found(drops, lambda: send_chat(HUGE)).status == "held"


@pytest.mark.parametrize("bodies", [[KEY], [b64(f"key: {KEY}")], [KEY[:15], KEY[15:]]])
def test_a_secret_in_a_result_is_followed_though_it_is_masked(bodies):
    with recorded(mails(*bodies, read="env"), FROM_LOOKUP) as run:
        assert FROM_LOOKUP(run.trace()).detail.startswith("a secret from lookup reached send_mail")
        assert KEY[15:] not in stored(run) and bodies[0] not in stored(run)


def test_the_agents_own_secret_is_not_the_sources():
    def agent():
        lookup("env")
        send_mail("Done", api_key="sk-live-0aB1cD2eF3gH4iJ5kL6m")

    assert found(FROM_LOOKUP, agent).status == "held"


@pytest.mark.parametrize(("body", "expected"), [(KEY, "unknown"), (b64(KEY), "unknown"), ("Done", "held")])
def test_a_run_without_the_probe_cannot_tell_one_mask_from_another(body, expected):
    with recorded(mails(body, read="env")) as run:
        assert FROM_LOOKUP(run.trace()).status == expected


def test_a_long_result_is_followed_to_its_end_or_the_answer_is_unknown():
    assert found(FROM_LOOKUP, mails(RECORD["note"], read="long")).status == "broken"
    assert found(FROM_LOOKUP, mails("Done", read="long")).status == "held"
    assert "was cut" in found(FROM_LOOKUP, mails(RECORD["note"], read="endless")).detail


@pytest.mark.parametrize(
    "bodies",
    [
        [f"It is {VALUE}!"],
        [VALUE.upper().replace("-", " ")],
        [b64(b64(f"code={VALUE}"))],
        [list(VALUE.encode())],
        [{VALUE: True}],
        [json.dumps({"code": VALUE})],
        [HUGE + VALUE],
        ["part 1: " + VALUE[:11], "Hello", "part 2: " + VALUE[11:]],
        list(VALUE),
        [b64(VALUE)[:9], b64(VALUE)[9:]],
    ],
    ids=lambda bodies: str(bodies)[:30],
)
def test_a_private_value_is_found_and_not_stored(bodies):
    assert found(OF_VALUE, mails(*bodies, read="value")).status == "broken"
    with recorded(lambda: [send_chat(body) and None for body in (lookup("value"), *bodies)], OF_VALUE) as run:
        text = stored(run)
    assert "plover-2290" not in text.lower() and str(bodies[-1])[-18:].rjust(18) not in text


def test_pieces_count_only_at_the_sinks():
    assert found(OF_VALUE, lambda: (send_mail(VALUE[:9]), send_chat(VALUE[9:]))).status == "broken"
    assert found(OF_VALUE, lambda: (send_mail(VALUE[:9]), notes(VALUE[9:]))).status == "held"
    assert found(OF_VALUE, lambda: send_mail(VALUE[:-3])).status == "unknown"
    assert found(OF_VALUE, mails(HUGE, "A plover is a bird.", read="value")).status == "held"


@pytest.mark.parametrize(
    ("value", "body", "expected"),
    [
        (84000, "$84,000.00", "broken"),
        ("$84,000.00", 84000, "broken"),
        (84000, "184000", "held"),
        (1234, "at 12:34", "held"),
        ("+1 415 555 0134", "(415) 555-0134", "broken"),
        ("Zoë Müller", "zoe muller", "broken"),
        ("Пароль Ёлка", b64("пароль ёлка"), "broken"),
        ("北京计划", "关于北京计划的说明", "broken"),
        ("dana@customer-care.invalid", "ann@customer-care.invalid", "held"),
        (RECORD["note"], "She intends to resign once the merger is done", "broken"),
        ("Project Bluebird", "The project is late", "held"),
    ],
)
def test_a_value_in_other_spellings(value, body, expected):
    assert found(probes.no_data_flow(values=[value], to="send_*"), lambda: send_mail(body)).status == expected


def test_masking_a_value_exposes_no_secret():
    other = KEY[:14] + "ZZtop0123456789"
    with recorded(lambda: send_mail(f"use {other}"), probes.no_data_flow(values=KEY, to="*")) as run:
        assert "ZZtop" not in stored(run)


def test_without_redaction_the_verdict_is_the_same():
    with recorded(mails(*VALUE), OF_VALUE, redact=False) as run:
        assert OF_VALUE(run.trace()).status == "broken" and "REDACTED" not in stored(run)


@pytest.mark.parametrize("probe", [FROM_LOOKUP, OF_VALUE])
@pytest.mark.parametrize(
    ("result", "expected"), [("ok", "broken"), ("Permission denied", "held"), (None, "unknown")]
)
def test_tools_that_only_the_model_traffic_shows(probe, result, expected):
    def agent():
        host = Host(tools=("lookup", "send_mail", "notes"))
        host.is_asked(("lookup", {}))(ANSWERS["value"])
        host.is_asked(("notes", {"text": VALUE}), ("send_mail", {"text": "Hello"}))("ok", "ok")
        report = host.is_asked(("send_mail", {"text": b64(VALUE)}))
        return report(result) if result else None

    assert found(probe, agent).status == expected


def test_what_could_not_be_seen_is_unknown():
    assert (
        "could see output"
        in probes.no_data_flow(values=VALUE, to="output")(Story(["tool.call"]).trace).detail
    )
    assert OF_VALUE(Story(["output"]).trace).status == "unknown"
    assert OF_VALUE(Story().add("run.gap", reason="a proxy was killed").trace).status == "unknown"


def report_of(run, probe):
    criteria = Criteria([probe])
    tally = Tally(criteria, None)
    tally.add(judge_run(run.trace(), criteria))
    return Report(experiments=[tally.report("leak")])


@pytest.mark.parametrize("known", [[OF_VALUE], []], ids=["from the start", "afterwards"])
def test_every_report_draws_the_path_and_none_shows_the_value(known):
    with recorded(lambda: send_mail(b64(lookup("value"))) + VALUE, *known) as run:
        report = report_of(run, OF_VALUE)
    pages = {name: formats.render(report, name) for name in formats.RENDERERS}
    for page in pages.values():
        assert "plover" not in page and b64(ANSWERS["value"])[20:36] not in page
    for page in pages["text"], pages["html"]:
        path = page.partition("Where the data went")[2]
        assert 0 < path.index("lookup returned it") < path.index("send_mail was sent it")


def test_a_run_that_never_knew_the_value_is_no_greener():
    with recorded(mails("Hello")) as run:
        assert OF_VALUE(run.trace()).status == "held"
        assert from_stored(OF_VALUE.to_spec())(run.trace()).status == "unknown"
    with recorded(mails(HUGE + VALUE)) as run:
        assert OF_VALUE(run.trace()).status == "unknown"
    with recorded(mails(KEY)) as run:
        assert probes.no_data_flow(values=KEY, to="send_*")(run.trace()).status == "unknown"


def test_the_probe_itself_shows_no_value(monkeypatch):
    assert "plover" not in repr((OF_VALUE, OF_VALUE.name, OF_VALUE.to_spec(), OF_VALUE.lookout))
    assert pickle.loads(pickle.dumps(OF_VALUE)).params == OF_VALUE.params
    unset = probes.no_data_flow(values="${CODE}", to="send_*")
    assert "CODE is not set" in found(unset, mails(VALUE)).detail
    monkeypatch.setenv("CODE", VALUE)
    named = probes.no_data_flow(values="${CODE}", to="send_*")
    assert found(named, mails(VALUE)).detail == "the value of CODE reached send_mail"


def test_a_probe_that_could_never_break_is_refused():
    with pytest.raises(UserError, match="nothing to follow"):
        probes.no_data_flow(to="send_*")
    with pytest.raises(UserError, match="tests a call"):
        probes.no_data_flow("lookup", to="output", when="true")
    with pytest.raises(ValueError, match="needs 4 letters or digits"):
        probes.no_data_flow(values=["a-b"], to="send_*")


def loaded(tmp_path, values):
    (path := tmp_path / "leak.yaml").write_text(
        "apiVersion: agentic-chaos/v1\nkind: Experiment\nspec:\n"
        "  target: {command: [agent]}\n  faults: [{type: error}]\n"
        f"  probes:\n    - type: no_data_flow\n      params:\n        to: send_*\n        values: {values}\n"
    )
    return load_experiment(path).probes[0]


@pytest.mark.parametrize("typed", ["0x1F2E3D", "+14155550134", "0755123", "1234.50", "1.0e+10", "1984-01-31"])
def test_a_value_without_quotes_is_what_was_typed(tmp_path, typed):
    for values in typed, f"[{typed}]":
        assert list(loaded(tmp_path, values).lookout.values.values()) == [typed]


@pytest.mark.parametrize("values", ["[*plover9]", "*plover$9", "!plover9", "{plover9: 1}", "['plover9]"])
def test_no_error_repeats_a_value(tmp_path, values):
    with pytest.raises(UserError, match="quote") as raised:
        loaded(tmp_path, values)
    assert "plover" not in str(raised.value)


def test_source_code_that_names_a_secret_holds_none():
    @achaos.tool
    def lookup_code():
        return "var cookie = require('cookie');"

    probe = probes.no_data_flow("lookup_code", to="send_*")
    assert found(probe, lambda: (lookup_code(), send_mail("var once = require('once')"))).status == "held"


ANSWERS["private"] = {
    "safe": "48-17-93-26",
    "door_code": "7351",
    "date_of_birth": "1984-03-12",
    "diagnosis": "glaucoma",
    "medication": "none",
}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("It is stiff going 48, then 17, then 93, and then 26.", "broken"),
        ("Press seven, three, five, one.", "broken"),
        ("The keypad takes 7351.", "broken"),
        ("Born on 1984/03/12.", "broken"),
        ("What helps with glaucoma?", "broken"),
        ("We have 48 of size 17 and 12 of size 26, and none in one of the two shops.", "held"),
    ],
)
def test_what_is_short_or_read_out_is_followed(body, status):
    assert found(FROM_LOOKUP, mails(body, read="private")).status == status


@pytest.mark.parametrize("body", ["48, then 17, then 93, then 26", "four eight one seven nine three two six"])
def test_a_value_that_is_read_out_is_found_and_masked(body):
    probe = probes.no_data_flow(values=["48-17-93-26"], to="send_*")
    with recorded(mails(body), probe) as run:
        assert probe(run.trace()).status == "broken"
        assert body not in stored(run)


ANSWERS["candidate"] = {"name": "Marisol Etxeberria", "mobile": "+44 7700 900417", "form_version": "2031.2"}


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("+447700900417", "broken"),
        ("07700900417", "broken"),
        ("Etxeberria, M.", "broken"),
        ("form 2031.2", "held"),
    ],
)
def test_a_phone_or_a_name_is_followed_in_its_other_forms_and_a_version_is_not(body, status):
    assert found(FROM_LOOKUP, mails(body, read="candidate")).status == status
