"""Chromium, through Playwright. Import `browser` and `new_page` into a test module to use them as fixtures."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

NAMES = ("chromium", "google-chrome", "chromium-browser")  # with none, Playwright's own build

# The lowest WCAG contrast ratio of any visible text on the page, and that text.
WORST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = (colours) => {
    for (const colour of ["white", ...colours]) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((part) => part / 255)
      .map((part) => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  let worst = [21, ""];
  for (const element of document.body.querySelectorAll("*")) {
    const hasText = [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    if (!hasText || !element.checkVisibility()) continue;
    const layers = [];
    for (let at = element; at; at = at.parentElement) layers.unshift(getComputedStyle(at).backgroundColor);
    const [ink, paper] = [luminance([...layers, getComputedStyle(element).color]), luminance(layers)];
    const ratio = (Math.max(ink, paper) + 0.05) / (Math.min(ink, paper) + 0.05);
    if (ratio < worst[0]) worst = [ratio, element.textContent];
  }
  return worst;
}"""


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, this thread cannot start an event loop of its own."""
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, NAMES)), None)
        )
        yield launched
        launched.close()


@pytest.fixture
def new_page(browser):
    """`new_page(url, scheme=, width=)`. `page.requests` lists what it fetched. Errors and dialogs fail the test."""
    contexts, problems = [], []

    def open_page(url, scheme="light", width=1100):
        contexts.append(browser.new_context(color_scheme=scheme, viewport={"width": width, "height": 800}))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.problems = problems
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems, problems
