"""A sphere whose fields are (longitudes, latitudes), as WeatherBench 2 stores them."""

import numpy as np
import pytest
import torch

import tangentscope as ts
from tangentscope.plots.canvas import canvas_of

LAT, LON = np.linspace(-78.75, 78.75, 8), np.arange(16) * 22.5
STATES = np.random.default_rng(0).standard_normal((3, 8, 16))


@pytest.mark.parametrize("mask", [None, STATES[0] > -1])
def test_it_gives_the_numbers_and_the_map_of_the_usual_order(mask):
    damping = torch.tensor(np.outer(np.linspace(0.5, 1, 8), np.linspace(0.9, 1, 16)))

    def audited(turn, **options):
        space = ts.Sphere(LAT, LON, mask=None if mask is None else turn(mask), **options)
        model = ts.FixedOperator(lambda u: turn(damping) * u)
        return ts.audit(model=model, truth=lambda u: 0.9 * u, states=turn(STATES), space=space)

    usual, turned = audited(lambda u: u), audited(lambda u: u.swapaxes(-1, -2), lon_first=True)
    for name in ("anomaly_error", "tangent_error", "map_error"):
        assert turned.scalars()[name] == pytest.approx(usual.scalars()[name])
    pictures = [
        canvas_of(each.spaces.input).paint(np.array(each.base, float)) for each in (usual, turned)
    ]
    np.testing.assert_array_equal(*pictures)
