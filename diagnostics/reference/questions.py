"""What audits and assessments ask of a truth, asked here with no model beside it."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, State, States
from ...core.operator import MAX_DENSE
from ...errors import ModelError, NotFiniteError
from ..assessment.misfit_gradients import STEPS, MisfitGradients
from ..audit.comparison import TrueSide
from ..audit.probes import DENSE, Probes
from ..problem.setup import Setup

# The runs that go together hold this many values.
_BATCH_VALUES = 2**23


class Task(NamedTuple):
    """`ask` may name the states that it failed for. An error fails `case`, if there is one."""

    name: str
    ask: Callable[[], dict[int, str] | None]
    case: int | None = None


def runs(setup: Setup, steps: int) -> Iterator[Task]:
    """Before the spaces are fitted, which needs every state's output."""
    for cases in setup.sample.batches(_BATCH_VALUES):
        yield Task(f"runs from {cases[0]}", partial(_follow, setup, cases, steps))


def _follow(setup: Setup, cases: Array, steps: int) -> dict[int, str]:
    truth, failures = setup.unscaled_truth(), dict[int, str]()
    states = dict(zip(cases.tolist(), setup.sample.stack(cases), strict=True))

    def stepped(cases: list[int], step: int) -> States:
        outputs = setup.true_step(cases, step, truth)(np.array([states[case] for case in cases]))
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


def tangents(setup: Setup) -> Iterator[Task]:
    for view in setup.views():
        probes = Probes(view)
        for case in range(len(view.sample)):
            name = f"tangent along {view.varied or 'the state'} at {case}"
            yield Task(name, partial(_probe, probes, case), case)


def _probe(probes: Probes, case: int) -> None:
    setup = probes.setup
    truth = TrueSide.at(setup, case, probes.dense)
    true = truth.frames if setup.framing.predicts else truth.last
    for directions in probes.batches():
        true.push(directions)
    if probes.dense:
        truth.last.dense()
    if setup.is_stepper and truth.growth:
        truth.growth.checked(1.0)


def gradients(setup: Setup) -> Iterator[Task]:
    for view in setup.views():
        yield Task(f"gradients along {view.varied or 'the state'}", partial(_differentiate, view))


def _differentiate(setup: Setup) -> None:
    if setup.framing.reads > 1 and setup.grid.size > DENSE:
        raise ModelError(f"with a history, they are stored for states of up to {DENSE} values")
    if setup.grid.size > MAX_DENSE:  # this refuses a black box before its runs, and not after
        tangent = setup.true_step([0]).linearize(setup.sample[0])
        if not tangent.has_reverse_mode:
            raise ModelError(f"a black box has no gradient for states of over {MAX_DENSE:,} values")
    found = _TrueGradients(setup, setup.truth, STEPS if setup.is_stepper else 1, None)
    for _ in found.follow():
        pass
    if found.obstacle:
        raise ModelError(found.obstacle)


class _TrueGradients(MisfitGradients):
    def _gradient(
        self, case: int, state: State, done: float, *, of_model: bool
    ) -> Generator[float, Any, State]:
        if of_model:
            if self.setup.framing.reads > 1:  # a model's gradient goes on through the true frames
                self.setup.history(case, state).to_truth.dense()
            return state
        return (yield from super()._gradient(case, state, done, of_model=False))
