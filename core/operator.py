"""Models and solvers as one type: a map between states that can be linearised."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from ..errors import RequestError
from .arrays import Array, Matrix, State, States, flat
from .memory import in_batches_that_fit
from .space import Space
from .tensors import beside, is_tensor, stacked, to_numpy

# The most numbers in a state whose Jacobian may be held as a matrix, which then takes 128 MiB.
MAX_DENSE = 4096
_SQUARED_UP_TO, _SQUARINGS = 256, 44

# A function's arguments besides the one that varies: a stack of values under each name.
Inputs: TypeAlias = Mapping[str, np.ndarray]
# What a model with a memory carries from step to step. It is None at the start of a run.
Hidden: TypeAlias = Any
Rows: TypeAlias = Sequence[int] | np.ndarray | slice

Method: TypeAlias = Literal[
    "forward_mode",
    "batched_reverse",
    "reverse_loop",
    "jax_autodiff",
    "finite_differences",
    "solver",
]
_ROUNDING = {"float64": 2**-52, "float32": 2**-23, "float16": 2**-10, "bfloat16": 2**-7}


@dataclass(frozen=True)
class Held:
    """All that a call depends on besides the argument that varies.

    Each stack has a row for each state of the call, or a single one that serves them all.

    Attributes:
        inputs: The arguments that go by name.
        state: While a named input varies, the state, in the shape that the user gave it.
        seeds: The seed of the noise that a random function draws. Without them it is always 0.
    """

    inputs: Inputs = field(default_factory=dict)
    state: np.ndarray | None = None
    seeds: np.ndarray | None = None

    @property
    def stacks(self) -> list[np.ndarray]:
        """The function's arguments among them."""
        return [*self.inputs.values(), *([] if self.state is None else [self.state])]

    def rows(self, rows: Rows) -> "Held":
        """What goes with some of the states."""
        state = None if self.state is None else _rows_of(self.state, rows)
        seeds = None if self.seeds is None else _rows_of(self.seeds, rows)
        return Held(rows_of(self.inputs, rows), state, seeds)

    def seed(self, row: int = 0) -> int:
        return 0 if self.seeds is None else int(self.seeds[row % len(self.seeds)])


@dataclass(frozen=True)
class Derivation:
    """How a tangent was computed, and what checking it found. All sizes are relative."""

    method: Method = "solver"
    dtype: str = "float64"
    # A solver's estimate of its distance from the continuous equation.
    solver_error: float | None = None
    # The distance between two equal calls.
    repeat_error: float | None = None
    # The distance from finite differences in one direction, and those differences' own error.
    check_error: float | None = None
    check_uncertainty: float | None = None
    nondeterministic: bool = False
    gradient_mismatch: bool = False

    @property
    def noise(self) -> float:
        """The share of a direction under which a response is lost in rounding."""
        return max(8 * self.rounding, 3 * self.uncertainty, 1e-12)

    @property
    def rounding(self) -> float:
        return _ROUNDING[self.dtype]

    @property
    def uncertainty(self) -> float:
        """The uncertainty of a response. Only finite differences have one."""
        if self.method != "finite_differences":
            return 0.0
        return self.check_uncertainty or 0.0


