"""Making a reference: every question is asked of a truth that keeps the solver's answers."""

import io
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..core.arrays import Array, State
from ..core.operator import Held
from ..core.space import Space
from ..core.stepping import Framing
from ..diagnostics.reference import questions
from ..diagnostics.reference.contents import Forecast, forecast
from ..diagnostics.reference.journal import Journal, JournalledCalls, opened_journal
from ..diagnostics.reference.questions import Task
from ..diagnostics.reference.rechecking import Recheck
from ..diagnostics.reference.recording import Recording
from ..errors import ModelError, RequestError
from ..formats.tscope import SavedFile, array_bytes
from ..models.architectures import Options
from ..models.external.calling import Dispatch
from ..models.external.dispatch import InTurn, dispatched
from ..models.external.solver_hash import solver_hash
from ..models.external.wrappers import FixedOperator
from ..models.loading import truth_of
from ..models.prompts import NO_PROMPT
from ..models.signature import Signature
from ..problems.field_types import space_to_json
from ..problems.references.answers import Answer, Answers, as_point, name_of
from ..problems.references.contents import Contents
from ..problems.references.reference import Body, Reference
from ..problems.surrogate import Surrogate
from ..progress import messages
from ..storage import replacing
from .any_study import study
from .calls import Call

_KEPT_FIELDS = ("eta", "horizon", "length", "channels", "basis", "modes", "max_mode")
_OTHER_FIELDS = ("states", "inputs", "space", "output_space", "n", "endpoint", "base_seed")
_STEPS, _ADJOINT_STEPS, _ADJOINTS_UP_TO = 50, 10, 1024


