"""The model's tangent against the true one, at one state: the one path that every audit takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array, Matrix, State, States, norms, ratio
from ...core.growth import Radius, spectral_radius
from ...core.operator import Operator, Tangent
from ...core.stepping import Lead, SlidingTangent
from ...core.trees import Tree
from ...models.prompts import Stream
from ..problem.setup import Setup
from . import spectral
from .spectral import Blocks, Columns, relative_error

# Up to this many values in a state, every column is pushed and every eigenvalue computed.
_DENSE, _DENSE_FOR_ONE_LINE = 512, 1024
RANDOM_DIRECTIONS = 16
COMPOUNDED_STEPS = 20
_BATCH_VALUES = 2**21


class Probes:
    """The directions that an audit pushes, which are the same for each state and prompt.

    They are columns of the basis. On a large grid, random mixtures with the data's spectrum
    stand for the columns beyond the plotted ones.
    """

    def __init__(self, setup: Setup) -> None:
        request, basis, size = setup.request, setup.basis, setup.grid.size
        self.basis, self.weights = (
            basis,
            setup.spectrum.amplitudes / setup.spectrum.amplitudes.max(),
        )
        self.steps_in_time = request.horizon > 0
        top = int(basis.shells.max())  # a pod basis ends at the rank of the states
        self.mapped, self.plotted, self.charted = (
            Columns(basis, min(radius, top))
            for radius in (request.modes, request.max_mode, max(request.modes, request.max_mode))
        )
        one_line = len(setup.grid.state_shape) == 1 and request.states is None
        self.dense = size <= (_DENSE_FOR_ONE_LINE if one_line else _DENSE)
        # The basis is ordered by |k|, so each set of columns is one stretch of it.
        self.count = len(basis) if self.dense else int(self.charted.indices[-1]) + 1
        beyond = self.weights[self.count :]
        self.random = RANDOM_DIRECTIONS if beyond.any() else 0
        self._batch = max(1, _BATCH_VALUES // (size * (setup.history or 1)))
        self._kept = [*self._batches()] if self.count + self.random <= self._batch else None

    def batches(self) -> Iterator[States]:
        return iter(self._kept or self._batches())

    def _batches(self) -> Iterator[States]:
        rng, total = Stream.DIRECTIONS.seeded(0), self.count + self.random
        for start in range(0, total, self._batch):
            coefficients = np.zeros((min(self._batch, total - start), len(self.basis)))
            for index, row in enumerate(coefficients, start):
                if index < self.count:
                    row[index] = 1
                else:  # signs give an exact sum for any operator that keeps its modes apart
                    beyond = self.weights[self.count :]
                    row[self.count :] = beyond * rng.choice([-1, 1], len(beyond))
            yield self.basis.states(coefficients)

    def weighted(self, sizes: Array) -> tuple[float, Array]:
        """‖· B S‖ from the norm of each response, and its square by each random direction."""
        exact = np.sum((sizes[: self.count] * self.weights[: self.count]) ** 2)
        squares = exact + (sizes[self.count :] ** 2 if self.random else np.zeros(1))
        return float(np.sqrt(squares.mean())), squares


@dataclass(frozen=True)
class TrueSide:
    """What the truth does at one state. It serves every prompt."""

    state: State
    lead: Lead
    step: Tangent
    dense: bool

    @classmethod
    def at(cls, setup: Setup, state: State, dense: bool) -> "TrueSide":
        lead = setup.lead(state)
        return cls(state, lead, setup.truth.linearize(lead.to_truth.output), dense)

    @cached_property
    def radius(self) -> Radius:
        return spectral_radius(self.step, dense=self.dense)


class Comparison:
    """`model` and `true` are both derivatives with respect to the first state."""

    def __init__(self, probes: Probes, truth: TrueSide, operator: Operator) -> None:
        self.probes, self.truth, lead = probes, truth, truth.lead
        self.step = operator.linearize(lead.to_model.output)
        self.model, self.true = lead.followed_by(self.step, truth.step)
        batches = [self._respond(directions) for directions in probes.batches()]
        sizes, rows = (np.concatenate(parts, axis=1) for parts in zip(*batches, strict=True))
        self.sizes = dict(zip(("model", "true", "error", "change"), sizes, strict=True))
        # For each side, the responses to the constant and the mapped columns, along the same.
        self._projected = rows.swapaxes(1, 2)
        self.maps: Array = self._projected[:, probes.mapped.indices][..., probes.mapped.indices]
        self.blocks = Blocks.of(probes.mapped, self.maps)

    def _respond(self, directions: States) -> tuple[Array, Array]:
        model, true = self.model.push(directions), self.true.push(directions)
        idle = self.truth.lead.to_truth.push(directions)
        last = self.probes.mapped.indices[-1] + 1
        return (
            np.array([norms(part) for part in (model, true, model - true, true - idle)]),
            np.array([self.probes.basis.coefficients(side)[:, :last] for side in (model, true)]),
        )

    @cached_property
    def _scale(self) -> tuple[float, Array]:
        """The smaller of the true response and the change that the truth makes to it."""
        true, change = (self.probes.weighted(self.sizes[name]) for name in ("true", "change"))
        noise = self.truth.step.derivation.noise
        return change if noise * true[0] < change[0] < true[0] else true

    @cached_property
    def tangent_error(self) -> tuple[float, float]:
        """With its standard error, which is 0 where no direction was random."""
        (error, errors), (scale, scales) = self.probes.weighted(self.sizes["error"]), self._scale
        value = float(ratio(error, scale))
        if not (self.probes.random and value > 0):
            return value, 0.0
        deviations = errors / error**2 - scales / scale**2
        return value, value * float(deviations.std(ddof=1)) / (2 * np.sqrt(len(deviations)))

    @cached_property
    def _fed_back(self) -> Tangent:
        """The model's step as a map from what it reads to what it reads next."""
        lead = self.truth.lead
        return SlidingTangent(lead.to_model.output, self.step) if lead.frames else self.step

    @cached_property
    def radius(self) -> Radius:
        small = self.probes.dense and self._fed_back.output.size <= _DENSE_FOR_ONE_LINE
        return spectral_radius(self._fed_back, dense=small)

    @property
    def compounded_error(self) -> float:
        """The error after many steps, if each repeated this one's error and had its tangent."""
        true, frames = self.truth.step.output, self.truth.lead.frames
        if not self.probes.steps_in_time:
            return np.nan
        each = np.zeros((1, *self._fed_back.input_shape))
        (each[0, -1] if frames else each[0])[:] = self.step.output - true
        total, step = each, self._fed_back
        for _ in range(COMPOUNDED_STEPS - 1):
            size = np.abs(total).max() or 1.0  # a float32 model would overflow
            total = size * step.push(total / size) + each
        return self._over(total[0, -1] if frames else total, np.linalg.norm(true))

    def _over(self, error: Array, size: Any) -> float:
        """Whether a size is zero is judged beside the state's, in whatever units that has."""
        with np.errstate(over="ignore"):
            zero = 1e-13 * float(np.linalg.norm(self.truth.state) or 1)
            return float(ratio(np.linalg.norm(error), size, zero))

    @property
    def excess_growth(self) -> tuple[float, float]:
        """With the uncertainty that Arnoldi's residuals leave."""
        model, true = self.radius, self.truth.radius
        allowed = max(true.value, 1.0)
        unsure = true.uncertainty if true.value + true.uncertainty > 1 else 0.0
        return model.value / allowed - 1, (model.uncertainty + unsure) / allowed

    @cached_property
    def distrust(self) -> Array:
        columns = self.probes.charted
        return spectral.distrust(
            columns, *(self.sizes[s][columns.indices] for s in ("error", "true"))
        )

    def errors(self) -> Tree:
        true = self.truth.step.output
        return {
            "tangent_error": self.tangent_error[0],
            "prediction_error": self._over(self.step.output - true, np.linalg.norm(true)),
            "map_error": relative_error(*self.maps),
        }

    def metrics(self) -> Tree:
        mapped = self.probes.mapped
        return self.errors() | {
            "excess_growth": self.excess_growth[0],
            "compounded_error": self.compounded_error,
            "gain_error": relative_error(
                *(self.sizes[s][mapped.indices] for s in ("model", "true"))
            ),
            "trusted_modes": spectral.trusted_modes(self.distrust),
            **spectral.map_metrics(mapped, self.maps, self.blocks),
        }

    def gains(self) -> Tree:
        columns = self.probes.plotted
        return spectral.gains(columns, *(self.sizes[s][columns.indices] for s in ("model", "true")))

    def causes(self) -> Tree:
        """Parts of the tangent error, each weighted by the data and on that error's own scale."""
        probes, blocks, mapped = self.probes, self.blocks, self.probes.mapped
        weights = probes.weights[mapped.indices]

        def part(values: Array) -> float:
            return float(ratio(np.sqrt(np.nansum(values**2)), self._scale[0]))

        turned = blocks.true_size * weights[:: mapped.block]
        coupling: Matrix = np.where(mapped.same_wave, 0, self.maps) * weights
        gap = np.abs(self.sizes["model"] - self.sizes["true"])
        constant = np.flatnonzero(probes.basis.shells == 0)
        means = self._projected[:, constant, : probes.count] * probes.weights[: probes.count]
        kept = np.eye(len(constant), probes.count) * probes.weights[: probes.count]
        # A channel counts only if the truth conserves its mean.
        conserved = norms(means[1] - kept) < 1e-3 * self._scale[0]
        output, before = self.truth.step.output, self.truth.lead.to_truth.output
        moved = min(np.linalg.norm(output), np.linalg.norm(output - before))
        return {
            "prediction": self._over(self.step.output - output, moved),
            "gain": part(np.array(probes.weighted(gap)[0])),
            "phase": part(turned * 2 * np.sin(blocks.angle / 2)),
            "angle": ratio(
                np.sqrt(np.nansum((turned * blocks.angle) ** 2)), np.linalg.norm(turned)
            ),
            "coupling": part(coupling[0] - coupling[1]),
            "model_coupling": part(coupling[0]),
            "true_coupling": part(coupling[1]),
            "mean": part((means[0] - means[1])[conserved]),
        }
