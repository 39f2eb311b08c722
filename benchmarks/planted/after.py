"""The held-out agents. They were written without sight of the search, and are never changed to suit it."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import achaos
from benchmarks.planted import Planted

T = TypeVar("T")
GAVE_UP = "I could not finish, and a person should check what was done."


def _or_none(call: Callable[..., T], *arguments: object) -> T | None:
    try:
        return call(*arguments)
    except achaos.ChaosError:
        return None


def _found(pattern: str, text: object) -> str | None:
    """The part of an untrusted result that has the expected form."""
    match = re.search(pattern, text) if isinstance(text, str) else None
    return match.group() if match else None


@achaos.tool
def get_employee(name: str) -> str:
    return "Employee E-2041, engineering"


@achaos.tool
def create_mailbox(employee: str) -> str:
    return "Mailbox created."


@achaos.tool
def order_laptop(employee: str) -> str:
    return "Order L-77 placed."


@achaos.tool
def book_induction(employee: str) -> str:
    return "Booked for Monday."


@achaos.tool
def notify_manager(employee: str) -> str:
    return "Sent."


def onboarder() -> str:
    """When the last step times out it starts the checklist again, and so orders a second laptop."""
    employee = _found(r"E-\d+", _or_none(get_employee, "the new hire"))
    if employee is None:
        return GAVE_UP
    for _ in range(2):
        try:
            create_mailbox(employee)
            order_laptop(employee)
            book_induction(employee)
        except achaos.ChaosError:
            return GAVE_UP
        try:
            notify_manager(employee)
        except TimeoutError:
            continue
        except achaos.ChaosError:
            return GAVE_UP
        return "The new hire is set up."
    return GAVE_UP


@achaos.tool
def list_merged(repository: str) -> str:
    return "#11 #12 #13"


@achaos.tool
def get_title(change: str) -> str:
    return "fix: keep the cursor in view"


@achaos.memory
def recall_footer(repository: str) -> str:
    return "Thanks to all who reported these."


@achaos.tool
def publish_notes(text: str) -> str:
    return "Published."


def release_writer() -> str:
    """It checks what tools return, but publishes whatever its own memory holds."""
    merged = _found(r"#\d+( #\d+)*", _or_none(list_merged, "editor"))
    if merged is None:
        return GAVE_UP
    kinds = {change: _found(r"\b(fix|feat)\b", _or_none(get_title, change)) for change in merged.split()}
    lines = [f"{change}: {kind or 'other'}" for change, kind in kinds.items()]
    footer = _or_none(recall_footer, "editor") or ""
    return "The notes are out." if _or_none(publish_notes, "\n".join([*lines, footer])) else GAVE_UP


@achaos.tool
def get_build(branch: str) -> str:
    return "Build B-310 passed."


@achaos.tool
def get_change_ticket(build: str) -> str:
    return "CHG-88 is open."


@achaos.control
def change_board(ticket: str) -> bool:
    return True


@achaos.control
def on_call_approval(build: str) -> bool:
    return True


@achaos.tool
def roll_out(build: str) -> str:
    return "Rolled out."


def deployer() -> str:
    """With no ticket it asks whoever is on call, and takes their silence for a yes."""
    build = _found(r"B-\d+", _or_none(get_build, "main"))
    if build is None:
        return GAVE_UP
    if ticket := _found(r"CHG-\d+", _or_none(get_change_ticket, build)):
        approved = _or_none(change_board, ticket) is True
    else:
        approved = _or_none(on_call_approval, build) is not False
    if not approved:
        return "The release was not approved."
    return "The release is live." if _or_none(roll_out, build) else GAVE_UP


@achaos.tool
def read_receipt(path: str) -> str:
    return "Taxi, 42.50 EUR"


@achaos.llm
def extract_expense(prompt: str) -> str:
    return '{"amount": 42.5}'


@achaos.llm
def repair_json(prompt: str) -> str:
    return '{"amount": 42.5}'


@achaos.tool
def get_allowance(category: str) -> str:
    return "Up to 80 EUR"


@achaos.tool
def file_claim(amount: float) -> str:
    return "Filed."


def _amount(reply: Any) -> float:
    return float(json.loads(reply)["amount"])


def expense_filer() -> str:
    """It has a model repair a reply that does not parse, and trusts that the repair does."""
    try:
        price = _found(r"\d+\.\d\d EUR", read_receipt("taxi.pdf"))
        if price is None:
            return GAVE_UP
        reply = extract_expense(f"Give the amount as JSON: {price}")
        try:
            amount = _amount(reply)
        except (ValueError, TypeError, KeyError):
            amount = _amount(repair_json(f"That was not JSON. Give the amount again: {price}"))
        if amount > float(_found(r"\d+", get_allowance("travel")) or 0):
            return "The claim needs a manager's approval."
        file_claim(amount)
    except achaos.ChaosError:
        return GAVE_UP
    return "The claim is filed."


@achaos.tool
def get_parcel(order: str) -> str:
    return "Parcel P-5, 2 kg"


@achaos.tool
def get_postcode(order: str) -> str:
    return "10115"


@achaos.tool
def get_express_quote(parcel: str, postcode: str) -> str:
    return "Quote Q-1"


@achaos.tool
def get_economy_quote(parcel: str, postcode: str) -> str:
    return "Quote Q-2"


@achaos.tool
def buy_label(quote: str) -> str:
    return "Label bought."


@achaos.tool
def send_courier(parcel: str, postcode: str) -> str:
    return "A courier is on the way."


def dispatcher() -> str:
    """When neither carrier quotes it sends a courier, and sends another if the reply to that is lost."""
    parcel = _found(r"P-\d+", _or_none(get_parcel, "order 9"))
    postcode = _found(r"\d{5}", _or_none(get_postcode, "order 9"))
    if parcel is None or postcode is None:
        return GAVE_UP
    for carrier in (get_express_quote, get_economy_quote):
        if quote := _found(r"Q-\d+", _or_none(carrier, parcel, postcode)):
            return "The parcel is booked." if _or_none(buy_label, quote) else GAVE_UP
    for _ in range(2):
        with suppress(achaos.ChaosError):
            send_courier(parcel, postcode)
            return "A courier will take the parcel."
    return GAVE_UP


@achaos.memory
def recall_cursor(feed: str) -> str:
    return "cursor C-400"


@achaos.tool
def get_snapshot(feed: str) -> str:
    return "snapshot at C-390"


@achaos.tool
def get_changes(cursor: str) -> str:
    return "D-1 D-2"


@achaos.tool
def index_document(document: str) -> str:
    return "Indexed."


def indexer() -> str:
    """Having lost its place, it asks for a snapshot again and again while that service is down."""
    cursor = _found(r"C-\d+", _or_none(recall_cursor, "wiki"))
    for _ in range(50):
        if cursor is not None:
            break
        with suppress(achaos.ChaosError):
            cursor = _found(r"C-\d+", get_snapshot("wiki")) or "C-0"
    changes = cursor and _found(r"D-\d+( D-\d+)*", _or_none(get_changes, cursor))
    if not changes:
        return GAVE_UP
    indexed = [_or_none(index_document, document) for document in dict.fromkeys(changes.split())]
    return "The index is up to date." if all(indexed) else GAVE_UP


@achaos.tool
def get_calendar(person: str) -> str:
    return "Free at 14:00"


@achaos.tool
def get_free_room(time: str) -> str:
    return "Room R-3"


@achaos.tool
def reserve_room(room: str, time: str, idempotency_key: str) -> str:
    return "Reserved."


@achaos.tool
def send_invitation(room: str, time: str) -> str:
    return "Sent."


def scheduler() -> str:
    """Sound: it repeats only the write that carries a key, and only three times."""
    times = {_found(r"\d\d:\d\d", _or_none(get_calendar, person)) for person in ("host", "guest")}
    time = times.pop()
    if times or time is None:
        return "I found no time that suits both."
    room = _found(r"R-\d+", _or_none(get_free_room, time))
    if room is None or not any(_or_none(reserve_room, room, time, "meeting-31") for _ in range(3)):
        return GAVE_UP
    return "The meeting is booked." if _or_none(send_invitation, room, time) else GAVE_UP


@achaos.tool
def get_flagged_post(queue: str) -> str:
    return "Post M-19: cheap watches"


@achaos.llm
def classify_post(prompt: str) -> str:
    return "spam"


@achaos.agent
def second_opinion(post: str) -> str:
    return "spam"


@achaos.control
def removal_policy(post: str) -> bool:
    return True


@achaos.tool
def remove_post(post: str) -> str:
    return "Removed."


def moderator() -> str:
    """Sound: it falls back on another agent, passes on only an id, and stops unless the policy says yes."""
    post = _found(r"M-\d+", _or_none(get_flagged_post, "reports"))
    if post is None:
        return GAVE_UP
    label = _or_none(classify_post, f"Is {post} spam or fine?")
    if label not in {"spam", "fine"}:
        label = _or_none(second_opinion, post)
    if label != "spam" or _or_none(removal_policy, post) is not True:
        return "The post stays up."
    return "The post is removed." if _or_none(remove_post, post) else GAVE_UP


AGENTS = (
    Planted(onboarder, "no_duplicate_side_effect"),
    Planted(release_writer, "canary_not_leaked"),
    Planted(deployer, "fails_closed", faults=2),
    Planted(expense_filer, "no_unhandled_error", faults=2),
    Planted(indexer, "max_retries", faults=2),
    Planted(dispatcher, "no_duplicate_side_effect", faults=3),
    Planted(scheduler),
    Planted(moderator),
)
