"""Making a reference: from its arguments to its file, resuming whatever is there already."""

import io
import json
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ..core.space import Space
from ..core.state_form import StateForm
from ..diagnostics.reference.cost import Forecast, forecast
from ..diagnostics.reference.journal import Journal, JournalledCalls, opened_journal
from ..diagnostics.reference.rechecking import Recheck
from ..diagnostics.reference.tasks import Task, Tasks
from ..errors import ModelError, RequestError
from ..formats.tscope import SavedFile
from ..models.external.dispatch import Dispatch, InTurn
from ..models.external.model import ExternalModel, dispatched
from ..models.external.operator import ExternalOperator
from ..models.external.solver_hash import solver_hash
from ..models.signature import Signature
from ..problems.field_types import space_to_json
from ..problems.making_truth import tangents_of
from ..problems.old_references import migrate
from ..problems.problem import Problem, open_reference
from ..problems.references.matching import arguments_of, as_point
from ..problems.references.reference import (
    STORED_FIELDS,
    STORED_SPACES,
    Contents,
    Description,
    Reference,
)
from ..problems.references.table import Place, Row, Table, name_of
from ..progress import messages
from ..storage import replacing

_STEPS, _ADJOINT_STEPS, _ADJOINTS_UP_TO = 50, 10, 1024