class Maker:
    def __init__(
        self,
        solver: Any,
        given: Mapping[str, Any],
        asked: Mapping[str, Any],
        dispatch: Dispatch | None,
    ) -> None:
        self._given = given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() - {*_KEPT_FIELDS, *_OTHER_FIELDS}:
            fields = ", ".join([*_OTHER_FIELDS, *_KEPT_FIELDS])
            raise RequestError(
                f"a reference takes no {name!r:.40}; of an audit's, it takes {fields}"
            )
        if not given.keys() & {"states", "inputs"}:
            raise RequestError("a reference needs `states`, or a steady map's `inputs`")
        if isinstance(solver, Reference):
            raise RequestError("a reference is made from a solver, and this is one already")
        self._solver, self._dispatch = dispatched(truth_of(solver), dispatch), dispatch or InTurn()
        self._main = "states" if "states" in given else "inputs"
        self._contents = contents = _checked(asked, steps=_STEPS, adjoint_steps=0)
        self._idle = FixedOperator(
            partial(_idle, contents.framing),
            takes_eta=False,
            history=contents.history,
            predicts=contents.predicts,
        )
        self._whole = whole = setup_of(given | {"model": self._idle, "truth": self._solver})
        self._count = len(whole.problem.cases)
        for name in ("steps", "tangents", "adjoint_steps") * (not whole.problem.is_stepper):
            if asked[name]:
                raise RequestError(f"a steady map makes no runs, so it takes no {name}")
        self._first_case, self._first_output, self._is_black_box = self._trial()
        is_cheap = (
            whole.problem.is_stepper
            and not self._is_black_box
            and whole.problem.cases.space.size <= _ADJOINTS_UP_TO
        )
        steps = _STEPS if whole.problem.is_stepper else 1
        self._contents = _checked(asked, steps=steps, adjoint_steps=_ADJOINT_STEPS * is_cheap)
        self._failures: dict[int, str] = {}

    def _trial(self) -> tuple[int, State, bool]:
        """The first state that the solver takes, its output, and whether it is a black box."""
        whole, failure = self._whole, None
        signature, eta = (
            Signature(whole.problem.cases.space, None, whole.problem.cases.varied),
            whole.problem.definition.eta,
        )
        for case in range(self._count):
            operator = self._solver.mapping(signature, NO_PROMPT, Options(), eta)
            told = whole.problem.cases.inputs.at(
                np.array([case]), np.array([0]), without=whole.problem.cases.varied
            )
            try:
                self._solve_first = partial(
                    operator.with_inputs(told), whole.problem.cases.stack([case])
                )
                output = self._solve_first()[0]
            except ModelError as error:
                failure = failure or error
                continue
            if operator.is_random:
                raise ModelError("the truth is random, and a reference holds one run of each state")
            call = operator.adapter.call(whole.problem.cases[case], Held(told))
            return case, output, call.arrays == "numpy"
        assert failure
        raise failure

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self._whole, self._contents, self._first_output, self._is_black_box)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        request = self._whole.problem.definition.model_dump(mode="json", include={*_KEPT_FIELDS})
        fields = {name: request[name] for name in _KEPT_FIELDS if name in self._given}
        for name in ("space", "output_space"):
            space = getattr(self._whole.problem.definition, name) or getattr(self._solver, name)
            if isinstance(space, Space):
                fields[name] = space_to_json(space, whole=True)
            elif space:
                fields[name] = {key: space_to_json(each, whole=True) for key, each in space.items()}
        return fields | {"endpoint": False}

    @cached_property
    def _problem(self) -> str:
        """Not the solver's own hash, which a fix after a failure would change."""
        parts = [json.dumps(self._fields.get(name)) for name in ("eta", "space", "channels")]
        for cases in self._whole.problem.cases.batches():
            parts.append(name_of(as_point(arguments_at(self._whole, cases))))
        return name_of(parts)

    def finished(self, path: Path) -> Reference | None:
        """The file itself, if it already holds what is asked for."""
        if not (earlier := self._earlier(path)):
            return None
        body, asked = earlier.body, (self._contents, self._fields, self._solver_hash)
        if (body.contents, body.fields, body.card.sha256) != asked or body.failures or body.gaps:
            return None
        self._still_true(earlier.answers, body.card.sha256, path)
        return earlier

    def _earlier(self, path: Path | None) -> Reference | None:
        if not (path and path.exists()):
            return None
        earlier = Reference(SavedFile(path))
        if earlier.body.problem != self._problem:
            raise RequestError(f"{path} is a reference for other states; choose another path")
        return earlier

    @cached_property
    def _solver_hash(self) -> str:
        return solver_hash(self._solver.wrapper.function, self._solve_first)

    def _still_true(self, answers: Answers, solver: str, path: Path) -> list[Answer]:
        """Those answers of an earlier `solver` that hold for this one. Its outputs all must."""
        cases = [
            case
            for case in range(self._first_case, self._count)
            if answers.of("output", name_of(as_point(arguments_at(self._whole, np.array([case])))))
        ]
        if not cases:
            return []
        fields = self._given | fields_at(self._whole, np.array(cases), self._main)
        setup = setup_of(fields | {"model": self._idle, "truth": self._solver})
        with self._solver.running(), np.errstate(all="ignore"):
            recheck = Recheck(setup, answers, str(path))
            recheck.check_extremes()
            if solver == self._solver_hash:
                return answers.all
            messages.print(f"The solver may have changed since {path} was made; checking it all.")
            return recheck.confirmed()

    def _resume(self, journal: Journal, unfinished: Path, path: Path) -> None:
        if journal.all:
            answers = self._still_true(journal, journal.solver, unfinished)
        elif earlier := self._earlier(path):
            answers = self._still_true(earlier.answers, earlier.metadata.sha256, path)
            journal.take([], ((n, earlier.file.content(n)) for n in earlier.body.array_names()))
        else:
            answers = []
        if (journal.solver, journal.all) != (self._solver_hash, answers):
            journal.hand_to(self._solver_hash, answers)

    def make(self, path: Path | None, on_progress: Callable[[float], None]) -> Reference:
        unfinished = path and path.with_name(f"{path.name}.partial")
        with opened_journal(unfinished, self._problem) as journal:
            if path and unfinished:
                self._resume(journal, unfinished, path)
            solver = dispatched(self._solver, JournalledCalls(self._dispatch, journal))
            with solver.running(), np.errstate(all="ignore"):
                gaps = self._ask_all(Recording(solver, journal), journal, on_progress)
            reference = self._written(journal, gaps, path)
        if unfinished and not self._failures:
            unfinished.unlink()
        if (
            lacks := [f"no. {case} is left out: {why}" for case, why in self._failures.items()]
            + gaps
        ):
            retry = " The same call tries only these again." * bool(path)
            warnings.warn(
                f"the reference is not whole; {'; '.join(lacks[:5])}.{retry}", stacklevel=4
            )
        return reference

    def _ask_all(
        self, truth: Recording, journal: Journal, on_progress: Callable[[float], None]
    ) -> list[str]:
        """Directions depend on the whole test set, so it starts again when a state is left out."""
        gaps: list[str] = []
        self._failures, done, calls = {}, 0.0, self.forecast.calls_by_part
        while True:
            kept, failures, share = self._kept(), len(self._failures), 0.0
            fields = self._given | fields_at(self._whole, kept, self._main)
            fields |= {"model": self._idle, "truth": truth}
            for part, listed in self._tasks(fields):
                for task in (tasks := [*listed]):
                    gaps += self._ask(task, journal, kept)
                    share += calls.get(part, 0) / len(tasks) / self.forecast.calls
                    on_progress(done := min(1.0, max(done, share + 1e-9)))
                if len(self._failures) > failures:
                    break
            else:
                return gaps

    def _kept(self) -> Array:
        if len(self._failures) == self._count:
            raise ModelError(f"the solver failed for every state: {self._failures[0]}")
        return np.array([case for case in range(self._count) if case not in self._failures])

    def _tasks(self, fields: dict[str, Any]) -> Iterator[tuple[str, Iterable[Task]]]:
        setup, contents = setup_of(fields), self._contents
        yield "runs", questions.runs(setup, contents.frames)
        yield "tangents", questions.tangents(setup)
        yield "gradients", questions.gradients(setup) if contents.gradients else ()
        studies: dict[str, Any] = {}
        if contents.tangents:
            studies["tangents along the runs"] = {"name": "rollout", "steps": contents.steps}
        for objective in ("norm", "misfit") * bool(contents.adjoint_steps):
            own = {"name": "adjoint", "steps": contents.adjoint_steps, "objective": objective}
            studies[f"adjoints of the {objective}"] = own
        yield "studies", [Task(k, partial(_study, fields | own)) for k, own in studies.items()]

    def _ask(self, task: Task, journal: Journal, kept: Array) -> list[str]:
        """Returns what is lacking, where no single state is to blame."""
        journal.task = task.name
        try:
            failures = task.ask() or {}
        except (ModelError, RequestError) as error:
            if task.case is None:
                return [f"it lacks the {task.name}: {error}"]
            failures = {task.case: f"for its tangent, {error}"}
        self._failures |= {int(kept[case]): why for case, why in failures.items()}
        if not failures:
            journal.forget_calls()
        return []

    def _written(self, journal: Journal, gaps: list[str], path: Path | None) -> Reference:
        kept, arrays = self._kept(), dict[str, bytes]()

        def named(values: Any) -> Any:
            if isinstance(values, dict):
                return {name: named(each) for name, each in values.items()}
            if values is not None:
                arrays[name_of(values)] = array_bytes(values)
            return None if values is None else name_of(values)

        own = fields_at(self._whole, kept, self._main)
        declared = {
            name: self._fields[name] for name in ("horizon", "length") if name in self._fields
        }
        card = dict(self._solver.metadata) | declared | {"sha256": self._solver_hash}
        body = Body(
            card=self._solver.metadata.model_validate(card),
            contents=self._contents,
            problem=self._problem,
            fields=self._fields,
            states=named(own.get("states")),
            inputs=named(own.get("inputs")),
            is_stepper=self._whole.problem.is_stepper,
            kept=kept.tolist(),
            failures=self._failures,
            gaps=gaps,
            answers=journal.all,
        )
        with replacing(path) if path else io.BytesIO() as file:
            body.write(file, lambda name: arrays.get(name) or journal.content(name))
            source = file.getvalue() if isinstance(file, io.BytesIO) else path
        assert source
        return Reference(SavedFile(source))


