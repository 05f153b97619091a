"""The card as HTML, and the figures at the top of an audit."""

from datetime import UTC, datetime

import numpy as np
import pytest
from linear import zero_mean_states

import tangentscope as ts
from tangentscope.plots.audit_summary import main_figures
from tangentscope.plots.card_document import card_page
from tangentscope.plots.card_summary import caveats, full_title, settings_of, tiles

STATES = zero_mean_states(4, 16)
RUNS = np.stack([np.roll(STATES, step, -1) for step in range(9)], axis=1)


@pytest.fixture(scope="module")
def card():
    growing = ts.FixedOperator(lambda u: 1.02 * np.roll(u, 1), name="<b>net</b>", arrays="numpy")
    return ts.assess(growing, data=RUNS, free_steps=150)


def test_each_tile_has_its_number_and_a_mark_in_the_third_of_its_grade(card):
    forecast, stability, *_, gradients = tiles(card)
    assert (forecast.grade, forecast.number) == ("fair", f"{card.scores.anomaly_error:.1%}")
    assert 1 / 3 < forecast.place < 2 / 3
    assert (stability.grade, stability.number) == ("poor", str(card.scores.blew_up_at))
    assert stability.place > 2 / 3
    assert (gradients.place, gradients.unit) == (None, "needs a solver")


def test_the_page_says_what_was_tested_on_which_data_and_when(card):
    page = card_page(card, data="waves.h5", made=datetime(2031, 5, 4, 3, 2, tzinfo=UTC))
    for text in ("&lt;b&gt;net", "waves.h5", "4 runs of 9 frames", "2031-05-04, 03:02 UTC"):
        assert text in page
    assert "<b>net" not in page
    assert 'alt="Model&#39;s run' in page
    assert "The steps before the mean error passes" in page


def test_only_the_settings_that_applied_are_listed(card):
    assert settings_of(card) == {
        "Steps of a forecast": "8",
        "Steps of a free run": "150",
        "Points": "16",
    }


def test_a_card_that_lacks_some_uses_says_so():
    model = ts.FixedOperator(lambda u: np.roll(u, 1), arrays="numpy")
    card = ts.assess(model, data=RUNS, uses=["forecast"])
    assert {tile.unit for tile in tiles(card)[1:]} == {"not measured"}
    assert "This card is partial" in card_page(card.model_copy(update={"partial": True}))


def test_a_corrupted_prompt_is_named():
    card = ts.assess("advection", c=0.7, corruption=0.5, states=2, steps=2, free_steps=2)
    assert full_title(card).endswith("c = 0.7, corruption 0.5 (mismatch)")
    assert "The prompt was corrupted" in caveats(card)[0]
    assert card.uses["forecast"].next_step == "Give it a clean prompt."


def test_the_figures_of_a_test_set_show_its_worst_state():
    states = np.array([0.1, 0.1, 2])[:, None] * np.sin(2 * np.pi * np.arange(16) / 16)
    model = ts.FixedOperator(lambda u: (u - 0.05 * u**3) / 2)
    report = ts.audit(model=model, truth=lambda u: u / 2, states=states)
    figures = {figure.label: figure for figure in main_figures(report)}
    worst = report.per_state[2]
    assert figures["Trusted modes"].value == f"{worst['trusted_modes']:g}"
    assert figures["Tangent error"].scope == f"mean; worst {worst['tangent_error']:.1%}"
    assert figures["Excess growth"].value == "none"
