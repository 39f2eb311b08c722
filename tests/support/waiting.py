"""Waiting for a condition, with a deadline that only a real failure reaches."""

import time

PATIENCE = 60.0


def wait_until(condition, what="the condition", timeout=PATIENCE):
    """Poll `condition` and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout:g} s for {what}"
        time.sleep(0.02)
    return value
