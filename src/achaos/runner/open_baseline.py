"""The baseline that one run after another is compared with. It is read once, and so is what probes derive from it."""

from contextlib import ExitStack
from pathlib import Path

from achaos.core.trace import Trace
from achaos.engine.store.sqlite import open_trace


class OpenBaseline(ExitStack):
    """For one thread. Only the latest stays open, until it is closed."""

    _latest: tuple[Path, Trace] | None = None

    def at(self, folder: Path) -> Trace:
        if self._latest is None or self._latest[0] != folder:
            self._latest = None
            self.close()
            self._latest = folder, self.enter_context(open_trace(folder))
            self.callback(self._latest[1].forget_views)
        return self._latest[1]
