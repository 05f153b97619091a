"""What a model is compared with: an equation, a user's solver, a reference or data."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array, Eta, State, States
from ..core.operator import Operator, Tangent
from ..core.scaling import StandardOperator
from ..core.space import Space
from ..core.tensors import beside, stacked
from ..errors import NotFiniteError
from ..models.signature import Signature
from .arrays import UserArray, as_floats
from .cache import Cache
from .cases import Cases, RunCases
from .trajectory import Step, Trajectory, noise_seeds


class Truth(ABC):
    """The true runs from a problem's cases, or a map's true outputs.

    Attributes:
        tangents: The solver, which answers at any state and has derivatives. Data has None.
        cache: What has been computed from this truth, for every model that is compared with it.
    """

    tangents: "TrueTangents | None" = None

    def __init__(self) -> None:
        self.cache = Cache()

    @abstractmethod
    def step(self, signature: Signature, cases: Cases, number: int) -> Step:
        """Step `number` of the true runs from these cases. It takes only those runs' own states."""

    @abstractmethod
    def frames(self, signature: Signature, cases: Cases, start: int, stop: int) -> Array:
        """The frames from `start` up to `stop` of each case's true run, whose state is frame 0."""


class TrueTangents:
    """A solver as an operator, whose tangents are in the standard coordinates of its spaces."""

    def __init__(self, make: Callable[[Signature, Eta | None], Operator], eta: Eta | None) -> None:
        self._make, self._eta = make, eta
        self._made: dict[tuple[int, int, str | None], tuple[Signature, Operator]] = {}

    def operator(self, signature: Signature, eta: Eta | None = None) -> Operator:
        """The solver between these spaces, at the problem's η unless another is given."""
        operator = self.in_own_units(signature) if eta is None else self._make(signature, eta)
        if signature.codomain is None:
            return operator
        return StandardOperator(operator, signature.domain, signature.codomain)

    def in_own_units(self, signature: Signature) -> Operator:
        """The solver at the problem's η, with tangents in the user's units."""
        # Equal spaces may have other scales. The signature is kept, so that no id is used again.
        key = id(signature.domain), id(signature.codomain), signature.varied
        if key not in self._made:
            self._made[key] = signature, self._make(signature, self._eta)
        return self._made[key][1]

    def at(
        self,
        signature: Signature,
        cases: Cases,
        number: int,
        eta: Eta | None = None,
        seeds: Array | None = None,
    ) -> Operator:
        """Step `number` of these cases, with the inputs that they have there."""
        return self.operator(signature, eta).holding(replace(cases.held_at(number), seeds=seeds))


class SolverTruth(Truth):
    """A solver's runs. Their first steps are kept, and with `keeps_runs` the later ones too."""

    tangents: TrueTangents

    def __init__(self, tangents: TrueTangents, seed: int, *, keeps_runs: bool) -> None:
        super().__init__()
        self.tangents, self._seed, self.keeps_runs = tangents, seed, keeps_runs

    def solver(
        self, signature: Signature, cases: Cases, number: int, eta: Eta | None = None
    ) -> Operator:
        """Step `number` of these cases, from any states. A random one draws new noise each step."""
        seeds = None
        if signature.is_step and cases.varied is None:
            seeds = noise_seeds(self._seed, 2 * cases.rows + 1, number)
        return self.tangents.at(signature, cases, number, eta, seeds)

    def step(self, signature: Signature, cases: Cases, number: int) -> Step:
        if number and not self.keeps_runs:
            return self.solver(signature, cases, number)
        return _KeptStep(self, signature, cases, number)

    def frames(self, signature: Signature, cases: Cases, start: int, stop: int) -> Array:
        runs = Trajectory(signature.domain, partial(self.step, signature, cases), cases.stack())
        return last_frames(runs, stop - 1, stop - start)


def last_frames(runs: Trajectory, steps: int, count: int) -> Array:
    """The last `count` frames of true runs that take `steps` steps."""
    frames = deque([runs.frame], maxlen=count)
    frames.extend(runs.until(steps))
    if runs.ended:
        raise NotFiniteError(f"the truth {runs.ended}")
    return np.stack(frames, axis=1)


class _KeptStep(Operator):
    """One step of the true runs, which solves only for the cases that the cache lacks."""

    def __init__(self, truth: SolverTruth, signature: Signature, cases: Cases, number: int) -> None:
        super().__init__(signature.domain, signature.codomain)
        self._cache, self._cases = truth.cache, cases
        self._unbound = truth.tangents.operator(signature)
        self._solver_for = partial(truth.solver, signature, number=number)
        places = zip(cases.rows.tolist(), cases.frames.tolist(), strict=True)
        self._keys = [("frame", cases.varied, row, frame, number) for row, frame in places]

    @property
    def device(self) -> Any:
        return self._unbound.device

    def __call__(self, states: States) -> States:
        outputs = [self._cache.get(key) for key in self._keys]
        new = [index for index, output in enumerate(outputs) if output is None]
        if new:
            solved = self._solver_for(self._cases.subset(new))(states[new])
            for index, output in zip(new, solved, strict=True):
                outputs[index] = output
                self._cache.put(self._keys[index], output, self.codomain.size)
        return beside(stacked(outputs), states)

    def linearize(self, state: State) -> Tangent:
        return self._solver_for(self._cases).linearize(state)

    def linearize_each(self, states: States) -> Iterator[Tangent]:
        return self._solver_for(self._cases).linearize_each(states)

    def push_forward(self, states: States, directions: Array) -> tuple[States, Array]:
        return self._solver_for(self._cases).push_forward(states, directions)


@dataclass(frozen=True)
class _Recorded:
    """A step whose outputs were recorded."""

    outputs: States
    device = None

    def __call__(self, states: States) -> States:
        return self.outputs


class RecordedRuns(Truth):
    """The runs of a data set."""

    def step(self, signature: Signature, cases: Cases, number: int) -> Step:
        return _Recorded(self.frames(signature, cases, number + 1, number + 2)[:, 0])

    def frames(self, signature: Signature, cases: Cases, start: int, stop: int) -> Array:
        assert isinstance(cases, RunCases)
        return np.array([cases.recorded(index, start, stop) for index in range(len(cases))])


class RecordedOutputs(Truth):
    """A steady map's true output for each case."""

    def __init__(self, outputs: Array) -> None:
        super().__init__()
        self.outputs = outputs

    def step(self, signature: Signature, cases: Cases, number: int) -> Step:
        return _Recorded(
            np.array([self._output(row, signature.output_space) for row in cases.rows.tolist()])
        )

    def frames(self, signature: Signature, cases: Cases, start: int, stop: int) -> Array:
        assert (start, stop) == (0, 1), "a map has no runs"
        return cases.stack()[:, None]

    def _output(self, row: int, space: Space) -> State:
        values = as_floats(self.outputs[row]).reshape(space.given_shape)
        UserArray(values).check_finite(f"outputs: in output {row}", space.mask)
        return np.asarray(space.from_given(values))


def finite(values: Array, what: str) -> Array:
    """The truth's values, which must be finite."""
    if not np.isfinite(values).all():
        raise NotFiniteError(f"the truth returned NaN or infinity for {what}")
    return values
