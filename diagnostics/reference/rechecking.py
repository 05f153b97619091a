"""Whether today's solver still gives what was stored."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from ...core.arrays import Array, State
from ...core.space import Space
from ...errors import RequestError
from ...problems.problem import Problem
from ...problems.references.steps import StoredTangents
from ...problems.references.table import Derivative, Place, Row, Table
from ...problems.truth import SolverTruth, TrueTangents

# The steps that are solved together hold this many values.
_BATCH_VALUES = 2**22
# Two solves of one state may differ by this share of its spread, as sums in another order do.
_SAME_IN_SINGLE, _SAME_IN_DOUBLE = 1e-4, 1e-5
# Two derivatives may differ by this share, on top of their noise.
_SAME_DERIVATIVE = 1e-4


def agree(stored: Array, solved: Array) -> bool:
    """Whether one solver may have given both outputs. Each has a row for each channel."""
    is_single = np.array_equal(stored, stored.astype("f4"))
    share, rounding = (_SAME_IN_SINGLE, 1e-6) if is_single else (_SAME_IN_DOUBLE, 1e-12)
    allowed = share * stored.std(axis=1) + rounding * np.abs(stored).max()
    allowed += 2e-7 * np.abs(stored).max(axis=1)
    return bool((np.sqrt(np.mean((solved - stored) ** 2, axis=1)) <= allowed).all())


class Recheck:
    """The rows of the problem's cases `numbers`, beside today's solver.

    An output that differs refuses the whole table.
    """

    def __init__(
        self, problem: Problem, numbers: list[int], table: Table, solver: TrueTangents
    ) -> None:
        self._table, self._solver, self._stored = table, solver, StoredTangents(table, numbers)
        truth = SolverTruth(self._stored, 0, keeps_runs=False)
        self._problem = problem.subset(numbers).with_truth(truth)
        self._varying = cache(self._problem.varying)
        self._indices = {case: index for index, case in enumerate(numbers)}
        self._places = [place for place in table.rows if place.case in self._indices]

    def check_extremes(self) -> None:
        """The first and the last step, and those where a limiter or a clip is likeliest to act."""
        places = sorted(place for place in self._places if not place.guess)
        scores = np.array([list(self._extremes(place)) for place in places])
        last = max(places, key=lambda place: (place.frame, place.case))
        for place in {places[0], last, *(places[row] for row in scores.argmax(axis=0))}:
            self._check_outputs([place])

    def confirmed(self) -> list[Row]:
        """The rows that still hold, after every step has been solved again.

        A derivative can change at a kink while no output does. Then none of them is kept.
        """
        together: dict[tuple[str, int], list[Place]] = defaultdict(list)
        for place in self._places:
            together[place.argument, place.frame].append(place)
        size = 1 + _BATCH_VALUES // self._problem.cases.space.size
        for places in together.values():
            for start in range(0, len(places), size):
                self._check_outputs(places[start : start + size])
        rows = [self._table.rows[place] for place in self._places]
        if all(
            self._derivative_agrees(row.place, argument, derivative)
            for row in rows
            for argument, derivative in row.derivatives.items()
        ):
            return rows
        return [Row(place=row.place, output=row.output) for row in rows]

    def _step(self, place: Place, argument: str) -> tuple[Problem, int, State]:
        """The problem in which `argument` varies, the step's number there, and what goes in."""
        view = self._varying(argument, place.frame + 1) if argument else self._problem
        cases = view.cases.subset([self._indices[place.case]])
        number = place.frame - int(cases.frames[0])
        state = self._stored.step(view.spaces.unfitted, cases, number).start(0, place)
        if state is None:
            raise RequestError(f"{self._table.name} has a gap in a run; delete it to start again")
        return view, number, state

    def _check_outputs(self, places: list[Place]) -> None:
        """They have one frame and one argument."""
        steps = [self._step(place, place.argument) for place in places]
        view, number, _ = steps[0]
        signature = view.spaces.unfitted
        cases = view.cases.subset([self._indices[place.case] for place in places])
        solved = self._solver.at(signature, cases, number)(np.array([step[2] for step in steps]))
        stored, space = self._stored.step(signature, cases, number), signature.output_space
        for place, output in zip(places, solved, strict=True):
            if not agree(_by_channel(stored.output(place), space), _by_channel(output, space)):
                raise RequestError(
                    f"{self._table.name} was made by a solver that gives other outputs; choose "
                    "another path, or delete that file"
                )

    def _extremes(self, place: Place) -> Iterator[float]:
        """The highest and the lowest value of each channel and input, and the steepest jump."""
        cases = self._problem.cases.subset([self._indices[place.case]])
        state = _by_channel(self._step(place, "")[2], cases.space)
        inputs = [np.nan_to_num(each.real * 1.0) for each in cases.inputs_at().values()]
        for values in (*state, *inputs):
            yield from (values.max(), -values.min())
        yield np.abs(np.diff(state)).max(initial=0)

    def _derivative_agrees(self, place: Place, argument: str, stored: Derivative) -> bool:
        """In one random direction, among those that are stored."""
        if not (stored.jacobian or stored.pushes or stored.pulls):
            return True
        view, number, state = self._step(place, argument)
        domain, codomain, array = view.domain, view.codomain, self._table.array
        rng = np.random.default_rng([place.case, place.frame])
        if stored.jacobian:
            given = domain.physical(rng.normal(size=state.shape))
            found = (array(stored.jacobian) @ given.ravel()).reshape(codomain.state_shape)
        else:
            stacks = [array(name) for name in (stored.pushes or stored.pulls)[0]]
            weights = rng.normal(size=len(stacks[0]))
            given, found = (np.tensordot(weights, stack, 1) for stack in stacks)
        # What is stored is in the user's units, and this tangent in standard coordinates.
        cases = view.cases.subset([self._indices[place.case]])
        tangent = self._solver.at(view.spaces.signature, cases, number).linearize(state)
        if stored.jacobian or stored.pushes:
            given, found = domain.standard(given), codomain.standard(found)
            apart = np.linalg.norm(tangent.push(given[None])[0] - found)
        else:  # ⟨w, J d⟩ = ⟨Jᵀw, d⟩ spares a black box its whole Jacobian
            given, found = codomain.physical(given), domain.physical(found)
            probe = rng.normal(size=found.shape)
            apart = abs(np.vdot(given, tangent.push(probe[None])[0]) - np.vdot(found, probe))
        noise = 3 * tangent.derivation.noise * (np.linalg.norm(found) + np.linalg.norm(given))
        return bool(apart <= _SAME_DERIVATIVE * np.linalg.norm(found) + noise)


def _by_channel(state: State, space: Space) -> Array:
    return space.filled(state).reshape(space.channels or 1, -1)
