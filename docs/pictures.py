"""Makes images/why.png and images/card.png from the tutorial. It needs Chromium and playwright."""

import base64
import io
import os
import re
import shutil
import tempfile
from html import escape
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
STYLE = """<style>
body { margin: 0 } img { width: 100% }
pre { margin: 0; padding: 12px 40px; font: 15px/1.15 "DejaVu Sans Mono"; background: #f4f5f7 }
.good { color: #0a7d38 } .fair { color: #a86500 } .poor { color: #c22 }
</style>"""


def save_small(png, name):
    Image.open(io.BytesIO(png)).convert("RGB").quantize(128, method=2).save(DOCS / "images" / name)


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

    # The card as it prints, and below it the tutorial's three panels.
    printed = re.sub(r"\b(good|fair|poor)  ", r'<b class="\1">\1</b>  ', escape(str(names["card"])))
    image = f"data:image/png;base64,{base64.b64encode(panels.getvalue()).decode()}"
    save_small(screenshot(f'{STYLE}<pre>{printed}</pre><img src="{image}">'), "card.png")
