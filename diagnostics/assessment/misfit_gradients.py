"""The gradient that data assimilation would take through the model, beside the true one."""

from collections.abc import Generator, Iterator

import numpy as np

from ...core.arrays import Array, State
from ...core.grid import Numbers
from ...core.operator import Operator
from ...core.trees import Tree
from ...errors import ModelError, RequestError, SolverError
from ...problems.cache import digest_of
from ...problems.inputs import numbered
from ...problems.surrogate import Surrogate
from ..grades.quantities import share_of_right_signs
from ..stored_choices import stored_gradients
from ..studies.gradients import (
    Seed,
    Start,
    first_guess,
    gradients,
    misfit_seed,
    model_start,
    true_start,
)
from ..work import as_part
from .allowance import Allowance
from .true_runs import UNSEEN, TrueRuns

STEPS = 10
# A function with no reverse mode is called twice for each value of a state, at each step.
_STATES, _COSTLY_STATES, _CHEAP_VALUES = 8, 2, 256
_VALUES_TOGETHER = 2**17
_FAILURES = ModelError, RequestError, SolverError


def states_for(size: int, *, has_reverse_mode: bool) -> int:
    """At how many states of this size a card compares the gradients."""
    return _STATES if has_reverse_mode or size <= _CHEAP_VALUES else _COSTLY_STATES


