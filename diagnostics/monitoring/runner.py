"""A model with all that it takes to run it, and without the data that it was calibrated on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, Eta, States
from ...core.operator import Held, Operator
from ...core.space import Space
from ...core.tensors import beside, to_device, to_numpy
from ...models.model import Model
from ...models.prompts import Prompt
from ...models.signature import Signature
from ...problems.trajectory import Trajectory, noise_seeds
from ..grades.motion import anomaly_errors, parts_of
from ..symmetries.forms import in_its_form
from ..symmetries.pairs import Pairs
from ..symmetries.sampling import outputs_of
from ..symmetries.transforms import Transform
from .arguments import Arguments, Timelines

# Two ways of computing one output in float32 may differ by this share of it.
_ROUNDING = 1e-5


class Context(NamedTuple):
    """What a model is told once and for all. Most have no prompt, no options and no η."""

    prompt: Prompt
    options: dict[str, Any]
    eta: Eta | None


@dataclass(frozen=True, eq=False)
class Runner:
    """Calls a model once, or feeds it its own outputs."""

    model: Model
    arguments: Arguments
    context: Context

    @cached_property
    def operator(self) -> Operator:
        arguments = self.arguments
        spaces = arguments.domain, arguments.codomain
        signature = Signature(*spaces, arguments.first or None, arguments.framing)
        prompt, options, eta = self.context
        return self.model.mapping(signature, prompt, self.model.metadata.options(**options), eta)

    def outputs(self, stacks: Mapping[str, Array]) -> Array:
        """Of one call for each row of these arguments."""
        first = self.arguments.first
        stacks = {**stacks, first: self._on_the_device(stacks[first])}
        return outputs_of(self.operator, self.arguments.spaces, first, stacks)

    def frames(self, given: Array, inputs: Timelines, steps: int, seed: int) -> Iterator[States]:
        """The frame after each step. A run that is no longer finite has NaN from then on."""
        spaces, framing = self.arguments.spaces, self.arguments.framing

        def step_at(number: int) -> Operator:
            named = {
                name: in_its_form(spaces[name], values[:, min(number, values.shape[1] - 1)])
                for name, values in inputs.items()
            }
            seeds = noise_seeds(seed, 2 * np.arange(len(given)), number)
            return framing.step(self.operator.holding(Held(named, seeds=seeds)), number)

        windows = self._on_the_device(given)[
            :, np.arange(framing.window).clip(0, framing.reads - 1)
        ]
        states = windows if framing.has_window else windows[:, 0]
        domain = self.arguments.domain
        runs = Trajectory(domain, step_at, states, framing, on_device=True, outlives=True)
        for _ in range(steps):
            if not runs.ended:
                runs.advance()
            frame = runs.frame
            if runs.lost_at.any():
                lost = np.where(runs.lost_at > 0, np.nan, 0).reshape(-1, *[1] * (frame.ndim - 1))
                frame = frame + beside(lost, frame)
            yield frame

    def twin_frames(
        self, transform: Transform, given: Array, inputs: Timelines, steps: int
    ) -> Iterator[States]:
        """The frames of the runs from the transformed starts, transformed back."""
        spaces, first = self.arguments.spaces, self.arguments.first
        start = transform.apply(first, spaces[first], self._on_the_device(given))
        moved = {name: transform.apply(name, spaces[name], v) for name, v in inputs.items()}
        back = transform.inverse()
        for frame in self.frames(start, moved, steps, seed=0):
            yield back.apply(first, spaces[first], frame)

    def _on_the_device(self, states: Array) -> Array:
        device = self.operator.device
        return np.asarray(to_numpy(states), float) if device is None else to_device(states, device)


def errors_of(space: Space, differences: Array, yardsticks: Array) -> Array:
    """The anomaly error in the worst channel. It is infinite where it is undefined."""
    with np.errstate(all="ignore"):
        errors = anomaly_errors(parts_of(space, differences), yardsticks).max(axis=-1)
    return np.where(np.isnan(errors), np.inf, errors)


def defect_of(space: Space, frame: States, twins: Sequence[States], yardsticks: Array) -> Array:
    """For each run, the RMS of its twins' distances from it."""
    distances = [errors_of(space, twin - beside(frame, twin), yardsticks) for twin in twins]
    return np.asarray(np.hypot.reduce(distances, axis=0) / np.sqrt(len(twins)))


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """One call of the calibrated model, by which it is known again, also as an exported file.

    Attributes:
        arguments: A stack of one for each.
        error: That output's distance from the true one, as `errors_of` gives it.
    """

    sha256: str
    arguments: Mapping[str, Array]
    output: Array
    error: float

    @classmethod
    def of(cls, runner: Runner, pair: Pairs, yardsticks: Array) -> "Fingerprint":
        output = to_numpy(runner.outputs(pair.arguments))
        error = errors_of(runner.arguments.codomain, output - pair.outputs, yardsticks).max()
        return cls(runner.model.metadata.sha256, pair.arguments, output, float(min(error, 1)))

    def output_of(self, runner: Runner) -> Array:
        return np.asarray(to_numpy(runner.outputs(self.arguments)))

    def matches(self, output: Array, space: Space, yardsticks: Array, share: float) -> bool:
        """Whether another output is off by no more than rounding and this share of the error."""
        own, other = np.nan_to_num(self.output), np.nan_to_num(output)
        rounding = errors_of(space, _ROUNDING * own, yardsticks).max()
        return bool(
            errors_of(space, other - own, yardsticks).max() <= share * self.error + rounding
        )
