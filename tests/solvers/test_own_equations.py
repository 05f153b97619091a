"""Equations that users write."""

import numpy as np
import pytest

import tangentscope as ts
from tangentscope.solvers import registry

NOTHING = ts.FixedOperator(lambda u: u + 0)
Q = 2 * np.pi * np.arange(1, 16)


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(registry, "_EQUATIONS", dict(registry._EQUATIONS))

    def register(parent, called="d", **parts):
        parameter = ts.Parameter(
            name=called, meaning="", default=1e-3, trained=(1e-4, 1e-2), accepted=(0, 1)
        )
        usual = {
            "name": "own",
            "parameter": parameter,
            "horizon": 1.0,
            "base_states": {"zero": np.zeros_like},
        }
        ts.register_equation(type("Own", (parent,), usual | parts)())

    return register


def diffusion(self, q, eta):
    return -eta * q**2


@pytest.mark.parametrize(
    ("nonlinear", "slope"),
    [
        (lambda self, u, eta: -0.002 * u / (0.003 + u), -2 / 3),
        (lambda self, u, eta: -0.001 * np.tanh(u / 0.001), -1),
        (lambda self, u, eta: -1e6 * np.sin(u / 1e6), -1),
    ],
)
def test_a_nonlinearity_of_any_scale_is_differentiated_right(register, nonlinear, slope):
    register(ts.SemilinearEquation, linear=diffusion, nonlinear=nonlinear)
    report = ts.audit("own", model=NOTHING, n=32)
    assert report.gains.true.cos == pytest.approx(np.exp(slope - 1e-3 * Q**2), abs=1e-6)


def test_a_transposed_jacobian_is_refused(register):
    shift = np.roll(np.eye(32), 1, axis=0)
    register(
        ts.Equation,
        solve=lambda self, states, eta, horizon, accuracy=0: ts.Solution(states @ shift.T),
        linearize=lambda self, state, eta, horizon: ts.Linearization(shift @ state, shift.T),
    )
    with pytest.raises(ts.SolverError, match="transposed"):
        ts.audit("own", model=NOTHING, n=32)


def test_a_parameter_may_have_the_name_of_a_field(register):
    register(ts.SemilinearEquation, "n", linear=diffusion, nonlinear=lambda self, u, eta: 0 * u)
    report = ts.audit("own", model=NOTHING, n=32, eta=2e-3)
    assert report.gains.true.cos == pytest.approx(np.exp(-2e-3 * Q**2), abs=1e-6)
    assert ts.audit("burgers", model=NOTHING, n=32).request.n == 32
