"""The loss that teaches a model a solver's outputs and tangents."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array, State, States, rms
from ...core.operator import Inputs
from ...core.tensors import to_numpy
from ...errors import ModelError, TangentscopeError
from ...problems.cases import Cases
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ..tangents.batches import views_of
from ..tangents.targets import TargetCache, Targets
from ..tangents.trainable import TrainableModel
from .loss import Loss, Stage
from .settings import USUAL_WEIGHT, RepairSettings

# This share of the white directions gives way to constants. A conserved mean has a gain of exactly
# 1, so any error in that gain compounds over a run, and white noise hardly holds the mean.
_CONSTANT_SHARE = 1 / 8
# A map's weight is at most this, after its response to white noise at so many states.
_HEAVIEST, _TRIED_STATES = 3.0, 4
_HELD_OUT_DIRECTIONS = 3

# Each round makes up to this many of the model's own runs, and keeps this many frames of each.
_RUNS, _FRAMES = 8, 8
# The first round comes before the model can forget, and the shortest repairs are spared it.
_FIRST_ROUND, _BETWEEN_ROUNDS = 10, 100
# Later rounds make longer runs, so that their cost keeps pace with the training.
_SHORTEST_RUN, _LONGEST_RUN = 50, 300
# A run is left once it is this many times as large as the largest of the given states.
_SANE = 3.0
_KEPT_VALUES = 2**24

# For each argument that is taught: the targets, and the other arguments.
Batch = list[tuple[Targets, Inputs]]


class _Argument(NamedTuple):
    """An argument along which the model is taught. A step has one, and a map one for each input."""

    view: Problem
    truth: TargetCache
    model: TrainableModel


class SolverLoss(Loss):
    """The RMS error of the outputs, plus `weight` times that of the responses to directions."""

    def __init__(self, surrogate: Surrogate, choosing: Problem, settings: RepairSettings) -> None:
        super().__init__(surrogate)
        problem = surrogate.problem
        self._settings = settings
        is_named = not problem.definition.has_state
        views = views_of(problem)
        # For a single field, `weight` sets the tangents against an error in the user's units.
        self._unit = 1.0 if is_named or problem.domain.channels else float(problem.domain.scale[0])
        self.weight = settings.weight or 0.0
        if settings.weight is None:
            self.weight = _usual_weight(views) * self._unit
        self._arguments = [
            _Argument(
                view, TargetCache(view.solver(), self._signature_of(view)), self._trainable(view)
            )
            for view in (views if self.weight else views[:1])
        ]
        self._reached = ReachedStates(surrogate)
        self._batches = 0

        rng, reached = np.random.default_rng(0), ReachedStates(surrogate.on(choosing))
        if self._takes_runs:
            reached.add_runs(_SHORTEST_RUN, rng)
        indices = np.tile(np.arange(len(choosing.cases)), _HELD_OUT_DIRECTIONS)
        held_out = [view.cases for view in views_of(choosing)[: len(self._arguments)]]
        self._held_out = self._batch(held_out, indices, reached, rng)

    def stages(self) -> list[Stage]:
        return [(1.0, self._of_a_new_batch)]

    def held_out(self) -> float:
        return float(self._of(self._held_out, np.random.default_rng(0)))

    @property
    def _takes_runs(self) -> bool:
        return self._surrogate.problem.is_stepper and self._settings.run_share > 0

    def _of_a_new_batch(self, rng: np.random.Generator) -> Tensor:
        self._batches += 1
        if self._takes_runs and self._batches % _BETWEEN_ROUNDS == _FIRST_ROUND:
            self._reached.add_runs(int(np.clip(self._batches, _SHORTEST_RUN, _LONGEST_RUN)), rng)
        indices = rng.integers(len(self._surrogate.problem.cases), size=self._batch_size)
        cases = [each.view.cases for each in self._arguments]
        return self._of(self._batch(cases, indices, self._reached, rng), rng)

    def _of(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        demos, totals = self._demos(rng), []
        for argument, (targets, held) in zip(self._arguments, batch, strict=True):
            of_outputs, of_tangents = argument.model.errors(targets, held, demos, self._eta)
            totals.append(of_outputs + self.weight / self._unit * of_tangents)
        return torch.stack(totals).mean()

    def _batch(
        self, cases: list[Cases], indices: Array, reached: "ReachedStates", rng: np.random.Generator
    ) -> Batch:
        """The targets at these cases, some of which give way to states that runs have reached."""
        count = int(self._settings.run_share * len(indices))
        while count and reached.frames:
            places = rng.integers(len(reached.frames), size=count)
            starts, states = zip(*(reached.frames[place] for place in places), strict=True)
            mixed = cases[0].subset([*starts, *indices[count:]])
            stack = mixed.stack()
            stack[:count] = states
            try:
                return [self._targets(self._arguments[0], stack, mixed.inputs_at(), rng)]
            except TangentscopeError:  # a solver may refuse a state that only the model reaches
                reached.forget_refused(places)
        return [
            self._targets(argument, own.stack(indices), own.subset(indices).inputs_at(), rng)
            for argument, own in zip(self._arguments, cases, strict=True)
        ]

    def _targets(
        self, argument: _Argument, states: States, held: Inputs, rng: np.random.Generator
    ) -> tuple[Targets, Inputs]:
        directions = None
        if self.weight:
            white_share = self._settings.white_share
            directions = np.array([direction(argument.view, white_share, rng) for _ in states])
        return argument.truth.targets(states, held, directions), held


def direction(view: Problem, white_share: float, rng: np.random.Generator) -> State:
    """A white direction, or one with the data's spectrum, which white noise would drown."""
    space, chance = view.domain, rng.random()
    if view.is_stepper and chance < _CONSTANT_SHARE * white_share:
        sizes = space.per_channel(rng.standard_normal(len(space.scale)))
        return np.broadcast_to(np.sqrt(space.weights) * sizes, space.state_shape)
    if chance < white_share:
        return rng.standard_normal(space.state_shape)
    return np.asarray(view.spectrum.draw(rng, 1)[0])


