import gc
import weakref

from achaos.core import housekeeping
from tests.support.waiting import wait_until


class Call:
    pass


def test_a_cycle_is_collected_though_too_few_objects_were_made_for_python_to_look(monkeypatch):
    monkeypatch.setattr(housekeeping, "_SECONDS", 0.01)
    monkeypatch.setattr(housekeeping, "_BUSY_SECONDS", -1)
    monkeypatch.setattr(housekeeping, "_FULL_EVERY", 3)
    gc.disable()
    try:
        with housekeeping.housekeeping():
            call = Call()
            call.error, gone = call, weakref.ref(call)
            gc.collect()  # which makes it one of the oldest
            del call
            wait_until(lambda: gone() is None)
    finally:
        gc.enable()
