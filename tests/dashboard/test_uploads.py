"""The tabs for a user's states and models."""

import io
import re

import numpy as np
import pytest
import scipy.io
from playwright.sync_api import expect
from processes import until

from tangentscope.models import catalog
from tangentscope.solvers import fourier

X = fourier.grid(100)

pytestmark = pytest.mark.usefixtures("no_stored_states")


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def stored(server):
    return server.http.get("/states").json()


def test_an_upload_is_previewed_and_stored_only_on_request(new_tab, server, tmp_path):
    tab, x = new_tab("view=state"), np.linspace(-1, 1, 257)
    tab.sees("Upload a file")
    tab.lacks("The last point")
    tab.upload("gap.csv", b"0.1\n0.2\nnan\n0.4\n0.5\n")
    expect(tab.page.get_by_role("alert")).to_contain_text("gap.csv was not read: row 3")
    tab.press("Dismiss")
    tab.lacks("gap.csv")

    frames = np.stack([0 * x, np.cos(np.pi * x)])
    np.savez(tmp_path / "two.npz", **{"x": x, "<i>p</i>": frames, "q": np.sin(np.pi * x)})
    name = "<img src=x onerror=alert(1)>.npz"
    tab.upload(name, (tmp_path / "two.npz").read_bytes())
    tab.choose("Variable", "<i>p</i>")
    tab.type("Sample, from 0", "1")
    tab.shows("What was read", -np.cos(2 * np.pi * X), column="y")
    tab.shows("What was read", frames[1], column="y", layer=1)
    tab.sees("has the length 2, and the audit stretches the state over one of 1")
    tab.lacks("length=")
    assert server.http.get("/states").json() == []
    tab.press("Store and audit it")
    tab.scroll_to("what does it predict?")
    tab.shows("Prediction", -np.cos(2 * np.pi * X), column="y")
    expect(tab.page.get_by_role("combobox", name="Base state")).to_contain_text(name)

    tab.press("Your state…")
    expect(tab.page.get_by_role("img", name=name)).to_be_visible()
    tab.type("Name (257 points, domain length 2, stored 20", "wave")
    tab.press("Delete wave")
    assert [state["name"] for state in server.http.get("/states").json()] == ["wave"]
    tab.press("Delete for good wave")
    until(lambda: server.http.get("/states").json() == [])
    expect(tab.page).not_to_have_url(re.compile("base="))


def test_formula_drawing_and_the_size_limit(new_tab, tmp_path):
    tab = new_tab("view=state")
    tab.type("Formula", "__import__('os')")
    tab.sees("'__import__' is not allowed")
    tab.type("Formula", "")
    tab.sees("The formula is empty")
    tab.type("Formula", "sin(2*pi*y)")
    tab.sees("At character 10 of the formula, after 'sin(2*pi*': y is no coordinate here")
    tab.type("Formula", "0.3*cos(4*pi*x)")
    tab.shows("What was read", 0.3 * np.cos(4 * np.pi * X), column="y")
    tab.type("Formula", "0.5*sin(200*pi*x)+0.2*sin(2*pi*x)")
    tab.sees("86.2% of the energy was lost")
    tab.press("Store and audit it")
    expect(tab.page.locator(".box", has_text="not your state")).to_contain_text("86.2% of the")
    tab.press("Your state…")
    tab.draw("Draw a state", [(0.02, 0), (0.2, 1.5), (0.4, 1.5), (0.7, -0.8), (1.1, 0)])
    tab.sees("drawing: 64 points")
    assert tab.data("What was read", "y")[[30, 70]] == pytest.approx([1.2, -0.8], abs=0.1)

    np.save(tmp_path / "pieces.npy", np.cos(2 * np.pi * np.arange(600_000) / 600_000))
    with (tmp_path / "large.npy").open("wb") as file:
        file.truncate(65 * 2**20)
    with (tmp_path / "regretted.npy").open("wb") as file:
        file.truncate(60 * 2**20)
    tab.pick(tmp_path / "regretted.npy")
    tab.sees("Uploading regretted.npy")
    for name, text in {"pieces.npy": "600,000 points", "large.npy": "stop at 64 MiB"}.items():
        tab.pick(tmp_path / name)
        tab.sees(text)


def test_the_preview_follows_the_equation_and_is_what_is_stored(new_tab, server, tmp_path):
    x, y = fourier.grid(20), fourier.grid(128)
    field = np.outer(np.cos(2 * np.pi * x), np.sin(2 * np.pi * y))
    with scipy.io.netcdf_file(tmp_path / "Flow.nc", "w") as file:
        for name, size in {"x": 20, "y": 128}.items():
            file.createDimension(name, size)
        file.createVariable("w", "d", ("x", "y"))[:] = field
    tab = new_tab("view=state")
    tab.pick(tmp_path / "Flow.nc")
    tab.sees("set “Axes in space” to 2")
    tab.choose("Axes in space", "2")
    tab.press("Read it for Navier–Stokes")
    expect(tab.control("button", "Store and audit it")).to_be_visible()
    expect(tab.page.get_by_role("alert")).to_have_count(0)

    tab.upload("rows.npy", saved(np.save, field))
    tab.sees("rows.npy: 20 × 128 points")
    tab.choose("Equation", "Burgers")
    tab.choose("Order of the axes", "sample x")
    tab.sees("Took sample 0 of 20")
    tab.type("Sample, from 0", "10")
    tab.sees("rows.npy, sample 10: 128 points")
    tab.shows("What was read", -np.sin(2 * np.pi * X), column="y")
    tab.press("Store and audit it")
    tab.sees("base “rows.npy, sample 10”")
    [state] = stored(server)
    assert server.http.get(f"/states/{state['id']}").json()["values"] == pytest.approx(
        -np.sin(2 * np.pi * X)
    )


