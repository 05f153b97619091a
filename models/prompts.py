"""Prompts: example pairs from one η, and the ways to corrupt them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

import numpy as np

from ..core.arrays import Array, Eta, States, norms

CorruptionKind: TypeAlias = Literal["mismatch", "mixed", "noise"]


class Stream(IntEnum):
    """Separate random streams, which keep the demos the same at every corruption."""

    DEMOS, MIXED, NOISE, QUERIES, DIRECTIONS = range(5)

    def seeded(self, seed: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(self.value,)))


@dataclass(frozen=True)
class Prompt:
    """Demos `u` and `v` as the model sees them. The noiseless pair is kept for error budgets."""

    u: States
    v: States
    noiseless_u: States
    noiseless_v: States

    @classmethod
    def of(cls, u: States, v: States) -> "Prompt":
        return cls(u, v, u, v)

    def with_noise(self, level: float, seed: int, *, on_inputs: bool) -> "Prompt":
        clean = self.u if on_inputs else self.v
        noise = Stream.NOISE.seeded(seed).standard_normal(clean.shape)
        noisy = clean + (noise.T * level * norms(clean) / np.sqrt(clean[0].size)).T
        u, v = (noisy, self.v) if on_inputs else (self.u, noisy)
        return Prompt(u, v, self.u, self.v)


NO_PROMPT = Prompt.of(np.empty((0, 0)), np.empty((0, 0)))


def misleading_outputs(
    solve: Callable[[States, Eta], States],
    inputs: States,
    eta: Eta,
    trained_range: tuple[float, float],
    *,
    kind: CorruptionKind,
    level: float,
    seed: int,
) -> States:
    """The demos' outputs, from an η that is `level` of the way to another one."""
    own, (low, high) = np.asarray(eta), trained_range

    def towards(other: Array, states: States) -> States:
        return solve(states, as_eta(own + level * (other - own)))

    if kind == "mismatch":
        return towards(np.where(own - low > high - own, low, high), inputs)
    others = Stream.MIXED.seeded(seed).uniform(low, high, (len(inputs), *own.shape))
    return np.concatenate([towards(*pair) for pair in zip(others, inputs[:, None], strict=True)])


def as_eta(values: Array) -> Eta:
    return tuple(values.tolist()) if np.ndim(values) else float(values)
