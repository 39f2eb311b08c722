"""Who gets a tool's traffic when two seams of a run see it.

A tool's description and results pass its own seam (an MCP proxy, a decorator) and later show up inside model
requests. A rule that has met the tool at its own seam leaves those copies alone, as it does the HTTP requests
that a decorated tool makes.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from achaos.core import patterns, seeding
from achaos.engine.counters import Counters
from achaos.engine.decision import Site
from achaos.engine.rules import Rule

POINTS = ("tool.describe", "tool.result")

_SEPARATOR = re.compile(r"[\W_]+")
_MOST_PREFIXES = 12


def settle(counters: Counters, rules: Sequence[Rule], site: Site) -> Sequence[Rule]:
    """The rules that may act here."""
    if site.secondhand:
        return tuple(rule for rule in rules if not any(map(counters.get, _claims(rule.id, site.target))))
    for rule in rules:
        counters.set_once(_claims(rule.id, site.target)[0], 1)
    return rules


def not_meeting(tool: str, rules: Sequence[Rule]) -> Sequence[Rule]:
    """A `when` tests arguments, which tell the tool's call from its request. Only the request has a credential."""
    return [
        rule
        for rule in rules
        if rule.trigger.when
        or rule.fault.follows_credential
        or not patterns.matches(tool, rule.trigger.target)
    ]


@lru_cache(maxsize=4096)
def _claims(rule: str, tool: str) -> tuple[str, ...]:
    """Counters' keys: for the name, and for what it may have been before a host made it `mcp__server__name`."""
    words = _SEPARATOR.split(tool)
    return tuple(
        f"{rule}\nclaimed\n{seeding.token(words[start:])}" for start in range(min(len(words), _MOST_PREFIXES))
    )
