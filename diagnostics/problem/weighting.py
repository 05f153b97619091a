"""The bases of a problem, and how much the data excites each of their columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ...core.arrays import State, States
from ...core.basis import Basis, BasisName, PodBasis
from ...core.space import Space
from ...core.spectrum import DataSpectrum, Sketch
from ...errors import RequestError
from ...solvers.equation import Equation
from ...solvers.fourier import highest_mode
from .modes import default_modes
from .request import ResolvedRequest
from .sample import Sample

_DIFFERENCES = 4


@dataclass
class Weighting:
    request: ResolvedRequest
    equation: Equation[Any] | None
    sample: Sample
    spaces: tuple[Space, Space]
    true_outputs: Callable[[], Iterable[States]]
    assumptions: list[str]
    # Whether the domain is the one that the request's `basis` and `modes` describe.
    is_main: bool
    outputs_are_states: bool

    def __post_init__(self) -> None:
        request, (domain, codomain) = self.request, self.spaces
        self.basis_name, self.output_basis_name = map(self._name_for, self.spaces)
        own = {"modes": request.modes, "max_mode": request.max_mode}
        modes = own if self.is_main else default_modes(domain, self.basis_name, len(self.sample))
        self.modes, self.max_mode = modes["modes"], modes["max_mode"]
        # Only then does each wave of the input have its like in the output.
        self.is_square = domain is codomain or (domain == codomain and self.basis_name != "pod")

    def _name_for(self, space: Space) -> BasisName:
        asked = self.request.basis
        is_alike = space.kind == self.spaces[0].kind or asked == "pod"
        suits = asked in space.basis_names and is_alike and space.points > 1
        is_chosen = self.is_main or asked != "laplacian" or space.default_basis == asked
        return asked if suits and is_chosen else space.default_basis

    @cached_property
    def basis(self) -> Basis:
        if self.basis_name != "pod":
            return self.spaces[0].basis(self.basis_name, max(self.modes, self.max_mode))
        return _pod(self.spaces[0], [*self._anomalies()], "states")

    @cached_property
    def output_basis(self) -> Basis:
        if self.is_square:
            return self.basis
        codomain = self.spaces[1]
        if self.output_basis_name != "pod":
            return codomain.basis(self.output_basis_name, self.output_modes)
        return _pod(codomain, [*self._output_anomalies()], "true outputs")

    @property
    def output_modes(self) -> int:
        domain, codomain = self.spaces
        usual = default_modes(codomain, self.output_basis_name, len(self.sample))["modes"]
        is_alike = (self.output_basis_name, codomain.shape) == (self.basis_name, domain.shape)
        return self.modes if is_alike else usual

    @cached_property
    def spectrum(self) -> DataSpectrum:
        request, equation, domain = self.request, self.equation, self.spaces[0]
        anomalies: Iterable[State] = self._anomalies()
        if request.is_test_set and self.outputs_are_states:
            anomalies = chain(anomalies, self._output_anomalies())
        elif equation and not request.is_test_set and self.is_main:
            bandwidth = min(equation.default_bandwidth, highest_mode(min(domain.shape)))
            anomalies = domain.standard(
                equation.typical_states(request.grid, request.eta, bandwidth)
            )
        is_cut_short = self.basis_name in ("laplacian", "harmonic")
        spectrum = DataSpectrum.of(self.basis, anomalies, keep_remainder=is_cut_short)
        if spectrum.amplitudes[self.basis.shells > 0].max() > 1e-10:
            return spectrum
        if domain.points > 1 and self.is_main:
            self.assumptions.append(
                "The state is constant, so errors are weighted as for smooth data."
            )
        return DataSpectrum.smooth(self.basis, self.modes)

    @cached_property
    def differences(self) -> States:
        """A few mixtures of differences between the states: directions that the data can take."""
        sketch, before = Sketch(self.spaces[0].state_shape, _DIFFERENCES), None
        for anomaly in self._anomalies():
            if before is not None and (anomaly != before).any():
                sketch.add(anomaly - before)
            before = anomaly
        return sketch.directions()

    def _anomalies(self) -> Iterator[State]:
        return map(self.spaces[0].anomalies, self.sample)

    def _output_anomalies(self) -> Iterator[State]:
        return chain.from_iterable(map(self.spaces[1].anomalies, self.true_outputs()))


def _pod(space: Space, anomalies: list[State], what: str) -> Basis:
    if not (basis := PodBasis(space, np.array(anomalies))):
        raise RequestError(f"the {what} are constant, so they have no pod basis")
    return basis
