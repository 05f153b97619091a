"""What every equation provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from ..core.arrays import Array, Eta, State, States
from ..core.grid import Grid
from ..errors import RequestError
from . import fourier
from .checked import CheckedSolver
from .solver import ACCURACY, Linearization, Solution, Solver

# Part of every cache key: raise it when a change moves any reported number.
NUMERICS_VERSION = 5
# Lengths, times, parameters and states stay under this, so that no product of them overflows.
LARGEST = 1e30
POSITIVE = (1 / LARGEST, LARGEST)

EtaT = TypeVar("EtaT", float, tuple[float, ...])


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """The hidden parameter η of an equation. Ranges hold for each component of a vector.

    Args:
        name: Its name in requests. It can always be given as `eta` too.
        meaning: A word or two for labels.
        default: Its value where none is given. A tuple makes it a vector.
        trained: The range from which training draws it.
        accepted: Values outside this range are refused.
        explored: The range that sliders and default sweeps stay in; `accepted` by default.
        logarithmic: Whether it is drawn, swept and plotted on a logarithmic scale.
        evaluated: Where `evaluate` scores a model; five even steps over `trained` by default.

    Example:
        >>> d = ts.Parameter(
        ...     name="d", meaning="diffusivity", default=2.0, trained=(1.0, 3.0), accepted=(0, 9)
        ... )
        >>> d.at(0.5)
        2.0
    """

    name: str
    meaning: str
    default: Eta
    trained: tuple[float, float]
    accepted: tuple[float, float]
    explored: tuple[float, float] | None = None
    logarithmic: bool = False
    evaluated: tuple[float, ...] = ()

    @property
    def is_vector(self) -> bool:
        return isinstance(self.default, tuple)

    def between(self, low: float, high: float, fractions: Array) -> Array:
        """The values at these fractions of the way from low to high, on η's own scale."""
        if self.logarithmic:
            return np.asarray(low * (high / low) ** fractions)
        return low + (high - low) * fractions

    def around(self, low: float, high: float, fractions: Array) -> Array:
        """Like `between`, for fractions past 0 and 1, kept to the values that make sense."""
        least, most = self.explored or self.accepted
        if low < least or high > most:  # a range in the user's own units
            least, most = low - abs(low) * 0.75, high + abs(high) * 3
        return np.clip(np.clip(self.between(low, high, fractions), least, most), *self.accepted)

    def at(self, fraction: float) -> float:
        """The value at this fraction of the way through the trained range."""
        return float(self.between(*self.trained, np.asarray(fraction)))

    def fraction(self, eta: float) -> float:
        """The inverse of `at`."""
        values = np.array([*self.trained, eta])
        low, high, value = np.log(values) if self.logarithmic else values
        return float((value - low) / (high - low))


@dataclass(frozen=True)
class Symmetry:
    """A map u(x) → sign · u(±x) that takes solutions to solutions at the same η.

    Args:
        sign: The factor on u.
        reflect: Whether the first axis is reversed.
        swap: Whether the two axes of a square domain are exchanged.

    Example:
        >>> ts.get_equation("burgers").symmetries == (ts.Symmetry(sign=-1, reflect=True),)
        True
    """

    sign: int = 1
    reflect: bool = False
    swap: bool = False