class Tangent(ABC):
    """An operator's derivative at one state. A subclass defines `apply`, and may define the rest.

    Attributes:
        output: The operator's value at that state.
        derivation: How the derivative was computed.

    Example:
        >>> advection = ts.get_equation("advection").operator(ts.Grid(32), eta=1.0, horizon=0.1)
        >>> tangent = advection.linearize(states[0])
        >>> tangent.push(np.ones((3, 32))).shape
        (3, 32)
    """

    # Whether `apply` and its transpose also take tensors, and on which device that is quickest.
    takes_tensors: bool = False
    device: Any = None

    def __init__(
        self,
        output: State,
        derivation: Derivation | None = None,
        input_shape: tuple[int, ...] | None = None,
    ) -> None:
        self.output = output
        self.derivation = derivation or Derivation()
        self.input_shape = input_shape or output.shape
        self._output_shape = output.shape
        self._dense: Matrix | None = None

    @abstractmethod
    def apply(self, directions: States) -> States:
        """J d for each direction, with no matrix formed."""

    def apply_transpose(self, directions: States) -> States | None:
        """Jᵀ w for each direction, or None if there is no reverse mode."""
        return None

    @cached_property
    def has_reverse_mode(self) -> bool:
        """Whether `pull` is cheap."""
        trial = np.zeros((1, *self._output_shape))
        return self._dense is not None or self.apply_transpose(trial) is not None

    def matrix(self) -> Matrix:
        identity = np.eye(self._inputs).reshape(-1, *self.input_shape)
        return flat(in_batches_that_fit(self.apply, identity)).T

    def push(self, directions: States) -> States:
        """J d: how the output changes for each change d of the input."""
        is_applied = self._dense is None and not self._repays_a_matrix(len(directions))
        if is_tensor(directions) and not (is_applied and self.takes_tensors):
            return beside(self.push(to_numpy(directions)), directions)
        if is_applied:
            return in_batches_that_fit(self.apply, directions)
        return (flat(directions) @ self.dense().T).reshape(-1, *self._output_shape)

    def pull(self, directions: States) -> States:
        """Jᵀ w: the gradient of ⟨w, output⟩ with respect to the input, for each w."""
        few = len(directions) <= math.prod(self._output_shape) or self._inputs > MAX_DENSE
        is_applied = self._dense is None and few
        if is_tensor(directions) and not (is_applied and self.takes_tensors):
            return beside(self.pull(to_numpy(directions)), directions)
        if is_applied and (pulled := self.apply_transpose(directions)) is not None:
            return pulled
        if self._inputs > MAX_DENSE:
            raise RequestError(
                "this operator has no reverse mode, so its adjoint needs its whole Jacobian; that "
                f"is formed for states of up to {MAX_DENSE:,} values, and these have "
                f"{self._inputs:,}. Write it in torch or JAX, or use a coarser grid"
            )
        pulled = (flat(to_numpy(directions)) @ self.dense()).reshape(-1, *self.input_shape)
        return beside(pulled, directions)

    def dense(self) -> Matrix:
        """The Jacobian, with a row for each output value and a column for each input value."""
        if self._dense is None:
            check_dense(self._inputs)
            self._dense = self.matrix()
        return self._dense

    @cached_property
    def for_growth(self) -> "Tangent":
        """A tangent with the same leading eigenvalues. A solver may have a cheaper one."""
        return self

    @cached_property
    def eigenvalues(self) -> Array:
        return np.linalg.eigvals(self.dense())

    @cached_property
    def largest_eigenvalue(self) -> float:
        """The spectral radius. It is kept, since one true tangent meets many prompts and models."""
        if self._inputs > _SQUARED_UP_TO:
            return float(np.abs(self.eigenvalues).max())
        # Gelfand's formula, ‖J^m‖^(1/m) at m = 2^k, is far quicker for a small matrix.
        power, logarithm, before = self.dense(), 0.0, 0.0
        for k in range(_SQUARINGS):
            size = float(np.linalg.norm(power))
            if not 0 < size < np.inf:
                return size
            logarithm += math.log(size) / 2**k
            if k > 8 and abs(size - before) < 1e-13 * size:  # every later factor is the same
                return math.exp(logarithm + math.log(size) / 2**k)
            power, before = power / size, size
            power = power @ power
        return math.exp(logarithm)

    @cached_property
    def _inputs(self) -> int:
        return math.prod(self.input_shape)

    def _repays_a_matrix(self, directions: int) -> bool:
        outputs = math.prod(self._output_shape)  # reverse mode takes a pass for each
        return self._inputs <= min(2 * directions, MAX_DENSE) and outputs <= 2 * directions


