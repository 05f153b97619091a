"""Finite differences of a user's function, with steps that suit each channel's units."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, State, States
from ...core.differences import USUAL_SCALE, DifferencedTangent, Differences
from ...core.operator import Derivation, Held, Tangent
from ...core.scaling import ScaledTangent
from ...errors import ModelError
from ..signature import Signature


class Neighbourhood:
    """The function near one state, with each channel in units of its scale."""

    def __init__(
        self,
        values: Callable[[States, Held], States],
        signature: Signature,
        state: State,
        held: Held,
        output: State,
    ) -> None:
        domain, codomain = signature.domain, signature.output_space
        domain = domain if domain.is_fitted else domain.fitted([state])
        codomain = codomain if codomain.is_fitted else codomain.fitted([output])
        self.held = held
        self.origin = np.zeros(state.shape)
        self._values = values
        self._state = state
        self._output = output
        self._codomain = codomain
        # The last exception at a trial step.
        self.failure: ModelError | None = None
        self._unit = domain.filled(domain.per_channel(domain.scale))
        self._output_unit = codomain.per_channel(codomain.scale)
        # A step follows the scale. Rounding follows the absolute size, and may need a longer one.
        own = float(np.abs(domain.anomalies(state)).mean())
        absolute = np.maximum(USUAL_SCALE, 1e-3 * np.abs(domain.centre)) / domain.scale
        self.scales = max(1.0, own), float(absolute.min())

    def moved(self, offsets: Array) -> Array:
        return self._state + offsets * self._unit

    def __call__(self, offsets: States) -> States:
        outputs = self._values(self.moved(offsets), self.held)
        return self._codomain.filled(outputs) / self._output_unit

    def tried(self, offsets: States) -> States:
        """The outputs, with NaN where a rough trial step takes a solver out of its range."""
        try:
            return self(offsets)
        except ModelError as error:
            self.failure = error
            if len(offsets) == 1:
                return np.full((1, *self._output.shape), np.nan)
            return np.concatenate([self.tried(offset[None]) for offset in offsets])

    def steady_at(self, steps: tuple[float, ...], tolerance: float) -> Differences | None:
        """Differences at these steps, in units of the state's size, if they agree."""
        found = Differences.with_steps(self.tried, self.origin, self.scales[0] * np.array(steps))
        return found if found.slopes.any() and found.uncertainty <= tolerance else None

    def disagreement(self, differences: Differences, tangent: Tangent) -> float:
        return differences.disagreement(ScaledTangent(tangent, self._unit, 1 / self._output_unit))

    def tangent(self, step: float, derivation: Derivation) -> Tangent:
        inverse = np.divide(1, self._unit, out=np.zeros(self._unit.shape), where=self._unit > 0)
        differenced = DifferencedTangent(self, self.origin, self._output, step, derivation)
        return ScaledTangent(differenced, inverse, self._output_unit)
