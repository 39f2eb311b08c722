"""A run under live control, in this process."""

from contextlib import contextmanager

from achaos.engine import switch
from achaos.engine.decision import Site
from achaos.engine.live.listener import Listener
from achaos.engine.live.watching import WatchedFiles
from achaos.engine.run import Run, RunOptions


@contextmanager
def live_run(folder, *fault_files, name="orders"):
    """Yields the listener. The kill switch belongs to the process, so it is lifted afterwards."""
    files = WatchedFiles(fault_files)
    try:
        with (
            Run(files.load(), RunOptions(folder, shared=True)) as run,
            Listener(run, files, name) as listener,
        ):
            yield listener
    finally:
        switch.enable()


def fired(listener, tool="search"):
    """The rules that fire on one more call."""
    return [injection.rule for injection in listener.run.decide(Site("tool.call", tool)).injections]
