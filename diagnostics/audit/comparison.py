"""The model's tangent against the true one, at one state: the one path that every audit takes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Array, State
from ...core.growth import Growth, Radius
from ...core.operator import Operator, Tangent
from ...core.stepping import Frames, History, Pick, chained
from ...core.tensors import largest, to_device
from ...core.trees import Tree
from ...errors import NotHeldError
from ..grades.motion import LEAST_CASES, anomaly_errors, parts_of
from ..problem.setup import Setup
from . import spectral
from .probes import DENSE_FOR_ONE_LINE, Probes
from .responses import Responses, Sides, worst_of
from .spectral import Blocks, relative_error

COMPOUNDED_STEPS = 20
# About 1% a step, which is 170% in a hundred steps.
FALSE_GROWTH = 0.009
_UNDEFINED = Radius(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class TrueSide:
    """What the truth does at one state, over one call of the model. It serves every prompt."""

    case: int
    state: State
    history: History
    steps: list[Tangent]
    dense: bool

    @classmethod
    def at(cls, setup: Setup, case: int, dense: bool) -> "TrueSide":
        state, framing = setup.sample[case], setup.framing
        history = setup.history(case, state)
        steps = setup.true_steps(case, history.to_truth.output, framing.reads - 1, framing.writes)
        return cls(case, state, history, steps, dense)

    @property
    def last(self) -> Tangent:
        return chained(self.history.to_truth, *self.steps)

    @property
    def frames(self) -> Tangent:
        frames = Frames(self.history.to_truth.output, self.steps)
        later = Pick(frames.output, np.arange(1, len(self.steps) + 1))
        return chained(self.history.to_truth, frames, later)

    @cached_property
    def growth(self) -> Growth | None:
        return Growth(chained(*self.steps), dense=self.dense) if self.steps[0].is_known else None


class Comparison:
    """`model` and `true` are the derivatives of the last frame with respect to the first state."""

    def __init__(self, probes: Probes, truth: TrueSide, operator: Operator) -> None:
        self.truth, self.setup, history = truth, probes.setup, truth.history
        self._framing, self._space = self.setup.framing, self.setup.codomain
        self.step = self.setup.model_step(operator, [truth.case]).linearize(history.to_model.output)
        self.model = model = chained(history.to_model, self.step)
        self.true = true = truth.last
        if self._framing.predicts:
            self.model, true = chained(model, Pick(model.output, -1)), truth.frames
        idle = history.to_truth if self.setup.is_stepper else None
        made = self.step.derivation, truth.steps[0].derivation
        self.responses = Responses(probes, model, true, idle, made)
        if self.responses.is_near_a_threshold:
            with suppress(NotHeldError):  # a reference leaves the estimate with its uncertainty
                self.responses = Responses(probes.thorough, model, true, idle, made)
        # Only now, since a network gives its output with its Jacobian at no further cost.
        self._outputs = Sides(
            *(s.output.reshape(-1, *self._space.state_shape) for s in (model, true))
        )
        self.probes = probes = self.responses.probes
        self.sizes = self.responses.whole
        rows, columns = probes.output_mapped.indices, probes.mapped.indices
        self.maps = Sides(*(side[rows][:, columns] for side in self.responses.projected))
        self.blocks = (
            Blocks.of(probes.mapped, self.maps)
            if probes.is_square
            else Blocks.undefined(probes.mapped)
        )

    @cached_property
    def _cycle(self) -> list[Tangent]:
        return self._framing.cycle(self.truth.history.to_model.output, self.step)

    @cached_property
    def _growth(self) -> Growth:
        fed_back = chained(*self._cycle)
        return Growth(
            fed_back, dense=self.probes.dense and fed_back.output.size <= DENSE_FOR_ONE_LINE
        )

    @cached_property
    def radii(self) -> tuple[Radius, Radius]:
        """The model's and the truth's, for one frame, each as sure as the verdict needs it."""
        if not self.setup.is_stepper:
            return _UNDEFINED, _UNDEFINED
        frames, own, other = self._framing.writes, self._growth, self.truth.growth
        margin = (1 + FALSE_GROWTH) ** frames
        if not other:
            return own.checked(margin).root(frames), _UNDEFINED
        true = other.first
        if margin < own.first.highest <= margin * true.value:  # the truth alone may clear it
            true = other.checked(own.first.highest / margin)
        model = own.checked(margin * max(1, true.lowest))
        if model.highest > margin * max(1, true.lowest):
            true = other.checked(max(1, model.value / margin))
        return model.root(frames), true.root(frames)

    @property
    def excess_growth(self) -> Radius:
        model, true = self.radii
        allowed = np.maximum([true.value, true.highest, true.lowest], 1)
        return Radius(*(np.array(model) / allowed - 1))

    @property
    def growth_residual(self) -> float:
        if not (self.setup.is_stepper and self.truth.growth):
            return np.nan
        (model, true), own, other = self.radii, self._growth, self.truth.growth
        unsure = own.residual * (model.lowest < model.highest)
        unsure += other.residual * (true.lowest < true.highest > 1)
        return unsure / max(true.value, 1)

    @cached_property
    def anomaly_errors(self) -> Array:
        """For each predicted frame and channel."""
        (model, true), space, setup = self._outputs, self._space, self.setup
        if not setup.is_map or len(setup.sample) < LEAST_CASES:
            return space.anomaly_errors(model - true, true)
        errors = np.full((len(true), len(space.scale)), np.nan)
        yardsticks = setup.cases.yardsticks(true)
        errors[:, space.scored] = anomaly_errors(parts_of(space, model - true), yardsticks)
        return errors

    @property
    def compounded_errors(self) -> Array:
        """The error after many steps, if each repeated this one's error and had its tangent."""
        space, framing, (model, true) = self._space, self._framing, self._outputs
        if not self.setup.is_stepper:
            return np.full(len(space.scale), np.nan)
        each = space.standard(model - true)
        if framing.has_window:
            written = each[None] if framing.predicts else each
            slid = framing.slid(np.zeros((1, *self._cycle[0].input_shape)), written)
            each = chained(*self._cycle[1:]).push(slid) if self._cycle[1:] else slid
        fed_back = chained(*self._cycle)
        total = each = to_device(each, None if self.probes.dense else fed_back.device)
        with np.errstate(all="ignore"):
            for _ in range(max(1, round(COMPOUNDED_STEPS / framing.writes)) - 1):
                size = largest(total) or 1.0  # a float32 model would overflow
                total = (size * fed_back.push(total / size) + each).clip(-1e150, 1e150)
        present = framing.present(total, len(space.state_shape))[0]
        return np.asarray(space.channel_norms(present) / space.anomaly_norms(true[-1]))

    @cached_property
    def error_over_tolerance(self) -> Array:
        columns = self.probes.charted
        at = columns.indices
        return spectral.error_over_tolerance(columns, self.sizes.error[at], self.sizes.true[at])

    @property
    def unscored_error(self) -> float:
        """The largest error in a constant channel, in that channel's own units."""
        errors = self._space.by_channel(self._space.filled(np.subtract(*self._outputs)))
        return float(np.abs(errors[:, ~self._space.scored]).max(initial=0))

    def by_channel(self) -> Tree:
        """Each output channel's errors, at its worst frame."""
        return {
            "tangent_error": np.fmax.reduce(self.responses.tangent_errors),
            "anomaly_error": np.fmax.reduce(self.anomaly_errors),
            "compounded_error": self.compounded_errors,
        }

    def errors(self) -> Tree:
        model, true = self._outputs
        return {
            "tangent_error": self.responses.tangent_error,
            "prediction_error": worst_of(self._space.relative_errors(model - true, true)),
            "map_error": relative_error(*self.maps),
        }

    def metrics(self, by_channel: Tree | None = None) -> Tree:
        probes, at = self.probes, self.probes.mapped.indices
        return self.errors() | {
            **{name: worst_of(each) for name, each in (by_channel or self.by_channel()).items()},
            "tangent_error_along_data": self.responses.along_data,
            "excess_growth": self.excess_growth.value,
            "gain_error": relative_error(self.sizes.model[at], self.sizes.true[at]),
            "trusted_modes": spectral.trusted_modes(self.error_over_tolerance),
            **spectral.map_metrics(probes.mapped, self.maps, self.blocks, probes.is_square),
        }

    @cached_property
    def gain_unit(self) -> float:
        """From standard coordinates to the user's units, where each side has just one."""
        domain, codomain = self.setup.domain, self._space
        if domain is codomain:
            return 1.0
        units = [1.0 if each.channels else each.scale[0] for each in (codomain, domain)]
        return float(units[0] / units[1] * domain.typical_norm / codomain.typical_norm)

    def gains(self) -> Tree:
        columns = self.probes.plotted
        model, true = (self.gain_unit * side[columns.indices] for side in self.sizes[:2])
        return spectral.gains(columns, model, true)

    def change_errors(self) -> Array:
        """Each channel's error over the smaller of its true anomaly and its true change."""
        space, (model, true) = self._space, (side[-1] for side in self._outputs)
        sizes = space.anomaly_norms(true)
        if self.setup.is_stepper:
            moved = space.channel_norms(space.standard(true - self.truth.history.to_truth.output))
            sizes = np.where(moved > 1e-13 * sizes, np.minimum(sizes, moved), np.nan)
        return np.asarray(space.channel_norms(space.standard(model - true)) / sizes)
