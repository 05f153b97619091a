"""References of format versions 1 and 2, which kept each answer under a hash of its arguments.

They did not say which directions they had drawn. So those versions' seeds and counts are written
down here as plain numbers, which must never change.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal, Protocol, Self

import numpy as np
from pydantic import BaseModel

from ..core.arrays import State
from ..core.operator import Derivation, Held
from ..core.spectrum import Sketch
from .cases import Cases, Indices
from .fitting import FittedSpaces
from .references.matching import Points, arguments_of, as_point
from .references.reference import Contents
from .references.steps import StoredTangents
from .references.table import AuditDirections, Derivative, Pair, Place, Row, Table, name_of
from .truth import SolverTruth, Truth
from .weighting import Weighting

# A run at rest had one answer for all its steps, so a small file can stand for many rows.
_MOST_REPEATED_ROWS = 2**17


class ProblemLike(Protocol):
    """What is needed of a `Problem`, which cannot be imported since it opens references itself."""

    cases: Cases
    dt: float | None
    spaces: FittedSpaces
    weighting: Weighting

    def subset(self, indices: Indices) -> "ProblemLike": ...
    def with_truth(self, truth: Truth) -> Self: ...
    def views(self, reads: int) -> Sequence[Self]: ...


class Answer(BaseModel):
    """One fact about the solver at the arguments whose hash is `at`."""

    kind: Literal["output", "tangent", "push", "pull", "jacobian", "radii"]
    at: str
    varied: str = ""
    values: str = ""
    # For a push or a pull, its directions. For an output that starts a run, its arguments.
    given: str = ""
    derivation: Derivation = Derivation()
    has_reverse_mode: bool = False


def migrate(
    answers: list[Answer],
    table: Table,
    problem: ProblemLike,
    numbers: Sequence[int],
    contents: Contents,
) -> None:
    """Put the answers into `table`, which has their arrays. `numbers` are the problem's cases."""
    reads = contents.framing.reads
    longest = max(
        contents.frames, contents.framing.window, contents.adjoint_steps + reads, 9 + reads
    )
    runs = _Runs(answers, table, longest)
    for index, case in enumerate(numbers):
        runs.follow(Place(case, 0), arguments_of(problem.cases, [index]), problem.spaces.is_stepper)
    # An unfinished reference may have states that it has not come to, or has left out.
    indices = [index for index, case in enumerate(numbers) if _is_probed(table, case)]
    if not indices:
        return
    kept = [numbers[index] for index in indices]
    problem = problem.subset(indices) if len(kept) < len(numbers) else problem
    problem = problem.with_truth(SolverTruth(StoredTangents(table, kept), 0, keeps_runs=False))
    for view in problem.views(reads):
        choices = table.choices_for(view.cases.varied)
        if max(view.spaces.domain.size, view.spaces.codomain.size) > 512:
            choices.audit = _audit_directions(view, table, kept)
        for index, case in enumerate(kept):
            if guess := runs.follow_guess(view, index, case):
                choices.guesses[case] = guess
        first = table.rows[Place(kept[0], 0)].derivatives[problem.cases.varied or ""]
        if contents.gradients:
            count = 8 if first.has_reverse_mode or view.spaces.domain.size <= 256 else 2
            choices.gradient_cases = [case for case in kept[:count] if case in choices.guesses]
            choices.gradient_steps = 10 if view.spaces.is_stepper else 1
    if contents.tangents:
        carried = problem.spaces.domain.physical(problem.weighting.spectrum.draw(_generator(0), 4))
        table.choices_for(None).carried = table.add(carried)


