import csv
import io
import json
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import numpy as np
from playwright.sync_api import expect
from processes import until
from puppet import Gate

from tangentscope.solvers import fourier

MAPS = ("A_ICON", "A_true", "Error")


def test_dragging_the_slider_redraws_in_place_and_ends_on_the_last_value(new_tab, audit):
    tab, start = new_tab(), audit("burgers")
    tab.shows("A_ICON", start["map"]["model"])
    figures = [tab.figure(title) for title in (*MAPS, "Gains")]
    slider = tab.page.get_by_role("slider").first
    expect(slider).to_have_accessible_name("Viscosity c")
    box = slider.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    tab.page.mouse.move(x, y)
    tab.page.mouse.down()
    tab.page.mouse.move(x - 90, y, steps=8)
    tab.page.mouse.up()

    last = float(slider.get_attribute("aria-valuetext"))
    assert last < 0.01
    tab.has_in_url(f"eta={last}$")
    end = audit("burgers", c=last)
    tab.shows("A_ICON", end["map"]["model"])
    tab.shows("A_true", end["map"]["true"])
    tab.shows("Error", np.subtract(end["map"]["model"], end["map"]["true"]))
    tab.shows("Gains", end["gains"]["true"]["cos"], column="y")
    assert [tab.figure(title) for title in (*MAPS, "Gains")] == figures

    assert tab.page.evaluate("history.length") <= 2

    slider.press("End")
    tab.sees("is outside the trained range")


def test_the_first_screen_holds_square_maps_with_a_true_hover(new_tab, audit):
    tab = new_tab("c=0.01&base=steep")
    tab.figure("Gains")
    for width in (1440, 1024):
        tab.page.set_viewport_size({"width": width, "height": 900})
        for title in MAPS:
            sides = "[view.frame.bbox.width, view.frame.bbox.height]"
            until(lambda: np.ptp(tab.figure(title, sides)) <= 1)  # noqa: B023
            edge = "view.el.getBoundingClientRect()"
            until(lambda: tab.figure(title, f"{edge}.right") <= width)  # noqa: B023
            assert tab.figure(title, f"{edge}.bottom") <= 900
    expect(tab.page.get_by_text("The learned operator")).to_be_in_viewport()

    # The input sin 2 and the output cos 3 are column 3 and row 4; sin 3 is row 5.
    true = audit("burgers", c=0.01, base="steep")["map"]["true"]
    tab.page.mouse.move(*tab.pixel("A_true", 2.25, 3.25))
    tab.sees(f"sin 2 → sin 3: {true[5][3]:.2g}")
    tab.page.mouse.move(*tab.pixel("A_true", 1.75, 2.75))
    tab.sees(f"cos 2 → cos 3: {true[4][2]:.2g}")


def test_a_link_reproduces_the_view_and_tabs_stay_apart(new_tab, audit):
    first = new_tab()
    first.choose("Equation", "Allen–Cahn")
    first.choose("Base state", "interface")
    first.type("Exact eps", "0.0312")
    first.type("Prompt seed", "3")
    first.page.get_by_label("Magnify the error map").click()
    first.page.get_by_role("button", name=re.compile("theme", re.I)).click()
    first.has_in_url("theme=dark")
    expected = audit("allen_cahn", eps=0.0312, base="interface", seed=3)["map"]
    first.shows("Error", expected["error"])

    second = new_tab(urlsplit(first.page.url).query)
    second.shows("Error", expected["error"])
    assert parse_qs(urlsplit(second.page.url).query) == parse_qs(urlsplit(first.page.url).query)
    second.choose("Equation", "Advection")
    second.shows("A_true", audit("advection", seed=3)["map"]["true"])
    first.shows("A_true", expected["true"])


def test_errors_are_words_and_the_last_good_plots_stay(new_tab, audit):
    tab = new_tab("c=<b>bold</b>")
    tab.sees("got '<b>bold</b>'")
    good = audit("burgers")["map"]["true"]
    tab.shows("A_true", good)
    tab.type("Exact c", "-7")
    tab.sees("outside what burgers accepts: a positive number")
    tab.shows("A_true", good)
    tab.type("Exact c", "0.03")
    expect(tab.page.get_by_role("alert")).to_have_count(0)


def test_a_slow_model_shows_that_it_is_working(new_tab, lab):
    gate = Gate(lab.folder, -0.25)
    tab = new_tab("equation=advection&model=puppet&c=-0.25")
    tab.sees("Computing…")
    gate.open()
    tab.sees("The learned operator matches")
    tab.sees("finite differences")
    expect(tab.page.get_by_text("Computing…")).to_have_count(0)


def test_exports_hold_what_is_shown(new_tab, audit, capsys):
    tab, report = new_tab("c=0.013&base=steep"), audit("burgers", c=0.013, base="steep")
    tab.figure("Gains")
    assert json.loads(tab.download("JSON")) == report
    assert json.loads(tab.download("JSON")) == report
    assert tab.download("PNG").startswith(b"\x89PNG")
    assert b"<svg" in tab.download("SVG")
    rows = csv.DictReader(io.StringIO(tab.download("CSV").decode()))
    cell = next(
        r for r in rows if (r["panel"], r["x"], r["series"]) == ("A_true", "sin 1", "sin 2")
    )
    assert float(cell["value"]) == report["map"]["true"][3][1]
    arrays, basis = np.load(io.BytesIO(tab.download("NPZ"))), fourier.basis(100, 16)
    for side in ("model", "true"):
        assert np.allclose(basis.T @ arrays[f"jacobian_{side}"] @ basis, arrays[f"map_{side}"])

    def copied(name):
        tab.press(name)
        return tab.page.evaluate("navigator.clipboard.readText()")

    fetched = subprocess.run(copied("curl") + " --noproxy '*'", shell=True, capture_output=True)
    assert json.loads(fetched.stdout) == report
    exec(copied("Python"))
    assert report["findings"][0]["text"] in capsys.readouterr().out


def test_variable_coefficients(new_tab, audit):
    tab = new_tab("equation=elliptic&corruption=0.2&corruption_kind=noise&layers=3")
    fields = {"corruption": 0.2, "corruption_kind": "noise", "layers": 3}
    encoder = audit("elliptic", **fields)["encoder"]
    tab.shows("Coefficient from 5 demos", encoder["a_estimate"], column="y", layer=1)
    tab.sees("is the bottleneck")
    tab.page.get_by_role("slider", name="Demos shown").press("Home")
    tab.shows("Coefficient from 1 demo", encoder["a_by_demos"][0], column="y", layer=1)
    tab.page.get_by_role("slider", name="z1").press("ArrowRight")
    tab.page.get_by_role("slider", name="Layers").press("ArrowRight")
    moved = audit("elliptic", **fields | {"layers": 4}, z=[0.55, -0.3, 0.2, 0.1])
    tab.shows("Error by layer", moved["decoder"]["totals"], column="y")
    tab.choose("Equation", "Burgers")
    tab.shows("A_true", audit("burgers")["map"]["true"])
