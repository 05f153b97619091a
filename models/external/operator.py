"""A user's function as an operator: the fastest derivative that passes a check by differences."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...core.arrays import State, States, relative_distance
from ...core.differences import DifferencedTangent, Differences, scale_of
from ...core.grid import Grid
from ...core.operator import Derivation, Operator, Tangent
from ...core.scaling import ScaledOperator, ScaledTangent, as_factor, by_channel
from ...errors import ModelError, NotFiniteError
from .autodiff import Linearizer, compiled, find_linearizer
from .calling import Call
from .holding import Holder

# Repeats may differ by this much: sums on a GPU have no fixed order.
_ROUNDING = 1e-5
_WORST_DIFFERENCES = 0.05
_NEARBY_TRIALS = 3


class ExternalOperator(Operator):
    """How to call and differentiate the function is found at the first state, and then kept."""

    def __init__(self, grid: Grid, find_call: Callable[[State], Call], hold: Holder) -> None:
        super().__init__(grid)
        self._find_call, self._hold = find_call, hold
        self._call: Call | None = None
        self._repeat_error = 0.0
        self._linearizer: Linearizer | None = None
        # The first state's steadiest step, over that state's size, and its uncertainty.
        self._steadiest: tuple[float, float] | None = None
        # Differences are taken in units of each channel's size.
        self._unit = np.array(1.0)

    def __call__(self, states: States) -> States:
        with self._hold():
            call = self._call_at(states[0])
            return np.array([call.values(state) for state in states])

    def linearize(self, state: State) -> Tangent:
        with self._hold():
            call = self._call_at(state)
            if not (np.abs(output := call.values(state)) < 1e100).all():
                raise NotFiniteError(f"the {call.role} returned NaN or infinity")
            if self._steadiest is None:
                self._linearizer = find_linearizer(call, self._hold, state)
                if self.grid.channels and output.shape == self.grid.state_shape:
                    pairs = zip(*(by_channel(u, self.grid) for u in (state, output)), strict=True)
                    sizes = [scale_of(own if own.any() else after) for own, after in pairs]
                    self._unit = as_factor(np.array(sizes), self.grid)
            differences = self._differences(state / self._unit)
            made = Derivation(
                "finite_differences",
                call.precision,
                repeat_error=self._repeat_error,
                check_uncertainty=differences.uncertainty,
                nondeterministic=self._repeat_error > _ROUNDING,
            )
            if self._linearizer:
                tangent = self._linearizer(state)
                error = differences.disagreement(ScaledTangent(tangent, self._unit))
                made = replace(made, check_error=error)
                if _agree(error, differences) or (error < np.inf and self._right_nearby(state)):
                    tangent.derivation = replace(made, method=tangent.derivation.method)
                    return tangent
                made = replace(made, gradient_mismatch=True)
        if not differences.uncertainty <= _WORST_DIFFERENCES:
            raise ModelError(
                f"autograd gives no right Jacobian for this {call.role}, and finite differences do "
                f"not settle (they move by {differences.uncertainty:.0%}): its output is too "
                "coarse or jumps near this state; run it in float32 or float64"
            )
        unit = self._unit
        scaled = ScaledOperator(self, unit), state / unit, output / unit
        tangent = DifferencedTangent(*scaled, differences.step, made)
        return ScaledTangent(tangent, 1 / unit) if self.grid.channels else tangent

    def _call_at(self, state: State) -> Call:
        if self._call is None:
            call = self._find_call(state)
            self._hold.check_statistics()
            drift = _apart(call.values(state), call.values(state))
            if drift > _ROUNDING:
                raise ModelError(
                    f"the {call.role} is nondeterministic: two equal calls differ by {drift:.2%} "
                    "even with torch's seed fixed; turn off its noise, or seed it inside the call"
                )
            with call.own_random_stream():
                self._repeat_error = _apart(*(call.values(state, seeded=False) for _ in range(2)))
            self._call = compiled(call, state) if call.arrays == "jax" else call
        return self._call

    def _differences(self, state: State) -> Differences:
        """The first state's step usually serves again, which saves most of the calls."""
        scale = scale_of(state)
        if self._steadiest:
            step, uncertainty = self._steadiest
            quick = Differences.with_steps(self._probe, state, scale * step * np.array([1, 0.3]))
            if quick.slopes.any() and quick.uncertainty <= 10 * uncertainty:
                return quick
        found = Differences.at(self._probe, state)
        self._steadiest = self._steadiest or (found.step / scale, found.uncertainty)
        return found

    def _probe(self, states: States) -> States:
        """A rough trial step may take a solver out of its range, which is not its fault."""
        call = self._call_at(states[0])
        outputs = np.full((len(states), *call.output_shape), np.nan)
        for index, state in enumerate(states):
            try:
                outputs[index] = call.values(state * self._unit) / self._unit
            except ModelError:
                continue
        return outputs

    def _right_nearby(self, state: State) -> bool:
        """A broken gradient is wrong everywhere, and a kink spoils differences only beside it."""
        assert self._linearizer
        for seed in range(1, 1 + _NEARBY_TRIALS):
            noise = np.random.default_rng([seed, 1]).standard_normal(state.shape)
            nearby = state / self._unit + 1e-2 * scale_of(state / self._unit) * noise
            differences = Differences.at(self._probe, nearby, seed=seed)
            if differences.uncertainty <= _WORST_DIFFERENCES and _agree(
                differences.disagreement(
                    ScaledTangent(self._linearizer(nearby * self._unit), self._unit)
                ),
                differences,
            ):
                return True
        return False


def _agree(error: float, differences: Differences) -> bool:
    return error <= min(4 * differences.uncertainty + 1e-5, 0.5)


def _apart(a: State, b: State) -> float:
    return relative_distance(a, b, floor=0) if np.isfinite(a).all() else 0.0
