"""The gradient that data assimilation would take through the model, beside the true one."""

from collections.abc import Generator, Iterator

import numpy as np

from ...core.arrays import Array, State
from ...core.grid import Numbers
from ...core.operator import Operator
from ...core.trees import Tree
from ...errors import ModelError, RequestError, SolverError
from ..problem.setup import Setup, numbered
from ..studies.gradients import DISPLACEMENT, displaced, gradients, misfit_seed, sides_from
from .solved import Solved
from .true_runs import UNSEEN

STEPS = 10
# A solver with no reverse mode is called twice for each value of a state, at each step.
_STATES, _DEAR_STATES, _CHEAP_VALUES = 8, 2, 256
# An input that is the same in every case moves by this share of its scale.
_NUDGE = 0.1


def states_for(size: int, *, has_reverse_mode: bool) -> int:
    return _STATES if has_reverse_mode or size <= _CHEAP_VALUES else _DEAR_STATES


def first_guess(setup: Setup, case: int) -> State:
    """Where the gradient is taken."""
    if setup.is_stepper or setup.is_map:
        return displaced(setup, case)
    # A step's input moves towards another case's, and so stays in the range that was learned.
    own, other = setup.sample[case], setup.sample[(case + 1) % len(setup.sample)]
    if setup.domain.filled(other - own).any():
        return np.asarray(own + DISPLACEMENT * (other - own))
    return np.asarray(own + _NUDGE * setup.domain.physical(np.ones(own.shape)))


class MisfitGradients:
    """Of ½‖u_s − y‖², where y is the true result from one state, at a first guess of that state."""

    def __init__(self, setup: Setup, model: Operator, steps: int, solved: Solved | None) -> None:
        self.setup, self._model, self.steps = setup, model, steps
        self._solved = solved = solved or Solved()
        runs = solved.runs if setup.is_stepper else None
        self._seen = runs.seen_directions() if runs else None
        self._amplitudes = runs.amplitudes if runs else setup.spectrum.amplitudes
        # For each state, in standard coordinates. The model's is NaN if its run did not last.
        self._own: list[State] = []
        self._true: list[State] = []
        # That of a step which returns its input.
        self._idle: list[State] = []
        # Why a side has none.
        self.obstacle = solved.no_gradients
        # Whether a first guess is negative somewhere in a field that its state has positive.
        self.changes_sign = False

    def follow(self) -> Iterator[float]:
        """Yields the share that is done."""
        setup, has_solver, case = self.setup, self.setup.request.has_solver, 0
        count = min(_STATES, len(setup.sample))
        while case < count:
            state = first_guess(setup, case)
            lowest, guessed = (self._lowest(each) for each in (setup.sample[case], state))
            self.changes_sign |= bool(((lowest > 0) & (guessed <= 0)).any())
            try:
                own = yield from self._gradient(case, state, case / count, of_model=True)
            except (ModelError, RequestError, SolverError) as error:
                self.obstacle, self._own, self._true = str(error), [], []
                return
            try:
                if has_solver and not self.obstacle:
                    self._true.append((yield from self._true_gradient(case, state, case / count)))
            except (ModelError, RequestError, SolverError) as error:
                self.obstacle, self._true = str(error), []
            self._own.append(own)
            if case == 0 and self._true and self._is_dear(state):
                count = min(count, _DEAR_STATES)
            case += 1

    def _lowest(self, state: State) -> Array:
        domain = self.setup.domain
        return domain.by_channel(domain.filled(state, np.inf)).min(axis=-1)

    def _true_gradient(self, case: int, state: State, done: float) -> Generator[float, None, State]:
        known, key = self._solved.gradients, (self.setup.varied, case)
        if key not in known:
            with self._solved.timing():
                known[key] = yield from self._gradient(case, state, done, of_model=False)
        return known[key]

    def _is_dear(self, state: State) -> bool:
        if state.size <= _CHEAP_VALUES:
            return False
        return not self.setup.true_step([0]).linearize(self.setup.sample[0]).has_reverse_mode

    def _gradient(
        self, case: int, state: State, done: float, *, of_model: bool
    ) -> Generator[float, None, State]:
        setup, space = self.setup, self.setup.codomain
        if not setup.is_stepper:
            target = setup.true_step([case])(setup.sample.stack([case]))[0]
            operator = (
                setup.model_step(self._model, [case]) if of_model else setup.true_step([case])
            )
            # Both pull the true residual, so that an error of the output is none of the gradient.
            tangent = operator.linearize(state)
            yield done
            reached = tangent.output
            if of_model and setup.request.has_solver and not self.obstacle:
                reached = setup.true_step([case])(state[None])[0]
            return tangent.pull(space.standard(reached - target)[None])[0]
        side, start = sides_from(setup, self._model, case, state)[not of_model]
        seed = misfit_seed(setup, case, self.steps)
        if of_model:
            self._idle.append(seed(self.steps, state))
        sweep = gradients(side, start, self.steps, seed, every_step=False)
        try:
            while True:
                next(sweep)
                yield done
        except StopIteration as end:
            found = end.value
        if not len(found.logs):
            if not of_model:
                raise SolverError(f"the truth {found.ended}")
            return np.full(state.shape, np.nan)
        return found.directions[0] * np.exp(min(found.logs[0], 300))

    @property
    def error(self) -> float:
        """The mean relative error; infinite if the model has no gradient, and NaN with no truth."""
        return self._error_of(self._own)

    @property
    def idle_error(self) -> float:
        """That of a model which does nothing. It is small where a fixed pattern dominates."""
        return self._error_of(self._idle) if self._idle else np.nan

    def _error_of(self, found: list[State]) -> float:
        space = self.setup.domain
        if not self._true or not (sizes := space.norms(np.array(self._true))).any():
            return np.nan
        errors = space.norms(np.array(found) - self._true)[sizes > 0] / sizes[sizes > 0]
        return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).mean())

    def derivatives(self) -> Tree:
        """For each number of a scalar input, both sides' derivatives in each case."""
        space = self.setup.domain
        if self.setup.is_stepper or not isinstance(space, Numbers) or not self._true:
            return {}
        name = self.setup.varied or "input"
        own, true = (
            numbered(name, (np.array(side) * space.to_standard).T)
            for side in (self._own, self._true)
        )
        found = {}
        for label in own:
            # Where the true one is zero there is no sign to get right.
            signs = np.sign(own[label] * true[label])[true[label] != 0]
            share = float((signs > 0).mean()) if len(signs) else None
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
        if not len(directions) or not ((sizes := self.setup.domain.norms(directions)) > 0).any():
            return np.nan
        directions, basis = directions[sizes > 0], self.setup.weighting.basis
        if self._seen is None:
            has_energy = self._amplitudes >= UNSEEN * self._amplitudes.max()
            seen = basis.coefficients(directions)[:, has_energy]
        else:
            seen = directions.reshape(len(directions), -1) @ self._seen.T
        return float(np.sqrt((1 - (seen**2).sum(axis=1) / sizes[sizes > 0] ** 2).clip(0)).mean())

    def spectrum(self) -> Tree | None:
        if not self._own or self.broke_down:
            return None
        basis, data = self.setup.weighting.basis, self._amplitudes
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
