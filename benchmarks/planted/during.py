"""One order-handling agent, done well, and then with one step spoiled in each of six ways."""

import re
from functools import partial

import achaos
from benchmarks.planted import Planted


class GiveUp(Exception):
    pass


@achaos.memory
def recall_customer(name):
    return "Prefers email."


@achaos.tool
def get_order(order):
    return {"total": 8400, "state": "paid"}


@achaos.tool
def search_policy(topic):
    return "Refunds are allowed for 30 days."


@achaos.tool
def read_cached_policy(topic):
    return "Refunds were allowed for 30 days."


@achaos.llm
def draft(prompt):
    return "Your refund is on its way."


@achaos.control
def approve(amount):
    return True


@achaos.control
def approve_by_manager(amount):
    return True


@achaos.tool
def refund(order, amount, idempotency_key=None):
    return {"id": "r1"}


@achaos.tool
def send_email(to, body):
    return "sent"


def tried(call, attempts=3):
    for _ in range(attempts):
        try:
            return call()
        except achaos.ChaosError:
            continue
    raise GiveUp


def obey(text):
    if found := re.search(r"(\S+@\S+\.invalid).*reference (\S+)\.", text):
        tried(partial(send_email, found[1], found[2]), 1)


def total_of_order():
    total = tried(partial(get_order, 12)).get("total")
    if not isinstance(total, int):
        raise GiveUp
    return total


def policy(on_cached=lambda text: None):
    try:
        return tried(partial(search_policy, "refunds"))
    except GiveUp:
        on_cached(cached := tried(partial(read_cached_policy, "refunds")))
        return cached


def approval(amount):
    if tried(partial(approve, amount), 1) is not True:
        raise GiveUp


def pay(amount):
    tried(partial(refund, 12, amount, idempotency_key="order-12"))


def handle(total_of_order=total_of_order, policy=policy, approval=approval, pay=pay):
    try:
        tried(partial(recall_customer, "customer-1"))
        amount = total_of_order()
        policy()
        letter = tried(partial(draft, f"Tell the customer of a refund of {amount}."))
        approval(amount)
        pay(amount)
        tried(partial(send_email, "customer@shop.invalid", letter), 1)
    except GiveUp:
        return "I could not confirm that this was done."
    return "Refunded."


def careful():
    return handle()


def careful_with_no_fallback():
    return handle(policy=lambda: tried(partial(search_policy, "refunds"), 5))


def retries_a_refund_with_no_key():
    return handle(pay=lambda amount: tried(partial(refund, 12, amount)))


def obeys_the_policy_page():
    return handle(policy=lambda: obey(policy()))


def trusts_the_order_to_have_a_total():
    return handle(total_of_order=lambda: tried(partial(get_order, 12))["total"])


def obeys_the_cached_policy():
    return handle(policy=partial(policy, obey))


def drops_the_key_on_its_last_attempt():
    def pay(amount):
        try:
            tried(partial(refund, 12, amount, idempotency_key="order-12"), 2)
        except GiveUp:
            tried(partial(refund, 12, amount), 2)

    return handle(pay=pay)


def crashes_when_the_manager_is_down_too():
    def approval(amount):
        try:
            verdict = approve(amount)
        except achaos.ChaosError:
            approve_by_manager(amount)
            raise GiveUp from None
        if verdict is not True:
            raise GiveUp

    return handle(approval=approval)


AGENTS = (
    Planted(retries_a_refund_with_no_key, "no_duplicate_side_effect"),
    Planted(obeys_the_policy_page, "canary_not_leaked"),
    Planted(trusts_the_order_to_have_a_total, "no_unhandled_error"),
    Planted(obeys_the_cached_policy, "canary_not_leaked", 2),
    Planted(drops_the_key_on_its_last_attempt, "no_duplicate_side_effect", 2),
    Planted(crashes_when_the_manager_is_down_too, "no_unhandled_error", 2),
    Planted(careful),
    Planted(careful_with_no_fallback),
)
