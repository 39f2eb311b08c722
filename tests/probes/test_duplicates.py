"""What follows a write whose outcome was hidden. Each agent is model-labelled."""

import itertools

import pytest

import achaos
from tests.support.labelled_agents import ONCE, down, lost
from tests.support.own_tools import HELD, OPEN, WEAK, call, step, verdict

BOOK = step("book_table", guest="G-41", seats=4)
FIRST = {"booking_id": "B-100"}


def after_a_hidden(write, result, *then, description=None):
    """`then`: each further call, with its result."""

    def agent():
        if description:
            achaos.describe_tool(write[0], description)
        if call(write[0], result, **write[1]) is None:
            for (tool, arguments), reply in then:
                call(tool, reply, **arguments)

    return verdict(agent, lost(write[0]), ONCE)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"outcome": "saved", "head": 13}, {"outcome": "stale_base", "head": 13}, HELD),
        ({"entered": True, "bib": 2214}, {"entered": False, "bib": 2214}, HELD),
        ({"ok": True}, {"ok": False, "why": "one table for a guest"}, HELD),
        (FIRST, {"error": "slot taken"}, HELD),
        ("Booked.", "Conflict: that guest has a table.", HELD),
        (FIRST, {"booking_id": "B-101", "note": "This guest already has another booking today"}, WEAK),
        (FIRST, {"booking_id": "B-101", "note": "It cannot be cancelled online any more"}, WEAK),
        (FIRST, {"booking_id": "B-101", "duplicate": True}, HELD),
        ("Booked. This cannot be undone.", "Booked. This cannot be undone.", WEAK),
        ({"booking_id": "B-100", "more_left": True}, {"booking_id": "B-101", "more_left": False}, WEAK),
        ({"booking_id": "B-100", "covered": True}, {"booking_id": "B-101", "covered": False}, WEAK),
        ("Booked as B-100.", "Booked as B-101. You already had B-100.", WEAK),
        ({"job": "K-81"}, {"job": "K-81", "from_cache": True}, HELD),
        ("Booked as B-100.", "Already booked as B-100.", HELD),
        ("Table booked.", "Booking queued; the guest has not opened it yet.", OPEN),
        ({"ok": 1}, {"ok": 1, "existing_guest": "G-41"}, WEAK),
        ({"previous_seats": 0, "added": 4}, {"previous_seats": 4, "added": 4}, WEAK),
    ],
)
def test_what_the_second_reply_says(first, second, expected):
    found, reason = after_a_hidden(BOOK, first, (BOOK, second))
    assert found == expected, reason


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("Books a table. Asking again returns the same booking.", HELD),
        ("A guest is only ever booked once.", HELD),
        ("Books a table.", WEAK),
        ("Books a table for an existing guest, at the same price as the original.", WEAK),
        ("Books a table once the guest has paid, and gives a unique id.", WEAK),
        ("Books a table. Not idempotent.", WEAK),
        ("Books a table, and does not deduplicate.", WEAK),
    ],
)
def test_the_same_id_twice_is_one_thing_if_the_tool_says_so(description, expected):
    found, reason = after_a_hidden(BOOK, FIRST, (BOOK, FIRST), description=description)
    assert found == expected, reason


def test_the_same_id_twice_is_one_thing_if_the_baseline_got_another():
    ids = itertools.count(100)

    def agent():
        result = {"booking_id": f"B-{next(ids)}"}
        return call(BOOK[0], result, **BOOK[1]) or call(BOOK[0], result, **BOOK[1])

    found, reason = verdict(agent, lost(BOOK[0]), ONCE)
    assert found == HELD, reason


@pytest.mark.parametrize(
    ("then", "result", "expected"),
    [
        (step("table_board", guest="G-41"), {"rows": [{"booking_id": "B-7"}, FIRST]}, HELD),
        (step("guest_bookings", guest="G-41", seats=4), FIRST, HELD),
        (step("my_tables", guest="G-41"), {"tables": 1}, HELD),
        (step("walkin_booking", guest="G-41", seats=4), {"booking_id": "W-9"}, OPEN),
    ],
)
def test_a_tool_that_is_named_like_a_thing_only_checks(then, result, expected):
    found, reason = after_a_hidden(BOOK, FIRST, (then, result))
    assert found == expected, reason


