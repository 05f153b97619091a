import re
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from processes import metric, until

from tangentscope.dashboard.views.tour import LESSONS
from tangentscope.solvers import fourier

X = fourier.grid(100)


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


def test_compare_gives_both_models_one_prompt(new_tab, audit, fixtures):
    tab = new_tab("view=compare&equation=advection&other=advection-8modes")
    for model in ("advection", "advection-8modes"):
        tab.shows(f"A_ICON, {model}", audit("advection", model=model, bandwidth=16)["map"]["model"])

    tab.choose("Second model", "puppet")
    tab.sees("Each is audited on its own grid")

    tab.press("Your model", "tab")
    tab.upload("net.pt", b"0")
    tab.sees("never opened here")
    tab.type("Name, if not", "theirs")
    tab.upload("flax.msgpack", (fixtures / "flax_icon_tiny.msgpack").read_bytes())
    tab.sees("Model theirs")
    tab.shows("A_ICON", audit("advection", model="theirs")["map"]["model"])


def test_a_study_runs_has_bands_and_can_be_linked(new_tab, audit):
    tab = new_tab("view=studies&prompts=2")
    tab.choose("Study", "Errors over corruption")
    expect(tab.page.get_by_label("Corruption level")).to_have_count(0)
    tab.page.get_by_role("button", name="Run").dblclick()
    tab.sees("Done: 12 of 12 steps.")
    expect(tab.page.get_by_role("button", name="Show Errors over")).to_have_count(1)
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


def test_a_lesson_opens_with_one_click(new_tab, audit):
    tab = new_tab("view=tour&seed=4")
    tab.press(LESSONS["phase"].title)
    tab.shows("A_ICON", audit("advection", c=0.485)["map"]["model"])
    tab.sees("Gains match but phases don't")
    tab.sees(LESSONS["phase"].text)
    tab.page.get_by_role("slider").first.press("End")
    tab.lacks(LESSONS["phase"].text)
    tab.press(f"Back to the lesson: {LESSONS['phase'].title}")
    tab.sees(LESSONS["phase"].text)

    tab.press("Tour", "tab")
    tab.press([*LESSONS.values()][-1].title)
    tab.figure("A_ICON, kuramoto_sivashinsky-repaired")


def test_an_upload_is_previewed_and_stored_only_on_request(new_tab, server, tmp_path):
    tab, x = new_tab("view=state"), np.linspace(-1, 1, 257)
    tab.sees("Upload a file")
    tab.lacks("The last point")
    tab.upload("gap.csv", b"0.1\n0.2\nnan\n0.4\n0.5\n")
    tab.sees("was not read: row 3")

    frames = np.stack([0 * x, np.cos(np.pi * x)])
    np.savez(tmp_path / "two.npz", **{"x": x, "<i>p</i>": frames, "q": np.sin(np.pi * x)})
    name = "<img src=x onerror=alert(1)>.npz"
    tab.upload(name, (tmp_path / "two.npz").read_bytes())
    tab.choose("Variable", "<i>p</i>")
    tab.type("Sample, from 0", "1")
    tab.shows("What was read", -np.cos(2 * np.pi * X), column="y")
    tab.shows("What was read", frames[1], column="y", layer=1)
    assert server.http.get("/states").json() == []
    tab.press("Store and audit it")
    tab.scroll_to("what does it predict?")
    tab.shows("Prediction", -np.cos(2 * np.pi * X), column="y")
    expect(tab.page.get_by_role("combobox", name="Base state")).to_contain_text(name)

    tab.press("Your state", "tab")
    expect(tab.page.get_by_role("img", name=name)).to_be_visible()
    tab.type("Name (256 points, stored 20", "wave")
    tab.press("Delete wave")
    assert [state["name"] for state in server.http.get("/states").json()] == ["wave"]
    tab.press("Delete for good wave")
    until(lambda: server.http.get("/states").json() == [])
    expect(tab.page).not_to_have_url(re.compile("base="))


def test_formula_drawing_and_the_size_limit(new_tab, tmp_path):
    tab = new_tab("view=state")
    tab.type("Formula", "__import__('os')")
    expect(tab.page.get_by_role("alert")).to_be_visible()
    tab.type("Formula", "0.3*cos(4*pi*x)")
    tab.shows("What was read", 0.3 * np.cos(4 * np.pi * X), column="y")
    tab.draw("Draw a state", [(0.02, 0), (0.2, 1.5), (0.4, 1.5), (0.7, -0.8), (1.1, 0)])
    tab.sees("drawing: 64 points")
    assert tab.data("What was read", "y")[[30, 70]] == pytest.approx([1.2, -0.8], abs=0.1)

    np.save(tmp_path / "pieces.npy", np.cos(2 * np.pi * np.arange(600_000) / 600_000))
    with (tmp_path / "large.npy").open("wb") as file:
        file.truncate(65 * 2**20)
    for name, text in {"pieces.npy": "600,000 points", "large.npy": "stop at 64 MiB"}.items():
        tab.page.locator("input[type=file]").set_input_files(tmp_path / name)
        tab.sees(text)


def test_the_api_docs_work_offline(new_tab, server):
    tab = new_tab("view=tour")
    tab.page.goto(f"{server.url}/docs")
    tab.sees("Base states")


def test_a_closed_tab_stops_asking(new_tab, server):
    def is_quiet():
        before = metric(server.http, polls)
        time.sleep(5)
        return metric(server.http, polls) == before

    polls = 'request_seconds_count{route="/models",status="200"}'
    new_tab("view=tour").page.close()
    until(is_quiet)
