"""What every equation provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ..errors import RequestError
from .arrays import Array, Eta, Matrix, State, States

# Part of every cache key: raise it when a change moves any reported number.
NUMERICS_VERSION = 1
ACCURACY = 1e-6
MAX_PEAK = 10.0

EtaT = TypeVar("EtaT", float, tuple[float, ...])


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """The hidden parameter η. A tuple as `default` makes it a vector; ranges are per component."""

    name: str
    meaning: str
    default: Eta
    trained: tuple[float, float]
    accepted: tuple[float, float]
    logarithmic: bool = False
    # Where `evaluate` scores a model; by default five even steps over the trained range.
    evaluated: tuple[float, ...] = ()

    @property
    def is_vector(self) -> bool:
        return isinstance(self.default, tuple)

    def between(self, low: float, high: float, fractions: Array) -> Array:
        """The values at these fractions of the way from low to high, on η's own scale."""
        if self.logarithmic:
            return np.asarray(low * (high / low) ** fractions)
        return low + (high - low) * fractions

    def at(self, fraction: float) -> float:
        """0 and 1 are the ends of the trained range."""
        return float(self.between(*self.trained, np.asarray(fraction)))

    def fraction(self, eta: float) -> float:
        """The inverse of `at`."""
        low, high, value = (np.log if self.logarithmic else np.array)([*self.trained, eta])
        return float((value - low) / (high - low))


@dataclass(frozen=True)
class Symmetry:
    """u(x) → sign · u(±x) maps solutions to solutions at the same η."""

    sign: int = 1
    reflect: bool = False


@dataclass(frozen=True)
class Solution:
    """`error` estimates the relative distance from the continuous equation."""

    states: States
    error: float = 0.0


@dataclass(frozen=True)
class Linearization:
    state: State
    jacobian: Matrix
    error: float = 0.0


class Equation(ABC, Generic[EtaT]):
    """A family of operators on periodic functions of [0, 1), indexed by a hidden η."""

    name: ClassVar[str]
    parameter: ClassVar[Parameter]
    horizon: ClassVar[float]
    base_states: ClassVar[Mapping[str, Callable[[State], State]]]
    title: ClassVar[str] = ""
    formula: ClassVar[str] = ""
    # Deviation of mode 1 in the random states that models are trained and prompted on.
    amplitude: ClassVar[float] = 0.7
    # Training data is multiplied by these, and by shifts where the equation allows them.
    symmetries: ClassVar[Sequence[Symmetry]] = ()
    shift_invariant: ClassVar[bool] = True
    # The training preset that suits the equation.
    preset: ClassVar[str] = "compact"

    @abstractmethod
    def solve(
        self, states: States, eta: EtaT, horizon: float, *, accuracy: float = ACCURACY
    ) -> Solution:
        """The operator applied to each state."""

    @abstractmethod
    def linearize(self, state: State, eta: EtaT, horizon: float) -> Linearization:
        """The operator applied to one state, and its Jacobian there."""

    def check(self, eta: Eta) -> None:
        """Refuse an η that the solver does not accept."""
        parameter = self.parameter
        if isinstance(eta, tuple) != parameter.is_vector:
            shape = "a list of numbers" if parameter.is_vector else "one number"
            raise RequestError(f"{parameter.name} of {self.name} must be {shape}, got {eta}")
        low, high = parameter.accepted
        values = np.asarray(eta)
        if not np.all((low <= values) & (values <= high)):
            raise RequestError(
                f"{parameter.name} = {eta} is outside what {self.name} accepts: {low:g} to {high:g}"
            )


def sine(peak: float) -> Callable[[State], State]:
    return lambda x: peak * np.sin(2 * np.pi * x)


def fronts(height: float, width: float) -> Callable[[State], State]:
    """height · tanh(sin 2πx / width): two plateaus joined by two fronts."""
    return lambda x: height * np.tanh(np.sin(2 * np.pi * x) / width)


def relative_distance(value: Array, reference: Array) -> float:
    """‖value − reference‖ / ‖reference‖; infinite where either is not finite."""
    with np.errstate(all="ignore"):
        size = max(float(np.linalg.norm(reference)), 1e-9)
        distance = float(np.linalg.norm(value - reference)) / size
    return distance if np.isfinite(distance) else np.inf
