"""Which axis holds the fields, and masks that differ from field to field."""

import numpy as np
import pytest
import torch

import tangentscope as ts

LAT, LON = np.linspace(-78.75, 78.75, 8), np.arange(16) * 22.5
SHELF = np.ones((2, 8, 16), dtype=bool)
SHELF[1, :3] = False


def east(u):
    return torch.roll(u, 1, -1)


def runs_from(states, frames=6):
    return np.stack([np.roll(states, step, -1) for step in range(frames)], axis=1)


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_an_axis_of_one_channel_needs_no_declaration():
    result = ts.rollout(model=east, data=runs_from(noise(4, 1, 8, 8)))
    assert result.fixed["channels"] == 1
    assert result.column("anomaly_error").max() < 1e-5


@pytest.mark.parametrize(
    ("levels", "scales", "cause"),
    [
        ([1e5, 0, 0, 0], [1e3, 1, 1, 1], "scale"),
        ([0, 0, 0, 0], [1, 1, 1e-3, 1], "scale"),
        ([300, 0, 0, 0], [1, 1, 1, 1], "level"),
        ([300] * 6 + [0] * 6, [1] * 12, "level"),
    ],
)
def test_fields_that_pass_for_an_image_raise_a_question(levels, scales, cause):
    runs = runs_from(np.c_[levels] + np.c_[scales] * noise(4, len(levels), 32))
    with pytest.raises(ts.RequestError, match=f"grossly in {cause}.*channels={len(levels)}"):
        ts.rollout(model=east, data=runs)
    for answer in ({"channels": len(levels)}, {"space": ts.Grid((len(levels), 32))}):
        assert ts.rollout(model=east, data=runs, **answer).summary["valid_steps"] == 5


def test_fields_on_the_last_axis_raise_it_too():
    runs = runs_from(noise(4, 32, 4)) * [1e3, 1, 1, 1]
    with pytest.raises(ts.RequestError, match="axis 1 .* move it to the front"):
        ts.rollout(model=east, data=runs)


Y = np.linspace(0, 1, 32)[:, None]


@pytest.mark.parametrize(
    "field",
    [
        lambda u: 250 + 50 * Y + 0.01 * u,
        lambda u: np.sin(np.pi * Y).astype("f4") * u,
        lambda u: np.exp(-(((Y - 0.5) / 0.05) ** 2)) * u,
        lambda u: np.where(Y == 0, 400, 300 + u),
    ],
    ids=["climate", "walls", "blob", "hot wall"],
)
def test_profiles_in_space_raise_no_question(field):
    runs = runs_from(field(noise(4, 32, 16)))
    assert ts.rollout(model=east, data=runs).summary["valid_steps"] == 5


def test_each_channel_is_weighed_under_its_own_mask():
    space, values = ts.Grid((8, 16), mask=SHELF), noise(2, 8, 16)
    assert space.channels == 2
    expected = [values[0].mean(), values[1, 3:].mean()]
    assert space.means(np.where(SHELF, values, np.nan)) == pytest.approx(expected)


def test_the_basis_is_orthonormal_and_keeps_to_each_mask():
    basis = ts.Sphere(LAT, LON, mask=SHELF).basis(modes=200)
    columns = basis.columns(np.arange(len(basis)))
    assert len(basis) == SHELF.sum()
    assert not columns[:, ~SHELF].any()
    assert basis.coefficients(columns) == pytest.approx(np.eye(len(basis)), abs=1e-9)


def test_a_fault_over_the_shelf_counts_in_the_channel_that_has_values_there():
    runs = np.where(SHELF, runs_from(noise(4, 2, 8, 16)), np.nan)
    given = {"data": runs, "space": ts.Sphere(LAT, LON, mask=SHELF)}
    gains = torch.ones(2, 2, 8, 16)
    gains[0, 0, :3] = gains[1, 1, :3] = 2
    at_the_surface = ts.rollout(model=lambda u: gains[0] * east(u), **given)
    under_the_ground = ts.rollout(model=lambda u: gains[1] * east(u), **given)
    assert at_the_surface.summary["valid_steps"] == 0
    assert under_the_ground.column("anomaly_error").max() < 1e-5


def test_an_audit_under_such_a_mask_measures_the_tangent():
    report = ts.audit(
        model=ts.FixedOperator(lambda u: 1.1 * east(u)),
        truth=east,
        states=np.where(SHELF, noise(3, 2, 8, 16), np.nan),
        space=ts.Sphere(LAT, LON, mask=SHELF),
    )
    assert report.metrics.tangent_error == pytest.approx(0.1, rel=1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mask": SHELF, "channels": 3}, "masks for 2 channels, and channels is 3"),
        ({"mask": SHELF * np.c_[[1, 0]][..., None]}, "no point in channel 1"),
    ],
)
def test_masks_that_do_not_fit_are_refused(given, message):
    with pytest.raises(ts.RequestError, match=message):
        ts.Grid((8, 16), **given)