def _checked(asked: Mapping[str, Any], **defaults: int) -> Contents:
    unset = {name: value for name, value in defaults.items() if asked[name] is None}
    try:
        return Contents.model_validate({**asked, **unset})
    except ValidationError as error:
        raise RequestError.of(error) from None


def _study(fields: dict[str, Any]) -> None:
    study(**fields)


def _idle(framing: Framing, state: Any = None, **_: Any) -> Any:
    """A model that does nothing, beside which a study asks all its questions of the truth."""
    state = state[-1] if framing.history else state
    return state.expand(framing.predicts, *state.shape) if framing.predicts else state + 0


def setup_of(fields: dict[str, Any]) -> Surrogate:
    return Call.of(None, None, fields).for_an_audit()[0]


def arguments_at(setup: Surrogate, indices: Array) -> Held:
    """Each argument of the user's functions, as the user would give it."""
    cases = setup.problem.cases
    state = None if cases.varied else cases.space.as_given(cases.stack(indices))
    return Held(cases.inputs.at(indices, 0 * indices), state)


def fields_at(setup: Surrogate, indices: Array, main: str) -> dict[str, Any]:
    """`main` is the field that held the argument that goes by position."""
    arguments = arguments_at(setup, indices)
    fields: dict[str, Any] = {"inputs": arguments.inputs} if arguments.inputs else {}
    if arguments.state is None:
        return fields
    return {main: arguments.state, "endpoint": False, "n": setup.problem.definition.n} | fields
