import csv
import io
import json
import subprocess
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from processes import until
from puppet import Gate

from tangentscope.dashboard.fields import slider
from tangentscope.dashboard.session import Session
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
    places = [tab.figure(title, "view.el.getBoundingClientRect().y") for title in (*MAPS, "Gains")]
    tab.page.mouse.move(x, y)
    tab.page.mouse.down()
    tab.page.mouse.move(x - 70, y, steps=8)
    tab.page.mouse.up()

    last = float(slider.get_attribute("aria-valuetext"))
    assert last < 0.01
    tab.has_in_url(f"eta={last}$")
    end = audit("burgers", c=last)
    tab.shows("A_ICON", end["map"]["model"])
    tab.shows("A_true", end["map"]["true"])
    tab.shows("Error", end["map"]["error"])
    tab.shows("Gains", end["gains"]["true"]["cos"], column="y")
    assert [tab.figure(title) for title in (*MAPS, "Gains")] == figures
    assert [tab.figure(t, "view.el.getBoundingClientRect().y") for t in (*MAPS, "Gains")] == places

    tab.page.go_back()
    tab.shows("A_ICON", start["map"]["model"])
    expect(slider).to_have_attribute("aria-valuetext", "0.02")

    tab.tab_to("slider", "Demos")
    tab.keys(*["ArrowRight"] * 15)
    tab.sees("base smooth, demos 20.")
    slider.press("End")
    tab.sees("is outside the trained range")


def test_the_first_screen_holds_square_maps_with_a_true_hover(new_tab, audit):
    tab = new_tab("c=0.01&base=steep")
    tab.figure("Gains")
    for title in ("Gains", "Phase error"):
        assert tab.figure(title, "view.el.getBoundingClientRect().bottom") <= 900
    assert not tab.page.evaluate("Bokeh.documents[0].get_model_by_name('Block error')")
    assert (np.abs(tab.data("A_true", "image[0]")) > 0.1).mean() > 0.15
    for width in (1024, 1440):
        tab.page.set_viewport_size({"width": width, "height": 900})
        for title in MAPS:
            sides = "[view.frame.bbox.width, view.frame.bbox.height]"
            until(lambda: np.ptp(tab.figure(title, sides)) <= 1)  # noqa: B023
            edge = "view.el.getBoundingClientRect()"
            until(lambda: tab.figure(title, f"{edge}.right") <= width)  # noqa: B023
            assert tab.figure(title, "view.frame.bbox.width") > 140
        assert len({tab.figure(title, f"{edge}.y") for title in MAPS}) == 1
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
    first.type("Prompt seed", "7")
    first.sees("seed 7")
    first.type("Prompt seed", "3")
    first.page.get_by_label("Error on its own scale").click()
    first.press("Dark theme")
    first.has_in_url("theme=dark")
    expected = audit("allen_cahn", eps=0.0312, base="interface", seed=3)["map"]
    first.shows("Error", np.subtract(expected["model"], expected["true"]))

    second = new_tab(urlsplit(first.page.url).query)
    second.shows("Error", np.subtract(expected["model"], expected["true"]))
    assert parse_qs(urlsplit(second.page.url).query) == parse_qs(urlsplit(first.page.url).query)
    second.choose("Equation", "Advection")
    second.shows("A_true", audit("advection", seed=3)["map"]["true"])
    first.shows("A_true", expected["true"])


def test_errors_are_words_and_the_last_good_plots_stay(new_tab, audit):
    tab = new_tab("c=<b>bold</b>&base=steep&layers=3")
    tab.sees("got '<b>bold</b>'")
    tab.sees("has no option layers")
    good = audit("burgers", base="steep")["map"]["true"]
    tab.shows("A_true", good)
    tab.type("Exact c", "-7")
    tab.sees("outside what burgers accepts: a positive number")
    tab.shows("A_true", good)
    tab.type("Exact c", "0.03")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    tab.type("Prompts", "0")
    box = tab.page.locator("label", has=tab.control("textbox", "Prompts"))
    expect(box.get_by_role("alert")).to_have_text("“Prompts” must be at least 1, got '0'")
    expect(tab.control("textbox", "Prompts")).to_have_value("0")
    tab.type("Prompts", "")
    expect(tab.page.get_by_role("alert")).to_have_count(0)


