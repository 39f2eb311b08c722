"""What makes a call a repeat of another: the same arguments, but for those that each attempt may renew."""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from achaos.core import json_path, lossless_json

IDEMPOTENCY_KEY = re.compile(r"idempoten|^(?:client|request|operation)_?token$|^dedup", re.IGNORECASE)
_PER_ATTEMPT = re.compile(r"^(?:attempt|retry|nonce|request_?id)(?:_?(?:count|number|no))?$", re.IGNORECASE)


def renewed(arguments: Any) -> dict[json_path.Path, Any]:
    """Keys, ids and counts, among the arguments and one level down."""
    outer = arguments.items() if isinstance(arguments, dict) else ()
    holders: list[tuple[json_path.Path, Any]] = [
        ((), arguments),
        *(((name,), value) for name, value in outer),
    ]
    return {
        (*path, name): value
        for path, holder in holders
        if isinstance(holder, dict)
        for name, value in holder.items()
        if is_renewed(name)
    }


def is_renewed(name: str) -> bool:
    return bool(IDEMPOTENCY_KEY.search(name) or _PER_ATTEMPT.search(name))


def key_digest(arguments: Any) -> str | None:
    """Of its idempotency keys, since one that is named like a token is masked."""
    keys = [value for path, value in renewed(arguments).items() if IDEMPOTENCY_KEY.search(str(path[-1]))]
    return digest(lossless_json.dumps(keys, sort=True)) if keys else None


def digest(text: bytes) -> str:
    return sha256(text).hexdigest()[:16]


def digests(texts: Iterable[bytes]) -> list[str]:
    return [hashed.hexdigest()[:16] for hashed in map(sha256, texts)]


def gist(arguments_json: bytes) -> str:
    """A digest that the attempts share. If nothing is renewed, it is the call's own."""
    arguments = lossless_json.loads_by_value(arguments_json)
    for path in renewed(arguments):
        arguments = json_path.put(arguments, path, json_path.MISSING)
    return digest(lossless_json.dumps(arguments, sort=True))