class _Runs:
    """Follows runs from answer to answer, and gives each of their steps a row."""

    def __init__(self, answers: list[Answer], table: Table, longest: int) -> None:
        self._table, self._longest = table, longest
        self._most_rows = 2 * len(answers) + _MOST_REPEATED_ROWS
        self._outputs = {each.at: each.values for each in answers if each.kind == "output"}
        self._starts = [each for each in answers if each.kind == "output" and each.given]
        self._points = Points([table.array(each.given) for each in self._starts])
        self._derivatives: dict[str, dict[str, Derivative]] = defaultdict(dict)
        for answer in answers:
            if answer.kind != "output":
                self._note(answer)

    def _note(self, answer: Answer) -> None:
        derivative = self._derivatives[answer.at].setdefault(answer.varied, Derivative())
        if answer.kind == "tangent":
            derivative.derivation = answer.derivation
            derivative.has_reverse_mode = answer.has_reverse_mode
        elif answer.kind in ("push", "pull"):
            pairs = derivative.pushes if answer.kind == "push" else derivative.pulls
            pairs.append(Pair(answer.given, answer.values))
        elif answer.kind == "radii":
            derivative.radii = {1: answer.values}
        else:
            derivative.jacobian = answer.values

    def _find(self, arguments: Held) -> str | None:
        """A first guess that is computed again may differ from the stored one by rounding."""
        point = as_point(arguments)
        if name_of(point) in self._outputs:
            return name_of(point)
        index = self._points.find(point)
        return None if index is None else self._starts[index].at

    def follow(self, place: Place, arguments: Held, goes_on: bool) -> None:
        at, seen = self._find(arguments), set()
        while at in self._outputs and (place.frame < self._longest or at not in seen):
            if len(self._table.rows) > self._most_rows:
                raise ValueError("its runs go round in circles for too long")
            seen.add(at)
            row = Row(place=place, output=self._outputs[at], derivatives=self._derivatives[at])
            self._table.put(row.model_copy(deep=True))
            if not goes_on:
                return
            place = place._replace(frame=place.frame + 1)
            at = name_of(as_point(replace(arguments, state=self._table.array(row.output))))

    def follow_guess(self, view: ProblemLike, index: int, case: int) -> str | None:
        """Follow the run from this case's first guess, if it has one, and return its array."""
        cases, guess = view.cases.subset([index]), _first_guess(view, index)
        held, given = cases.held_at(), cases.space.as_given(guess)
        if cases.varied:
            arguments = Held({**held.inputs, cases.varied: given}, held.state)
        else:
            arguments = Held(held.inputs, given)
        if not self._find(arguments):
            return None
        name = self._table.add(guess)
        place = Place(case, int(cases.frames[0]), name, cases.varied or "")
        self.follow(place, arguments, view.spaces.is_stepper)
        return name


def _is_probed(table: Table, case: int) -> bool:
    row = table.rows.get(Place(case, 0))
    return bool(row and any(each.jacobian or each.pushes for each in row.derivatives.values()))


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(4,)))


def _first_guess(view: ProblemLike, index: int) -> State:
    cases, domain = view.cases, view.spaces.domain
    own, other = cases[index], cases[(index + 1) % len(cases)]
    if view.dt and not view.spaces.is_stepper:
        if domain.filled(other - own).any():
            return np.asarray(own + 0.3 * (other - own))
        return np.asarray(own + 0.1 * domain.physical(np.ones(own.shape)))
    anomaly = (
        domain.anomalies(other)
        if len(cases) > 1
        else view.weighting.spectrum.draw(_generator(3), 1)[0]
    )
    return np.asarray(own + 0.3 * domain.physical(anomaly))


def _audit_directions(view: ProblemLike, table: Table, kept: list[int]) -> AuditDirections:
    weighting, spectrum, domain = view.weighting, view.weighting.spectrum, view.spaces.domain
    basis, largest = weighting.basis, spectrum.amplitudes.max()
    columns = int(basis.up_to(max(weighting.modes, weighting.max_mode))[-1]) + 1
    if len(basis) < max(domain.size, view.spaces.codomain.size) and len(basis) - columns <= 32:
        columns = len(basis)
    beyond, rng = spectrum.amplitudes[columns:] / largest, _generator(0)
    coefficients = np.zeros((16 if beyond.any() else 0, len(basis)))
    for row in coefficients:
        row[columns:] = beyond * rng.choice([-1, 1], len(beyond))
    differences = Sketch(domain.state_shape, 4)
    for before, anomaly in pairwise(map(domain.anomalies, view.cases)):
        if (anomaly != before).any():
            differences.add(anomaly - before)
    mixtures = [basis.states(coefficients)] if len(coefficients) else []
    others = np.concatenate([*mixtures, spectrum.remainder / largest, differences.directions()])
    return AuditDirections(
        cases=kept,
        basis=weighting.basis_name,
        columns=columns,
        mixtures=len(coefficients),
        remainder=len(spectrum.remainder),
        others=table.add(domain.physical(others)),
    )