def test_a_slow_model_shows_that_it_is_working(new_tab, lab):
    gate = Gate(lab.folder, -0.25)
    tab = new_tab("equation=advection&model=puppet&c=-0.25")
    tab.sees("Computing…")
    gate.open()
    tab.sees("The learned operator matches")
    gate.close()
    with tab.page.expect_download():
        tab.export("NPZ")
        tab.sees("Preparing the NPZ…")
        gate.open()
    tab.lacks("Preparing")
    tab.sees("finite differences")
    tab.sees("if it is not, give “Time of one step”")
    for name in ("Demos", "Corruption level"):  # it takes no prompt
        expect(tab.page.get_by_label(name, exact=True)).to_have_count(0)
    tab.press("Studies", "tab")
    expect(tab.page.get_by_role("combobox", name="Study")).not_to_contain_text("corruption")
    expect(tab.page.get_by_text("Computing…")).to_have_count(0)


def test_exports_hold_what_is_shown(new_tab, audit, capsys):
    tab, report = new_tab("c=0.013&base=steep"), audit("burgers", c=0.013, base="steep")
    tab.figure("Gains")
    assert json.loads(tab.download("JSON")) == report
    assert b"<svg" in tab.download("SVG")
    rows = csv.DictReader(io.StringIO(tab.download("CSV").decode()))
    cell = next(
        r for r in rows if (r["panel"], r["x"], r["series"]) == ("A_true", "sin 1", "sin 2")
    )
    assert float(cell["value"]) == report["map"]["true"][3][1]
    arrays, basis = np.load(io.BytesIO(tab.download("NPZ"))), fourier.basis(100, 16)
    for side in ("model", "true"):
        assert np.allclose(basis.T @ arrays[f"jacobian_{side}"] @ basis, arrays[f"map_{side}"])

    fetched = subprocess.run(
        tab.copied("Copy curl") + " --noproxy '*'", shell=True, capture_output=True
    )
    assert json.loads(fetched.stdout) == report
    exec(tab.copied("Copy Python"))
    assert report["findings"][0]["text"] in capsys.readouterr().out


def test_variable_coefficients(new_tab, audit):
    tab = new_tab("equation=elliptic&corruption=0.2&corruption_kind=noise&layers=3")
    fields = {"corruption": 0.2, "corruption_kind": "noise", "layers": 3}
    encoder = audit("elliptic", **fields)["encoder"]
    tab.scroll_to("Does it identify")
    tab.shows("Coefficient from 5 demos", encoder["a_estimate"], column="y", layer=1)
    tab.sees("is the bottleneck")
    tab.page.get_by_role("slider", name="Demos shown").press("Home")
    from_one = audit("elliptic", **fields, demos=1)
    tab.shows("Coefficient from 1 demo", from_one["encoder"]["a_estimate"], column="y", layer=1)
    tab.shows("Solution of the query", from_one["prediction"]["model"], column="y", layer=1)
    tab.page.get_by_role("slider", name="Demos shown").press("End")
    expect(tab.control("tab", "Rollout")).to_have_count(0)
    tab.page.get_by_role("slider", name="z1").press("ArrowRight")
    tab.page.get_by_role("slider", name="Layers").press("ArrowRight")
    moved = audit("elliptic", **fields | {"layers": 4}, z=[0.55, -0.3, 0.2, 0.1])
    tab.shows("Error by layer", moved["decoder"]["totals"], column="y")
    tab.type("Exact z", "[0, 0]")
    tab.sees("z = 0, 0, base")
    tab.press("Studies", "tab")
    tab.type("Prompts at each point", "1")
    tab.press("Run")
    tab.sees("Done: 11 of 11")


def test_playing_the_demos_is_one_step_back_and_ends_with_the_equation(new_tab):
    tab = new_tab("equation=elliptic&seed=2")
    tab.scroll_to("Does it identify")
    before = tab.page.evaluate("history.length")
    tab.press("Play")
    tab.has_in_url("shown_demos=3")
    assert tab.page.evaluate("history.length") == before + 1
    tab.choose("Equation", "Burgers")
    tab.has_in_url(r"\?equation=burgers&seed=2$")
    expect(tab.control("tab", "Rollout")).to_be_visible()
    tab.page.wait_for_timeout(1200)
    assert tab.page.url.endswith("?equation=burgers&seed=2")


@pytest.mark.parametrize("name", ["shown_demos", "frame"])
def test_a_slider_that_is_left_from_another_equation_sets_nothing(name):
    session = Session(api=None)
    session.change(equation="elliptic")
    left = slider(session, name, range(1, 6), drawn=session.selection)
    left.act(2)
    assert session.value(name) == 2
    session.change(equation="navier_stokes")
    left.act(3)
    assert session.selection.query() == "?equation=navier_stokes"
