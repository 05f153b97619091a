"""Makes images/why.png and images/card.png from the tutorial. It needs Chromium and playwright."""

import base64
import io
import os
import re
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tangentscope.plots.markup import card_markup, card_style

DOCS = Path(__file__).resolve().parent
# Of the explanations below the grades, only the first is shown.
STYLE = "body { font: 15px system-ui } img { width: 100% } .ts-use + .ts-use { display: none }"


def save_small(png, name):
    Image.open(io.BytesIO(png)).convert("RGB").quantize(256, method=2).save(DOCS / "images" / name)


def screenshot(html):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 300}, device_scale_factor=1.5)
        page.set_content(html)
        return page.screenshot(full_page=True)


if __name__ == "__main__":
    names = {"__name__": "tutorial"}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for code in re.findall(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.S):
            exec(code, names)
    panels = io.BytesIO()
    names["figure"].savefig(panels, dpi=150)
    save_small(panels.getvalue(), "why.png")

    image = f"data:image/png;base64,{base64.b64encode(panels.getvalue()).decode()}"
    page = f'<style>{card_style()}{STYLE}</style>{card_markup(names["card"])}<img src="{image}">'
    save_small(screenshot(page), "card.png")
