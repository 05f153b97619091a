"""A problem: the cases that models are tested on, their spaces, and the truth."""

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from ..core.arrays import Array, Eta, State, States
from ..core.grid import Numbers, as_product
from ..core.operator import Operator, Tangent
from ..core.space import Space
from ..core.spectrum import DataSpectrum
from ..core.state_form import StateForm
from ..errors import RequestError
from ..formats.tscope import SUFFIX, SavedFile
from ..models.metadata import ModelMetadata
from ..models.model import Model
from ..solvers.registry import get_equation
from . import limits
from .arranging import with_form
from .cache import KeptTangent, digest_of
from .cases import Cases, Indices, InputCases, RunCases, StepInputCases
from .definition import CompleteDefinition
from .fitting import FittedSpaces
from .given import Given
from .inputs import NamedInputs, numbered
from .keywords import CardKeywords, spelled_out
from .making_cases import cases_of, main_space
from .making_truth import truth_of
from .reference_files import read_reference
from .references.reference import Reference
from .specification import check_has_truth
from .subsets import checked_indices, fields_of_subset
from .trajectory import Trajectory
from .truth import SolverTruth, Truth
from .weighting import Weighting

# What is known of a model that declares nothing.
_ANY_MODEL = ModelMetadata(name="any", sha256="", architecture="callable", source="code", dtype="")
# A black box's tangent may hold a whole Jacobian with up to this many columns.
_DENSE_COLUMNS = 1024


class Needs(NamedTuple):
    """What a model adds to the definition of a problem."""

    # The steps that one call spans, which each audited frame of data must have after it.
    span: int = 1
    space: Space | Mapping[str, Space] | None = None
    output_space: Space | None = None


