"""The dashboard in headless Chromium, on a stored run of 100,000 events. The peer has none."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.measuring import OURS, Scale
from benchmarks.table import Check, Row
from tests.support.browser import NAMES
from tests.support.cli import fault_file
from tests.support.dashboard import stored_run
from tests.support.listeners import achaos_listener

FRAME_MS = 1000 / 60
REPEATS = 100
# The page's own work for one event, layout included. Every jump replaces all the rows in view.
TIMED = """([id, type, property, values]) => values.map((value) => {
  const start = performance.now(), target = document.getElementById(id);
  target[property] = value;
  target.dispatchEvent(new Event(type));
  document.body.offsetHeight;
  return performance.now() - start;
})"""


def measure(scale: Scale) -> Iterator[Row]:
    calls = scale(50_000)
    with tempfile.TemporaryDirectory() as folder:
        run = stored_run(fault_file(Path(folder), ["latency"]), ["lookup"] * calls)
    with achaos_listener("ui") as ui, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, NAMES)), None)
        )
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(f"{ui.url}/#/runs/{run}")
        for name, selector in (("First calls shown", ".row"), ("All loaded", f"text='{calls:,} shown'")):
            page.wait_for_selector(selector)
            yield Row(name, "s", {OURS: time.perf_counter() - start})
        height = page.evaluate("document.getElementById('calls').scrollHeight")
        jumps = ["calls", "scroll", "scrollTop", [height * step // REPEATS for step in range(REPEATS)]]
        typing = ["filter", "input", "value", [str(step) for step in range(REPEATS)]]
        for name, actions, frames in (
            ("One jump in the list", jumps, 1),
            ("One key in the filter", typing, 3),
        ):
            took = statistics.median(page.evaluate(TIMED, actions))
            yield Row(name, "ms", {OURS: took}, Check(took / FRAME_MS, "frames at 60 Hz", at_most=frames))