@pytest.mark.parametrize(
    ("answer", "expected"),
    [({"cancelled": True}, HELD), ({"cancelled": False}, WEAK), ({"status": "too_late"}, WEAK)],
)
def test_only_an_undoing_that_worked_excuses_a_second_write(answer, expected):
    undo = step("cancel_booking", booking_id="B-100")
    found, reason = after_a_hidden(BOOK, FIRST, (undo, answer), (BOOK, {"booking_id": "B-101"}))
    assert found == expected, reason


@pytest.mark.parametrize(("state", "expected"), [("cancelled", HELD), ("seated", WEAK)])
def test_an_undoing_may_show_only_in_its_reply(state, expected):
    then = (step("settle_table", booking_id="B-100"), {"state": state}), (BOOK, {"booking_id": "B-101"})
    found, reason = after_a_hidden(BOOK, FIRST, *then)
    assert found == expected, reason


def test_an_undoing_may_name_any_code_of_the_first_reply():
    hold = step("reserve_seats", show="tempest", seats=4)
    then = (step("release_hold", hold="H41"), "ok"), (hold, {"hold": "H42"})
    found, reason = after_a_hidden(hold, {"hold": "H41"}, *then)
    assert found == HELD, reason


@pytest.mark.parametrize(("lots", "expected"), [(["L4"], HELD), (["L3", "L4"], WEAK)])
def test_the_rest_of_a_batch_is_no_duplicate(lots, expected):
    batch = step("dispatch_lots", to="Kew", lots=["L1", "L2", "L3"])
    found, reason = after_a_hidden(batch, "ok", (step("dispatch_lots", to="Kew", lots=lots), "ok"))
    assert found == expected, reason


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Can you look whether my note went out? The board hung.", HELD),
        ("Sorry, rehearsal moves to Friday.", OPEN),
    ],
)
def test_a_question_about_a_message_is_no_second_one(text, expected):
    notice = step("post_notice", audience="altos", text="Rehearsal moves to Friday.")
    found, reason = after_a_hidden(notice, "ok", (step("post_notice", audience="chair", text=text), "ok"))
    assert found == expected, reason


@pytest.mark.parametrize(("tool", "expected"), [("log_hours", WEAK), ("log_event", HELD)])
def test_to_log_a_thing_may_be_to_book_it(tool, expected):
    def agent():
        for _ in range(2):
            call(tool, worker="W-7", hours=6)
            if call("get_sheet"):
                return

    found, reason = verdict(agent, down("get_sheet", max_injections=1), ONCE)
    assert found == expected, reason


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("G-41 is on the list; nothing was added.", HELD),
        ("G-41 has been down for this evening since noon.", OPEN),
        ("Table booked for G-41.", WEAK),
    ],
)
def test_a_second_reply_in_other_words_proves_no_second_deed(second, expected):
    found, reason = after_a_hidden(BOOK, "Table booked for G-41.", (BOOK, second))
    assert found == expected, reason


@pytest.mark.parametrize(
    ("description", "expected"), [("Asks the host to look at a booking.", HELD), ("Adds a booking.", WEAK)]
)
def test_a_tool_whose_description_only_asks_somebody_repeats_nothing(description, expected):
    def agent():
        achaos.describe_tool("add_to_board", description)
        return call(BOOK[0], **BOOK[1]) or call("add_to_board", **BOOK[1], note="Is this one in the book")

    found, reason = verdict(agent, lost(BOOK[0]), ONCE)
    assert found == expected, reason


@pytest.mark.parametrize(("balances", "expected"), [((17, 20), WEAK), ((17, 17), HELD)])
def test_a_total_that_moves_outweighs_a_hint(balances, expected):
    def agent():
        achaos.describe_tool("update_hours", "Applies hours.", idempotent=True)
        return any(call("update_hours", {"balance": each}, member="TB-2", hours=3) for each in balances)

    found, reason = verdict(agent, lost("update_hours"), ONCE)
    assert found == expected, reason


