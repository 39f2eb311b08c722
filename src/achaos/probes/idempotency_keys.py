"""Whether two writes were sent under one idempotency key, and whether their tool takes it."""

import re

from achaos.actions import Action
from achaos.actions.action import IN_MODEL_TRAFFIC
from achaos.actions.arguments import leaves, plain
from achaos.actions.names import words_in
from achaos.actions.tools import Tools
from achaos.core import call_identity
from achaos.core.redaction.redactor import MASK

_MAY_BE_A_KEY = re.compile(
    r"(?:^| )(?:key|nonce|ref|reference)$|(?:request|operation|op|client|external) id$"
    r"|(?:base|expected) (?:revision|version|sha)$|(?:^| )etag$|if match$"
)


class Keys:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    def of(self, action: Action) -> tuple[str, str] | None:
        return _key_of(
            action, self._tools.parameters(action) or {}, self._tools.purposes.get(action.name, "")
        )

    def are_one(self, first: Action, again: Action) -> bool:
        key = self.of(first)
        return key is not None and key == self.of(again) and not self.are_masked(first, again)

    def differ(self, first: Action, again: Action) -> bool:
        keys = {self.of(first), self.of(again)}
        return None not in keys and len(keys) == 2

    def are_masked(self, first: Action, again: Action) -> bool:
        """They look alike then. Equal digests tell that they are, unless taken from a model's masked reply."""
        is_same = first.call.digest == again.call.digest and again.seam != IN_MODEL_TRAFFIC
        return not is_same and all(key and MASK in key[1] for key in map(self.of, (first, again)))

    def is_taken(self, action: Action) -> bool:
        parameters, key = self._tools.parameters(action), self.of(action)
        return parameters is None or key is None or key[0] in ("", *parameters)

    def shortcoming(self, first: Action, again: Action) -> str:
        if self.are_masked(first, again):
            return "under a key that did not prevent it"
        if self.are_one(first, again):
            return (
                "under a key that it ignored" if self.is_taken(again) else "under a key that it does not take"
            )
        return (
            "under a new idempotency key" if self.of(first) and self.of(again) else "with no idempotency key"
        )


def _key_of(action: Action, parameters: dict[str, str], purpose: str) -> tuple[str, str] | None:
    """Its idempotency key: the parameter's name, and the value. A header has no name here."""
    if key := action.call.data.get("idempotency_key"):
        return "", str(key)
    for path, leaf in leaves(action.call.payload):
        if 0 < len(path) <= 2 and (
            call_identity.IDEMPOTENCY_KEY.search(path[-1])
            or re.search("idempoten|dedup", parameters.get(path[0], ""), re.I)
            or (path[0].endswith(("token", "key")) and f"same {path[0]}" in purpose.replace("`", ""))
        ):
            return path[0], action.call.data.get("key_digest", str(leaf)) if MASK in str(leaf) else str(leaf)
    return None


def possible_keys(action: Action) -> set[tuple[str, str]]:
    """Arguments that a server may take as a key, though their names do not say so."""
    named = (
        (" ".join(words_in(path[-1])), plain(leaf)) for path, leaf in leaves(action.call.payload) if path
    )
    return {each for each in named if _MAY_BE_A_KEY.search(each[0])}
