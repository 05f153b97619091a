"""The page in headless Chromium, with software rendering, side by side with the first release."""

import statistics
import time

from playwright.sync_api import sync_playwright

from tests.support.processes import Lab, launch_chromium

from .released import RELEASE, both_servers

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
    opening, steps = time.perf_counter() - start, []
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
        servers, browser = both_servers(lab), launch_chromium(playwright)
        rounds = [[visit(browser, each.url, seed) for each in servers] for seed in range(1, 6)]
    sides = [*zip(*rounds, strict=True)]
    for what, (new, old) in {
        "Opening the page, to the first map": [[opening for opening, _ in side] for side in sides],
        "Slider to paint": [[step for _, steps in side for step in steps] for side in sides],
    }.items():
        new, old = statistics.median(new), statistics.median(old)
        measured = f"{1000 * new:.0f} ms against {1000 * old:.0f} ms: {new / old:.2f}×"
        yield f"{what}, against `{RELEASE}`", measured, "0.5×", new <= old / 2
