"""The page on a plane, with a test set, with a user's solver, and over many steps."""

import csv
import io
import json
import re
import subprocess

import numpy as np
import pytest
from linear import smooth_states
from playwright.sync_api import expect
from processes import metric

import tangentscope


def test_the_verdict_links_to_a_rollout_that_can_be_stopped_and_repeated(new_tab, server):
    started = 'request_seconds_count{route="/jobs",status="202"}'
    server.http.post("/jobs", json={"study": "rollout", "equation": "advection", "steps": 1})
    jobs_before, tab = metric(server.http, started), new_tab("equation=burgers&steps=2000")
    tab.press("Does it hold for many steps?")
    tab.sees("Partial result, still running at step")
    expect(tab.control("slider", "Modes in the map")).to_have_count(0)
    tab.press("Tour", "tab")
    tab.page.wait_for_timeout(600)
    tab.press("Rollout", "tab")
    assert metric(server.http, started) == jobs_before + 3  # it went on, and was not started anew
    tab.press("Stop")
    tab.sees(re.compile(r"Partial result, stopped at step [\d,]+ of 2,000"))
    tab.lacks("for all")
    tab.figure("Error against time, partial")
    assert b"(partial: stopped at step" in tab.download("CSV").splitlines()[1]
    result = json.loads(tab.download("JSON"))[0]
    assert result["summary"]["partial"] and result["notes"][0].startswith("Partial result")
    assert np.load(io.BytesIO(tab.download("NPZ")))["rollout_summary_partial"]
    tab.press("Run again")
    tab.sees(re.compile("rollout of 2,000 steps: (queued|running)"))

    tab.type("Steps", "40")
    own = tangentscope.rollout("burgers", steps=40)
    valid = own.summary["valid_steps"]
    tab.sees(f" {valid} steps. That is until t = {own.column('time')[valid - 1]:g}")
    tab.shows("True run", own.fields.true)
    errors = own.column("anomaly_error")
    assert tab.data("Error against time", "y", layer=1) == pytest.approx(errors)
    tab.sees("Lyapunov run of 300 steps: done")
    tab.lacks("partial")
    assert tab.data("Lyapunov spectra", "y", layer=1)[0] < 0
    arrays = np.load(io.BytesIO(tab.download("NPZ")))
    assert arrays["adjoint_cosine"].shape == (40,)
    assert arrays["rollout_summary_valid_steps"] == valid
    assert json.loads(arrays["rollout_request"].item())["steps"] == 40

    script = "export no_proxy='*'\n" + tab.copied("Copy curl")
    printed = subprocess.run(script, shell=True, capture_output=True, text=True).stdout
    rows = [*csv.DictReader(io.StringIO(printed))]
    assert [float(row["anomaly_error"]) for row in rows[:40]] == pytest.approx(errors, rel=0.02)
    assert "cosine" in printed and "index,model" in printed


def test_a_flow_s_pictures_and_a_click_on_a_wave(new_tab, audit):
    tab = new_tab("equation=navier_stokes&base=taylor_green&modes=4")
    reply = audit("navier_stokes", base="taylor_green", modes=4)
    tab.sees("Click a wave in the plane of k")
    tab.scroll_to("what does it predict?")
    tab.shows("True prediction", np.transpose(reply["prediction"]["true"]))
    tab.page.mouse.click(*tab.pixel("Error by wave", -2, 3))
    tab.sees("response to cos (2, -3)")
    x = np.arange(32) * np.pi / 16
    tab.shows("Perturbation", np.cos(2 * x - 3 * x[:, None]))


def test_a_user_s_solver_with_an_uploaded_test_set_channels_and_a_time_slider(new_tab):
    states = smooth_states(6, 8, 12, top=2).reshape(3, 2, 8, 12)
    np.save(file := io.BytesIO(), states)
    tab = new_tab("view=state&truth=waves&model=lossy")
    tab.upload("test.npy", file.getvalue())
    tab.page.get_by_label("Use every sample").check()
    tab.sees("3 states of 2 × 8 × 12 points")
    tab.press("Store and audit it")
    tab.sees("3 states (plots show the worst")
    tab.sees("test set “test.npy”")
    tab.choose("Channel", "1")
    tab.has_in_url("channel=1")
    arrays = np.load(io.BytesIO(tab.download("NPZ")))
    assert arrays["per_state_map_error"] == pytest.approx([0.02] * 3)
    tab.scroll_to("what does it predict?")
    tab.shows("Base state", states[arrays["shown_state"], 1].T)
    tab.press("Rollout", "tab")
    tab.sees("for 10 steps")
    tab.sees("rollout of 20 steps: done")
    tab.page.get_by_role("slider", name="Frame").press("ArrowLeft")
    tab.shows("True state, t = 9", np.roll(states[0, 1], 18, 1).T)


def test_a_test_set_s_table_has_the_worst_first_and_a_click_shows_a_state(new_tab, server):
    sizes = np.linspace(0.1, 1, 103)
    sizes[41] = 4
    states = sizes[:, None] * np.sin(2 * np.pi * np.arange(32) / 32)
    np.save(file := io.BytesIO(), states)
    stored = server.http.post("/states", files={"file": file.getvalue()}, data={"stack": True})
    tab = new_tab(f"truth=plain&model=damped&modes=2&max_mode=2&states={stored.json()['id']}")
    names = tab.page.get_by_role("table", name="States").get_by_role("rowheader")
    worst_first = [f"State {index}" for index in np.argsort(-sizes)]
    expect(names).to_have_text(worst_first[:100])
    expect(tab.control("button", "State 41")).to_have_attribute("aria-current", "true")
    rows = [*csv.DictReader(io.StringIO(tab.download("Table as CSV").decode()))]
    assert [f"State {row['state']}" for row in rows] == worst_first
    first_cell = tab.page.get_by_role("cell").first
    expect(first_cell).to_have_text(f"{float(rows[0]['tangent_error']):.1%}")

    tab.sees(f"mean; worst {float(rows[0]['tangent_error']):.1%}")

    tab.press("Next")
    expect(names).to_have_text(worst_first[100:])
    tab.page.get_by_role("cell").last.click()
    tab.sees("The plots show state 0.")
    expect(tab.control("textbox", "State shown")).to_have_value("0")
    tab.tab_to("button", "State 0", "Shift+Tab")
    tab.keys("ArrowUp", "Enter")
    tab.has_in_url("shown=1")
    tab.scroll_to("what does it predict?")
    tab.shows("Prediction", states[1], column="y")

    tab.press("Studies", "tab")
    tab.sees("No study can run with this model and this solver")
    tab.sees("the truth must take it")
    expect(tab.control("button", "Run")).to_have_count(0)
