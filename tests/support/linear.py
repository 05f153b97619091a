"""Operators that multiply each Fourier mode by a number, in any of the three frameworks."""

import numpy as np
import torch

from tangentscope import FixedOperator


def multiplier(factors, kind="torch"):
    """`factors` is laid out like the result of rfftn."""
    factors = np.asarray(factors, dtype=complex)
    axes = tuple(range(-factors.ndim, 0))
    if kind == "torch":
        held = torch.tensor(factors)
        return lambda u: torch.fft.irfftn(held * torch.fft.rfftn(u, dim=axes), dim=axes)
    if kind == "jax":
        import jax.numpy as jnp

        return lambda u: jnp.fft.irfftn(factors * jnp.fft.rfftn(u, axes=axes), axes=axes)
    return lambda u: np.fft.irfftn(factors * np.fft.rfftn(np.asarray(u), axes=axes), axes=axes)


def model_of(factors, **declared):
    return FixedOperator(multiplier(factors), **declared)


def wave_vectors(*shape):
    axes = [np.fft.fftfreq(n, 1 / n) for n in shape[:-1]] + [np.arange(shape[-1] // 2 + 1)]
    return np.meshgrid(*axes, indexing="ij")


def smooth_states(count, *shape, top=4, seed=0):
    radius = np.sqrt(sum(k**2 for k in wave_vectors(*shape)))
    noise = np.random.default_rng(seed).standard_normal((count, *shape))
    return multiplier((radius <= top) / (1 + radius), "numpy")(noise) * np.sqrt(noise[0].size) / 4


def zero_mean_states(count, *shape, **settings):
    states = smooth_states(count, *shape, **settings)
    return states - states.mean(axis=tuple(range(1, states.ndim)), keepdims=True)


def codes(report):
    return [finding.code for finding in report.findings]


def runs_of(step, states, steps):
    """`step` takes a batch."""
    frames = [states]
    for _ in range(steps):
        frames.append(step(frames[-1]))
    return np.stack(frames, 1)


def size_over_motion(runs):
    """For runs that keep their size, the anomaly error of a forecast that is 100% too large."""
    axes = tuple(range(1, runs.ndim))
    return np.mean(runs.std(axis=axes) / (runs - runs.mean(axis=1, keepdims=True)).std(axis=axes))
