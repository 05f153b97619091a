"""The page in headless Chromium, with software rendering."""

import statistics
import time

from playwright.sync_api import sync_playwright

from tests.support.processes import Lab, launch_chromium

# From a key press on the slider to the frame after the learned map's data has changed.
STEP = """(slider) => { window.painted = new Promise((done) => {
  const source = Bokeh.documents[0].get_model_by_name("A_ICON").data_renderers[0].data_source;
  const changed = () => {
    source.properties.data.change.disconnect(changed);
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - start)));
  };
  source.properties.data.change.connect(changed);
  let start;
  slider.addEventListener("keydown", () => (start = performance.now()), {once: true});
  slider.focus();
}); }"""
HAS_MAP = """() => window.Bokeh && [...Bokeh.index.all_views()].some(
  (view) => view.model.name == "A_ICON" && view.frame?.bbox.width > 0)"""


def visit(browser, url, seed):
    """The seconds to the first map in a browser with an empty cache, and those of each step."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    start = time.perf_counter()
    page.goto(f"{url}/?seed={seed}", wait_until="commit")
    page.wait_for_function(HAS_MAP, polling=30)
    opening = time.perf_counter() - start
    steps = []
    page.wait_for_timeout(5000)
    for _ in range(4):
        page.get_by_role("slider").first.evaluate(STEP)
        page.keyboard.press("ArrowLeft")
        steps.append(page.evaluate("painted") / 1000)
        page.wait_for_timeout(1000)
    page.close()
    return opening, steps


def run():
    with Lab() as lab, sync_playwright() as playwright:
        server = lab.serve()
        browser = launch_chromium(playwright)
        visits = [visit(browser, server.url, seed) for seed in range(1, 6)]
    opening = statistics.median(seconds for seconds, _ in visits)
    step = statistics.median(seconds for _, steps in visits for seconds in steps)
    yield "Opening the page, to the first map", f"{opening:.1f} s", "", None
    yield "Slider to paint", f"{1000 * step:.0f} ms", "120 ms", step <= 0.12
