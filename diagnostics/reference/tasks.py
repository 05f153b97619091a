"""What is solved for a reference, part by part, and what is drawn for it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State, States, norms
from ...core.growth import Growth
from ...core.operator import MAX_DENSE
from ...core.stepping import Chain, chained
from ...errors import ModelError
from ...problems.problem import Problem
from ...problems.references.reference import Contents
from ...problems.references.table import AuditDirections, Place, Table
from ...problems.truth import SolverTruth, TrueTangents
from ..assessment import misfit_gradients
from ..audit.comparison import FALSE_GROWTH
from ..audit.probes import DENSE, Probes
from ..studies.forecasts import perturbations
from ..studies.gradients import first_guess
from .solving import SolvingTangents

# The runs that go together hold this many values.
_BATCH_VALUES = 2**23


class Task(NamedTuple):
    """`solve` may name the cases that it failed for. An error fails `case`, if there is one."""

    name: str
    solve: Callable[[], dict[int, str] | None]
    case: int | None = None


class Tasks:
    """The work that fills `table` from `solver`, for the problem's cases `numbers`."""

    def __init__(
        self,
        problem: Problem,
        numbers: list[int],
        solver: TrueTangents,
        table: Table,
        contents: Contents,
    ) -> None:
        truth = SolverTruth(SolvingTangents(table, numbers, solver), 0, keeps_runs=False)
        self._problem = problem.subset(numbers).with_truth(truth)
        self._numbers, self._solver, self._table = numbers, solver, table
        self._contents, self._reads = contents, contents.framing.reads

    def by_part(self) -> Iterator[tuple[str, list[Task]]]:
        """Each part is listed only when the one before it is done, since it needs those runs."""
        problem, contents = self._problem, self._contents
        self._table.choices.clear()
        batches = problem.cases.batches(_BATCH_VALUES)
        yield "runs", [Task(f"runs from {each[0]}", partial(self._runs, each)) for each in batches]
        views = problem.views(self._reads)
        yield "tangents", [task for view in views for task in self._audit_tasks(view)]
        if contents.gradients:
            tasks = [
                Task(f"gradients along {_name(view)}", partial(self._gradients, view))
                for view in views
            ]
            yield "gradients", tasks
        studies = []
        if contents.tangents:
            studies.append(Task("tangents along the runs", self._carry))
        if contents.adjoint_steps:
            studies.append(Task("adjoints of the norm", partial(self._adjoints, "norm")))
            studies.append(Task("adjoints of the misfit", partial(self._adjoints, "misfit")))
        yield "studies", studies

    def _runs(self, indices: Array) -> dict[int, str]:
        """They come before the spaces are fitted, which needs every state's output."""
        problem, failures = self._problem, {}
        steps = self._contents.frames if problem.is_stepper else 1
        states = dict(zip(indices.tolist(), problem.cases.stack(indices), strict=True))

        def stepped(cases: list[int], number: int) -> States:
            assert problem.truth
            step = problem.truth.step(problem.spaces.unfitted, problem.cases.subset(cases), number)
            return step(np.array([states[case] for case in cases]))

        for number in range(steps):
            try:
                states = dict(zip(states, stepped(list(states), number), strict=True))
            except ModelError:
                for case in list(states):
                    try:
                        states[case] = stepped([case], number)[0]
                    except ModelError as error:
                        when = f"at step {number + 1}, " if steps > 1 else ""
                        failures[case] = f"{when}{error}"
                        del states[case]
            if not states:
                break
        return failures

    def _audit_tasks(self, view: Problem) -> list[Task]:
        probes = Probes(view, self._contents.framing.window if view.is_stepper else 1)
        if not probes.dense:
            others = probes.after_the_columns()
            self._table.choices_for(view.cases.varied).audit = AuditDirections(
                cases=self._numbers,
                basis=view.weighting.basis_name,
                columns=probes.count,
                mixtures=probes.random,
                remainder=len(view.spectrum.remainder),
                others=self._table.add(view.domain.physical(others)),
            )
        return [
            Task(f"tangent along {_name(view)} at {case}", partial(self._audit, probes, case), case)
            for case in range(len(view.cases))
        ]

    def _audit(self, probes: Probes, case: int) -> None:
        view = probes.problem
        window = self._contents.framing.window if view.is_stepper else 1
        steps = view.true_tangents(case, view.cases[case], 0, window)
        if probes.dense:
            for step in steps:
                step.dense()
            return
        for directions in probes.batches():
            Chain(steps).push(directions)
        if view.is_stepper:
            self._radii(case, [view.cases[case], *(step.output for step in steps[:-1])])

    def _radii(self, case: int, frames: list[State]) -> None:
        """The spectral radius of the steps that one call of the model stands for."""
        problem, first = self._problem, self._reads - 1
        row = self._table.rows[Place(self._numbers[case], first)]
        radii, count = row.derivatives[""].radii, len(frames) - first
        if count in radii:
            return
        signature, cases = problem.spaces.signature, problem.cases.subset([case])
        steps = [
            self._solver.at(signature, cases, frame).linearize(frames[frame])
            for frame in range(first, len(frames))
        ]
        found = Growth(chained(*steps), dense=False).to_store(1 + count * FALSE_GROWTH / 2)
        radii[count] = self._table.add(found)
        self._table.put(row)

    def _gradients(self, view: Problem) -> None:
        size, choices = view.cases.space.size, self._table.choices_for(view.cases.varied)
        if view.is_stepper and self._reads > 1 and size > DENSE:
            raise ModelError(f"with a history, they are stored for states of up to {DENSE} values")
        has_reverse_mode = view.solver([0]).linearize(view.cases[0]).has_reverse_mode
        if size > MAX_DENSE and not has_reverse_mode:
            raise ModelError(f"a black box has no gradient for states of over {MAX_DENSE:,} values")
        count = misfit_gradients.states_for(size, has_reverse_mode=has_reverse_mode)
        steps = misfit_gradients.STEPS if view.is_stepper else 1
        for case in range(min(count, len(view.cases))):
            self._pull_back(view, case, "misfit", steps, every_step=False)
        choices.gradient_cases, choices.gradient_steps = self._numbers[:count], steps

    def _adjoints(self, objective: str) -> None:
        problem, steps = self._problem, self._contents.adjoint_steps
        for case in range(len(problem.cases)):
            self._pull_back(problem, case, objective, steps, every_step=True)

    def _pull_back(
        self, view: Problem, case: int, objective: str, steps: int, *, every_step: bool
    ) -> None:
        """Take the objective's gradient at the last step, or at each, back to the first state."""
        earlier = self._reads - 1 if view.is_stepper else 0
        state, length = view.cases[case], earlier + steps
        if objective == "misfit":
            targets = _true_run(view, case, length)
            state = first_guess(view, case)
            guesses = self._table.choices_for(view.cases.varied).guesses
            guesses[self._numbers[case]] = self._table.add(state)
        tangents = view.true_tangents(case, state, 0, length)
        if state.size <= DENSE:  # a model's own gradient goes on through its true history
            for tangent in tangents[:earlier]:
                tangent.dense()
        pulled = np.zeros((0, *view.codomain.state_shape))
        for frame in reversed(range(length)):
            tangent = tangents.pop()
            if frame == length - 1 or (every_step and frame >= earlier):
                if objective == "misfit":
                    seed = view.codomain.standard(tangent.output - targets[frame])
                else:
                    seed = view.codomain.anomalies(tangent.output)
                pulled = np.concatenate([seed[None], pulled])
            pulled = tangent.pull(_at_size_one(pulled))

    def _carry(self) -> None:
        problem, drawn = self._problem, perturbations(self._problem)
        self._table.choices_for(None).carried = self._table.add(problem.domain.physical(drawn))
        for case, state in enumerate(problem.cases):
            directions = drawn
            for number in range(self._contents.frames):
                tangent = problem.solver([case], number).linearize(state)
                state, directions = tangent.output, _at_size_one(tangent.push(directions))


def _true_run(view: Problem, case: int, steps: int) -> list[State]:
    """The true output of each step."""
    frames = [view.cases[case]]
    for number in range(steps):
        frames.append(view.solver([case], number)(frames[-1][None])[0])
    return frames[1:]


def _at_size_one(directions: States) -> States:
    """So that no length of run overflows them."""
    sizes = norms(directions)
    return np.asarray((directions.T / np.where(sizes > 0, sizes, 1)).T)


def _name(view: Problem) -> str:
    return view.cases.varied or "the state"