class MisfitGradients:
    """The gradients of ½‖u_s − y‖² at first guesses of a few states, whose true results are y."""

    def __init__(self, surrogate: Surrogate, steps: int, runs: TrueRuns | None = None) -> None:
        self._surrogate, self.problem = surrogate, surrogate.problem
        self._stored = stored_gradients(self.problem)
        usual = list(range(min(_STATES, len(self.problem.cases))))
        self._cases, self.steps = self._stored or (usual, steps)
        self._seen = runs.seen_directions() if runs else None
        self._amplitudes = runs.amplitudes if runs else self.problem.spectrum.amplitudes
        # For each state, in standard coordinates. The model's is NaN if its run did not last.
        self._own: list[State] = []
        self._true: list[State] = []
        # That of a step which returns its input.
        self._idle: list[State] = []
        # Why the model or the truth has none.
        self.obstacle: str | None = None
        # Whether a first guess is negative somewhere in a field that its state has positive.
        self.changes_sign = False
        # Whether autograd missed a part of what passes through a hidden state.
        self.is_detached = False
        # Whether it would get no grade, and cost too many calls for that.
        self.is_left_out = False

    def follow(self, allowance: Allowance) -> Iterator[float]:
        """Take the gradients, and yield the share that is done."""
        problem, cases = self.problem, self._cases
        if allowance.is_black_box:
            cases = cases[: states_for(problem.domain.size, has_reverse_mode=False)]
        if allowance.is_black_box and not problem.has_tangents:
            cases = cases[: allowance.for_gradients(self._surrogate, self.steps)]
            self.is_left_out = not cases
        # The model's gradients are taken a batch at a time, unless each one costs many calls.
        size = max(1, _VALUES_TOGETHER // problem.domain.size)
        if allowance.is_black_box or not problem.is_stepper:
            size = 1
        waiting: list[State] = []
        for done, case in enumerate(cases):
            if done == _COSTLY_STATES and self._true and self._is_costly():
                break
            state = first_guess(problem, case)
            lowest, guessed = self._lowest(problem.cases[case]), self._lowest(state)
            self.changes_sign |= bool(((lowest > 0) & (guessed <= 0)).any())
            try:
                if not waiting:
                    batch = self._model_gradients(cases[done : done + size])
                    waiting = yield from as_part(batch, 2 * done, 2 * len(cases))
            except _FAILURES as error:
                self.obstacle, self._own, self._true = str(error), [], []
                return
            self._own.append(waiting.pop(0))
            if problem.is_stepper:
                self._idle.append(self._seed(case)(self.steps, state))
            if problem.has_tangents and not self.obstacle:
                try:
                    true = self._true_gradient(case, state)
                    self._true.append((yield from as_part(true, 2 * done + 1, 2 * len(cases))))
                except _FAILURES as error:
                    self.obstacle, self._true = str(error), []

    def _lowest(self, state: State) -> Array:
        domain = self.problem.domain
        return domain.by_channel(domain.filled(state, np.inf)).min(axis=-1)

    def _is_costly(self) -> bool:
        if self._stored or self.problem.domain.size <= _CHEAP_VALUES:
            return False
        return not self.problem.true_tangents(0, self.problem.cases[0], 0, 1)[0].has_reverse_mode

    def _model_gradients(self, cases: list[int]) -> Generator[float, None, list[State]]:
        """The gradients of these cases, or of the first alone if one of their runs breaks down."""
        surrogate, problem = self._surrogate, self.problem
        states = [first_guess(problem, case) for case in cases]
        if problem.is_stepper:
            found = yield from self._through_runs(model_start(surrogate, cases, states), cases)
            if not found and len(cases) > 1:
                return (yield from self._model_gradients(cases[:1]))
            return found or [np.full(states[0].shape, np.nan)]
        # It pulls the true residual, so that an error of its output is none of its gradient.
        has_solver = problem.has_tangents and not self.obstacle
        reached = problem.solver(cases)(np.array(states))[0] if has_solver else None
        yield 0.0
        return [self._through_a_map(surrogate.step(cases), cases[0], states[0], reached)]

    def _true_gradient(self, case: int, state: State) -> Generator[float, None, State]:
        """The truth's gradient, which the problem keeps for the cards of other models."""
        problem, cases = self.problem, self.problem.cases
        assert problem.truth
        reads = self._surrogate.model.metadata.framing.reads
        key = "gradient", cases.varied, cases.rows[case], reads, self.steps, digest_of(state)
        found: State | None = problem.truth.cache.get(key)
        if found is not None:
            return found
        if problem.is_stepper:
            start = true_start(self._surrogate, case, state)
            if not (lasted := (yield from self._through_runs(start, [case]))):
                raise SolverError(f"the truth {start.run.ended}")
            [found] = lasted
        else:
            found = self._through_a_map(problem.solver([case]), case, state, None)
        problem.truth.cache.put(key, found, found.size)
        return found

    def _through_runs(self, start: Start, cases: list[int]) -> Generator[float, None, list[State]]:
        """The gradient at each run's first state. There are none if a run ended too soon."""
        seeds = [self._seed(case) for case in cases]
        found = yield from gradients(start, self.steps, seeds, every_step=False)
        self.is_detached |= any(each.is_detached for each in found)
        lasted = (each for each in found if len(each.logs))
        return [each.directions[0] * np.exp(min(each.logs[0], 300)) for each in lasted]

    def _seed(self, case: int) -> Seed:
        return misfit_seed(self._surrogate, case, self.steps)

    def _through_a_map(
        self, operator: Operator, case: int, state: State, reached: State | None
    ) -> State:
        """The pulled residual of `reached`, or else of the operator's own output."""
        target, tangent = self.problem.true_output([case])[0], operator.linearize(state)
        residual = (tangent.output if reached is None else reached) - target
        return tangent.pull(self.problem.codomain.standard(residual)[None])[0]

    @property
    def error(self) -> float:
        """The mean relative error; infinite if the model has no gradient, and NaN with no truth."""
        return self._error_of(self._own)

    @property
    def idle_error(self) -> float:
        """The error of a model that does nothing. It is small where a fixed pattern dominates."""
        return self._error_of(self._idle) if self._idle else np.nan

    def _error_of(self, found: list[State]) -> float:
        space = self.problem.domain
        if not self._true or not (sizes := space.norms(np.array(self._true))).any():
            return np.nan
        errors = space.norms(np.array(found) - self._true)[sizes > 0] / sizes[sizes > 0]
        return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).mean())

    def derivatives(self) -> Tree:
        """For each number of a scalar input, the model's and the true derivative in each case."""
        space = self.problem.domain
        if self.problem.is_stepper or not isinstance(space, Numbers) or not self._true:
            return {}
        name = self.problem.cases.varied or "input"
        own, true = (
            numbered(name, (np.array(each) * space.to_standard).T)
            for each in (self._own, self._true)
        )
        found = {}
        for label in own:
            share = share_of_right_signs(own[label], true[label])
            found[label] = {"model": own[label], "true": true[label], "sign_right": share}
        return found

    @property
    def broke_down(self) -> bool:
        return not np.isfinite(self._own).all()

    @property
    def unseen_share(self) -> float:
        return self._unseen(np.array(self._own))

    @property
    def unseen_share_of_error(self) -> float:
        return self._unseen(np.array(self._own) - self._true)

    def _unseen(self, directions: Array) -> float:
        """The mean share, by norm, that lies where the data has no energy."""
        if not len(directions) or not ((sizes := self.problem.domain.norms(directions)) > 0).any():
            return np.nan
        directions, basis = directions[sizes > 0], self.problem.weighting.basis
        if self._seen is None:
            has_energy = self._amplitudes >= UNSEEN * self._amplitudes.max()
            seen = basis.coefficients(directions)[:, has_energy]
        else:
            seen = directions.reshape(len(directions), -1) @ self._seen.T
        return float(np.sqrt((1 - (seen**2).sum(axis=1) / sizes[sizes > 0] ** 2).clip(0)).mean())

    def spectrum(self) -> Tree | None:
        if not self._own or self.broke_down:
            return None
        basis, data = self.problem.weighting.basis, self._amplitudes
        counts = np.bincount(basis.shells)

        def by_shell(energy: Array) -> Array:
            return np.sqrt(np.bincount(basis.shells, energy) / np.where(counts, counts, np.nan))

        own, true = (
            by_shell((basis.coefficients(np.array(each)) ** 2).mean(axis=0))
            if each
            else np.nan * counts
            for each in (self._own, self._true)
        )
        top = np.nanmax(true if self._true else own) or 1
        amplitude = {"model": own / top, "true": true / top}
        return {
            "k": np.arange(len(counts)),
            "amplitude": amplitude,
            "data": by_shell(data**2) / data.max(),
        }
