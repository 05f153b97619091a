import json
import re
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from processes import metric, until

from tangentscope import get_equation
from tangentscope.dashboard.views.tour import LESSONS
from tangentscope.solvers import fourier

X = fourier.grid(100)
TICK_LABELS = """view.axis_views.flatMap((axis) =>
    axis.compute_labels(axis.tick_coords.major[axis.dimension]).items.map((box) => box.text))"""


def test_probe_by_click_and_by_drawing(new_tab):
    tab = new_tab("equation=advection")
    tab.figure("Gains")
    tab.page.mouse.click(*tab.pixel("A_ICON", 1.75, 8))
    tab.shows("Response to cos 2", np.cos(4 * np.pi * (X - 0.4)), column="y")
    tab.draw("Draw a perturbation", [(0.02, 0), (0.25, 1), (0.5, 0), (1.2, 0)])
    response = tab.data("Response to the drawn perturbation", "y")
    assert X[response.argmax()] == pytest.approx(0.25 + 0.4, abs=0.03)
    tab.has_in_url("probe=-?0")
    assert b"\nA_true," in tab.download("CSV")
    tab.sees("This perturbation has a mean and modes above 16, which the maps below leave out")
    tab.sees(re.compile(r"its modes 1 to 16 alone is \d\.\d+% off"))
    tab.choose("Perturbation", "cos 1")
    expect(tab.page.locator(".pad polyline")).to_have_attribute("points", "")


def test_a_probe_explains_a_dead_wave_and_fits_itself_to_a_coarser_grid(new_tab):
    tab = new_tab("view=probe&probe=cos 12")
    tab.sees(re.compile(r"off by [\d,]+ times the size of the true one. But the true response is"))
    ticks = tab.figure("Response to cos 12", TICK_LABELS)
    assert "0" in ticks and not any("000e" in tick for tick in ticks)
    tab.choose("Perturbation", "cos 45")
    tab.choose("Equation", "Kuramoto")
    highest = fourier.highest_mode(get_equation("kuramoto_sivashinsky").default_grid.size)
    tab.figure(f"Response to cos {highest}")
    tab.has_in_url(rf"probe=cos\+{highest}")
    expect(tab.page.get_by_role("alert")).to_have_count(0)


def test_compare_gives_both_models_one_prompt_and_the_sidebar_says_which(new_tab, audit):
    tab = new_tab("view=compare&equation=advection&model=advection-8modes&other=advection")
    for model in ("advection", "advection-8modes"):
        tab.shows(f"A_ICON, {model}", audit("advection", model=model, bandwidth=16)["map"]["model"])
    expect(tab.control("textbox", "Modes in the demos")).to_have_value("16")
    tab.choose("Second model", "puppet")
    tab.sees("Each is audited on its own grid")
    expect(tab.control("textbox", "Modes in the demos")).to_have_value("8")


def test_a_study_runs_has_bands_and_can_be_linked(new_tab, audit):
    tab = new_tab("view=studies&prompts=2")
    tab.choose("Study", "Errors over corruption")
    expect(tab.page.get_by_label("Corruption level")).to_have_count(0)
    tab.page.get_by_role("button", name="Run").dblclick()
    tab.sees("Done: 12 of 12 steps.")
    expect(tab.page.get_by_role("button", name="Show Errors over")).to_have_count(1)
    tab.sees("Equation: burgers · Prompts: 2")
    expect(tab.page.get_by_role("progressbar", name="Progress")).to_have_js_property("position", 1)
    errors = tab.data("Map error", "y", layer=1)
    assert errors[0] == pytest.approx(audit("burgers", contexts=2)["metrics"]["map_error"])
    assert len(tab.data("Map error", "y", layer=0)) == 2 * len(errors)
    assert tab.download("CSV").startswith(b"corruption,")
    tab.has_in_url("job=")
    new_tab(urlsplit(tab.page.url).query).shows("Map error", errors, column="y", layer=1)

    tab.type("Prompts at each point", "100")
    tab.sees("was run with other settings")
    tab.press("Run")
    tab.sees("of 600 steps")
    tab.lacks("Errors over corruption: burgers")
    tab.press("Cancel Errors over corruption")
    tab.sees("Cancelled")
    tab.open(f"view=studies&job={'0' * 32}").sees("until the server restarts")


def test_a_study_runs_with_what_the_sidebar_shows(new_tab):
    def ran_with():
        tab.press("Run")
        tab.lacks("was run with other settings")
        tab.sees("Done: ")
        return json.loads(tab.download("JSON"))

    tab = new_tab("view=studies&equation=elliptic&study=diversity&prompts=1")
    tab.reads("Corruption level", "0.01")
    expect(tab.control("combobox", "Corruption kind")).to_have_value("noise")
    tab.type("Values to sweep", "2; 3")
    tab.press("Run")
    tab.sees("type numbers with commas between")
    expect(tab.control("textbox", "Values to sweep")).to_have_value("2; 3")
    tab.lacks("Your studies")
    tab.type("Values to sweep", "2")
    tab.choose("Corruption kind", "mismatch")
    tab.control("slider", "Corruption level").press("Home")
    fixed = ran_with()["fixed"]
    assert (fixed["corruption"], fixed["corruption_kind"]) == (0, "mismatch")
    tab.reads("Corruption level", "0")

    tab.choose("Equation", "Burgers")
    expect(tab.control("combobox", "Study")).to_have_value("eta")
    tab.lacks("not found")
    tab.choose("Study", "Gains for several c")
    expect(tab.control("combobox", "Base state")).to_have_value("")
    tab.choose("Study", "Sensitivity to c")
    tab.type("Exact c", "0.04")
    result = ran_with()
    assert [row["eta"] for row in result["rows"]] == [0.04]
    tab.sees(result["notes"][0].replace("η", "c"))


def test_a_lesson_opens_with_one_click(new_tab, audit):
    tab = new_tab("view=tour&seed=4")
    tab.press(LESSONS["phase"].title)
    tab.shows("A_ICON", audit("advection", c=0.485)["map"]["model"])
    tab.sees("Gains match but phases don't")
    tab.sees(LESSONS["phase"].text)
    tab.page.get_by_role("slider").first.press("End")
    tab.press("Start over")
    tab.reads("c", "0.485")
    tab.sees(LESSONS["phase"].text)

    tab.press("Tour", "tab")
    tab.press([*LESSONS.values()][-1].title)
    tab.figure("A_ICON, kuramoto_sivashinsky-repaired")


def test_a_tab_that_has_left_stops_asking(new_tab, server):
    def is_quiet():
        before = metric(server.http, polls)
        time.sleep(4.5)
        return metric(server.http, polls) == before

    polls = 'request_seconds_count{route="/models",status="200"}'
    tab = new_tab("view=tour")
    tab.page.goto(f"{server.url}/docs")
    tab.sees("Base states")  # the API's docs work offline
    until(is_quiet)
