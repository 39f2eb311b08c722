"""What one run of many may cost the next."""

import contextlib
import gc

import achaos
from achaos import faults, probes
from achaos.engine.run import Run
from achaos.runner import open_baseline


@achaos.tool
def charge(order):
    return "paid"


def checkout():
    for _ in range(5):
        with contextlib.suppress(achaos.ChaosError):
            return charge(12)
    return "failed"


def experiment():
    checks = [probes.max_retries(2), probes.no_unhandled_error()]
    return achaos.Experiment("many", checkout, [faults.Error(probability=0.5)], checks, runs=6)


def test_the_baseline_is_read_once_for_all_runs(monkeypatch):
    opened, open_trace = [], open_baseline.open_trace
    monkeypatch.setattr(open_baseline, "open_trace", lambda path: opened.append(path) or open_trace(path))
    experiment().run()
    assert len(opened) == 1


def test_a_run_is_freed_as_it_ends_and_does_not_wait_for_the_collector():
    def runs():
        return sum(type(each) is Run and each.plan.name == "many" for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        experiment().run()
        assert runs() == 0
    finally:
        gc.enable()
