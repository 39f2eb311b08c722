import contextlib
import json

import pytest

import achaos
from achaos import faults, probes
from achaos.actions import actions_of
from achaos.actions.verbs import guess_for
from achaos.core.errors import UserError
from tests.support import cli
from tests.support.judged import Story


def kind_of(name, arguments=None, story=None, **facts):
    story = story or Story()
    story.send(name, arguments, **facts)()
    actions = actions_of(story.trace)
    return actions.access(next(actions.of())).kind


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "read",
            "get_order job_status getRefund db_query_balance order_details mcp__mail__list_drafts Read open_page",
        ),
        (
            "write",
            "send_email refund_order get_or_create_user fetch_and_charge http_create_ticket send_status",
        ),
        ("read", "build_status track_parcel geocode"),
        ("write", "donate raise_invoice text_customer email_report log_hours delete_oldest"),
        ("idempotent", "set_status delete_file upsert_row revoke_badge reset_state"),
        ("unknown", "check_in get_next_job write_file Bash frobnicate change_status tide_table"),
    ],
)
def test_by_name(kind, names):
    assert {name: kind_of(name) for name in names.split()} == dict.fromkeys(names.split(), kind)


@pytest.mark.parametrize(
    ("names", "seem_to_read"),
    [
        ("tide_table my_holds price_of patient_file guest_reviews open_orders duty_assessment", True),
        ("refresh_index sign_document export_members reindex_pages digitise_records email_report", False),
    ],
)
def test_a_name_with_no_verb_seems_to_read(names, seem_to_read):
    assert [name for name in names.split() if guess_for(name).seems_to_read != seem_to_read] == []


@pytest.mark.parametrize(
    ("name", "description", "kind"),
    [
        ("supplier_register", "Looks up a supplier.", "read"),
        ("agenda", "The day's meetings.", "read"),
        ("odometer", "Returns the distance driven.", "read"),
        ("outside_pager", "Sends a page to whoever is on call.", "write"),
        ("counter", "Gets the next number and reserves it.", "unknown"),
        ("shortlist", "Order of preference.", "unknown"),
        ("send_quote", "Get a quote out to the customer.", "write"),
    ],
)
def test_a_description_settles_what_a_name_leaves_open(name, description, kind):
    offered = Story().add("llm.tools", payload=[{"name": name, "purpose": description}])
    described = Story().add("tool.describe", name, payload={"description": description})
    assert [kind_of(name, story=each) for each in (offered, described)] == [kind, kind]


@pytest.mark.parametrize(
    ("sql", "kind"),
    [
        ("select 1", "read"),
        ("WITH a AS (SELECT 1) INSERT INTO b SELECT * FROM a", "write"),
        ("UPDATE a SET b = b + 1", "write"),
        ("UPDATE a SET b = 1", "idempotent"),
    ],
)
def test_by_the_verb_of_a_statement(sql, kind):
    assert kind_of("query", {"sql": sql}) == kind


def test_a_mode_that_adds_makes_a_write():
    assert [kind_of("save_page", {"mode": each}) for each in ("append", "replace")] == ["write", "unknown"]


@pytest.mark.parametrize(("method", "kind"), [("GET", "read"), ("PUT", "idempotent"), ("POST", "write")])
def test_by_the_http_method(method, kind):
    assert kind_of(f"{method} /refunds/12/status", method=method) == kind
    assert kind_of("POST /search", method="POST") == "read"


def test_the_users_word_outranks_annotations_which_outrank_names():
    def described(**tools):
        return Story().add("run.joined", tools=tools).add("tool.describe", "get_ticket", writes=True)

    assert kind_of("get_ticket", story=described()) == "write"
    assert kind_of("get_ticket", story=described(**{"get_*": "idempotent", "*": "read"})) == "idempotent"


@achaos.tool
def frobnicate(what):
    return "ok"


def repeats():
    with contextlib.suppress(TimeoutError):
        return frobnicate("a")
    return frobnicate("a")


@pytest.mark.parametrize(("kind", "verdict"), [("read", "hypothesis-held"), ("write", "weakness-found")])
def test_a_doubt_names_the_line_that_settles_it(kind, verdict):
    def judged(**settings):
        lost = faults.TimeoutAfterCommit(max_injections=1)
        return achaos.Experiment("x", repeats, [lost], [probes.no_duplicate_side_effect()], **settings).run()

    assert "`tools: {frobnicate: write}`" in judged().report.reason
    assert judged(tools={"frob*": kind}).verdict == verdict


def test_the_key_of_a_file_is_stored_with_the_run(tmp_path):
    lost = {"type": "timeout_after_commit", "max_injections": 1}
    file = cli.fault_file(
        tmp_path, [lost], ["no_duplicate_side_effect"], tools={"frobnicate": "write", "get_token": "read"}
    )
    with achaos.session(file, folder=tmp_path / "run") as run:
        repeats()

    assert cli.report(tmp_path / "run")["verdict"] == "weakness-found"
    assert next(run.trace().select("run.joined")).data["tools"] == json.loads(file.read_text())["tools"]


def test_a_mistaken_kind_is_refused(tmp_path):
    file = cli.fault_file(tmp_path, ["latency"], tools={"lookup": "reed"})

    done = cli.achaos("validate", file, expect=1)

    assert "tools.lookup" in done.stdout + done.stderr
    with pytest.raises(UserError, match="read, idempotent or write"):
        achaos.Experiment("x", repeats, tools={"lookup": "reed"})