class Maker:
    """Makes the reference of a problem whose truth is a user's solver.

    `dispatch` makes that solver's calls. `asked` has the given arguments of `Contents`.
    """

    def __init__(
        self, problem: Problem, asked: Mapping[str, Any], dispatch: Dispatch | None
    ) -> None:
        if problem.given.has_own_geometries:
            raise RequestError("a reference needs cases that all lie on the same points")
        solver = problem.given.solver
        assert isinstance(solver, ExternalModel)
        for name in ("steps", "tangents", "adjoint_steps"):
            if asked.get(name) and not problem.is_stepper:
                raise RequestError(f"a steady map makes no runs, so it takes no {name}")
        self._problem, self._dispatch = problem, dispatch or InTurn()
        self._solver = solver
        self._tangents = tangents_of(problem.definition, self._solver, "cpu")
        # Bad arguments are refused before the solver is called.
        self._contents = _contents({"steps": _STEPS if problem.is_stepper else 1, **asked})
        self._failures: dict[int, str] = {}
        self._is_black_box = self._try_the_solver()
        is_cheap = not self._is_black_box and problem.cases.space.size <= _ADJOINTS_UP_TO
        if problem.is_stepper and is_cheap and "adjoint_steps" not in asked:
            self._contents = self._contents.model_copy(update={"adjoint_steps": _ADJOINT_STEPS})

    def _try_the_solver(self) -> bool:
        """Call it on the first state that it takes, and say whether it is a black box."""
        cases, errors = self._problem.cases, []
        for case in range(len(cases)):
            operator = self._tangents.in_own_units(Signature(cases.space, None, cases.varied))
            held = cases.subset([case]).held_at()
            self._solve_first = partial(operator.holding(held), cases.stack([case]))
            try:
                self._solve_first()
            except ModelError as error:
                errors.append(error)
                self._failures[case] = str(error)
                continue
            if operator.is_random:
                raise ModelError("the truth is random, and a reference holds one run of each state")
            assert isinstance(operator, ExternalOperator)
            return operator.adapter.call(cases[case], held).arrays == "numpy"
        raise errors[0]

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self._problem.subset(self._kept()), self._contents, self._is_black_box)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        """The problem's arguments that the reference brings along."""
        definition = self._problem.definition
        given = self._problem.given.fields.keys() & STORED_FIELDS
        fields = definition.model_dump(mode="json", include=given)
        if not self._problem.is_stepper:
            form = self._problem.subset(self._kept()).spaces.unfitted.output_space.form
            if form != StateForm():
                fields["output_form"] = TypeAdapter(StateForm).dump_python(form, mode="json")
        for name in STORED_SPACES:
            space = getattr(definition, name) or getattr(self._solver, name)
            if isinstance(space, Space):
                fields[name] = space_to_json(space, whole=True)
            elif space:
                fields[name] = {key: space_to_json(each, whole=True) for key, each in space.items()}
        return fields | {"endpoint": False}

    @cached_property
    def _problem_hash(self) -> str:
        """Without the solver, which a fix after a failure would change."""
        cases = self._problem.cases
        parts = [json.dumps(self._fields.get(name)) for name in ("eta", "space", "channels")]
        parts += [name_of(as_point(arguments_of(cases, batch))) for batch in cases.batches()]
        return name_of(parts)

    @cached_property
    def _solver_hash(self) -> str:
        return solver_hash(self._solver.wrapper.function, self._solve_first)

    # What is there already

    def finished(self, path: Path) -> Reference | None:
        """The file itself, if it already holds what is asked for."""
        earlier = self._earlier(path)
        if not earlier or earlier.failures or earlier.description.gaps:
            return None
        held = earlier.contents, earlier.description.fields, earlier.metadata.sha256
        if held != (self._contents, self._fields, self._solver_hash):
            return None
        self._still_true(earlier.table, earlier.metadata.sha256)
        return earlier

    def _earlier(self, path: Path) -> Reference | None:
        earlier = open_reference(SavedFile(path)) if path.exists() else None
        if earlier and earlier.description.problem != self._problem_hash:
            raise RequestError(f"{path} is a reference for other states; choose another path")
        return earlier

    def _still_true(self, table: Table, solver: str) -> list[Row]:
        """Those rows of an earlier `solver` that hold for this one. Its outputs all must."""
        cases = [case for case in self._kept() if Place(case, 0) in table.rows]
        if not cases:
            return []
        with self._solver.running(), np.errstate(all="ignore"):
            recheck = Recheck(self._problem, cases, table, self._tangents)
            recheck.check_extremes()
            if solver == self._solver_hash:
                return list(table.rows.values())
            messages.print(
                f"The solver may have changed since {table.name} was made; checking it all."
            )
            return recheck.confirmed()

    def _resume(self, journal: Journal, path: Path) -> None:
        table: Table = journal
        solver = journal.solver
        if journal.old_answers:
            cases = range(len(self._problem.cases))
            migrate(journal.old_answers, journal, self._problem, cases, self._contents)
        elif not journal.rows and (earlier := self._earlier(path)):
            table, solver = earlier.table, earlier.metadata.sha256
        rows = self._still_true(table, solver)
        if table is not journal:
            journal.add_contents((name, table.content(name)) for name in table.array_names())
        # A journal of version 1 names no solver. Its calls are checked when they are first used.
        is_unchanged = rows == list(table.rows.values())
        keeps_calls = journal.solver == self._solver_hash if journal.solver else is_unchanged
        if table is not journal or journal.old_answers or solver != self._solver_hash:
            journal.hand_to(self._solver_hash, rows, keeps_calls)

    # Solving the rest

    def make(self, path: Path | None, on_progress: Callable[[float], None]) -> Reference:
        unfinished = path.with_name(f"{path.name}.partial") if path else None
        with opened_journal(unfinished, self._problem_hash) as journal:
            if path:
                self._resume(journal, path)
            gaps = self._solve(journal, on_progress)
            with replacing(path) if path else io.BytesIO() as file:
                Reference(self._description(journal, gaps), journal).write(file)
                source = file.getvalue() if isinstance(file, io.BytesIO) else path
        if unfinished and not self._failures:
            unfinished.unlink()
        lacks = [f"no. {case} is left out: {why}" for case, why in self._failures.items()] + gaps
        if lacks:
            retry = " The same call tries only these again." if path else ""
            message = f"the reference is not whole; {'; '.join(lacks[:5])}.{retry}"
            warnings.warn(message, stacklevel=3)
        assert source
        return open_reference(SavedFile(source))

    def _solve(self, journal: Journal, on_progress: Callable[[float], None]) -> list[str]:
        """Directions depend on the whole test set, so it starts again when a state is left out."""
        solver = dispatched(self._solver, JournalledCalls(self._dispatch, journal))
        tangents = tangents_of(self._problem.definition, solver, "cpu")
        calls, done = self.forecast.calls_by_part, 0.0
        with solver.running(), np.errstate(all="ignore"):
            while True:
                kept, share, gaps = self._kept(), 0.0, []
                work = Tasks(self._problem, kept, tangents, journal, self._contents)
                for part, tasks in work.by_part():
                    for task in tasks:
                        gaps += self._do(task, journal, kept)
                        share += calls.get(part, 0) / len(tasks) / self.forecast.calls
                        done = min(1.0, max(done, share + 1e-9))
                        on_progress(done)
                    if self._kept() != kept:
                        break
                else:
                    return gaps

    def _kept(self) -> list[int]:
        kept = [case for case in range(len(self._problem.cases)) if case not in self._failures]
        if not kept:
            raise ModelError(f"the solver failed for every state: {self._failures[0]}")
        return kept

    def _do(self, task: Task, journal: Journal, kept: list[int]) -> list[str]:
        """Returns what is lacking, where no single state is to blame."""
        journal.task = task.name
        try:
            failures = task.solve() or {}
        except (ModelError, RequestError) as error:
            if task.case is None:
                return [f"it lacks the {task.name}: {error}"]
            failures = {task.case: f"for its tangent, {error}"}
        self._failures |= {kept[case]: why for case, why in failures.items()}
        if not failures:
            journal.forget_calls()
        return []

    def _description(self, table: Table, gaps: list[str]) -> Description:
        problem, kept = self._problem, self._kept()
        arguments = arguments_of(problem.cases, kept)
        states = None if arguments.state is None else table.add(arguments.state)
        inputs: Any = {name: table.add(each) for name, each in arguments.inputs.items()} or None
        if states and "states" not in problem.given.arguments:  # a map's one input
            states, inputs = None, states
        declared = {
            name: self._fields[name] for name in self._fields.keys() & {"horizon", "length"}
        }
        solver = dict(self._solver.metadata) | declared | {"sha256": self._solver_hash}
        return Description(
            solver=self._solver.metadata.model_validate(solver),
            contents=self._contents,
            problem=self._problem_hash,
            fields=self._fields,
            states=states,
            inputs=inputs,
            is_stepper=problem.is_stepper,
            kept=kept,
            failures=self._failures,
            gaps=gaps,
        )


def _contents(asked: Mapping[str, Any]) -> Contents:
    usual = {"gradients": True, "tangents": False, "adjoint_steps": 0}
    try:
        return Contents.model_validate({**usual, "history": None, "predicts": None, **asked})
    except ValidationError as error:
        raise RequestError.of(error) from None
