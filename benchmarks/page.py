"""The page in headless Chromium, with software rendering."""

import statistics
import time

from playwright.sync_api import sync_playwright

from tests.support.processes import Lab, launch_chromium

# From a key press on the slider to the frame after the learned map's data has changed.
STEP = """(slider) => new Promise((done) => {
  const source = Bokeh.documents[0].get_model_by_name("A_ICON").data_renderers[0].data_source;
  const start = performance.now();
  const changed = () => {
    source.properties.data.change.disconnect(changed);
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() - start)));
  };
  source.properties.data.change.connect(changed);
  const key = {key: "ArrowLeft", bubbles: true, composed: true};
  slider.dispatchEvent(new KeyboardEvent("keydown", key));
})"""


def run():
    with Lab() as lab, sync_playwright() as playwright:
        url = lab.serve().url
        page = launch_chromium(playwright).new_page(viewport={"width": 1440, "height": 900})
        start = time.perf_counter()
        page.goto(url)
        page.locator("canvas").first.wait_for()
        opening = time.perf_counter() - start
        page.get_by_text("Of all mixtures").wait_for()
        times = []
        for _ in range(20):
            page.wait_for_timeout(1000)
            times.append(page.get_by_role("slider").first.evaluate(STEP))
    yield "Opening the page, to the first map", f"{opening:.1f} s", "", None
    yield "Slider to paint", f"{statistics.median(times):.0f} ms", "", None
