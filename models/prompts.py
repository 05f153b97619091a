"""Prompts: example pairs from one η, and the ways to corrupt them."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from ..solvers import fourier
from ..solvers.arrays import Array, Eta, States
from ..solvers.equation import Equation

CorruptionKind: TypeAlias = Literal["mismatch", "mixed", "noise"]

# Separate streams keep the demo inputs the same at every η and corruption, and apart from
# the training data.
_DEMOS, _MIXED, _NOISE, _QUERIES = range(4)


@dataclass(frozen=True)
class Prompt:
    """`u` and `v` are what the model sees; the noiseless pair is kept for error budgets."""

    u: States
    v: States
    noiseless_u: States
    noiseless_v: States


@dataclass(frozen=True, kw_only=True)
class PromptMaker:
    equation: Equation[Any]
    n: int
    horizon: float
    bandwidth: int
    trained_range: tuple[float, float]

    def queries(self, seed: int, count: int) -> States:
        return self._states(_stream(seed, _QUERIES), count)

    def prompt(
        self,
        eta: Eta,
        demos: int,
        seed: int,
        *,
        level: float = 0.0,
        kind: CorruptionKind = "mismatch",
        noise_on_inputs: bool = False,
    ) -> Prompt:
        u = self._states(_stream(seed, _DEMOS), demos)
        own, (low, high) = np.asarray(eta), self.trained_range
        if level and kind == "mixed":
            others = _stream(seed, _MIXED).uniform(low, high, (demos, *own.shape))
            v = np.vstack(
                [self._solve(u[[i]], own + level * (others[i] - own)) for i in range(demos)]
            )
        elif level and kind == "mismatch":
            far = np.where(own - low > high - own, low, high)
            v = self._solve(u, own + level * (far - own))
        else:
            v = self._solve(u, own)
        if not (level and kind == "noise"):
            return Prompt(u, v, u, v)
        clean = u if noise_on_inputs else v
        rms = np.sqrt(np.mean(clean**2, axis=1, keepdims=True))
        noisy = clean + level * rms * _stream(seed, _NOISE).standard_normal(clean.shape)
        return Prompt(noisy, v, u, v) if noise_on_inputs else Prompt(u, noisy, u, v)

    def _states(self, rng: np.random.Generator, count: int) -> States:
        return fourier.random_states(
            rng, count, self.n, bandwidth=self.bandwidth, amplitude=self.equation.amplitude
        )

    def _solve(self, u: States, eta: Array) -> States:
        value = tuple(eta.tolist()) if eta.ndim else float(eta)
        return self.equation.solve(u, value, self.horizon).states


def _stream(seed: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose,)))
