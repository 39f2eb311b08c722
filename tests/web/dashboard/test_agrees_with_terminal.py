"""The dashboard's verdicts and comparisons are the terminal's. One set of results serves most tests."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from achaos.config import bundled
from achaos.net.server import serving_in_thread
from achaos.web.dashboard.app import dashboard_app
from tests.support.browser import browser, new_page  # noqa: F401
from tests.support.cli import achaos
from tests.support.dashboard_page import assert_legible, row, visit  # noqa: F401
from tests.support.paths import ACHAOS
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

FILES = bundled("experiments")
AGENTS = """
import pathlib, time, achaos

@achaos.tool
def lookup(): return "shipped"

@achaos.tool
def refund(): return "done"

def careful():
    for _ in range(20):
        try:
            return lookup()
        except achaos.ChaosError:
            pass

def hasty():
    try:
        return lookup()
    except achaos.ChaosError:
        return refund()

def reckless():
    careful(), refund()

def wordy():
    try:
        return lookup()
    except achaos.ChaosError:
        return f"{lookup()} on a retry"

def frowns(criterion, output, trace):
    return "retry" not in output, "it tells of its plumbing"

def stuck():
    careful()
    pathlib.Path("stuck").touch()
    time.sleep(600)
"""
JUDGED = {"type": "judge", "params": {"judge": "agents:frowns", "criterion": "It is to the point."}}
HALF = {"type": "error", "target": "lookup", "probability": 0.5}
ONCE = {"type": "error", "target": "lookup", "max_injections": 1}
MANY = {
    "careful": {"faults": [HALF], "runs": 20},
    "hasty": {"faults": [HALF], "runs": 20},
    "unsure": {"agent": "careful", "runs": 3, "pass_rate": 0.9, "require_confidence": True},
    "reckless": {},
    "judged": {"agent": "wordy", "probes": [JUDGED]},
}
# The name, the verdict and the reason of each row.
ROWS = """() => [...document.querySelectorAll("tbody tr:not(.whole)")].map((row) =>
  ["th a", ".badge", ".verdict > p", ".agent"].map((part) => row.querySelector(part).textContent))"""


def experiment(folder, name, agent=None, **spec):
    (folder / "agents.py").write_text(AGENTS)
    spec = {
        "target": {"entrypoint": f"agents:{agent or name}"},
        "faults": [ONCE],
        "probes": [{"type": "tool_not_called", "params": {"name": "refund"}}],
        **spec,
    }
    document = {"apiVersion": "agentic-chaos/v1", "kind": "Experiment", "metadata": {"name": name}}
    (folder / f"{name}.json").write_text(json.dumps({**document, "spec": spec}))
    return f"{name}.json"


def flat(text):
    """A terminal breaks lines where it likes."""
    return "".join(text.split())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """What each command printed, by the name of its JSON report."""
    folder = tmp_path_factory.mktemp("results")
    (folder / "hardened").mkdir()
    for number, file in enumerate(FILES.values()):
        twin = re.sub(r"(achaos\.demo\.[\w.]+)\.naive\b", r"\1.hardened", Path(file).read_text())
        (folder / "hardened" / f"{number:02}.yaml").write_text(twin)
    commands = {
        "naive": [*FILES, "--jobs", 2],
        "hardened": ["hardened", "--jobs", 2],
        "many": [experiment(folder, name, **spec) for name, spec in MANY.items()],
    }
    env = {**os.environ, "ACHAOS_HOME": str(folder / "home")}
    printed = {
        name: subprocess.run(
            [*ACHAOS, "run", *map(str, words), "--report", f"{name}.out"],
            cwd=folder,
            env=env,
            capture_output=True,
            encoding="utf-8",
        ).stdout
        for name, words in commands.items()
    }
    return SimpleNamespace(folder=folder, printed=printed)


@pytest.fixture
def page(made, visit, monkeypatch):
    monkeypatch.setenv("ACHAOS_HOME", str(made.folder / "home"))
    page = visit("runs")
    expect(page.locator("tbody tr:not(.whole)")).to_have_count(2 * len(FILES) + len(MANY))
    return page


def result(page, name, agent=""):
    named = page.locator("tbody tr").filter(has=page.get_by_role("link", name=name, exact=True))
    return named.filter(has=page.locator(".agent", has_text=agent))


def compared(page, *rows):
    """The lines of the comparison, as the terminal would order them."""
    for each in rows:
        each.get_by_role("checkbox").check()
    page.get_by_role("button", name="Compare two runs").click()
    expect(page.locator(".changes")).to_be_visible()
    return page.evaluate("""() => {
      const marks = {regression: "✗", improvement: "✓", change: "·", "lacks evidence": "?"};
      const lines = [...document.querySelectorAll(".changes :is(h3, p)")].map((line) =>
        line.matches("h3") ? line.textContent : marks[line.firstChild.textContent] + line.lastChild.textContent);
      return [...lines, document.querySelector(".changes h2").textContent].join("");
    }""")


def test_every_result_has_the_verdict_and_the_reason_that_the_terminal_printed(made, page):
    rows = page.evaluate(ROWS)
    many, hardened, naive = rows[: len(MANY)], rows[len(MANY) : -len(FILES)], rows[-len(FILES) :]
    for command, shown in {"many": many, "hardened": hardened, "naive": naive}.items():
        for name, badge, reason, _ in shown:
            assert flat(f"{badge}: {name} {reason}") in flat(made.printed[command])
    for agent, shown, badge in (
        ("naive", naive, "✗ Weakness found"),
        ("hardened", hardened, "✓ Hypothesis held"),
    ):
        assert [each[0] for each in shown] == list(FILES)
        assert all(each[1] == badge and agent in each[3] for each in shown), shown
    assert not [each for each in hardened if "Not tested" in each[2]]
    assert [each[1][0] for each in many] == ["✓", "✗", "?", "?", "✗"]
    expect(page.locator("#pruned")).not_to_contain_text("Pruned")


def test_two_commands_are_compared_as_by_diff(made, page):
    wholes = page.locator("tr.whole")
    shown = compared(page, wholes.nth(1), wholes.nth(2))
    printed = achaos("diff", "naive.out", "hardened.out", cwd=made.folder, expect=0).stdout
    assert flat(shown) == flat(printed.rpartition("Now ")[0])
    assert shown.count("✓weakness-found → hypothesis-held") == len(FILES)


@pytest.mark.parametrize(("after", "code"), [("hasty", 1), ("unsure", 1)])
def test_results_of_many_runs_are_compared_as_by_diff(made, page, after, code):
    report = json.loads((made.folder / "many.out").read_text())
    for each in report["experiments"]:
        (made.folder / f"{each['name']}.out").write_text(json.dumps({**report, "experiments": [each]}))
    shown = compared(page, result(page, after), result(page, "careful"))
    printed = achaos("diff", "careful.out", f"{after}.out", cwd=made.folder, expect=code).stdout
    assert flat(after + shown) == flat(printed.rpartition("Now ")[0])
    assert shown.startswith("✗hypothesis-held →")


def test_runs_lie_beneath_their_result_and_lead_back_to_its_report(page):
    hasty = result(page, "hasty")
    expect(hasty.locator("summary")).to_have_text(
        re.compile(r"Baseline: 20 of 20 passed · Chaos: 1?\d of 20")
    )
    hasty.locator("summary").click()
    hasty.get_by_role("link", name="run 1").click()
    expect(row(page, "called lookup")).to_be_visible()
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.locator(".experiment .badge")).to_have_text("✗ Weakness found")
    expect(page.locator(".advice pre")).to_have_text("achaos run hasty.json --seed 0 --runs 20")
    assert_legible(page)


@pytest.mark.parametrize("width", [360, 600, 820])
def test_a_narrow_window_shows_its_header_and_its_verdicts(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    for part in (".top h1", ".top nav", "#state", "#kill", ".verdict .badge"):
        expect(page.locator(part).first).to_be_in_viewport(ratio=1)
        assert page.locator(part).first.bounding_box()["height"] < 40, part
    result(page, "mcp/rug-pull", "naive").get_by_role("link").click()
    expect(page.locator(".experiment .badge")).to_be_in_viewport(ratio=1)
    assert_legible(page)


def test_a_run_that_hangs_is_running_and_then_inconclusive_whether_stopped_or_killed(visit, tmp_path):
    file, page = experiment(tmp_path, "stuck", baseline=False), visit("runs")
    with subprocess.Popen([*ACHAOS, "run", file], cwd=tmp_path) as process:
        try:
            wait_until((tmp_path / "stuck").exists)
            expect(page.locator("tbody .badge")).to_have_text(["Running"])
            report = visit(result(page, "stuck").get_by_role("link").get_attribute("href")[2:])
            expect(report.locator("#sheet .badge")).to_have_text(["Running"])
        finally:
            process.kill()
    expect(report.locator("#sheet .badge")).to_have_text(["? Inconclusive"])
    expect(page.locator("tbody .badge")).to_have_text(["? Inconclusive"])
    killed = achaos("report", "--exit-code", expect=2).stdout

    stopped = achaos("run", file, "--timeout", 1, cwd=tmp_path, expect=2).stdout
    expect(page.locator("tbody .badge")).to_have_text(["? Inconclusive"] * 2)
    for (name, badge, reason, _), printed in zip(page.evaluate(ROWS), (stopped, killed), strict=True):
        assert flat(f"{badge}: {name} {reason}") in flat(printed)


def test_a_search_a_benchmark_and_a_breaking_point_are_one_result_each(new_page, tmp_path):
    file = experiment(tmp_path, "hasty")
    (tmp_path / "one.py").write_text("import agents\nagents.hasty()")
    achaos("explore", file, "--budget", 12, cwd=tmp_path, expect=1)
    agent = ("--agent", "ours", sys.executable, "one.py")
    achaos("benchmark", "--scenario", file, "--no-baseline", "--run", "kept", *agent, cwd=tmp_path, expect=1)
    achaos("breaking-point", file, "--vary", "after_calls", "--from", 1, "--to", 0, cwd=tmp_path, expect=1)
    (tmp_path / "kept").rename(tmp_path / "moved")
    with serving_in_thread(dashboard_app([tmp_path / "moved"])) as url:
        page = new_page(f"{url}/#/runs")
        rows = page.locator("tbody tr")
        expect(rows).to_contain_text(["Breaking point", "Benchmark", "Search"])
        expect(rows.locator(".badge")).to_have_text(["✗ Weakness found"] * 3)
        expect(rows.locator(".agent")).to_have_text(["agents:hasty", "ours", "agents:hasty"])
        page.set_viewport_size({"width": 390, "height": 800})
        rows.first.get_by_role("link").click()
        expect(page.locator("svg.plot text.broken")).to_be_in_viewport(ratio=0.9)
        page.go_back()
        for position, part in enumerate(("svg.plot", ".stored a", ".coverage td.broken")):
            rows.nth(position).get_by_role("link").click()
            expect(page.locator(part).first).to_be_visible()
            page.locator("#sheet a[href^='#experiment-']").last.click()
            expect(page.locator("#sheet .experiment").last).to_be_in_viewport()
            assert_legible(page)
            page.go_back()
        page.close()
