"""`tangentscope view` on 500 cards, in headless Chromium with software rendering.

The folder holds 50 epochs of each of ten training runs. Times on the page are medians of five
visits, each with an empty cache.
"""

import statistics
import time

import httpx
from playwright.sync_api import sync_playwright

import tangentscope as ts
from tests.support.processes import Lab, launch_chromium

RUNS, EPOCHS, ROUNDS = 10, 50, 5
HAS_PLOT = """(title) => [...Bokeh.index.all_views()].some(
  (view) => view.model.name?.startsWith(title) && view.frame?.bbox.width > 0)"""


def save(card, folder, run, epoch):
    error = (1 + run) / (10 + epoch)
    scores = card.scores.model_copy(update={"gradient_error": error, "anomaly_error": error / 3})
    path = folder / f"run{run}" / f"run{run}-epoch-{epoch:04}.tscope"
    card.model_copy(update={"scores": scores}).save(
        path, labels={"name": f"run{run}", "epoch": epoch}
    )
    return path


def seconds(*steps):
    start = time.perf_counter()
    for step in steps:
        step()
    return time.perf_counter() - start


def visit(browser, url, write):
    """Each time in a browser with an empty cache."""
    page = browser.new_page(viewport={"width": 1440, "height": 1200})

    def there(selector):
        return page.locator(selector).first.wait_for

    def plotted(title):
        return lambda: page.wait_for_function(HAS_PLOT, arg=title, polling=30)

    times = {
        "Opening the page, to the table": seconds(lambda: page.goto(url), there(".results td"))
    }
    plotted("Gradient error")()
    page.wait_for_timeout(2000)
    page.locator("[aria-label='Sort by Gradient error']").focus()

    def enter():
        page.keyboard.press("Enter")

    times["Sorting"] = seconds(enter, there("[aria-sort=ascending]"))
    page.wait_for_timeout(1000)
    new = write()
    times["A new file, to its row"] = seconds(there(f"[title$='{new.name}']"))
    page.wait_for_timeout(2000)
    page.keyboard.press("Tab")
    times["Opening a card, to its first plots"] = seconds(enter, plotted("Forecast"))
    page.close()
    new.unlink()
    return times


def run():
    card = ts.assess("burgers", equation="burgers", steps=20, free_steps=100)
    with Lab() as lab, sync_playwright() as playwright:
        folder = lab.folder / "runs"
        for number in range(RUNS * EPOCHS):
            save(card, folder, *divmod(number, EPOCHS))
        url = lab.tangentscope("view", folder, "--port=0").wait_for(r"is at (\S+)")[1]
        with httpx.Client(base_url=url, trust_env=False) as http:
            first, *later = (seconds(lambda: http.get("/results").json()) for _ in range(11))
        browser = launch_chromium(playwright)
        rounds = [visit(browser, url, lambda: save(card, folder, 0, EPOCHS)) for _ in range(ROUNDS)]
    times = {"`GET /results`, the first time": [first], "`GET /results`, again": later}
    times |= {what: [each[what] for each in rounds] for what in rounds[0]}
    for (what, taken), limit in zip(times.items(), (1, 0.1, 3, 0.5, 3, 2), strict=True):
        median = statistics.median(taken)
        yield (
            f"{RUNS * EPOCHS} saved cards: {what}",
            f"{median:.3g} s",
            f"{limit} s",
            median <= limit,
        )
