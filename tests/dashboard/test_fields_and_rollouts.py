"""The page on a plane, with a test set, with a user's solver, and over many steps."""

import io

import numpy as np
import pytest
from linear import smooth_states

import tangentscope


def test_the_verdict_links_to_a_rollout_that_fills_in(new_tab):
    tab = new_tab("equation=burgers&steps=40")
    tab.press("Does it hold for many steps?")
    own = tangentscope.rollout("burgers", steps=40)
    tab.sees(f"for {own.summary['valid_steps']} steps")
    tab.shows("True run", own.fields.true)
    assert tab.data("Error against time", "y", layer=1) == pytest.approx(
        own.column("prediction_error"), rel=0.02
    )
    tab.sees("lyapunov done")
    assert tab.data("Lyapunov spectra", "y", layer=1)[0] < 0
    assert np.load(io.BytesIO(tab.download("NPZ")))["adjoint_cosine"].shape == (40,)


def test_a_flow_s_pictures_and_a_click_on_a_wave(new_tab, audit):
    tab = new_tab("equation=navier_stokes&base=taylor_green")
    reply = audit("navier_stokes", base="taylor_green")
    tab.scroll_to("what does it predict?")
    tab.shows("True prediction", np.transpose(reply["prediction"]["true"]))
    tab.page.mouse.click(*tab.pixel("Error by wave", -2, 3))
    tab.sees("response to cos (2, -3)")
    x = np.arange(32) * np.pi / 16
    tab.shows("Perturbation", np.cos(2 * x - 3 * x[:, None]))


def test_a_user_s_solver_with_an_uploaded_test_set_channels_and_a_time_slider(new_tab):
    states = smooth_states(6, 8, 12, top=2).reshape(3, 2, 8, 12)
    np.save(file := io.BytesIO(), states)
    tab = new_tab("view=state")
    tab.choose("Equation", "Your solver: waves")
    tab.has_in_url("model=lossy")
    tab.upload("test.npy", file.getvalue())
    tab.page.get_by_label("Use every sample").check()
    tab.sees("3 states of 2 × 8 × 12 points")
    tab.press("Store and audit it")
    tab.sees("3 states (plots show the worst")
    tab.choose("Channel", "1")
    tab.has_in_url("channel=1")
    arrays = np.load(io.BytesIO(tab.download("NPZ")))
    assert arrays["per_state_map_error"] == pytest.approx([0.02] * 3)
    tab.scroll_to("what does it predict?")
    tab.shows("Base state", states[arrays["shown_state"], 1].T)
    tab.press("Rollout", "tab")
    tab.sees("for 17 steps")
    tab.page.get_by_role("slider", name="Frame").press("ArrowLeft")
    tab.shows("True state, t = 16", np.roll(states[0, 1], 32, 1).T)