def test_every_sample_can_be_used_whatever_was_picked_before(new_tab):
    x, t = fourier.grid(64), np.linspace(0, 1, 30)
    run = np.sin(2 * np.pi * (x[:, None] - t / 3)) * np.exp(-t)
    tab = new_tab("view=state")
    every = tab.page.get_by_label("Use every sample")
    tab.upload("run.mat", saved(scipy.io.savemat, {"x": x[:, None], "t": t[:, None], "usol": run}))
    tab.type("Frame, from 0", "25")
    tab.sees("run.mat, frame 25: 64 points")
    every.check()
    tab.sees("run.mat: a test set, 30 states of 64 points")

    header = ",".join(["x", *(f"u{index}" for index in range(20))])
    table = saved(np.savetxt, np.c_[x, run[:, :20]], delimiter=",", header=header, comments="")
    tab.upload("table.csv", table)
    tab.type("Sample, from 0", "3")
    tab.sees("table.csv, sample 3: 64 points")
    every.check()
    tab.sees("table.csv: a test set, 20 states of 64 points")

    tab.upload("arrays.npz", saved(np.savez, *run.T[:6]))
    tab.sees("arrays.npz: 64 points")
    every.check()
    tab.sees("arrays.npz: a test set, 6 states of 64 points")

    ocean = np.where(x < 0.1, np.nan, run.T)
    tab.upload("ocean.npz", saved(np.savez, x=x, t=t, u=ocean))
    tab.sees("NaN or missing at index 0")
    every.check()
    tab.sees("Masked 7 of 64 points")

    square = {"x": x, "t": x, "usol": np.sin(2 * np.pi * (x[:, None] - x))}
    tab.upload("square.mat", saved(scipy.io.savemat, square))
    tab.choose("Order of the axes", "x time")
    tab.shows("What was read", np.sin(2 * np.pi * X), column="y")


def test_all_stored_states_can_be_reached_also_from_a_dead_link(new_tab, server):
    def table(length):
        x = fourier.grid(16)
        return saved(
            np.savetxt, np.c_[length * x, np.sin(2 * np.pi * x)], header="x u", comments=""
        )

    server.http.post("/states", files={"file": ("oldest.csv", table(2))})
    for index in range(21):
        server.http.post("/states", files={"file": (f"no. {index}", f"1 3 {index} 5".encode())})
    tab = new_tab(f"base={'0' * 24}")
    tab.sees("“Your state” lists them")
    tab.press("Show the stored states")
    tab.sees("This link's state has been deleted")
    tab.press("Next")
    tab.sees("21 to 22 of 22")
    expect(tab.page.get_by_role("img", name="oldest.csv")).to_be_visible()

    tab.upload("again.csv", table(5))
    tab.sees("These values are stored already, as “oldest.csv”")
    tab.type("Name", "longer")
    tab.press("Store and audit it")
    tab.sees("Their one copy is “longer”, with the domain length 5")
    assert [(s["name"], s["length"]) for s in stored(server) if s["length"]] == [("longer", 5)]


def test_checkpoints_are_told_by_their_content_and_can_be_deleted(new_tab, audit, fixtures, server):
    tab = new_tab("view=model&equation=advection")
    tab.upload("pic.png", b"\x89PNG\r\n\x1a\n" + bytes(64))
    expect(tab.page.get_by_role("alert")).to_contain_text("'pic.png' is neither a safetensors")
    tab.press("Dismiss")
    tab.lacks("pic.png")
    tab.type("Name, if not", "theirs")
    tab.upload("flax.msgpack", (fixtures / "flax_icon_tiny.msgpack").read_bytes())
    tab.shows("A_ICON", until(lambda: audit("advection", model="theirs").get("map"))["model"])

    tab.press("Your model…")
    tab.upload("Mine (v2).SAFETENSORS", catalog.find("burgers").read_bytes())
    tab.sees("Model Mine-v2 on burgers")
    tab.press("Your model…")
    for name in ("theirs", "Mine-v2"):
        tab.press(f"Delete {name}")
        tab.press(f"Delete for good {name}")
    tab.lacks("Your checkpoints")
    expect(tab.control("combobox", "Model")).to_have_value("burgers")
    for name, cause in {"burgers": "is a bundled model", "puppet": "is code"}.items():
        assert cause in server.http.delete(f"/models/{name}").json()["detail"]
    assert all(card["source"] != "user" for card in server.http.get("/models").json())


def test_runs_are_uploaded_in_a_chosen_layout_and_assessed(new_tab, server):
    run = 0.5 * np.sin(2 * np.pi * (X - 0.08 * np.arange(26)[:, None]))
    tab = new_tab("view=state&equation=advection&free_steps=5")
    tab.upload("runs.npz", saved(np.savez, u=np.stack([run, -run]).T, t=np.arange(26) / 10))
    tab.page.get_by_text("Keep whole runs").click()
    tab.choose("Order of the axes", "x time sample")
    tab.sees("runs.npz: 2 runs of 6 frames of 100 points")
    tab.sees("Kept one frame in 5")  # a step of the model is 0.5
    tab.shows("What was read", run[0], column="y")
    tab.press("Store and assess it")
    [state] = until(lambda: stored(server))
    tab.has_in_url(f"runs={state['id']}")
    tab.sees("against the data, on 2 runs “runs.npz”")

    tab.press("Your state…")
    expect(tab.control("button", "Assess runs.npz")).to_be_visible()
