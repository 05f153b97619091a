"""A reference: one file that is the truth in place of a solver."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from pydantic import BaseModel, ConfigDict, Field

from ...core.arrays import Array, Eta
from ...core.operator import Held
from ...core.stepping import Framing
from ...errors import NotHeldError
from ...formats import tscope
from ...formats.state import BaseState
from ...formats.tscope import Header
from ...models.metadata import ModelMetadata
from ...storage import replacing
from ...wording import plural
from ..cases import Cases, RunCases
from ..truth import SolverTruth
from .matching import Points, arguments_of, as_point
from .steps import StoredTangents
from .table import MAX_GRADIENT_STEPS, Table

# The arguments of its problem that a reference brings along, besides the states and inputs.
STORED_FIELDS = (
    *("eta", "horizon", "length", "channels", "basis", "modes", "max_mode"),
    *("form", "output_form", "channel_names", "as_dict"),
)
STORED_SPACES = ("space", "output_space")
_REMEDY = (
    "Give the solver itself, or make the reference with the same states, `modes` and `basis`, and "
    "the model's `history` and `predicts`. An in-context model needs its `prompt`"
)
_CARD_STEPS, _MAX_STEPS, _MAX_FRAMES = 50, 100_000, 32


class Contents(BaseModel):
    """The arguments of `reference` that say what it holds."""

    model_config = ConfigDict(frozen=True)

    steps: int = Field(ge=1, le=_MAX_STEPS)
    gradients: bool
    tangents: bool
    adjoint_steps: int = Field(ge=0, le=MAX_GRADIENT_STEPS)
    history: int | None = Field(ge=1, le=_MAX_FRAMES)
    predicts: int | None = Field(ge=1, le=_MAX_FRAMES)

    @property
    def framing(self) -> Framing:
        return Framing(self.history, self.predicts)

    @property
    def frames(self) -> int:
        """The frames of each run after its first."""
        return self.steps + self.framing.reads - 1


class Description(BaseModel):
    """What a reference was made from and what it holds. Arrays go by their names."""

    solver: ModelMetadata
    contents: Contents
    # The hash of all the states that were given, with those that failed, and of their space and η.
    problem: str
    # The problem's arguments that are JSON.
    fields: dict[str, Any]
    states: str | None
    inputs: str | dict[str, str] | None
    is_stepper: bool
    kept: list[int] = Field(min_length=1)
    failures: dict[int, str]
    # What could not be solved, where no single state is to blame.
    gaps: list[str]


class Reference(SolverTruth):
    """What `reference` returns. Give it as `truth`. Printing it says what it holds.

    Attributes:
        states: The states that it holds, with any channels first, or None for a map.
        inputs: The inputs that go with them, or those of a map.
        steps: The length of its runs.
        kept: Where each of those stood among the ones that were given.
        failures: Why each of the others was left out, under its index.

    Example:
        >>> reference = ts.reference(solver, states=states[:2], steps=3, adjoint_steps=0)
        >>> ts.load(reference.save("solver.tscope")).states.shape
        (2, 32)
    """

    tangents: StoredTangents

    def __init__(
        self, description: Description, table: Table, numbers: list[int] | None = None
    ) -> None:
        self.description, self.table, self.metadata = description, table, description.solver
        self.contents, self.steps = description.contents, description.contents.steps
        self.kept, self.failures = description.kept, description.failures
        eta = description.fields.get("eta")
        tangents = StoredTangents(table, numbers or self.kept, eta, self._refusal)
        super().__init__(tangents, 0, keeps_runs=False)

    @property
    def states(self) -> Array | None:
        name = self.description.states
        return self.table.array(name) if name else None

    @property
    def inputs(self) -> Array | dict[str, Array] | None:
        names = self.description.inputs
        if isinstance(names, dict):
            return {key: self.table.array(name) for key, name in names.items()}
        return self.table.array(names) if names else None

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one file, which `load` opens on a machine that has no solver."""
        path = Path(path).expanduser()
        with replacing(path) as file:
            self.write(file)
        return path

    def write(self, file: IO[bytes]) -> None:
        table, name = self.table, self.metadata.name
        header = Header.now(
            "reference", f"Reference of {name}", models={name: self.metadata.sha256}
        )
        body = _as_json(self.description)
        body["rows"] = [_as_json(row) for row in table.rows.values()]
        body["choices"] = {key: _as_json(each) for key, each in table.choices.items()}
        arrays = ((each, table.content(each)) for each in sorted(self.array_names()))
        tscope.write(file, header, body, arrays)

    def array_names(self) -> set[str]:
        states, inputs = self.description.states, self.description.inputs
        own = [states, *inputs.values()] if isinstance(inputs, dict) else [states, inputs]
        return self.table.array_names() | set(filter(None, own))

    def arguments(self) -> Held:
        """The arguments of the solver's first call for each of its cases."""
        inputs = self.inputs
        if isinstance(inputs, dict):
            return Held(inputs, self.states)
        return Held(state=self.states if inputs is None else inputs)

    def for_cases(self, cases: Cases, eta: Eta | None) -> "Reference":
        """As the truth of a problem, each of whose states must be one of its own."""
        self.tangents.check_eta(eta)
        if isinstance(cases, RunCases):
            raise self._refusal("the frames of `data`", "Leave out `data`, or give the solver")
        own = self.arguments()
        points = Points([as_point(own.rows([index])) for index in range(len(self.kept))])
        numbers = []
        for case in range(len(cases)):
            index = points.find(as_point(arguments_of(cases, [case])))
            if index is None:
                raise self._refusal("the solver's output for this state")
            numbers.append(self.kept[index])
        return Reference(self.description, self.table, numbers)

    def completed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A problem's arguments, with this reference's own for those that were left out."""
        own, count = dict(self.description.fields), given.get("states")
        if given.keys() & {"base", "data"} or not isinstance(count, int | None):
            own.pop("form", None)  # other states have their own order of axes
            return own | {"endpoint": None} | dict(given)
        if count and count > len(self.kept):
            held = plural(len(self.kept), "state")
            raise NotHeldError(f"this reference holds {held}, not {count}")
        for name, values in (("states", self.states), ("inputs", self.inputs)):
            if isinstance(values, dict):
                own[name] = {key: stack[:count] for key, stack in values.items()}
            elif values is not None:  # any doubt about their axes was settled when it was made
                own[name] = BaseState(values[:count], (), has_known_axes=True)
        return own | {name: value for name, value in given.items() if name != "states"}

    def settings_for(self, study: str, asked: Any, model: ModelMetadata) -> dict[str, Any]:
        """The defaults of a study that it can serve. One that it cannot is refused at once."""
        contents, reads = self.contents, model.framing.reads
        if study == "lyapunov":
            remedy = "Give the solver, or no truth"
            raise self._refusal("the tangents of a Lyapunov spectrum", remedy)
        if not self.description.is_stepper or study not in ("rollout", "assess", "adjoint"):
            return {}
        held = contents.frames - reads + 1
        usual = min(held, _CARD_STEPS) if study == "assess" else held
        steps = asked.steps or max(usual, 1)
        if study != "adjoint" and steps > held:
            remedy = f"Make it with steps={steps + reads - 1}"
            raise self._refusal(f"runs of {plural(steps)}", remedy)
        if study == "adjoint" and steps > contents.adjoint_steps:
            remedy = f"Make it with adjoint_steps={steps}"
            raise self._refusal(f"adjoints through {plural(steps)}", remedy)
        if study != "rollout" or contents.tangents:
            return {"steps": steps}
        if asked.tangents:
            raise self._refusal("tangents along its runs", "Make it with tangents=True")
        return {"steps": steps, "tangents": False}

    def _refusal(self, what: str, remedy: str = _REMEDY) -> NotHeldError:
        if remedy == _REMEDY and not self.contents.gradients:
            remedy = f"It was made with gradients=False. {remedy}"
        return NotHeldError(f"this reference does not hold {what}. It holds {self._held}. {remedy}")

    @property
    def _held(self) -> str:
        contents, gaps, count = self.contents, self.description.gaps, len(self.kept)
        if self.description.is_stepper:
            parts = [f"runs of {plural(self.steps)} from {plural(count, 'state')}"]
        else:
            parts = [f"the outputs for {plural(count, 'input')}"]
        frames = contents.model_dump(include={"history", "predicts"}, exclude_none=True)
        parts.append("an audit's tangents" + "".join(f" for {k}={v}" for k, v in frames.items()))
        if contents.gradients and not gaps:
            parts.append("an assessment's gradients")
        if contents.tangents:
            parts.append("tangents along the runs")
        if contents.adjoint_steps:
            parts.append(f"adjoints through {plural(contents.adjoint_steps)}")
        return "; ".join([", ".join(parts), *gaps])

    def __repr__(self) -> str:
        failures = (f"  left out no. {case}: {why}" for case, why in self.failures.items())
        return "\n".join([f"Reference of {self.metadata.name}, with {self._held}", *failures])


def _as_json(part: BaseModel) -> dict[str, Any]:
    return part.model_dump(mode="json", exclude_defaults=True)
