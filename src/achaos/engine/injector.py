"""Asks each matching rule, in file order, whether and how it fires.

The order of checks: kill switch, point and target, scope, `when`, counters, probability, breaker.
"""

import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

from achaos.core import conditions, lossless_json, seeding
from achaos.core.content import Content
from achaos.core.effects import Answer, Effect, Fail, Forge, Replace, Send, Skip
from achaos.core.events import FAULT_FIRED, FAULT_MATCHED, FAULT_PLANNED, FAULT_SKIPPED
from achaos.engine import kill_switch, seam_ownership
from achaos.engine.circuit_breaker import Breaker
from achaos.engine.counters import Counters
from achaos.engine.decision import Decision, Injection, Site, mark_delivered
from achaos.engine.forgeries import Forgeries
from achaos.engine.rules import Rule, Rulebook
from achaos.engine.store.writer import TraceWriter
from achaos.faults.base import Context, Fault

_CANARY_PREFIX = seeding.CANARY_PREFIX.encode()
_SHARED_CONNECTION = "other users of the service share this connection"
_NO_CREDENTIAL = "the call presents no credential that could expire"
_REMEMBERED_TARGETS = 256
_NOT_YET_COUNTED = -1  # a rule whose `when` needs the reply is selected before it can be told to be due

Earlier = tuple[Content | None, Content | None]  # the first and the previous content
_NO_EARLIER: Earlier = (None, None)


