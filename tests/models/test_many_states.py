"""Derivatives that are taken at many states together are those of each state alone."""

import numpy as np
import pytest
import torch
from linear import smooth_states

import tangentscope as ts
from tangentscope.diagnostics.assessment import misfit_gradients
from tangentscope.models.architectures import Options
from tangentscope.models.external import adapter
from tangentscope.models.loading import model_of
from tangentscope.models.prompts import NO_PROMPT

STATES = smooth_states(20, 16)
# A temperature in kelvin and a pressure in pascals.
WEATHER = smooth_states(12, 16).reshape(6, 2, 16) * [[5], [300]] + [[280], [1e5]]


def bent(u):
    return 0.9 * u.roll(1, -1) + 0.1 * torch.sin(u)


def true(u):
    return u.roll(1, -1)


def with_viscosity(u, nu):
    return (1 - nu) * u + nu * torch.sin(u.roll(1, -1))


def coupled(u):
    return u.roll(1, -1) + torch.stack([torch.sin(u[1] / 300), 20 * torch.sin(u[0] / 5)])


def operator_of(function):
    return model_of(function).operator(ts.Grid(16), NO_PROMPT, Options(), None)


def jacobian_of_bent(state):
    return 0.9 * np.roll(np.eye(16), 1, 0) + 0.1 * np.diag(np.cos(state))


def test_jacobians_and_pulls_of_a_batch_are_the_closed_form():
    operator, weights = operator_of(bent), STATES[::-1].reshape(20, 1, 16)
    expected = np.array([jacobian_of_bent(state) for state in STATES])
    tangents = operator.jacobians_together(STATES)
    np.testing.assert_allclose([each.dense() for each in tangents], expected, atol=1e-14)
    np.testing.assert_allclose([each.output for each in tangents], operator(STATES))
    assert tangents[-1].derivation.check_error < 1e-7
    np.testing.assert_allclose(operator.pull_back(STATES, weights), weights @ expected, atol=1e-14)


SET_UPS = {
    "one field": {"model": bent, "truth": true, "states": STATES},
    "channels in their units": {"model": coupled, "truth": true, "states": WEATHER, "channels": 2},
    "a mask": {
        "model": bent,
        "truth": true,
        "states": STATES[:5],
        "space": ts.Grid(16, mask=np.arange(16) > 2),
    },
    "an input for each case": {
        "model": with_viscosity,
        "truth": lambda u, nu: with_viscosity(u, 1.1 * nu),
        "states": STATES[:6],
        "inputs": {"nu": np.linspace(0.1, 0.6, 6)},
    },
    "a history": {
        "model": ts.FixedOperator(lambda u: bent(u[1]) + 0.01 * u[0], history=2),
        "truth": true,
        "states": STATES[:5],
    },
}


@pytest.mark.parametrize("given", SET_UPS.values(), ids=SET_UPS)
def test_a_card_is_the_same_state_by_state(given, monkeypatch):
    def numbers():
        card = ts.assess(**given, steps=3, uses=["gradients"])
        rows = [card.scalars(), *card.audit.per_state]
        return [{name: row[name] for name in row if row[name] is not None} for row in rows]

    together = numbers()
    monkeypatch.setattr(adapter, "_JACOBIANS_WORTH_BATCHING", np.inf)
    monkeypatch.setattr(misfit_gradients, "_VALUES_TOGETHER", 1)
    for found, expected in zip(together, numbers(), strict=True):
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-10)


def test_more_states_take_no_more_calls():
    def calls_for(count):
        calls = []

        def counted(u):
            calls.append(None)
            return bent(u)

        ts.audit(counted, truth=bent, states=STATES[:count])
        return len(calls)

    assert calls_for(15) == calls_for(5) < 15


def test_a_broken_gradient_is_found_in_a_batch_too():
    def detached(u):
        return 0.9 * u.roll(1, -1) + 0.1 * torch.sin(u.detach())

    report = ts.audit(detached, truth=bent, states=STATES[:6])
    assert report.differentiation.method == "finite_differences"
    assert "gradient_mismatch" in [finding.code for finding in report.findings]
    assert report.metrics.tangent_error < 1e-6


def test_one_run_that_breaks_down_leaves_the_others_their_gradients(monkeypatch):
    def fragile(u):
        return bent(u) / (u.abs().max() < 50) * torch.where(u.abs().max() > 10, 2.0, 1.0)

    def scalars():
        states = STATES[:5] * [[1], [1], [9], [1], [1]]
        return ts.assess(fragile, truth=true, states=states, steps=1, uses="gradients").scalars()

    together = scalars()
    monkeypatch.setattr(misfit_gradients, "_VALUES_TOGETHER", 1)
    assert together["unseen_share"] > 0
    assert together == pytest.approx(scalars())
