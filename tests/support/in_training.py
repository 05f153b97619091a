"""A small problem in kelvin, for the tests of audits inside a training script."""

import numpy as np
import torch
from torch import nn

import tangentscope as ts

N = 16
STATES = 290 + 5 * ts.random_states(0, 36, N, bandwidth=4)
TRAIN, TEST = STATES[:32], STATES[32:]
SHORT = {"steps": 4, "free_steps": 8}


def heat(u):
    return u + 0.2 * (np.roll(u, 1, -1) - 2 * u + np.roll(u, -1, -1))


def batch(rows=slice(None)):
    return tuple(torch.tensor(each[rows]).float() for each in (TRAIN, heat(TRAIN)))


class Net(nn.Module):
    """With all that a training step changes besides the weights: statistics and random draws."""

    def __init__(self, norm=nn.BatchNorm1d, dropout=0.1):
        super().__init__()
        torch.manual_seed(0)
        first, last = (
            nn.Conv1d(a, b, 3, padding=1, padding_mode="circular") for a, b in ((1, 4), (4, 1))
        )
        self.layers = nn.Sequential(first, norm(4), nn.Tanh(), nn.Dropout(dropout), last)

    def forward(self, u):
        return u + self.layers((u[:, None] - 290) / 5)[:, 0]


def tangent_error(model):
    return ts.audit(
        model=ts.FixedOperator(model), truth=heat, states=TEST[:2]
    ).metrics.tangent_error


def assert_same_bits(a, b):
    torch.testing.assert_close(a, b, rtol=0, atol=0)
