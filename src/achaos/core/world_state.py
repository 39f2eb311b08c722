"""A world's state is plain JSON: what it opened with, and each commit's changes laid over that."""

from typing import Any

from achaos.core.events import WORLD_COMMIT, Event


def merged(state: Any, changes: Any) -> Any:
    """A JSON merge patch: objects merge key by key, null removes a key, and anything else replaces."""
    if not isinstance(changes, dict):
        return changes
    old = state if isinstance(state, dict) else {}
    new = old | {key: merged(old.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in new.items() if key not in changes or value is not None}


def part_of(event: Event, name: str) -> Any:
    """The `state`, `arguments`, `changes` or `result` that a world's event holds, or None."""
    payload = event.payload
    return payload.get(name) if isinstance(payload, dict) else None


def state_after(state: Any, event: Event) -> Any:
    """`state` is None until the world has opened. Opening again, after a restart, changes nothing."""
    if event.kind == WORLD_COMMIT:
        return merged(state, part_of(event, "changes") or {})
    return (part_of(event, "state") or {}) if state is None else state
