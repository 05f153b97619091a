"""A model's trials are made once, and again only when its weights or its use have changed."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch

from tangentscope import FixedOperator, Grid
from tangentscope.models.architectures import Options
from tangentscope.models.external.model import ExternalModel
from tangentscope.models.prompts import NO_PROMPT

STATES = np.random.default_rng(0).standard_normal((20, 8))


class Gain(torch.nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(0.5, dtype=torch.float64))
        self.note = calls.append

    def forward(self, u):
        self.note(u.shape)
        return self.gain * u


def operator_of(model, eta=None):
    return model.operator(Grid(8), NO_PROMPT, Options(), eta)


def test_a_second_operator_makes_no_trials():
    calls = []
    model = ExternalModel(FixedOperator(Gain(calls)))
    with model.running():
        operator_of(model)(STATES)
        calls.clear()
        outputs = operator_of(model)(STATES)
        assert len(calls) == 1
    assert outputs == pytest.approx(0.5 * STATES)


def test_weights_that_were_trained_meanwhile_are_not_taken_for_a_hidden_state():
    net = Gain([])
    model = ExternalModel(FixedOperator(net))
    operator_of(model)(STATES[:1])
    net.gain.data += 0.25
    operator = operator_of(model)
    with model.running():
        for _ in range(200):  # long enough for the first call to be repeated
            outputs = operator(STATES[:1])
    assert outputs == pytest.approx(0.75 * STATES[:1])


def test_a_compiled_function_follows_weights_that_its_first_output_does_not_show():
    weights = {"gain": jnp.array(0.5)}
    model = ExternalModel(FixedOperator(lambda u: weights["gain"] * u, arrays="jax"))
    operator_of(model)(np.zeros((1, 8)))
    weights["gain"] = jnp.array(0.75)
    assert operator_of(model)(STATES[:1]) == pytest.approx(0.75 * STATES[:1], rel=1e-6)


def test_noise_that_only_some_values_of_eta_bring_is_found():
    model = ExternalModel(FixedOperator(lambda u, eta: u + eta * torch.randn_like(u)))
    quiet, noisy = operator_of(model, 0.0), operator_of(model, 0.1)
    quiet(STATES[:1])
    noisy(STATES[:1])
    assert not quiet.is_random
    assert noisy.is_random
