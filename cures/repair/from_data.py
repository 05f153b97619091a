"""The loss that needs no solver: it damps the model's tangent where the data is silent."""

from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array
from ...core.operator import Inputs
from ...models.training.tangent_term import mean_rms
from ...problems.arrays import check_finite
from ...problems.cases import RunCases
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from .loss import Loss, Stage
from .settings import USUAL_WEIGHT, RepairSettings
from .silence import SilentWaves

# The last stage takes this share of the training, and calls the model this many times in a row.
_UNROLLED_SHARE, _UNROLLED_CALLS = 0.25, 4
_HELD_OUT_BATCHES = 4
# The data's spectrum is that of this many batches of frames.
_SPECTRUM_BATCHES = 16

Windows = TypeVar("Windows", Array, Tensor)


class _Batch(NamedTuple):
    """Stretches of true runs. Each array has the shape (stretches, frames, *state)."""

    first: Array
    # The first frames with noise in the silent waves, or None if nothing is damped.
    noisy: Array | None
    # For each call of the model in a row: its named inputs, and the frames that it should write.
    calls: list[tuple[Inputs, Array]]


class DampedLoss(Loss):
    """The RMS error of the outputs, plus `weight` times the RMS response to silent noise.

    Outputs teach a model nothing about waves that the data lacks, so it may amplify them until a
    run blows up. This makes it damp them, which is safe but need not be what the truth does.
    """

    def __init__(self, surrogate: Surrogate, choosing: Problem, settings: RepairSettings) -> None:
        super().__init__(surrogate)
        problem, rng = surrogate.problem, np.random.default_rng(0)
        self.weight = USUAL_WEIGHT if settings.weight is None else settings.weight
        self._space = problem.domain
        self._framing = surrogate.framing
        self._model = self._trainable(problem)
        self._runs = _runs_of(problem)
        name = problem.weighting.basis_name
        basis = self._space.basis() if name == "pod" else problem.weighting.basis
        frames, _ = _stretches(self._runs, _SPECTRUM_BATCHES * self._batch_size, 1, rng)
        self._silent = SilentWaves(self._space, basis, frames[:, 0])
        self._held_out = [self._batch(_runs_of(choosing), 1, rng) for _ in range(_HELD_OUT_BATCHES)]

    def stages(self) -> list[Stage]:
        """One call at a time, and then several in a row. The cards choose between the two."""
        recorded = (self._runs.frame_count - self._framing.reads) // self._framing.writes
        single = partial(self._of_a_new_batch, 1)
        if recorded < 2:
            return [(1.0, single)]
        unrolled = partial(self._of_a_new_batch, min(recorded, _UNROLLED_CALLS))
        return [(1 - _UNROLLED_SHARE, single), (_UNROLLED_SHARE, unrolled)]

    def held_out(self) -> float:
        rng = np.random.default_rng(0)
        return float(np.mean([float(self._of(batch, rng)) for batch in self._held_out]))

    def caveats(self) -> list[str]:
        if not self.weight or self._silent:
            return super().caveats()
        return [
            "The data is silent in no wave, so only its outputs were taught.",
            *super().caveats(),
        ]

    def _of_a_new_batch(self, calls: int, rng: np.random.Generator) -> Tensor:
        return self._of(self._batch(self._runs, calls, rng), rng)

    def _batch(self, runs: RunCases, calls: int, rng: np.random.Generator) -> _Batch:
        reads, writes = self._framing.reads, self._framing.writes
        frames, starts = _stretches(runs, self._batch_size, reads + calls * writes, rng)
        first = frames[:, :reads]
        noisy = self._silent.added_to(first, rng) if self.weight and self._silent else None
        # A call's inputs are those of the newest frame that it reads.
        ends = range(reads, frames.shape[1], writes)
        answers = [(starts.inputs_at(end - 1), frames[:, end : end + writes]) for end in ends]
        return _Batch(first, noisy, answers)

    def _of(self, batch: _Batch, rng: np.random.Generator) -> Tensor:
        space, model, held = self._space, self._model, batch.calls[0][0]
        with model.calling(self._query(batch.first), held, self._demos(rng), self._eta) as call:
            to_standard = call.native(space.to_standard)
            window = call.native(batch.first)
            errors, response = [], torch.zeros(())
            for number, (held, true) in enumerate(batch.calls, 1):
                windows = [window]
                if number == 1 and batch.noisy is not None:
                    windows.append(call.native(batch.noisy))
                outputs = model.outputs(call, [self._query(each) for each in windows], held)
                written, *disturbed = (each.reshape(true.shape) for each in outputs)
                if disturbed:
                    response = mean_rms((disturbed[0] - written) * to_standard)
                # An error grows with the calls before it, and the first must not be drowned.
                errors.append(
                    mean_rms((written - call.native(space.filled(true))) * to_standard) / number
                )
                if space.mask is not None:  # a run keeps its masked values as they came
                    written = torch.where(call.native(space.mask), written, window[:, -1:])
                window = torch.cat([window, written], dim=1)[:, -self._framing.reads :]
        return torch.stack(errors).mean() + self.weight * response

    def _query(self, windows: Windows) -> Windows:
        """As the model takes them: with no axis of frames, unless it has a history."""
        return windows if self._framing.history else windows[:, 0]


def _runs_of(problem: Problem) -> RunCases:
    runs = problem.from_the_start().cases
    assert isinstance(runs, RunCases)
    return runs


def _stretches(
    runs: RunCases, count: int, length: int, rng: np.random.Generator
) -> tuple[Array, RunCases]:
    """`count` random stretches of `length` frames, and the cases at which they start."""
    starts = runs.subset(rng.integers(len(runs), size=count))
    starts.frames = rng.integers(runs.frame_count - length + 1, size=count)
    places = zip(starts.rows.tolist(), starts.frames.tolist(), strict=True)
    values = np.array([runs.runs.frames(row, first, first + length) for row, first in places])
    check_finite(values, runs.space.mask, "data: a value that was drawn for training, at index")
    return runs.in_space(values), starts
