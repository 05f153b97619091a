"""The user's quantities, against closed forms and SciPy."""

import numpy as np
import pytest
import torch
from scipy import stats

import tangentscope as ts

X = torch.arange(16, dtype=torch.float64) / 16
RNG = np.random.default_rng(0)
DESIGNS = {"size": RNG.uniform(1, 2, 12), "place": RNG.uniform(0, 1, 12)}
WAVE = torch.sin(2 * torch.pi * X)


def solver(size, place):
    return 10 * size * WAVE + 0.1 * place * WAVE**2


def blind_to_place(size, place):
    """Its field is right to a thousandth, and its mean follows `place` the wrong way."""
    return 10 * size * WAVE + 0.1 * (1 - place) * WAVE**2


MEAN = {"flux": lambda u: u.mean()}


def test_a_maps_forecast_is_no_better_than_its_worst_quantity():
    assert ts.assess(blind_to_place, inputs=DESIGNS, truth=solver).grades["forecast"] == "good"
    card = ts.assess(blind_to_place, inputs=DESIGNS, truth=solver, quantities=MEAN)
    flux, place = card.quantities["flux"], DESIGNS["place"]
    assert card.grades["forecast"] == "poor"
    assert flux.true == pytest.approx(0.05 * place)
    assert flux.error == pytest.approx(np.sqrt(np.mean((1 - 2 * place) ** 2)) / place.std())
    assert flux.rank_correlation == pytest.approx(-1)
    assert flux.best_rank == 12
    assert flux.derivatives["place"].true == pytest.approx([0.05] * 12)
    assert flux.derivatives["place"].model == pytest.approx([-0.05] * 12)
    assert flux.derivatives["place"].sign_right == 0
    assert card.grades["gradients"] == "poor"
    assert "flux: Its error is" in str(card)


def test_the_truth_is_not_blamed_and_a_quantity_may_use_the_inputs(tmp_path):
    quantities = {"energy": lambda u, size, **others: np.mean(np.asarray(u) ** 2) / float(size)}
    card = ts.assess(solver, inputs=DESIGNS, truth=solver, quantities=quantities | MEAN)
    energy, (size, place) = card.quantities["energy"], DESIGNS.values()
    assert set(card.grades.values()) == {"good", None}
    assert (energy.error, energy.best_rank, energy.rank_of_highest) == (0, 1, 1)
    assert energy.true == pytest.approx(50 * size + 0.00375 * place**2 / size)
    assert energy.derivatives["size"].true == pytest.approx(50 - 0.00375 * (place / size) ** 2)
    assert ts.load(card.save(tmp_path / "card.tscope")).quantities == card.quantities


def test_the_ranks_are_spearmans_and_a_constant_model_picks_the_worst():
    inputs = RNG.normal(size=(20, 8))
    given = {"inputs": inputs, "outputs": inputs, "quantities": {"first": lambda u: u[0]}}
    first = ts.assess(lambda u: u + u.roll(1), **given).quantities["first"]
    assert first.rank_correlation == pytest.approx(stats.spearmanr(first.model, first.true)[0])
    assert first.best_rank == stats.rankdata(first.true)[np.argmin(first.model)]
    constant = ts.assess(lambda u: 0 * u + inputs[:, 0].mean(), **given).quantities["first"]
    assert constant.error == pytest.approx(1)
    assert constant.best_rank == 20
    assert constant.rank_correlation is None


@pytest.mark.parametrize(("gain", "grade"), [(1, "good"), (0.997, "fair"), (0.98, "poor")])
def test_physics_holds_a_model_to_a_quantity_that_the_data_conserves(gain, grade):
    first = torch.arange(1, 5)[:, None] / 1e3 * WAVE + WAVE
    runs = torch.stack([first.roll(2 * step, -1) for step in range(9)], 1)
    quantities = {"energy": lambda u: (u**2).mean(), "left": lambda u: u[0]}
    card = ts.assess(lambda u: gain * u.roll(2, -1), data=runs, free_steps=8, quantities=quantities)
    assert card.grades["physics"] == grade
    assert card.quantities["energy"].drift == pytest.approx((1 - gain**16) / 2, rel=0.02, abs=1e-9)
    assert card.quantities["left"].drift is None


@pytest.mark.parametrize(
    ("quantities", "message"),
    [
        ({"flux": 3.0}, "quantities: Input should be callable"),
        ({"flux": lambda u: u}, "from the quantity flux"),
        ({"flux": lambda u: u.mean() / 0}, "flux is NaN or infinite"),
        ({"flux": lambda u, speed: u.mean()}, "speed"),
    ],
)
def test_a_bad_quantity_is_named(quantities, message):
    with pytest.raises(ts.TangentscopeError, match=message):
        ts.assess(solver, inputs=DESIGNS, truth=solver, quantities=quantities)
