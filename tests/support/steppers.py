"""Viscous Burgers by central differences, and models of it whose error has no symmetry."""

import numpy as np
import torch
from torch import nn

import tangentscope as ts


def slope(u, axis=-1):
    return (u.roll(-1, axis) - u.roll(1, axis)) / 2


def curvature(u, axis=-1):
    return u.roll(-1, axis) - 2 * u + u.roll(1, axis)


def burgers(u):
    return u - 0.3 * slope(u**2 / 2) + 0.15 * curvature(u)


class Flawed(nn.Module):
    """A solver plus a fixed random map of the state, which keeps the mean."""

    def __init__(self, solver=burgers, points=32, size=0.004, seed=0):
        super().__init__()
        matrix = torch.randn(points, points, generator=torch.Generator().manual_seed(seed))
        self.matrix = nn.Parameter(size * (matrix - matrix.mean(1, keepdim=True)) / points**0.5)
        self.solver = solver

    def forward(self, u):
        return self.solver(u) + u @ self.matrix


def starts(count, seed=0, points=32):
    return torch.tensor(ts.random_states(seed, count, points, bandwidth=3), dtype=torch.float32)


@torch.no_grad()
def runs_of(step, u, steps, **inputs):
    frames = [u]
    for _ in range(steps):
        frames.append(step(frames[-1], **inputs))
    return torch.stack(frames, 1)


def rms(values, axes=-1):
    return np.sqrt(np.mean(np.square(np.asarray(values, float)), axis=axes))
