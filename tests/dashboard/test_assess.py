"""The Assess tab, against a served solver and against uploaded runs."""

import io
import json

import numpy as np
import own_code
import pytest

import tangentscope


def test_a_card_whose_grades_lead_to_their_plots(new_tab):
    tab = new_tab("view=assess&truth=waves&model=lossy&steps=20")
    tab.type("Free steps", "30")
    own = tangentscope.assess(
        own_code.make(), truth=own_code.solver, states=8, steps=20, free_steps=30
    )
    tab.sees(own.uses["stability"].text)
    tab.sees(f"for {own.scores.valid_steps} of 20 steps")
    tab.sees(own.read)
    tab.sees(own.uses["physics"].text)
    tab.sees(own.trust[0])
    tab.scroll_to("What lies behind")
    tab.shows("Forecast: poor", own.rollout.column("anomaly_error"), column="y")
    tab.press("Gradients", "tab")
    tab.figure(f"Gradients: {own.grades['gradients']}")
    assert json.loads(tab.download("JSON"))["grades"] == own.grades
    arrays = np.load(io.BytesIO(tab.download("NPZ")))
    assert arrays["scores_gradient_error"] == pytest.approx(own.scores.gradient_error)
    assert arrays["runs_anomaly_error"] == pytest.approx(own.per_run.anomaly_error.to_numpy())
    assert "tangentscope.assess('lossy', " in tab.copied("Copy Python")
