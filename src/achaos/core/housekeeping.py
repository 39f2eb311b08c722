"""Keeping the memory of a process that lasts for weeks to what it uses. Only for processes that are all our own."""

import gc
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

_SECONDS = 1.0
_FULL_EVERY = 60  # sweeps
_BUSY_SECONDS = 0.02  # of processor time since the last sweep, below which there is nothing to clear up


@contextmanager
def housekeeping() -> Iterator[None]:
    """Python collects by the number of objects, however large, and glibc keeps most of what is freed."""
    gc.freeze()  # what start-up made lasts, and going through it would hold traffic up for some 20 ms
    done = threading.Event()
    threading.Thread(target=_keep_sweeping, args=[done], name="achaos-housekeeping", daemon=True).start()
    try:
        yield
    finally:
        done.set()
        gc.unfreeze()


def _keep_sweeping(done: threading.Event) -> None:
    allocator, swept_at, sweeps = _glibc(), time.process_time(), count(1)
    while not done.wait(_SECONDS):
        if time.process_time() - swept_at > _BUSY_SECONDS:
            gc.collect(1 if next(sweeps) % _FULL_EVERY else 2)
            if allocator:
                allocator.malloc_trim(0)
            swept_at = time.process_time()


def _glibc() -> Any:
    if sys.platform != "linux":
        return None
    import ctypes

    library = ctypes.CDLL(None)
    return library if hasattr(library, "malloc_trim") else None
