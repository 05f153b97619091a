"""The model's tangent against the true one, at one state: the one path that every audit takes."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.arrays import Array, State, States
from ...core.growth import Growth, Radius
from ...core.operator import Derivation, Tangent
from ...core.stepping import Frames, History, Pick, chained
from ...core.tensors import largest, to_device
from ...core.trees import Tree
from ...errors import NotHeldError
from ...problems.surrogate import Surrogate
from ..grades.motion import LEAST_CASES, anomaly_errors, parts_of
from ..stored_choices import stored_radii
from ..variation import variation_of
from . import spectral
from .probes import DENSE_FOR_ONE_LINE, Probes
from .responses import Pair, Responses, worst_of
from .spectral import Blocks, relative_error

COMPOUNDED_STEPS = 20
# About 1% a step, which is 170% in a hundred steps.
FALSE_GROWTH = 0.009
_UNDEFINED = Radius(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class TrueCall:
    """What the truth does at one state, over one call of the model. It serves every prompt."""

    case: int
    state: State
    history: History
    # The frames that the model should predict, and the tangent of the step to each. Data has none.
    outputs: States
    steps: list[Tangent]
    dense: bool
    # A reference's estimates of the spectral radius.
    radii: Array | None

    @classmethod
    def at(
        cls, surrogate: Surrogate, case: int, dense: bool, step: Tangent | None = None
    ) -> "TrueCall":
        """`step` is the true tangent, if a single step is all and it is at hand."""
        problem, framing = surrogate.problem, surrogate.framing
        history, steps = surrogate.history(case), []
        if step:
            steps, outputs = [step], step.output[None]
        elif problem.has_tangents:
            start = history.to_truth.output
            steps = problem.true_tangents(case, start, framing.reads - 1, framing.writes)
            outputs = np.array([each.output for each in steps])
        elif problem.is_stepper:
            outputs = problem.true_frames([case], framing.reads, framing.window + 1)[0]
        else:
            outputs = problem.true_output([case])
        radii = stored_radii(problem, case, framing.reads - 1, framing.writes)
        return cls(case, problem.cases[case], history, outputs, steps, dense, radii)

    @property
    def last(self) -> Tangent:
        """The derivative of the last frame with respect to the first state."""
        return chained(self.history.to_truth, *self.steps)

    @property
    def frames(self) -> Tangent:
        """The derivative of all the predicted frames."""
        frames = Frames(self.history.to_truth.output, self.steps)
        later = Pick(frames.output, np.arange(1, len(self.steps) + 1))
        return chained(self.history.to_truth, frames, later)

    @cached_property
    def growth(self) -> Growth | None:
        if not self.steps:
            return None
        return Growth(chained(*self.steps), dense=self.dense, stored=self.radii)


class Comparison:
    """The model beside the truth at one state.

    Attributes:
        model: The derivative of the model's last frame with respect to the first state.
        true: The same for the truth, or None for data.
    """

    def __init__(
        self, probes: Probes, truth: TrueCall, surrogate: Surrogate, step: Tangent | None = None
    ) -> None:
        """`step` is the model's tangent, if it is at hand."""
        self.truth, self.problem = truth, surrogate.problem
        self._framing, self._space = surrogate.framing, surrogate.problem.codomain
        # With a hidden state, no later step repeats the first, so nothing follows from its powers.
        self._is_fed_back = self.problem.is_stepper and not surrogate.model.metadata.hidden
        history = truth.history
        self.step = step or surrogate.step([truth.case]).linearize(history.to_model.output)
        self.model = model = chained(history.to_model, self.step)
        self.true = true = truth.last if truth.steps else None
        if self._framing.predicts:
            self.model = chained(model, Pick(model.output, -1))
            true = truth.frames if truth.steps else None
        idle = history.to_truth if self.problem.is_stepper else None
        derivations = self.step.derivation, truth.steps[0].derivation if true else Derivation()
        self.responses = Responses(probes, model, true, idle, derivations)
        if not probes.is_sparing and self.responses.is_near_a_threshold:
            with suppress(NotHeldError):  # a reference leaves the estimate with its uncertainty
                self.responses = Responses(probes.thorough, model, true, idle, derivations)
        # Only now, since a network gives its output with its Jacobian at no further cost.
        self._outputs = Pair(model.output.reshape(truth.outputs.shape), truth.outputs)
        self.probes = probes = self.responses.probes
        self.sizes = self.responses.whole
        rows, columns = probes.output_mapped.indices, probes.mapped.indices
        self.maps = Pair(*(each[rows][:, columns] for each in self.responses.projected))
        if probes.is_square:
            self.blocks = Blocks.of(probes.mapped, self.maps)
        else:
            self.blocks = Blocks.undefined(probes.mapped)

    @cached_property
    def _cycle(self) -> list[Tangent]:
        return self._framing.cycle(self.truth.history.to_model.output, self.step)

    @cached_property
    def _growth(self) -> Growth:
        fed_back = chained(*self._cycle)
        dense = self.probes.dense and fed_back.output.size <= DENSE_FOR_ONE_LINE
        return Growth(fed_back, dense=dense, last_resort=not self.probes.is_sparing)

    @cached_property
    def radii(self) -> tuple[Radius, Radius]:
        """The model's and the true spectral radius per frame, as sure as the verdict needs them."""
        if not self._is_fed_back:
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
        if not (self._is_fed_back and self.truth.growth):
            return np.nan
        model, true = self.radii
        unsure = self._growth.residual if model.lowest < model.highest else 0.0
        if true.highest > max(true.lowest, 1):
            unsure += self.truth.growth.residual
        return unsure / max(true.value, 1)

    @cached_property
    def anomaly_errors(self) -> Array:
        """The anomaly error of each predicted frame and channel."""
        model, true = self._outputs
        space, problem = self._space, self.problem
        if problem.dt or len(problem.cases) < LEAST_CASES:
            return space.anomaly_errors(model - true, true)
        errors = np.full((len(true), len(space.scale)), np.nan)
        yardsticks = variation_of(problem).yardsticks(true)
        errors[:, space.scored] = anomaly_errors(parts_of(space, model - true), yardsticks)
        return errors

    @property
    def compounded_errors(self) -> Array:
        """The error after many steps, if each repeated this one's error and had its tangent."""
        space, framing = self._space, self._framing
        model, true = self._outputs
        if not self._is_fed_back:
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
        """The factor from standard coordinates to the user's units, for single fields."""
        domain, codomain = self.problem.domain, self._space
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
        space = self._space
        model, true = (frames[-1] for frames in self._outputs)
        sizes = space.anomaly_norms(true)
        if self.problem.is_stepper:
            moved = space.channel_norms(space.standard(true - self.truth.history.to_truth.output))
            sizes = np.where(moved > 1e-13 * sizes, np.minimum(sizes, moved), np.nan)
        return np.asarray(space.channel_norms(space.standard(model - true)) / sizes)