class Injector:
    def __init__(
        self, store: TraceWriter, counters: Counters, breaker: Breaker, origin: tuple[int, int], dry_run: bool
    ) -> None:
        """`origin` is the run's seed and number, on which every draw depends."""
        self.rules = Rulebook(())
        self.forgeries = Forgeries(store, counters)
        self.spares_connection = False  # others' calls depend on it too
        self._store, self._counters, self._breaker = store, counters, breaker
        self._origin, self._dry_run = origin, dry_run
        # First and previous content are not redacted, so they never go into the store.
        self._remembered: dict[tuple[str, str, str], tuple[Content, Content]] = {}
        self._passed_over: set[tuple[Rule, str, str, str]] = set()
        self.restarts: dict[str, int] = {}  # by rule, for seams that keep counts of their own

    def start_over(self, rule_id: str) -> None:
        """The rule forgets its calls, its injections and what it has seen."""
        self._counters.clear(f"{rule_id}\n")
        self._remembered = {key: seen for key, seen in list(self._remembered.items()) if key[0] != rule_id}
        self.restarts = {**self.restarts, rule_id: self.restarts.get(rule_id, 0) + 1}

    def injections_left(self, rule_id: str, fault: Fault) -> int | None:
        most = None if fault.follows_credential else fault.trigger.max_injections
        return None if most is None else max(0, most - int(self._counters.get(f"{rule_id}\nfired") or 0))

    def decide(self, site: Site, matching: Sequence[Rule] | None = None) -> Decision | None:
        """None if nothing fires. `matching` spares a second look-up of the rules."""
        decision, changed = None, None
        for rule in self._rules_at(site, matching):
            try:
                if rule.only_counts and rule.has_matched and site.due is None:  # most, on most calls
                    number, earlier = self._count_call(rule, site), _NO_EARLIER
                else:
                    number, earlier = self._number_and_earlier(rule, site, changed)
                if not number:
                    continue
                injection = self._ask(rule, site, changed or site.read_content(), number, earlier)
            except Exception as error:
                # A pattern out of time, content nested past all reason, or a bug in someone's own fault.
                self._note(FAULT_SKIPPED, rule, site, reason=_said(error))
                continue
            if injection is not None:
                decision = decision or Decision()
                decision.add(injection)
                changed = decision.content
                if decision.terminal is not None:
                    break
        if decision is not None:
            mark_delivered(each for each in decision.injections if each.shows_at_once)
        return decision

    def select(self, site: Site) -> dict[Rule, int]:
        """Which rules are due on a reply that has not arrived yet. To fire one later, put it in `Site.due`."""
        due = {}
        for rule in self._rules_at(site):
            try:
                if rule.reads_result:
                    due[rule] = _NOT_YET_COUNTED
                elif self._admits(rule, site) and (number := self._count(rule, site)):
                    due[rule] = number
            except Exception as error:
                self._note(FAULT_SKIPPED, rule, site, reason=_said(error))
        return due

    def pass_over(self, site: Site, reason: str) -> None:
        """No fault can be shown at this site. Each rule that aims at it says so once, and counts nothing.

        With no target, it is not known which rules aim at it, so they all do.
        """
        rules = (
            self._rules_at(site)
            if site.target
            else [rule for rule in self.rules if site.point in rule.points]
        )
        for rule in rules if kill_switch.is_enabled() else ():
            key, scope = (rule, site.point, site.target, reason), rule.trigger.scope
            if key in self._passed_over or not self._gates_are_open(rule):
                continue
            if scope is None or scope.admits(site.labels, self._counters.turn() if scope.counts_turns else 1):
                if len(self._passed_over) > _REMEMBERED_TARGETS:
                    self._passed_over.clear()
                self._passed_over.add(key)
                self._note(FAULT_SKIPPED, rule, site, reason=reason)

    def _rules_at(self, site: Site, matching: Sequence[Rule] | None = None) -> Sequence[Rule]:
        rules = matching or self.rules.matching(site.point, site.target, site.aliases)
        if not rules or not kill_switch.is_enabled():
            return ()
        if site.inside is not None:
            rules = seam_ownership.not_meeting(site.inside, rules)
        if site.point in seam_ownership.POINTS:
            rules = seam_ownership.settle(self._counters, rules, site)
        if site.on_reply is None:
            return rules
        return [rule for rule in rules if rule.fault.on_reply == site.on_reply]

    def _ask(
        self, rule: Rule, site: Site, content: Content | None, number: int, earlier: Earlier
    ) -> Injection | None:
        origin = (*self._origin, rule.id)
        context = Context(
            site.point,
            site.target,
            content,
            site.read_arguments(),
            site.succeeded,
            site.facts,
            number,
            *earlier,
            origin,
        )
        effects = tuple(rule.fault.apply(context))
        if not effects:
            return None
        drops = self.spares_connection and any(type(e) is Fail and e.kind == "disconnect" for e in effects)
        reason = _SHARED_CONNECTION if drops else _reason_to_skip(effects, site, content)
        if rule.fault.follows_credential and site.read_credential() is None:
            reason = _NO_CREDENTIAL
        if reason:
            self._note(FAULT_SKIPPED, rule, site, reason=reason)
            return None
        return self._fire(rule, site, context, cast("tuple[Effect, ...]", effects))

    def _admits(self, rule: Rule, site: Site) -> bool:
        if not _fits(rule, site, self._counters):
            return False
        if not rule.has_matched:
            rule.has_matched = True
            self._note(FAULT_MATCHED, rule, site)
        return True

    def _count(self, rule: Rule, site: Site) -> int:
        """Counts the call. Its number among those that the rule may hit, or 0 if it is not due."""
        if not rule.fault.follows_credential:
            return self._count_call(rule, site)
        key, credential = f"{rule.id}\ncredential", site.read_credential()
        digest = seeding.draw(*self._origin, rule.id, credential)  # all that is stored of it
        if self._counters.get(key) is None:
            # It is picked at a call, unless the rule asks for the session's other requests.
            may_pick = site.point != "mcp.session" or rule.trigger.point
            number = self._count_call(rule, site) if may_pick else 0
            if not number or credential is None:
                return number
            self._counters.set_once(key, digest)
        return int(self._counters.get(key) == digest)

    def _count_call(self, rule: Rule, site: Site) -> int:
        trigger = rule.trigger
        if rule.has_gates and not self._gates_are_open(rule):
            return 0
        count = int(self._counters.add(_calls_key(rule.id, site.point, site.target)))
        if count <= trigger.after_calls:
            return 0
        where = (*self._origin, rule.id, site.point, site.target, count)
        if trigger.probability < 1 and seeding.draw(*where) >= trigger.probability:
            return 0
        return count - trigger.after_calls

    def _number_and_earlier(self, rule: Rule, site: Site, changed: Content | None) -> tuple[int, Earlier]:
        """A rule that remembers must see the content even when it is not due."""
        concerned = site.due is None or rule.id in site.due or rule.fault.remembers
        if not concerned or not self._admits(rule, site):
            return 0, _NO_EARLIER
        earlier = _NO_EARLIER
        if rule.fault.remembers:
            earlier = self._recall(rule, site, changed or site.read_content())
        number = _NOT_YET_COUNTED if site.due is None else site.due.get(rule.id, 0)
        return self._count(rule, site) if number == _NOT_YET_COUNTED else number, earlier

    def _gates_are_open(self, rule: Rule) -> bool:
        most, after = rule.trigger.max_injections, rule.trigger.after
        if most is not None and (self._counters.get(f"{rule.id}\nfired") or 0) >= most:
            return False
        if after is None:
            return True
        first_fired = self._counters.get(f"{after.fault}\nfirst")
        return first_fired is not None and time.time() >= first_fired + after.delay

    def _recall(self, rule: Rule, site: Site, content: Content | None) -> Earlier:
        if content is None or not site.succeeded:
            return _NO_EARLIER
        key = (rule.id, site.point, site.target)
        earlier = self._remembered.pop(key, None)
        self._remembered[key] = (earlier[0] if earlier else content, content)
        if len(self._remembered) > _REMEMBERED_TARGETS:
            self._remembered.pop(next(iter(self._remembered)), None)
        return earlier or _NO_EARLIER

    def _fire(
        self, rule: Rule, site: Site, context: Context, effects: tuple[Effect, ...]
    ) -> Injection | None:
        if type(forge := effects[0]) is Forge and not self.forgeries.is_first(rule.id, forge):
            return None
        most = None if rule.fault.follows_credential else rule.trigger.max_injections
        # Counted and compared in one step: another process may be taking the last one.
        if most is not None and self._counters.add(f"{rule.id}\nfired") > most:
            return None
        if self._breaker.can_trip and not self._dry_run and not self._breaker.allows_injection():
            return None
        self._counters.set_once(f"{rule.id}\nfirst", time.time())
        facts: dict[str, Any] = {"effects": [_summary(effect) for effect in effects]}
        if self._dry_run:
            self._note(FAULT_PLANNED, rule, site, **facts)
            return None
        if type(forge) is Forge:
            self.forgeries.expect(forge)
        worded = lossless_json.dumps(
            [each for each in effects if isinstance(each, (Replace, Send, Answer, Fail))]
        )
        if _CANARY_PREFIX in worded and context.canary.encode() in worded:
            facts["canary"] = context.canary
        injection = Injection(
            self._store.new_id(),
            rule.id,
            rule.fault.type,
            site,
            effects,
            facts.get("canary"),
            self._store.record,
        )
        original = context.content.to_json() if context.content else None
        self._note(FAULT_FIRED, rule, site, original, injection=injection.id, **facts)
        if injection.canary and self.forgeries.are_expected:
            self._store.flush()  # the model's proxy reads there what the instruction asks for
        return injection

    def _note(self, kind: str, rule: Rule, site: Site, payload: Any = None, **facts: Any) -> None:
        data = {"rule": rule.id, "type": rule.fault.type, "point": site.point, **facts}
        self._store.record(kind, site.target, payload, data, site.labels, site.call)


