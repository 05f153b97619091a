"""Whether today's solver still gives the answers that were stored."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State
from ...core.operator import Operator
from ...core.space import Space
from ...errors import NotHeldError, RequestError
from ...models.signature import Signature
from ...problems.references.answers import Answer, Answers, agree, name_of
from ...problems.references.replay import StoredOperator
from ...problems.surrogate import Surrogate
from ..assessment.misfit_gradients import first_guess
from .questions import unfitted_solver, with_inputs_of

# The steps that are solved together hold this many values.
_BATCH_VALUES = 2**22
# Two derivatives may differ by this share, on top of their noise.
_SAME_DERIVATIVE = 1e-4


class _Step(NamedTuple):
    """One stored step of a run of this `case`. `place` is its name among the answers."""

    case: int
    number: int
    place: str
    state: State
    output: State


class _ExactlyStored(StoredOperator):
    def find(self, state: State) -> tuple[str, State | None]:
        place = name_of(self._point(state, 0))
        return place, self._output(place) if self.answers.of("output", place) else None


class Recheck:
    """`setup` has today's solver as its truth. An output that differs refuses the file `name`."""

    def __init__(self, setup: Surrogate, answers: Answers, name: str) -> None:
        self._setup, self._answers, self._name = setup, answers, name
        self._solver = unfitted_solver(setup.problem)

    def check_extremes(self) -> None:
        """The first and the last step, and those where a limiter or a clip is likeliest to act."""
        records: dict[int, tuple[float, _Step]] = {}
        for order, step in enumerate(
            self._steps(self._setup, self._setup.problem.cases.__getitem__)
        ):
            for kind, score in enumerate([-order, order, *self._extremes(step)]):
                if kind not in records or score > records[kind][0]:
                    records[kind] = score, step
        for step in {step.place: step for _, step in records.values()}.values():
            self._check_outputs(self._setup, self._solver, [step])

    def confirmed(self) -> list[Answer]:
        """The answers that still hold, after every step has been solved again.

        A derivative can change at a kink while no output does. Then none of them is kept.
        """
        checked: set[str] = set()
        derivatives_agree = True
        for view, start in self._runs():
            solver = self._solver if view is self._setup else view.problem.solver()
            for steps in _in_batches(self._steps(view, start), view.problem.cases.space.size):
                if new := [step for step in steps if step.place not in checked]:
                    self._check_outputs(view, solver, new)
                    checked.update(step.place for step in new)
                if derivatives_agree:
                    derivatives_agree = all(self._derivative_agrees(view, step) for step in steps)
        held = [each for each in self._answers.all if each.at in checked]
        return held if derivatives_agree else [each for each in held if each.kind == "output"]

    def _runs(self) -> Iterator[tuple[Surrogate, Callable[[int], State]]]:
        """Runs start at the states, and those for a misfit's gradient start beside them."""
        for view in self._setup.views():
            yield view, view.problem.cases.__getitem__
            yield view, partial(first_guess, view.problem)

    def _steps(self, view: Surrogate, start: Callable[[int], State]) -> Iterator[_Step]:
        signature = Signature(
            view.problem.cases.space, self._solver.codomain, view.problem.cases.varied
        )
        stored, seen = _ExactlyStored(self._answers, signature, NotHeldError), set[str]()
        for cases in view.problem.cases.batches(_BATCH_VALUES):
            states, number = {case: start(case) for case in cases.tolist()}, 0
            while states:
                reached = {}
                for case, state in states.items():
                    told = with_inputs_of(stored, view.problem, [case], number)
                    assert isinstance(told, _ExactlyStored)
                    place, output = told.find(state)
                    if output is not None and place not in seen:  # a run may go round in a circle
                        seen.add(place)
                        reached[case] = output
                        yield _Step(case, number, place, state, output)
                states, number = reached if view.problem.is_stepper else {}, number + 1

    def _check_outputs(self, view: Surrogate, solver: Operator, steps: list[_Step]) -> None:
        told = with_inputs_of(solver, view.problem, [step.case for step in steps], steps[0].number)
        outputs, space = told(np.array([step.state for step in steps])), self._solver.codomain
        for step, output in zip(steps, outputs, strict=True):
            if not agree(_by_channel(step.output, space), _by_channel(output, space)):
                raise RequestError(
                    f"{self._name} was made by a solver that gives other outputs; choose another "
                    "path, or delete that file"
                )

    def _extremes(self, step: _Step) -> Iterator[float]:
        """The highest and the lowest value of each channel and input, and the steepest jump."""
        setup = self._setup
        state = _by_channel(step.state, setup.problem.cases.space)
        inputs = setup.problem.cases.inputs.at(
            np.array([step.case]), np.array([step.number]), setup.problem.cases.varied
        )
        for values in (*state, *(np.nan_to_num(each.real * 1.0) for each in inputs.values())):
            yield from (values.max(), -values.min())
        yield np.abs(np.diff(state)).max(initial=0)

    def _derivative_agrees(self, view: Surrogate, step: _Step) -> bool:
        """In one random direction, among those that are stored."""
        answers, where = self._answers, (step.place, view.problem.cases.varied)
        domain, codomain = view.problem.domain, view.problem.codomain
        rng = np.random.default_rng([step.case, step.number])
        if (jacobian := answers.values("jacobian", *where)) is not None:
            kind, direction = "push", domain.physical(rng.normal(size=step.state.shape))
            stored = (jacobian @ direction.ravel()).reshape(step.output.shape)
        elif found := answers.of("push", *where) or answers.of("pull", *where):
            kind, weights = found[0].kind, rng.normal(size=len(found[0].rows))
            direction = np.tensordot(weights, answers.array(found[0].given or ""), 1)
            stored = np.tensordot(weights, answers.array(found[0].values or ""), 1)
        else:
            return True
        # The answers are in the user's units, and this tangent in standard coordinates.
        tangent = view.problem.solver([step.case], step.number).linearize(step.state)
        if kind == "pull":  # ⟨w, J d⟩ = ⟨Jᵀw, d⟩ spares a black box its whole Jacobian
            direction, stored = codomain.physical(direction), domain.physical(stored)
            probe = rng.normal(size=stored.shape)
            apart = abs(np.vdot(direction, tangent.push(probe[None])[0]) - np.vdot(stored, probe))
        else:
            direction, stored = domain.standard(direction), codomain.standard(stored)
            apart = np.linalg.norm(tangent.push(direction[None])[0] - stored)
        noise = 3 * tangent.derivation.noise * (np.linalg.norm(stored) + np.linalg.norm(direction))
        return bool(apart <= _SAME_DERIVATIVE * np.linalg.norm(stored) + noise)


def _in_batches(steps: Iterator[_Step], size: int) -> Iterator[list[_Step]]:
    """Those of a batch have one number, so that they are told the inputs of one frame."""
    for _, together in groupby(steps, lambda step: step.number):
        while batch := [*islice(together, 1 + _BATCH_VALUES // size)]:
            yield batch


def _by_channel(state: State, space: Space) -> Array:
    return space.filled(state).reshape(space.channels or 1, -1)
