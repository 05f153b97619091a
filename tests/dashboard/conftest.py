import re

import numpy as np
import own_code
import own_maps
import puppet
import pytest
from playwright.sync_api import expect, sync_playwright
from processes import Lab, launch_chromium

expect.set_options(timeout=60_000)

EXPORTS = ("SVG", "PNG", "HTML", "CSV", "JSON", "NPZ")
# Of the figures with that title, the one on the screen.
_FIGURE = """(title) => [...Bokeh.index.all_views()].find(
    (view) => view.model.name == title && view.frame && view.el.offsetWidth > 0)"""


class Tab:
    """A browser tab, used with a person's keys and clicks. Scripts only read from it.

    It records console errors, and requests to other addresses than its own.
    """

    def __init__(self, context, url):
        self.page, self.url, self.faults = context.new_page(), url, []
        page = self.page
        page.set_default_timeout(60_000)
        page.on("console", lambda m: m.type == "error" and self.faults.append(m.text))
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        # Playwright only starts to catch file dialogs once something listens for them, and does
        # not wait for that: a key pressed inside `expect_file_chooser` could come first.
        page.on("filechooser", lambda _: None)
        outside = re.compile(rf"^(?!{re.escape(url)}/|blob:|data:)")
        page.on("request", lambda asked: outside.match(asked.url) and self.faults.append(asked.url))

    def open(self, query=""):
        self.page.goto(f"{self.url}/?{query}")
        expect(self.page.get_by_role("tab", name="Explore")).to_be_visible()
        return self

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def has_in_url(self, pattern):
        expect(self.page).to_have_url(re.compile(pattern))

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).first.click()

    def choose(self, label, option):
        menu = self.page.get_by_role("combobox", name=label, exact=True)
        options = menu.locator("option")
        expect(options.filter(has_text=option).first).to_be_attached()
        names = options.all_text_contents()
        wanted = (
            names.index(option) if option in names else [option in n for n in names].index(True)
        )
        moves = wanted - menu.evaluate("menu => menu.selectedIndex")
        menu.click()
        self.keys(*["ArrowDown"] * moves, *["ArrowUp"] * -moves, "Enter")

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def control(self, role, name):
        return self.page.get_by_role(role, name=name).first

    def tab_to(self, role, name, key="Tab"):
        """Press Tab until that control has the focus."""
        control = self.control(role, name)
        expect(control).to_be_enabled()
        handle = control.element_handle()
        for _ in range(80):
            if handle.evaluate("element => element.matches(':focus-visible')"):
                return
            self.keys(key)
        raise AssertionError(f"{key} never reached the {role} {name}")

    def reads(self, label, value):
        expect(self.control("slider", label)).to_have_attribute("aria-valuetext", value)

    def export(self, name):
        self.press("Export")
        self.press(name)

    def copied(self, name):
        self.export(name)
        return self.page.evaluate("navigator.clipboard.readText()")

    def lacks(self, text):
        expect(self.page.get_by_text(text).filter(visible=True)).to_have_count(0)

    def scroll_to(self, text):
        """With the wheel, until the text is near the top or the page ends."""
        target, main = (
            self.page.get_by_text(text).filter(visible=True).first,
            self.page.locator("main"),
        )
        distance = target.bounding_box()["y"] - 100
        self.page.mouse.move(main.bounding_box()["x"] + 5, 300)
        self.page.mouse.wheel(0, distance)

    def upload(self, name, content):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.pick(file)

    def pick(self, file):
        with self.page.expect_file_chooser() as chooser:
            self.page.locator("input[type=file]").filter(visible=True).click()
        chooser.value.set_files(file)

    def drop(self, *paths):
        """As the desktop does it, through the browser's own handling of a drag."""
        devtools = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 9, "y": 700, "data": data})

    def type(self, label, text):
        self.page.get_by_role("textbox", name=label).first.click()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.type(text)
        self.keys(*["Delete"] * (not text), "Enter")

    def figure(self, title, expression="view.model.id"):
        view = f"window.Bokeh && ({_FIGURE})(title)"
        script = f"(title) => {{ const view = {view}; return view && [{expression}] }}"
        return self.page.wait_for_function(script, arg=title, polling=100).json_value()[0]

    def data(self, title, column="value[0]", layer=0):
        source = f"view.model.data_renderers[{layer}].data_source"
        return np.array(self.figure(title, f"Array.from({source}.data.{column})"), dtype=float)

    def shows(self, title, expected, tolerance=1e-9, **where):
        for _ in range(300):
            shown = self.data(title, **where)
            if shown.size == np.size(expected) and np.allclose(
                shown, np.ravel(expected), atol=tolerance
            ):
                return
            self.page.wait_for_timeout(200)
        raise AssertionError(f"{title} never showed the expected data")

    def pixel(self, title, x, y):
        """Where a point of a figure's data lies in the window."""
        self.figure(title, "view.el.scrollIntoView({block: 'nearest'})")
        self.page.wait_for_timeout(300)
        box, frame = "view.el.getBoundingClientRect()", "view.frame"
        scaled = f"{box}.x + {frame}.x_scale.compute({x}), {box}.y + {frame}.y_scale.compute({y})"
        return self.figure(title, f"[{scaled}]")

    def on_pad(self, label, points):
        box = self.page.get_by_role("img", name=label).bounding_box()
        middle = box["y"] + box["height"] / 2
        return [(box["x"] + x * box["width"], middle - u * box["height"] / 2.4) for x, u in points]

    def draw(self, label, points):
        pixels = self.on_pad(label, points)
        self.page.mouse.move(*pixels[0])
        self.page.mouse.down()
        for pixel in pixels[1:]:
            self.page.mouse.move(*pixel, steps=6)
        self.page.mouse.up()

    def download(self, name):
        with self.page.expect_download() as download:
            (self.export if name in EXPORTS else self.press)(name)
        return download.value.path().read_bytes()


@pytest.fixture(scope="session")
def lab(needs_chromium):
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="session")
def server(lab):
    return lab.serve(*puppet.OPTION, *puppet.PLAIN_SOLVER, *own_code.OPTIONS, *own_maps.OPTIONS)


@pytest.fixture(scope="module")  # while it lives, no other test could run an event loop
def browser(needs_chromium):
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


def new_window(browser, **device):
    usual = {"viewport": {"width": 1440, "height": 900}}
    return browser.new_context(permissions=["clipboard-read", "clipboard-write"], **usual | device)


@pytest.fixture(scope="module")
def window(browser):
    """Its tabs share the cache of the page's scripts."""
    return new_window(browser)


@pytest.fixture
def new_tab(browser, window, server):
    tabs, logged = [], len(server.output)

    def new_tab(query="", url=server.url, *, opened=True, cold=False, **device):
        tabs.append(Tab(new_window(browser, **device) if cold or device else window, url))
        return tabs[-1].open(query) if opened else tabs[-1]

    yield new_tab
    for tab in tabs:
        (tab.page if tab.page.context is window else tab.page.context).close()
    assert [fault for tab in tabs for fault in tab.faults] == []
    # Bokeh logs tracebacks of its own when a tab closes with messages under way.
    assert not re.search(r'File ".*\b(dashboard|plots)/', server.output[logged:]), server.output


@pytest.fixture
def no_stored_states(server, lab):
    for file in lab.folder.glob("states/*"):
        file.unlink()


@pytest.fixture
def audit(server):
    return lambda equation, **fields: server.http.post(f"/audit/{equation}", json=fields).json()