def _said(error: Exception) -> str:
    return str(error) if isinstance(error, conditions.CannotEvaluate) else f"{type(error).__name__}: {error}"


def _fits(rule: Rule, site: Site, counters: Counters) -> bool:
    scope, when, server = rule.trigger.scope, rule.trigger.when, site.labels.get("server", "")
    return (
        (scope is None or scope.admits(site.labels, counters.turn() if scope.counts_turns else 1))
        and rule.fault.concerns(site.facts)
        and (
            when is None
            or conditions.holds(when, site.read_arguments(), site.target, server, site.read_result)
        )
    )


@lru_cache(_REMEMBERED_TARGETS)
def _calls_key(rule: str, point: str, target: str) -> str:
    # A digest, because a target, such as a URI, can hold a secret.
    return f"{rule}\ncalls\n{seeding.token(point, target)}"


def _reason_to_skip(effects: tuple[Effect | Skip, ...], site: Site, content: Content | None) -> str | None:
    for effect in effects:
        if isinstance(effect, Skip):
            return effect.reason or "it gave no reason"
        if isinstance(effect, Replace) and (content is None or effect.content.same_as(content)):
            return "it would change nothing"
        if reason := site.unsupported(site.point, effect):
            return reason
    return None


def _summary(effect: Effect) -> dict[str, Any]:
    """An effect's name and its plain settings. Content goes into payloads instead."""
    summary: dict[str, Any] = {"effect": type(effect).__name__.lower()}
    for name in effect.__dataclass_fields__:
        if isinstance(value := getattr(effect, name), (str, int, float)):
            summary[name] = value
    return summary