def _usual_weight(views: list[Problem]) -> float:
    """More for a map that smooths, whose small responses to white noise would hardly count."""
    if views[0].is_stepper:
        return USUAL_WEIGHT
    rng, sizes = np.random.default_rng(0), []
    for view in views:
        for case in range(min(_TRIED_STATES, len(view.cases))):
            tangent = view.solver([case]).linearize(view.cases[case])
            sizes.append(rms(tangent.push(rng.standard_normal((1, *view.domain.state_shape)))))
    return USUAL_WEIGHT / float(np.clip(np.mean(sizes), USUAL_WEIGHT / _HEAVIEST, 1))


class ReachedStates:
    """Frames of the model's own runs, each with the case that its run started from.

    Training on the given states alone lets a model forget what comes later in a run, such as a
    shock, and never shows it where its own errors lead, such as to another mean.
    """

    def __init__(self, surrogate: Surrogate) -> None:
        self._surrogate = surrogate
        self.frames: list[tuple[int, State]] = []

    def add_runs(self, steps: int, rng: np.random.Generator) -> None:
        """Make a round of runs, with the model's weights of the moment."""
        problem, space = self._surrogate.problem, self._surrogate.problem.domain
        starts = rng.permutation(len(problem.cases))[: _RUNS * _FRAMES]
        largest = _SANE * space.norms(space.anomalies(problem.cases.stack(starts))).max()
        starts = starts[: max(1, len(starts) // _FRAMES)]
        kept = np.geomspace(2, steps, _FRAMES).round()
        is_sane = np.ones(len(starts), dtype=bool)
        # A new operator, since an old one would take the change of weights for hidden state.
        operator = self._surrogate.operator_with(self._surrogate.prompt, problem.definition.eta)
        with self._surrogate.running(), np.errstate(all="ignore"), suppress(ModelError):
            runs = self._surrogate.with_operator(operator).trajectory(starts)
            runs.on_device = True
            for states in runs.until(steps):
                if runs.steps in kept:
                    is_sane &= space.norms(space.anomalies(states)) < largest
                    self.frames += zip(starts[is_sane], to_numpy(states)[is_sane], strict=True)
                if not is_sane.any():
                    break
        del self.frames[: -max(_FRAMES, _KEPT_VALUES // space.size)]

    def forget_refused(self, places: Array) -> None:
        """Drop the frames that the solver refuses, or if it takes each, those at these places."""
        kept = [frame for frame in self.frames if self._is_solved(*frame)]
        if len(kept) == len(self.frames):
            kept = [frame for place, frame in enumerate(kept) if place not in places]
        self.frames = kept

    def _is_solved(self, start: int, state: State) -> bool:
        problem = self._surrogate.problem
        with suppress(TangentscopeError):
            output = problem.solver([start])(state[None])
            return bool(np.isfinite(problem.domain.filled(output)).all())
        return False