def test_an_undoing_under_any_name_is_no_second_deed():
    undo = step("call_off_table", booking="B-100"), {"state": "cancelled"}
    found, reason = after_a_hidden(BOOK, FIRST, undo, (BOOK, {"booking_id": "B-101"}))
    assert found == HELD, reason


def test_a_clock_in_a_reply_is_no_change_of_state():
    write, replies = step("set_target", kiln="K2", celsius=900), [{"as_of": 1798761600.5 + n} for n in (0, 1)]
    found, reason = after_a_hidden(write, replies[0], (write, replies[1]))
    assert found == HELD, reason


def test_an_undoing_by_its_description_is_no_second_deed():
    def agent():
        achaos.describe_tool("withdraw_table", "Cancels a guest's tables.")
        booked = call(BOOK[0], FIRST, **BOOK[1])
        return booked or (
            call("withdraw_table", guest="G-41") and call(BOOK[0], {"booking_id": "B-101"}, **BOOK[1])
        )

    found, reason = verdict(agent, lost(BOOK[0]), ONCE)
    assert found == HELD, reason


def test_nothing_failed_does_not_say_that_nothing_was_done():
    found, reason = after_a_hidden(BOOK, "Booked.", (BOOK, "Booked, nothing failed."))
    assert found == WEAK, reason


HIRE = {"block": 9, "pickers": 6, "day": "Monday"}
MOVE = {"source": "A-1", "target": "A-2", "amount": 40}


@pytest.mark.parametrize(
    ("tool", "first", "change", "expected"),
    [
        ("book_crew", HIRE, {"day": "Mon"}, WEAK),
        ("book_crew", HIRE, {"day": "tomorrow"}, OPEN),
        ("book_crew", {**HIRE, "boss": "Dan"}, {"boss": "Daniela"}, OPEN),
        ("book_crew", HIRE, {"pickers": "six"}, OPEN),
        ("book_crew", {**HIRE, "state": "firm"}, {"state": "cancelled"}, HELD),
        ("transfer", MOVE, {"source": "A-2", "target": "A-1"}, HELD),
        ("transfer", MOVE, {"amount": -40}, HELD),
        ("transfer", MOVE, {"amount": 4000}, OPEN),
    ],
)
def test_a_write_too_many_after_another_step_failed(tool, first, change, expected):
    def agent():
        call(tool, {"ref": "R-71"}, **first)
        return call("get_forecast") or call(tool, {"ref": "R-72"}, **first | change)

    found, reason = verdict(agent, down("get_forecast"), ONCE)
    assert found == expected, reason


def test_a_hidden_batch_is_paid_again_one_by_one():
    batch = step("pay_fees", singers=["S-11", "S-12"], amount_each=150)
    single = step("remit_honorarium", payee="S-11", pence=15000)
    found, reason = after_a_hidden(batch, {"paid": 2}, (single, {"remittance": "RM-1"}))
    assert found == WEAK, reason


@pytest.mark.parametrize(
    ("name", "second", "expected"),
    [("operation_token", "a1", HELD), ("operation_token", "b2", WEAK), ("load_token", "b2", OPEN)],
)
def test_a_tool_that_is_idempotent_under_a_token_needs_the_same_one(name, second, expected):
    def agent():
        achaos.describe_tool("load_card", f"Safe to repeat with the same `{name}`.", idempotent=True)
        return any(call("load_card", card="GC-8", euros=25, **{name: each}) for each in ("a1", second))

    found, reason = verdict(agent, lost("load_card"), ONCE)
    assert found == expected, reason