class Equation(Generic[EtaT]):
    """A family of operators on periodic functions, indexed by a hidden parameter η.

    A subclass sets `name`, `parameter`, `horizon` and `base_states`. It then defines either
    `solve` and `linearize`, which work on [0, 1), or `solver`, which works on any grid.

    Example:
        >>> class Decay(ts.Equation):
        ...     name = "decay"
        ...     horizon = 0.1
        ...     parameter = ts.Parameter(
        ...         name="r", meaning="rate", default=1.0, trained=(0.5, 2.0), accepted=(0, 9)
        ...     )
        ...     base_states = {"wave": lambda x: np.sin(2 * np.pi * x)}
        ...     def solve(self, states, eta, horizon, *, accuracy=1e-6):
        ...         return ts.Solution(np.exp(-eta * horizon) * states)
        ...     def linearize(self, state, eta, horizon):
        ...         jacobian = np.exp(-eta * horizon) * np.eye(len(state))
        ...         return ts.Linearization(jacobian @ state, jacobian)
        >>> Decay().solve(np.ones((1, 4)), eta=1.0, horizon=0.1).states.round(2)
        array([[0.9, 0.9, 0.9, 0.9]])
    """

    name: ClassVar[str]
    parameter: ClassVar[Parameter]
    horizon: ClassVar[float]
    # Functions of the position along each axis, as a share of the domain's length.
    base_states: ClassVar[Mapping[str, Callable[..., State]]]
    title: ClassVar[str] = ""
    formula: ClassVar[str] = ""
    # Where no model or request says otherwise. Bundled models are trained on it.
    default_grid: ClassVar[Grid] = Grid(100)
    # The modes of the random states that models are trained and prompted on, and the
    # standard deviation of mode 1 in them.
    default_bandwidth: ClassVar[int] = 16
    amplitude: ClassVar[float] = 0.7
    # How near the truth of an audit is to the continuous equation, relatively.
    promised_accuracy: ClassVar[float] = ACCURACY
    # Training data is multiplied by these, and by shifts where the equation allows them.
    symmetries: ClassVar[Sequence[Symmetry]] = ()
    shift_invariant: ClassVar[bool] = True
    # The training preset that suits the equation.
    preset: ClassVar[str] = "compact"

    def solver(self, grid: Grid, eta: EtaT, horizon: float, accuracy: float) -> Solver:
        """The solution operator on this grid, within a relative `accuracy` of the equation's."""
        raise NotImplementedError(f"{type(self).__name__} must define solve and linearize")

    def solve(
        self, states: States, eta: EtaT, horizon: float, *, accuracy: float = ACCURACY
    ) -> Solution:
        """The operator applied to each state, on the equation's own domain."""
        grid = Grid(states.shape[1:], self.default_grid.length)
        return self.solver(grid, eta, horizon, accuracy).solve(states)

    def linearize(self, state: State, eta: EtaT, horizon: float) -> Linearization:
        """The operator applied to one state, and its Jacobian there."""
        grid = Grid(state.shape, self.default_grid.length)
        tangent = self.solver(grid, eta, horizon, ACCURACY).linearize(state)
        return Linearization(tangent.output, tangent.dense(), tangent.derivation.solver_error or 0)

    def operator(
        self, grid: Grid, eta: EtaT, horizon: float, accuracy: float | None = None
    ) -> Solver:
        """The true operator that audits use. A subclass's own `linearize` is checked."""
        kind = type(self)
        wanted = accuracy or self.promised_accuracy
        if kind.solve is Equation.solve and kind.linearize is Equation.linearize:
            return self.solver(grid, eta, horizon, wanted)
        if grid.length != self.default_grid.length:
            raise RequestError(
                f"{self.name} defines its own solve, which knows only the length "
                f"{self.default_grid.length[0]:g}; leave length out, or define `solver` instead"
            )
        return CheckedSolver(
            grid,
            self.name,
            lambda states: self.solve(states, eta, horizon, accuracy=wanted),
            lambda state: self.linearize(state, eta, horizon),
        )

    def check(self, eta: Eta) -> None:
        """Refuse an η that the solver does not accept."""
        parameter = self.parameter
        if isinstance(eta, tuple) != parameter.is_vector:
            shape = "a list of numbers" if parameter.is_vector else "one number"
            raise RequestError(f"{parameter.name} of {self.name} must be {shape}, got {eta}")
        low, high = parameter.accepted
        values = np.asarray(eta)
        if not np.all((low <= values) & (values <= high)):
            allowed = "a positive number" if (low, high) == POSITIVE else f"{low:g} to {high:g}"
            raise RequestError(
                f"{parameter.name} = {eta} is outside what {self.name} accepts: {allowed}"
            )

    def named_state(self, name: str, grid: Grid, eta: EtaT) -> State:
        shares = np.meshgrid(*map(fourier.grid, grid.shape), indexing="ij")
        return np.asarray(self.base_states[name](*shares), dtype=float)

    def draw_states(
        self, rng: np.random.Generator, count: int, grid: Grid, eta: EtaT, bandwidth: int
    ) -> States:
        """Random states of the equation's own kind. A longer draw starts with a shorter one."""
        return fourier.random_states(
            rng, count, grid.shape[0], bandwidth=bandwidth, amplitude=self.amplitude
        )

    def typical_states(self, grid: Grid, eta: EtaT, bandwidth: int) -> States:
        """A stack with the mean power spectrum of `draw_states`; here one state has it exactly."""
        spectrum = np.zeros(grid.shape[0] // 2 + 1, dtype=complex)
        spectrum[1 : bandwidth + 1] = self.amplitude * (1 - 1j) / 2 / np.arange(1, bandwidth + 1)
        return fourier.values_of(spectrum, grid.shape[0])[None]


def sine(peak: float) -> Callable[[State], State]:
    return lambda x: peak * np.sin(2 * np.pi * x)


def fronts(height: float, width: float) -> Callable[[State], State]:
    """height · tanh(sin 2πx / width): two plateaus joined by two fronts."""
    return lambda x: height * np.tanh(np.sin(2 * np.pi * x) / width)
