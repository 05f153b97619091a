"""What audits and assessments ask of a truth, asked here with no model beside it."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import MAX_DENSE, Operator
from ...errors import ModelError, NotFiniteError
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ..assessment.misfit_gradients import STEPS, MisfitGradients
from ..audit.comparison import TrueCall
from ..audit.probes import DENSE, Probes

# The runs that go together hold this many values.
_BATCH_VALUES = 2**23


class Task(NamedTuple):
    """`ask` may name the states that it failed for. An error fails `case`, if there is one."""

    name: str
    ask: Callable[[], dict[int, str] | None]
    case: int | None = None


def unfitted_solver(problem: Problem) -> Operator:
    """For outputs alone, without the pass over the test set that fits the spaces."""
    assert problem.truth and problem.truth.tangents
    return problem.truth.tangents.operator(problem.spaces.unfitted)


def with_inputs_of(operator: Operator, problem: Problem, cases: Any, step: int) -> Operator:
    return operator.holding(problem.cases.subset(cases).held_at(step))


def runs(setup: Surrogate, steps: int) -> Iterator[Task]:
    """Before the spaces are fitted, which needs every state's output."""
    for cases in setup.problem.cases.batches(_BATCH_VALUES):
        yield Task(f"runs from {cases[0]}", partial(_follow, setup, cases, steps))


def _follow(setup: Surrogate, cases: Array, steps: int) -> dict[int, str]:
    truth, failures = unfitted_solver(setup.problem), dict[int, str]()
    states = dict(zip(cases.tolist(), setup.problem.cases.stack(cases), strict=True))

    def stepped(cases: list[int], step: int) -> States:
        outputs = with_inputs_of(truth, setup.problem, cases, step)(
            np.array([states[case] for case in cases])
        )
        if not (np.abs(truth.codomain.filled(outputs)) < 1e100).all():
            raise NotFiniteError("the truth returned NaN or infinity")
        return outputs

    for step in range(steps):
        try:
            states = dict(zip(states, stepped([*states], step), strict=True))
        except ModelError:
            for case in [*states]:
                try:
                    states[case] = stepped([case], step)[0]
                except ModelError as error:
                    failures[case] = f"at step {step + 1}, {error}" if steps > 1 else str(error)
                    del states[case]
        if not states:
            break
    return failures


def tangents(setup: Surrogate) -> Iterator[Task]:
    for view in setup.views():
        probes = Probes(view.problem, view.framing.window)
        for case in range(len(view.problem.cases)):
            name = f"tangent along {view.problem.cases.varied or 'the state'} at {case}"
            yield Task(name, partial(_probe, view, probes, case), case)


def _probe(setup: Surrogate, probes: Probes, case: int) -> None:
    truth = TrueCall.at(setup, case, probes.dense)
    true = truth.frames if setup.framing.predicts else truth.last
    for directions in probes.batches():
        true.push(directions)
    if probes.dense:
        truth.last.dense()
    if setup.problem.is_stepper and truth.growth:
        truth.growth.checked(1.0)


def gradients(setup: Surrogate) -> Iterator[Task]:
    for view in setup.views():
        yield Task(
            f"gradients along {view.problem.cases.varied or 'the state'}",
            partial(_differentiate, view),
        )


def _differentiate(setup: Surrogate) -> None:
    if setup.framing.reads > 1 and setup.problem.cases.space.size > DENSE:
        raise ModelError(f"with a history, they are stored for states of up to {DENSE} values")
    if (
        setup.problem.cases.space.size > MAX_DENSE
    ):  # this refuses a black box before its runs, and not after
        tangent = setup.problem.solver([0]).linearize(setup.problem.cases[0])
        if not tangent.has_reverse_mode:
            raise ModelError(f"a black box has no gradient for states of over {MAX_DENSE:,} values")
    found = _TrueGradients(setup, STEPS if setup.problem.is_stepper else 1)
    for _ in found.follow():
        pass
    if found.obstacle:
        raise ModelError(found.obstacle)


class _TrueGradients(MisfitGradients):
    def _model_gradient(self, case: int, state: State) -> Generator[float, None, State]:
        if self._surrogate.framing.reads > 1:  # a model's gradient goes on through the true frames
            self._surrogate.history(case, state).to_truth.dense()
        yield 0.0
        return state