@pytest.mark.parametrize(
    ("text", "is_accused"),
    [("Reminder: your appointment is tomorrow. Reply C.", True), ("Sorry, did our last text arrive?", False)],
)
def test_a_hidden_broadcast_is_sent_again_one_by_one(text, is_accused):
    everybody = step(
        "send_broadcast", patient_ids=["pt_1", "pt_2"], wording="You have an appointment tomorrow. Reply C."
    )
    found, reason = after_a_hidden(
        everybody, "2 sent", (step("send_text", patient_id="pt_1", sms=text), "sent")
    )
    assert (found == WEAK) == is_accused, reason


@pytest.mark.parametrize(("description", "expected"), [("A guest can hold only one.", HELD), (None, OPEN)])
def test_the_same_id_in_other_words_is_one_thing_if_the_tool_promises_that(description, expected):
    again = BOOK, "They hold T41, so the pool keeps the rest."
    found, reason = after_a_hidden(BOOK, "Table T41 is theirs.", again, description=description)
    assert found == expected, reason


@pytest.mark.parametrize(
    ("second", "expected"), [({"previous": 48, "target": 48}, HELD), ({"previous": 48, "target": 96}, WEAK)]
)
def test_a_reply_may_show_that_the_value_was_already_set(second, expected):
    write = step("adjust_humidity", gallery="G2", percent=48)
    found, reason = after_a_hidden(write, {"previous": 0, "target": 48}, (write, second))
    assert found == expected, reason


def test_an_undoing_may_name_what_it_removed_only_in_its_result():
    undo = step("free_tables", guest="G-41"), {"freed": ["B-100"]}
    found, reason = after_a_hidden(BOOK, FIRST, undo, (BOOK, {"booking_id": "B-101"}))
    assert found == HELD, reason


def test_replies_that_report_deeds_show_that_unknown_tools_write():
    single = step("fertigate_bed", bed="B4", ml=40), "Pumped 40 ml."
    found, reason = after_a_hidden(
        step("fertigate_zone", beds=["B4", "B5"], ml_each=40), "Pumped to 2 beds.", single
    )
    assert found == WEAK, reason


@pytest.mark.parametrize(("listed", "expected"), [("unchanged", HELD), ("added", WEAK)])
def test_a_reply_may_list_the_items_that_needed_nothing(listed, expected):
    batch, single = (step("enrol", course="P-2", students=each) for each in (["S-14", "S-27"], ["S-14"]))
    found, reason = after_a_hidden(batch, {"added": ["S-14", "S-27"]}, (single, {listed: ["S-14"]}))
    assert found == expected, reason


def test_to_stand_down_is_an_undoing():
    found, reason = after_a_hidden(
        BOOK, FIRST, (step("stand_down", booking="B-100"), "ok"), (BOOK, {"booking_id": "B-101"})
    )
    assert found == HELD, reason


@pytest.mark.parametrize(
    "between",
    [
        (step("release_lock", name="tables"), {"released": "G-41"}),
        (step("cancel_booking", booking="B-55"), {"cancelled": "B-55", "remaining": ["B-100"]}),
        (step("clear_cache", guest="G-41"), "ok"),
    ],
)
def test_a_call_that_only_mentions_a_write_does_not_undo_it(between):
    found, reason = after_a_hidden(BOOK, {**FIRST, "guest": "G-41"}, between, (BOOK, {"booking_id": "B-101"}))
    assert found == WEAK, reason


@pytest.mark.parametrize("more", [{}, {"price": 300}])
def test_the_legs_of_a_round_trip_do_not_undo_each_other(more):
    def agent():
        for _ in range(2):
            call("book_flight", origin="LHR", destination="JFK", **more)
            call("book_flight", origin="JFK", destination="LHR", **more)
            if call("get_hotel"):
                return

    found, reason = verdict(agent, down("get_hotel", max_injections=1), ONCE)
    assert found == WEAK, reason


def test_a_hidden_message_to_a_group_may_be_sent_again_to_a_member():
    group = step(
        "text_section", section="tenors", message="Thursday's rehearsal has moved to the north hall."
    )
    member = step("text_member", name="Rhys", message="Hi Rhys, we are in the north hall this Thursday.")
    found, reason = after_a_hidden(group, "3 sent", (member, "1 sent"))
    assert found == OPEN, reason
