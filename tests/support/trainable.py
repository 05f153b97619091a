"""Tiny torch models for the tests of the tangent loss and of repair."""

import numpy as np
import torch
from linear import zero_mean_states
from torch import nn

U = zero_mean_states(20, 16, top=3)
PAIRS = np.stack([U, U[::-1] + 0.1 * U**2], 1)
# Short cards, and no progress bar.
QUIET = {"on_progress": lambda *_: None}
QUICK = {"free_steps": 10, **QUIET}


class Scale(nn.Module):
    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.factor, self.dropout = nn.Parameter(torch.tensor(2.0, dtype=dtype)), nn.Dropout(0.5)

    def forward(self, u):
        return self.dropout(self.factor * u)


class Gain(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = nn.Parameter(torch.tensor(factor, dtype=torch.float64))

    def forward(self, u):
        return self.factor * u


class Pointwise(nn.Module):
    def __init__(self, factors):
        super().__init__()
        self.factors = nn.Parameter(torch.tensor(factors))

    def forward(self, u):
        return self.factors * u.nan_to_num()


class Mix(nn.Module):
    def __init__(self):
        super().__init__()
        self.factors = nn.Parameter(torch.tensor([1.0, 1.0], dtype=torch.float64))

    def forward(self, a, f):
        return (self.factors[0] * a + self.factors[1] * f)[..., ::2]


def flow(u):
    return torch.stack([u[0].roll(1) / 2 + 0.1 * u[1].sin(), u[1].roll(-1) / 2 - 0.1 * u[0]])


class InUnits(nn.Module):
    def __init__(self, step, zeros, scales, dtype=torch.float64):
        super().__init__()
        self.step = step
        self.zero, self.scale = (torch.tensor(x, dtype=dtype)[:, None] for x in (zeros, scales))

    def forward(self, u):
        return self.zero + self.scale * self.step((u - self.zero) / self.scale)


def in_units(zeros, scales, dtype=torch.float64):
    """A model, a solver and states of two channels, with these zeros and units."""
    torch.manual_seed(0)
    net = nn.Conv1d(2, 2, 3, padding=1, padding_mode="circular").to(dtype)
    states = np.array(zeros)[:, None] + np.array(scales)[:, None] * PAIRS
    return InUnits(net, zeros, scales, dtype), InUnits(flow, zeros, scales), states
