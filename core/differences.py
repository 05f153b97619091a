"""Finite differences: the check on every derivative that is not ours, and the last resort."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .arrays import Array, Matrix, State, States, flat, norms, rms
from .operator import Derivation, Tangent

Function: TypeAlias = Callable[[States], States]

_SETTLED = 0.05
_LADDER = 0.3 ** np.arange(1, 14)
# A state this small may sit in a model made for values near 1, whose rounding swallows its steps.
USUAL_SCALE = 0.1


@dataclass(frozen=True)
class Differences:
    """Central differences in one random direction, over a ladder of steps."""

    direction: State
    steps: Array
    slopes: States
    # The step at which they are steadiest, and how far they move from there to the next.
    step: float
    uncertainty: float

    @classmethod
    def at(
        cls,
        function: Function,
        state: State,
        *,
        seed: int = 0,
        ladder: Array = _LADDER,
        scales: tuple[float, float] | None = None,
    ) -> "Differences":
        """The differences about a state, with the steps `ladder` times the first of `scales`.

        The second scale is used where rounding swallows those steps.
        """
        scale, coarser = scales or (_scale_of(state), USUAL_SCALE)
        found = cls.with_steps(function, state, ladder * scale, seed)
        if scale < coarser and not (found.uncertainty < 1e-4 and found.slopes.any()):
            wider = cls.with_steps(function, state, ladder * coarser, seed)
            if wider.uncertainty < found.uncertainty / 10 or not found.slopes.any():
                return wider
        return found

    @classmethod
    def with_steps(
        cls, function: Function, state: State, steps: Array, seed: int = 0
    ) -> "Differences":
        direction = np.random.default_rng(seed).standard_normal(state.shape)
        slopes = central(function, state, np.array([direction] * len(steps)), steps)
        if not slopes.any():
            return cls(direction, steps, slopes, steps[0], 0.0)
        with np.errstate(all="ignore"):  # a slope of zero means that rounding swallowed the step
            changes = norms(slopes[1:] - slopes[:-1]) / norms(slopes[:-1])
        changes = np.where(np.isfinite(changes), changes, np.inf)
        best = _steadiest(slopes, changes)
        return cls(direction, steps, slopes, steps[best], float(changes[best]))

    def disagreement(self, tangent: Tangent) -> float:
        """A tangent's relative error, at the step that fits best, since any may cross a kink."""
        claimed = tangent.push(self.direction[None])
        if not self.slopes.any():
            return float(claimed.any())
        slopes = self.slopes[norms(self.slopes) > 0]
        with np.errstate(all="ignore"):
            errors = norms(slopes - claimed) / np.maximum(norms(slopes), norms(claimed))
        return float(errors[np.isfinite(errors)].min(initial=np.inf))


class DifferencedTangent(Tangent):
    """The tangent of a function that has no derivative of its own, by central differences."""

    def __init__(
        self, function: Function, state: State, output: State, step: float, derivation: Derivation
    ) -> None:
        super().__init__(output, derivation, state.shape)
        self._function = function
        self._state = state
        self._step = step

    def apply(self, directions: States) -> States:
        sizes = norms(directions) / np.sqrt(self._state.size)
        steps = self._step / np.where(sizes > 0, sizes, 1)
        return central(self._function, self._state, directions, steps)

    def matrix(self) -> Matrix:
        """The Jacobian, from directions as rough as the trial one, whose uncertainty then holds."""
        size = self._state.size
        rough = np.linalg.qr(np.random.default_rng(1).standard_normal((size, size))).Q
        return np.asarray(flat(self.apply(rough.reshape(-1, *self.input_shape))).T @ rough)


def _steadiest(slopes: States, changes: Array) -> int:
    """The index of the step at which the slopes change least, before any jumps set in.

    A solver that adapts its steps jumps by its tolerance. Below those jumps the slopes are steady
    again, but they are then those of one fixed sequence of steps, and can be far off.
    """
    best = int(changes.argmin())
    least = np.minimum.accumulate(changes)
    jumps = np.flatnonzero((changes > 10 * least) & (least < _SETTLED))
    if len(jumps):
        early = int(changes[: jumps[0]].argmin())
        apart = np.linalg.norm(slopes[best] - slopes[early]) / np.linalg.norm(slopes[early])
        if apart > 10 * changes[early]:
            return early
    return best


def central(function: Function, state: State, directions: States, steps: Array) -> States:
    """The slope along each direction, each with its own step."""
    moves = (directions.T * steps).T
    above, below = np.split(function(state + np.concatenate([moves, -moves])), 2)
    with np.errstate(all="ignore"):
        return np.asarray(((above - below).T / (2 * steps)).T)


def _scale_of(state: State) -> float:
    """How much a state varies, or how large it is if it is all but constant."""
    return max(float(state.std()), 1e-3 * rms(state)) or USUAL_SCALE
