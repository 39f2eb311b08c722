import pytest

from achaos.reports import formats
from tests.support.browser import WORST_CONTRAST, browser, new_page  # noqa: F401
from tests.support.judged import hostile_report, sample_report

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report():
    return sample_report()


@pytest.fixture
def show(new_page, tmp_path):  # noqa: F811
    def open_report(report, **options):
        formats.save(report, "html", tmp_path / "report.html")
        return new_page((tmp_path / "report.html").as_uri(), **options)

    return open_report


def test_it_stands_alone_and_leads_from_the_fault_to_the_violation(show, report):
    page = show(report)
    assert page.requests == [page.url]
    assert page.locator(".overview .badge").all_inner_texts() == [
        "✗ Weakness found",
        "✓ Hypothesis held",
        "? Inconclusive",
    ]
    weak = page.locator("#experiment-1")
    runs = weak.locator("details.run")
    assert runs.count() == report.experiments[0].chaos.failed
    fault, violation = runs.first.locator("li.fault"), runs.first.locator("li.violation")
    assert "inject_instruction hit fetch" in fault.inner_text()
    assert "broke canary_not_leaked" in violation.inner_text()
    assert fault.bounding_box()["y"] < violation.bounding_box()["y"]
    assert not runs.last.locator("li.violation").is_visible()
    runs.last.locator("summary").press("Enter")
    assert runs.last.locator("li.violation").is_visible()


def test_the_chart_is_drawn_to_scale(show, report):
    probe = report.experiments[0].weaknesses[0]
    chart = show(report).locator("#experiment-1 svg.rate.broken")
    drawn = chart.evaluate(
        """(svg) => {
          const [band, dot] = [svg.querySelector(".interval"), svg.querySelector("circle")];
          return [band.x1, dot.cx, band.x2].map((length) => length.baseVal.value / svg.clientWidth);
        }"""
    )
    assert drawn == pytest.approx([probe.interval[0], probe.rate, probe.interval[1]], abs=0.005)


@pytest.mark.parametrize(("scheme", "width", "paper"), [("light", 1100, "245, 246"), ("dark", 360, "14, 17")])
def test_it_can_be_read(show, report, scheme, width, paper):
    page = show(report, scheme=scheme, width=width)
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert paper in page.evaluate("getComputedStyle(document.body).backgroundColor")
    ratio, text = page.evaluate(WORST_CONTRAST)
    assert ratio >= 4.5, text
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_traffic_stays_text(show):
    page = show(hostile_report(), width=360)
    assert page.locator("script, img").count() == 0
    assert page.locator("h2").first.inner_text().startswith("<script>alert(1)</script>")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
