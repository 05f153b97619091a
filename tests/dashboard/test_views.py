import re
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from processes import metric, until
from puppet import Gate

from tangentscope.dashboard.views.tour import LESSONS
from tangentscope.solvers import fourier

X = fourier.grid(100)


def test_probe_by_click_and_by_drawing(new_tab):
    tab = new_tab("equation=advection")
    tab.figure("Gains")
    tab.page.mouse.click(*tab.pixel("A_ICON", 1.75, 8))
    tab.shows("Response to cos 2", np.cos(4 * np.pi * (X - 0.4)), column="y")
    tab.draw("Draw a perturbation", [(0.02, 0), (0.25, 1), (0.5, 0), (0.98, 0)])
    response = tab.data("Response to the drawn perturbation", "y")
    assert X[response.argmax()] == pytest.approx(0.25 + 0.4, abs=0.03)
    tab.has_in_url("probe=-?0")


def test_compare_gives_both_models_one_prompt(new_tab, audit, lab, fixtures):
    tab = new_tab("view=compare&equation=advection")
    for model in ("advection", "advection-8modes"):
        tab.shows(f"A_ICON, {model}", audit("advection", model=model, bandwidth=16)["map"]["model"])

    file = fixtures / "flax_icon_tiny.msgpack"
    importing = lab.tangentscope("models", "import", file, "--equation=advection", "--name=theirs")
    assert importing.popen.wait() == 0
    tab.choose("Second model", "theirs")
    tab.shows("A_ICON, theirs", audit("advection", model="theirs")["map"]["model"])


def test_a_study_runs_has_bands_and_can_be_linked(new_tab, audit):
    tab = new_tab("view=studies&prompts=2")
    tab.choose("Study", "Errors over corruption")
    tab.press("Run")
    tab.sees("Done: 12 of 12 steps.")
    expect(tab.page.get_by_role("progressbar", name="Progress")).to_have_js_property("position", 1)
    errors = tab.data("Map error", "y", layer=1)
    assert errors[0] == pytest.approx(audit("burgers", contexts=2)["metrics"]["map_error"])
    assert len(tab.data("Map error", "y", layer=0)) == 2 * len(errors)
    assert tab.download("CSV").startswith(b"corruption,")
    tab.has_in_url("job=")
    new_tab(urlsplit(tab.page.url).query).shows("Map error", errors, column="y", layer=1)


def test_a_running_study_can_be_cancelled_from_its_link(new_tab, lab):
    gate = Gate(lab.folder, -0.5)
    tab = new_tab("view=studies&equation=advection&model=puppet&c=-0.5&study=demos")
    tab.press("Run")
    tab.sees("Running: 0 of")
    expect(tab.page.get_by_role("button", name="Cancel")).to_be_visible()
    tab.has_in_url("job=")
    linked = new_tab(urlsplit(tab.page.url).query)
    linked.press("Cancel")
    for each in (tab, linked):
        each.sees("Cancelled")
        expect(each.page.get_by_role("button", name="Run")).to_be_enabled()
        expect(each.page.get_by_role("button", name="Cancel")).to_be_hidden()
    gate.open()


def test_a_lesson_opens_with_one_click(new_tab, audit):
    tab = new_tab("view=tour&seed=4")
    tab.press(LESSONS["phase"].title)
    tab.shows("A_ICON", audit("advection", c=0.485)["map"]["model"])
    tab.sees("Gains match but phases don't")


def upload(tab, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    tab.page.locator("input[type=file]").set_input_files(file)


def test_an_upload_is_previewed_and_audited(new_tab, tmp_path):
    tab, x = new_tab("view=state"), np.linspace(-1, 1, 257)
    upload(tab, "empty.csv", b"")
    tab.sees("is empty")
    tab.sees("Uploaded empty.csv")  # only now has the widget replaced its first <input>
    upload(tab, "gap.csv", b"0.1\n0.2\nnan\n0.4\n0.5\n")
    tab.sees("row 3")

    np.savez(
        tmp_path / "two.npz", **{"x": x, "<i>p</i>": np.cos(np.pi * x), "q": np.sin(np.pi * x)}
    )
    name = "<img src=x onerror=alert(1)>.npz"
    upload(tab, name, (tmp_path / "two.npz").read_bytes())
    tab.choose("Variable", "<i>p</i>")
    tab.shows("What was read", -np.cos(2 * np.pi * X), column="y")
    tab.sees(f"{name}: 256 points")
    tab.press("Audit it")
    tab.shows("Prediction", -np.cos(2 * np.pi * X), column="y")
    expect(tab.page.get_by_role("combobox", name="Base state")).to_contain_text(name)


def test_formula_drawing_and_the_size_limit(new_tab, tmp_path):
    tab = new_tab("view=state")
    tab.type("Formula", "__import__('os')")
    expect(tab.page.get_by_role("alert")).to_be_visible()
    tab.type("Formula", "0.3*cos(4*pi*x)")
    tab.shows("What was read", 0.3 * np.cos(4 * np.pi * X), column="y")
    tab.draw("Draw a state", [(0.02, 0), (0.3, 0.8), (0.7, -0.8), (0.98, 0)])
    tab.sees("drawing: 64 points")
    assert tab.data("What was read", "y")[[30, 70]] == pytest.approx([0.8, -0.8], abs=0.1)
    tab.press("Delete it")
    expect(tab.page).not_to_have_url(re.compile("base="))

    with (tmp_path / "large.npy").open("wb") as file:
        file.truncate(65 * 2**20)
    tab.page.locator("input[type=file]").set_input_files(tmp_path / "large.npy")
    tab.sees("Uploads stop at 64 MiB")
    assert "Upload error" in tab.faults.pop()  # the widget logs its refusal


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


def test_a_token_in_the_link_opens_a_guarded_page(new_tab, lab):
    guarded = lab.serve(token="s3cret")
    tab = new_tab("token=s3cret&c=0.03", guarded.url)
    tab.sees("The learned operator")
    assert "s3cret" not in tab.page.url + tab.page.content()
    assert "eta=0.03" in tab.page.url