@spelled_out
class Problem:
    """A test set with its truth, prepared once for any number of models.

    Give it in place of the same arguments to `assess`, `audit`, `rollout` or a cure. Files are
    opened once, and what the solver has answered for one model is kept for the next. It takes
    all that `assess` takes, and the settings of a card become the defaults of this problem's cards.

    Args:
        name: The name of an equation, which may come first.
        **keywords: A registered equation's parameter, under its own name.

    Attributes:
        cases: The states and their named inputs, each read when it is used.
        truth: The true runs. Its `tangents` are None for data.
        dt: The time that one step advances, or None for a steady map.

    Example:
        >>> problem = ts.Problem(data=runs, free_steps=100)
        >>> cards = {"net": ts.assess(net, problem), "solver": ts.assess(solver, problem)}
        >>> cards["solver"].grades["forecast"]
        'good'
    """

    dt: float | None
    # The model whose declarations completed the definition.
    _model = _ANY_MODEL

    def __init__(self, name: str | None = None, /, **keywords: Unpack[CardKeywords]) -> None:
        arguments: dict[str, Any] = {"equation": name, **keywords}
        check_has_truth(arguments)
        self._start(Given(with_open_reference(arguments)))

    def _start(self, given: Given) -> None:
        if not given.has_own_geometries:
            self._prepare(given, given.definition(_ANY_MODEL), Needs(), keeps=True)
            return
        # Each case is a problem of its own, which is prepared when a model first meets it.
        self.given, self.dt = given, None
        self._count = len(given.each_case(_ANY_MODEL))

    @classmethod
    def of(
        cls, given: Given, definition: CompleteDefinition, model: Model, *, keeps: bool = False
    ) -> "Problem":
        """The problem as one model meets it. With `keeps`, the truth's whole runs are cached."""
        span = model.metadata.framing.window if definition.data is not None else 1
        needs = Needs(span, model.space, model.output_space)
        for known in given.prepared:
            if known._needs == needs and dict(known.definition) == dict(definition):
                return known
        problem = cls.__new__(cls)
        problem._prepare(given, definition, needs, keeps=keeps or bool(given.prepared))
        problem._model = model.metadata
        return problem

    def _prepare(
        self, given: Given, definition: CompleteDefinition, needs: Needs, *, keeps: bool
    ) -> None:
        self.given, self.definition, self._needs = given, definition, needs
        self.dt = definition.horizon or None
        is_ours = definition.equation and (definition.has_solver or definition.data is None)
        self.equation = get_equation(str(definition.equation)) if is_ours else None
        declared, declared_output = (
            getattr(definition, name) or getattr(needs, name) or getattr(given.solver, name, None)
            for name in ("space", "output_space")
        )
        space = main_space(definition, declared)
        if definition.has_state:
            names = definition.channel_names or ()
            space = with_form(space, definition.form, names, bool(definition.as_dict))
        limits.check_values(definition, space.mask)
        inputs = NamedInputs(definition, declared, space)
        self.cases: Cases = cases_of(definition, self.equation, space, inputs, needs.span)
        self.truth: Truth | None
        if isinstance(given.solver, Reference):
            self.truth = given.solver.for_cases(self.cases, definition.eta)
        else:
            self.truth = truth_of(definition, given.solver, given.device, keeps=keeps)
        is_last = bool(definition.form and definition.form.channels_last)
        output_form = definition.output_form or StateForm(channels_last=is_last)
        keeps_points = definition.has_solver and not given.solver
        self._fit(
            FittedSpaces(
                self.cases,
                self.truth,
                bool(self.dt),
                declared,
                declared_output,
                keeps_points,
                output_form,
            )
        )
        if keeps:
            given.prepared.append(self)

    def _fit(self, spaces: FittedSpaces) -> None:
        self.spaces = spaces
        self.weighting = Weighting(self.definition, self.equation, spaces)

    def __repr__(self) -> str:
        if self.given.has_own_geometries:
            return f"Problem of {self._count} cases, each with its own points"
        definition = self.definition
        noun = "runs" if self.dt else "cases"
        cases = f"{definition.run_count} {noun} on {self.cases.space!r}"
        return f"Problem of {cases}, against {definition.reference}"

    # What it is

    @property
    def domain(self) -> Space:
        """The space of the states or inputs, with each channel's centre and scale."""
        return self.spaces.domain

    @property
    def codomain(self) -> Space:
        """The space of the outputs. For a step in time it is the domain."""
        return self.spaces.codomain

    @property
    def spectrum(self) -> DataSpectrum:
        """How much the data excites each wave."""
        return self.weighting.spectrum

    @property
    def is_stepper(self) -> bool:
        """Whether a state goes in and the next comes out. It is not so while an input varies."""
        return self.spaces.is_stepper

    @property
    def has_tangents(self) -> bool:
        return bool(self.truth and self.truth.tangents)

    @property
    def assumptions(self) -> list[str]:
        """What was guessed because nobody gave it."""
        definition = self.definition
        found = [_assumed(name, getattr(definition, name)) for name in definition.assumed]
        if definition.source.shape is None and not self.equation:
            found.append(
                "The states are smooth random fields of RMS 0.6; give your own as `states`."
            )
        return found + self.weighting.assumptions

    def scalar_inputs(self) -> dict[str, Array]:
        """Each input that is one number for each case. A short vector counts as several."""
        cases, inputs = self.cases, self.cases.inputs
        stacks = {}
        if not self.dt and cases.varied is None and isinstance(cases.space, Numbers):
            stacks["input"] = cases.stack()
        for name in inputs:
            if isinstance(inputs.spaces[name], Numbers) and inputs.is_steady(name):
                stacks[name] = inputs.values(name, cases.rows, cases.frames)
        found: dict[str, Array] = {}
        for name, stack in stacks.items():
            found |= numbered(name, stack.reshape(len(cases), -1).T)
        return found

    # Parts and views of it

    def subset(self, indices: Indices) -> "Problem":
        """The problem of only these runs, states or cases, as if no others had been given.

        Args:
            indices: Their numbers, in the order that they are to have.

        Example:
            >>> print(ts.assess(net, ts.Problem(data=runs).subset([0, 2, 4]), free_steps=10).read)
            Read as 3 runs of 21 frames, with 1 channel on a grid of 32 points.
        """
        if self.given.has_own_geometries:
            return self._some_cases(checked_indices(indices, self._count).tolist())
        given = self.given.with_fields(fields_of_subset(self.definition, self.cases, indices))
        problem = Problem.__new__(Problem)
        problem._prepare(given, given.definition(self._model), self._needs, keeps=True)
        problem._model = self._model
        return problem

    def _some_cases(self, indices: list[int]) -> "Problem":
        given, problem = self.given.some_cases(indices), Problem.__new__(Problem)
        if len(indices) == 1:  # one mesh is one space, so it can be audited
            [given] = given.each_case(_ANY_MODEL)
        problem._start(given)
        return problem

    def with_cases(self, cases: Cases) -> Self:
        """With some of its cases, which keep the scales and the spectrum of them all."""
        other = copy.copy(self)
        other.cases = cases
        return other

    def with_truth(self, truth: Truth) -> Self:
        """With another truth on the same points, to which the scales are fitted anew."""
        other = copy.copy(self)
        other.truth = truth
        other._fit(replace(self.spaces, truth=truth))
        other.spaces.unfitted = self.spaces.unfitted
        return other

    def first(self, count: int) -> Self:
        return self.with_cases(self.cases.subset(np.arange(min(count, len(self.cases)))))

    def from_the_start(self, firsts: Indices = (0,)) -> Self:
        """For following runs: with data, its cases are these frames of each run."""
        if not isinstance(self.cases, RunCases):
            return self
        return self.with_cases(self.cases.starts(self.definition.run_count, firsts))

    def varying(self, name: str, reads: int = 1) -> Self:
        """As a map from one named input. A step's state is then the last of `reads` true frames."""
        cases = self.cases
        if name == cases.varied:
            return self
        if cases.varied is None and self.truth:
            history_of = partial(self.truth.frames, self.spaces.signature, start=0, stop=reads)
            other = self.with_cases(StepInputCases(cases, name, reads, history_of))
        else:
            other = self.with_cases(InputCases(cases.inputs, name, cases.rows, cases.frames))
        spaces = replace(self.spaces, cases=other.cases, is_stepper=False)
        spaces.codomain = self.codomain
        spaces.unfitted = replace(self.spaces.unfitted, domain=other.cases.space, varied=name)
        other._fit(spaces)
        return other

    def views(self, reads: int = 1) -> list[Self]:
        """One for each argument that can be differentiated, the main one first."""
        others = [name for name in self.cases.inputs.differentiated if name != self.cases.varied]
        return [self, *(self.varying(name, reads) for name in others)]

    def scoring_every_channel(self) -> Self:
        """For a Jacobian in the user's units, where a constant channel is like any other."""
        spaces = replace(self.spaces)
        spaces.domain = self.domain.with_every_channel_scored()
        if not self.is_stepper:
            spaces.codomain = self.codomain.with_every_channel_scored()
        other = copy.copy(self)
        other._fit(spaces)
        return other

    # The truth

    def true_outputs(self) -> Iterator[States]:
        """The truth's output for each of `cases.batches()`."""
        return self.spaces.true_outputs(self.cases)

    def true_output(self, indices: Indices) -> States:
        """The truth's output for each of these cases."""
        assert self.truth
        cases = self.cases.subset(indices)
        return self.truth.step(self.spaces.signature, cases, 0)(cases.stack())

    def true_frames(self, indices: Indices, start: int, stop: int) -> Array:
        """These frames of each case's true run, whose state is frame 0: (cases, frames, *state)."""
        cases = self.cases.subset(indices)
        if stop == 1:
            return cases.stack()[:, None]
        assert self.truth
        return self.truth.frames(self.spaces.signature, cases, start, stop)

    def true_trajectory(self, indices: Indices, start: int = 0) -> Trajectory:
        """The true runs of these cases, from their frame `start` on."""
        assert (truth := self.truth)
        signature, cases = self.spaces.signature, self.cases.subset(indices)
        first = self.true_frames(indices, start, start + 1)[:, 0]
        return Trajectory(
            self.domain, lambda step: truth.step(signature, cases, start + step), first
        )

    def solver_trajectory(
        self, indices: Indices, states: States, start: int = 0, eta: Eta | None = None
    ) -> Trajectory:
        """The solver's runs from any states, with the inputs of these cases from frame `start`."""
        truth, signature, cases = (
            self._solver_truth,
            self.spaces.signature,
            self.cases.subset(indices),
        )
        return Trajectory(
            self.domain, lambda step: truth.solver(signature, cases, start + step, eta), states
        )

    def solver(
        self, indices: Indices | None = None, step: int = 0, eta: Eta | None = None
    ) -> Operator:
        """The solver, with the inputs that these cases have `step` steps after their states."""
        tangents, signature = self._solver_truth.tangents, self.spaces.signature
        if indices is None:
            return tangents.operator(signature, eta)
        return tangents.at(signature, self.cases.subset(indices), step, eta)

    def true_tangents(
        self, case: int, state: State, start: int, count: int, eta: Eta | None = None
    ) -> list[Tangent]:
        """The tangents of `count` steps from `state`, which is this case's frame `start`."""
        tangents: list[Tangent] = []
        for step in range(start, start + count):
            tangents.append(self._true_tangent(case, state, step, eta))
            state = tangents[-1].output
        return tangents

    def _true_tangent(self, case: int, state: State, step: int, eta: Eta | None) -> Tangent:
        """A black box's is kept, since each of its responses takes two calls."""
        truth, cases = self._solver_truth, self.cases
        place = cases.rows[case], cases.frames[case] + step
        key = "tangent", self.weighting, place, eta, digest_of(state)
        tangent: Tangent | None = truth.cache.get(key)
        if tangent is None:
            tangent = self.solver([case], step, eta).linearize(state)
            if truth.keeps_runs and tangent.derivation.method == "finite_differences":
                tangent = KeptTangent(tangent, truth.cache)
                truth.cache.put(key, tangent, tangent.output.size * min(state.size, _DENSE_COLUMNS))
        return tangent

    @property
    def _solver_truth(self) -> SolverTruth:
        if not isinstance(self.truth, SolverTruth):
            raise RequestError("data gives no true Jacobian; give a solver as `truth`")
        return self.truth


def open_reference(file: SavedFile) -> Reference:
    return read_reference(file, lambda reference: Problem(truth=reference))


def with_open_reference(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A problem's arguments, with the reference itself in place of its path."""
    truth = arguments.get("truth")
    if isinstance(truth, str | os.PathLike) and str(truth).endswith(SUFFIX):
        return {**arguments, "truth": open_reference(SavedFile(Path(truth).expanduser()))}
    return dict(arguments)


def _assumed(name: str, value: Any) -> str:
    what = "a step of" if name == "horizon" else "a domain of length"
    return (
        f"The model is taken to be for {what} {as_product(value)}, the default; if it is not, give "
        f"`{name}`."
    )
