"""What the tests of `stabilize` share."""

import numpy as np
import torch

import tangentscope as ts

QUICK = {"free_steps": 100, "quiet": True}
N, BAND = 32, 4
WAVE = np.cos(2 * np.pi * 13 * np.arange(N) / N)


def runs_from(step, u, steps=12):
    frames = [u]
    for _ in range(steps):
        frames.append(step(frames[-1]))
    return np.stack(frames, axis=1)


def first_states(count, seed=0):
    k = np.arange(N // 2 + 1)
    phases = np.random.default_rng(seed).random((count, len(k)))
    return np.fft.irfft(np.exp(2j * np.pi * phases) * (k <= BAND)) * N / 4


def shift(u):
    return np.roll(u, 1, -1)


def unstable(u, xp=np):
    """The true shift, but mode 13 triples at each step, and the mean drifts."""
    wave = xp.asarray(WAVE, dtype=u.dtype)
    moved = xp.roll(u, 1, -1)
    return moved + (3 * (moved * wave).mean(-1)[..., None] + 1e-3) * 2 * wave + 1e-3


class Unstable(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, u):
        return self.gain * unstable(u, torch)


def square_mesh(side):
    index = np.arange(side**2).reshape(side, side)
    a, b, c, d = (
        each.ravel() for each in (index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:])
    )
    return ts.Mesh(np.indices((side, side)).reshape(2, -1).T, np.r_[np.c_[a, b, c], np.c_[a, c, d]])


RUNS = runs_from(shift, first_states(8))
