"""What two tangents answer to the probes, and the tangent error that follows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, States, ratio
from ...core.operator import Derivation, Tangent
from ...core.tensors import to_numpy
from .probes import Probes, Squares

GOOD, POOR = 0.05, 0.2
# An estimate within this many standard errors of a threshold takes more directions.
_NEAR = 4


class Pair(NamedTuple):
    """The model's array and the true one."""

    model: Array
    true: Array


class Sizes(NamedTuple):
    """Norms of shape (directions, frames, channels). `change` is true minus idle."""

    model: Array
    true: Array
    error: Array
    change: Array


class Responses:
    """Both tangents' responses to the probes, for each *part*: one channel of one predicted frame.

    `model` and `true` give a stack of frames where the model predicts several. Data has no `true`,
    and whatever needs it is then undefined. `idle` is the tangent of a step that does nothing,
    and None for a map. The worst part decides the tangent error.
    """

    def __init__(
        self,
        probes: Probes,
        model: Tangent,
        true: Tangent | None,
        idle: Tangent | None,
        derivations: tuple[Derivation, Derivation],
    ) -> None:
        self.probes, self._space, self._derivations = probes, probes.problem.codomain, derivations
        self._tangents = model, true, idle
        sizes, model_rows, true_rows = zip(
            *map(self._respond, probes.batches(model.device)), strict=True
        )
        self.sizes = Sizes(*np.concatenate(sizes, axis=1))
        # The last frame's coefficients, from the constant to the end of the map, for each column.
        self.projected = Pair(np.concatenate(model_rows).T, np.concatenate(true_rows).T)

    def _respond(self, directions: States) -> tuple[Array, ...]:
        space = self._space
        learned, exact, idle = self._tangents
        framed = (len(directions), -1, *space.state_shape)
        model = learned.push(directions).reshape(framed)
        true = exact.push(directions).reshape(framed) if exact else model * np.nan
        change = true - idle.push(directions)[:, None] if idle else true
        sizes = np.array([*map(space.channel_norms, (model, true, model - true, change))])
        basis, last = self.probes.output_basis, self.probes.output_mapped.indices[-1] + 1
        return sizes, *(
            to_numpy(basis.coefficients(side[:, -1])[:, :last]) for side in (model, true)
        )

    @cached_property
    def whole(self) -> Sizes:
        """Each direction's sizes, over all the channels of the last frame."""
        scored = self._space.scored
        return Sizes(*(np.sqrt((each[:, -1, scored] ** 2).sum(axis=-1)) for each in self.sizes))

    def _scale(self, true: Squares, change: Squares) -> Squares:
        """The smaller of the true response and the change that the truth makes to a direction."""
        noise = self._derivations[1].noise * np.sqrt((true.norm**2).sum(axis=-1, keepdims=True))
        takes_change = (noise < change.norm) & (change.norm < true.norm)
        if true.norm.size > 1:  # a channel that the truth resets must not go unjudged
            takes_change |= true.norm <= 1e-13
        return Squares(*(np.where(takes_change, *pair) for pair in zip(change, true, strict=True)))

    @cached_property
    def scale(self) -> Squares:
        return self._scale(*map(self.probes.weighted, (self.sizes.true, self.sizes.change)))

    @cached_property
    def _error(self) -> Squares:
        return self.probes.weighted(self.sizes.error)

    @cached_property
    def tangent_errors(self) -> Array:
        """The tangent error of each part."""
        return np.where(self._space.scored, ratio(self._error.norm, self.scale.norm), np.nan)

    @cached_property
    def worst(self) -> tuple[int, int]:
        """The frame and the channel of the worst part."""
        errors = np.nan_to_num(self.tangent_errors, nan=-1)
        frame, channel = np.unravel_index(errors.argmax(), errors.shape)
        return int(frame), int(channel)

    @property
    def tangent_error(self) -> float:
        return float(self.tangent_errors[self.worst])

    @cached_property
    def standard_error(self) -> float:
        """The tangent error's standard error over the random directions, or 0 without them."""
        if not (self.probes.random and self.tangent_error > 0):
            return 0.0
        error, scale = (each.each[:, *self.worst] for each in (self._error, self.scale))
        deviations = error / error.mean() - scale / scale.mean()
        return self.tangent_error * float(deviations.std(ddof=1) / (2 * np.sqrt(len(deviations))))

    @property
    def is_near_a_threshold(self) -> bool:
        """Whether more directions could change the verdict, as they can for any rough estimate."""
        error, unsure = self.tangent_error, self.standard_error
        is_rough = unsure > 0.1 * error and GOOD / 2 < error < 2 * POOR
        return is_rough or min(abs(error - GOOD), abs(error - POOR)) < _NEAR * unsure

    @property
    def difference_error(self) -> float:
        """How far the noise of finite differences may have moved the tangent error."""
        frame = self.worst[0]
        responses = (self.probes.weighted(each[:, frame]).norm for each in self.sizes[:2])
        noise = [
            derivation.uncertainty * np.linalg.norm(size)
            for derivation, size in zip(self._derivations, responses, strict=True)
        ]
        return float(ratio(np.hypot(*noise), self.scale.norm[self.worst]))

    @property
    def along_data(self) -> float:
        """The worst part's tangent error, along differences between the states alone."""
        error, true, change = (
            Squares((each[self.probes.along_data] ** 2).sum(axis=0), each[:0])
            for each in (self.sizes.error, self.sizes.true, self.sizes.change)
        )
        return worst_of(ratio(error.norm, self._scale(true, change).norm)[:, self._space.scored])


def worst_of(values: Array) -> float:
    """The largest that is defined."""
    return float(np.fmax.reduce(np.ravel(values)))
