"""The bases of a problem, and how much the data excites each of their columns."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ..core.arrays import State, States
from ..core.basis import Basis, BasisName, PodBasis
from ..core.space import Space
from ..core.spectrum import DataSpectrum, Sketch
from ..errors import RequestError
from ..solvers.equation import Equation
from ..solvers.fourier import highest_mode
from .definition import CompleteDefinition
from .fitting import FittedSpaces
from .modes import default_modes

_DIFFERENCES = 4


class Weighting:
    """The bases of the domain and the codomain, and the data's spectrum. All are made lazily."""

    def __init__(
        self, definition: CompleteDefinition, equation: Equation[Any] | None, spaces: FittedSpaces
    ) -> None:
        self._definition, self._equation, self._spaces = definition, equation, spaces
        self._cases = spaces.cases
        # Whether the domain is the one that `basis` and `modes` were given for.
        self._is_main = self._cases.varied == definition.main_argument
        self.assumptions: list[str] = []

    @cached_property
    def basis_name(self) -> BasisName:
        return self._name_for(self._cases.space)

    @cached_property
    def output_basis_name(self) -> BasisName:
        return self._name_for(self._spaces.codomain)

    def _name_for(self, space: Space) -> BasisName:
        asked = self._definition.basis
        is_alike = space.kind == self._cases.space.kind or asked == "pod"
        suits = asked in space.basis_names and is_alike and space.points > 1
        is_chosen = self._is_main or asked != "laplacian" or space.default_basis == asked
        return asked if suits and is_chosen else space.default_basis

    @property
    def modes(self) -> int:
        """The largest |k| of the projected map."""
        return self._definition.modes if self._is_main else self._default_modes["modes"]

    @property
    def max_mode(self) -> int:
        """The last mode of the gain curves."""
        return self._definition.max_mode if self._is_main else self._default_modes["max_mode"]

    @property
    def _default_modes(self) -> dict[str, int]:
        return default_modes(self._cases.space, self.basis_name, len(self._cases))

    @cached_property
    def is_square(self) -> bool:
        """Whether each wave of the input has its like in the output."""
        domain, codomain = self._spaces.domain, self._spaces.codomain
        return domain is codomain or (domain == codomain and self.basis_name != "pod")

    @cached_property
    def basis(self) -> Basis:
        domain = self._spaces.domain
        if self.basis_name == "pod":
            return _pod(domain, self._anomalies(), "states")
        return domain.basis(self.basis_name, max(self.modes, self.max_mode))

    @cached_property
    def output_basis(self) -> Basis:
        codomain = self._spaces.codomain
        if self.is_square:
            return self.basis
        if self.output_basis_name == "pod":
            return _pod(codomain, self._output_anomalies(), "true outputs")
        return codomain.basis(self.output_basis_name, self.output_modes)

    @property
    def output_modes(self) -> int:
        domain, codomain = self._spaces.domain, self._spaces.codomain
        if self.output_basis_name == self.basis_name and codomain.shape == domain.shape:
            return self.modes
        return default_modes(codomain, self.output_basis_name, len(self._cases))["modes"]

    @cached_property
    def spectrum(self) -> DataSpectrum:
        definition, equation, domain = self._definition, self._equation, self._spaces.domain
        anomalies: Iterable[State] = self._anomalies()
        if definition.is_test_set and self._spaces.is_stepper and self._spaces.truth:
            anomalies = chain(anomalies, self._output_anomalies())
        elif equation and not definition.is_test_set and self._is_main:
            bandwidth = min(equation.default_bandwidth, highest_mode(min(domain.shape)))
            typical = equation.typical_states(definition.grid, definition.eta, bandwidth)
            anomalies = domain.standard(typical)
        is_cut_short = self.basis_name in ("laplacian", "harmonic")
        spectrum = DataSpectrum.of(self.basis, anomalies, keep_remainder=is_cut_short)
        if spectrum.amplitudes[self.basis.shells > 0].max() > 1e-10:
            return spectrum
        if domain.points > 1 and self._is_main:
            self.assumptions.append(
                "The state is constant, so errors are weighted as for smooth data."
            )
        return DataSpectrum.smooth(self.basis, self.modes)

    @cached_property
    def differences(self) -> States:
        """A few mixtures of differences between the states: directions that the data can take."""
        sketch = Sketch(self._spaces.domain.state_shape, _DIFFERENCES)
        for before, anomaly in pairwise(self._anomalies()):
            if (anomaly != before).any():
                sketch.add(anomaly - before)
        return sketch.directions()

    def _anomalies(self) -> Iterator[State]:
        return map(self._spaces.domain.anomalies, self._cases)

    def _output_anomalies(self) -> Iterator[State]:
        batches = self._spaces.true_outputs(self._cases)
        return chain.from_iterable(map(self._spaces.codomain.anomalies, batches))


def _pod(space: Space, anomalies: Iterable[State], what: str) -> Basis:
    basis = PodBasis(space, np.array(list(anomalies)))
    if not basis:
        raise RequestError(f"the {what} are constant, so they have no pod basis")
    return basis