class MatrixTangent(Tangent):
    """A tangent whose Jacobian is at hand: `MatrixTangent(output, jacobian)`."""

    def __init__(
        self,
        output: State,
        jacobian: Matrix,
        derivation: Derivation | None = None,
        input_shape: tuple[int, ...] | None = None,
    ) -> None:
        usual = output.shape if jacobian.shape[1] == output.size else jacobian.shape[1:]
        super().__init__(output, derivation, input_shape or usual)
        self._dense = jacobian

    def apply(self, directions: States) -> States:
        return self.push(directions)


class Operator(ABC):
    """A map from one space to another: a model with its prompt fixed, or a solver.

    Attributes:
        domain: The space of its inputs.
        codomain: The space of its outputs. For a step in time it is the domain.

    Example:
        >>> advection = ts.get_equation("advection").operator(ts.Grid(32), eta=1.0, horizon=0.1)
        >>> advection(states).shape
        (8, 32)
        >>> advection.linearize(states[0]).dense().shape
        (32, 32)
    """

    _codomain: Space | None = None

    def __init__(self, grid: Space, codomain: Space | None = None) -> None:
        self.grid: Any = grid
        self._codomain = codomain

    @property
    def domain(self) -> Space:
        return self.grid

    @property
    def codomain(self) -> Space:
        return self._codomain or self.domain

    @abstractmethod
    def __call__(self, states: States) -> States:
        """The output for each state of a stack. It may hold NaN or infinity."""

    @abstractmethod
    def linearize(self, state: State) -> Tangent:
        """The output and the derivative at one state."""

    @property
    def is_random(self) -> bool:
        """Whether two equal calls were found to differ."""
        return False

    @property
    def device(self) -> Any:
        """Where a run may keep its states. It also takes and returns tensors on that device."""
        return None

    @property
    def returned_fields(self) -> dict[str, tuple[int, ...]]:
        """The shape of each field, if a user's function was found to return a dict of them."""
        return {}

    def with_inputs(self, inputs: Inputs) -> "Operator":
        """This operator with named inputs: a row for each of its states, or one for all."""
        return self.holding(Held(inputs))

    def holding(self, held: Held) -> "Operator":
        """This operator with all its further arguments. Most operators have none."""
        return self

    def advance(self, states: States, hidden: Hidden) -> tuple[States, Hidden]:
        """One step of some runs, with their next hidden state. Most operators have none."""
        return self(states), None

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        return map(self.linearize, states)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        """Each state's output, and its responses to the stack of directions that goes with it."""
        outputs, responses = [], []
        for tangent, own in zip(self.linearize_each(states), directions, strict=True):
            outputs.append(tangent.output)
            responses.append(tangent.push(own))
        return np.array(outputs), np.array(responses)

    def pull_back(self, states: States, weights: Array) -> Array:
        """Jᵀ w at each state, for the stack of weights that goes with it."""
        pairs = zip(self.linearize_each(states), weights, strict=True)
        return stacked([tangent.pull(own) for tangent, own in pairs])

    def jacobians_together(self, states: States) -> list[Tangent] | None:
        """Each state's tangent with its matrix formed, if that is quicker than one by one."""
        return None


def rows_of(inputs: Inputs, rows: Rows) -> Inputs:
    """The inputs for some of the states. An input with a single row serves them all."""
    return {name: _rows_of(stack, rows) for name, stack in inputs.items()}


def _rows_of(stack: np.ndarray, rows: Rows) -> np.ndarray:
    return stack[rows] if len(stack) > 1 else stack


def check_dense(size: int) -> None:
    if size > MAX_DENSE:
        raise RequestError(
            f"a Jacobian for states of {size:,} values would take {8 * size**2 / 1e9:.2g} GB; the "
            f"limit is {MAX_DENSE:,} values. Use `jvp` for single directions, or a coarser grid"
        )
