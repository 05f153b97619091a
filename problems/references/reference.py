"""A reference: one file that serves as the truth in place of a solver."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from pydantic import BaseModel

from ...core.arrays import Eta
from ...core.operator import Operator
from ...errors import NotHeldError, SavedFileError
from ...formats import tscope
from ...formats.state import BaseState
from ...formats.tscope import Header, SavedFile
from ...models.architectures import Options
from ...models.metadata import ModelMetadata
from ...models.model import Model
from ...models.prompts import Prompt
from ...models.signature import Signature
from ...storage import replacing
from ...wording import plural
from .answers import Answer, Answers
from .contents import Contents
from .replay import StoredOperator

_REMEDY = (
    "Give the solver itself, or make the reference with the same states, `modes` and `basis`, and "
    "the model's `history` and `predicts`. An in-context model needs its `prompt`"
)
_CARD_STEPS = 50
_NO_GRADIENTS = "It was made with gradients=False"


class UsersTruth(Model):
    """One that takes any signature, as a user's function does."""

    def operator(self, grid: Any, prompt: Prompt, options: Options, eta: Eta | None) -> Operator:
        return self.mapping(Signature(grid, grid), prompt, options, eta)


class Body(BaseModel):
    card: ModelMetadata
    contents: Contents
    # Names the states and the fields that were asked for, with those that failed.
    problem: str
    # The audit's fields that are JSON, and the names of the arrays for the others.
    fields: dict[str, Any]
    states: str | None
    inputs: str | dict[str, str] | None
    is_stepper: bool
    kept: list[int]
    failures: dict[int, str]
    gaps: list[str]
    answers: list[Answer]

    def array_names(self) -> Iterator[str]:
        inputs = self.inputs.values() if isinstance(self.inputs, dict) else [self.inputs]
        stored = (name for each in self.answers for name in (each.values, each.given))
        return iter(dict.fromkeys(filter(None, [self.states, *inputs, *stored])))

    def write(self, file: IO[bytes], content: Any) -> None:
        """`content` gives the bytes of an array."""
        title = f"Reference of {self.card.name}"
        header = Header.now("reference", title, models={self.card.name: self.card.sha256})
        arrays = ((name, content(name)) for name in self.array_names())
        tscope.write(file, header, self.model_dump(mode="json", exclude_defaults=True), arrays)


class Reference(UsersTruth):
    """What `reference` returns. Give it as `truth`. Printing it says what it holds.

    Attributes:
        states: The states that it holds, or None for a map.
        inputs: The inputs that go with them, or those of a map.
        steps: The length of its runs.
        kept: Where each of those stood among the ones that were given.
        failures: Why each of the others was left out, under its index.

    Example:
        >>> assess(model, truth=load("solver.tscope"))
    """

    def __init__(self, file: SavedFile) -> None:
        if file.header.kind != "reference":
            raise SavedFileError(f"{file.name} holds a saved {file.header.kind}, not a reference")
        with file.checking():
            self.body = body = Body.model_validate(file.body())
        self.file, self.metadata, self.answers = file, body.card, Answers(body.answers, file.array)
        self.steps, self.kept, self.failures = body.contents.steps, body.kept, body.failures
        self.stored_frames = body.contents.frames

    @property
    def states(self) -> Any:
        return self.body.states and self.file.array(self.body.states)

    @property
    def inputs(self) -> Any:
        if isinstance(names := self.body.inputs, dict):
            return {name: self.file.array(each) for name, each in names.items()}
        return names and self.file.array(names)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one file, which `load` opens on a machine that has no solver."""
        with replacing(path := Path(path).expanduser()) as file:
            self.body.write(file, self.file.content)
        return path

    def mapping(
        self, signature: Signature, prompt: Prompt, options: Options, eta: Eta | None
    ) -> Operator:
        held: Any = self.body.fields.get("eta")
        if eta is not None and not (
            np.shape(eta) == np.shape(held) and np.allclose(eta, held, 1e-7, 0)
        ):
            raise NotHeldError(f"this reference was solved at η = {held}, and not at {eta}")
        return StoredOperator(self.answers, signature, self._refusal)

    def completed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """An audit's fields, with this reference's own for those that were left out."""
        own, count = dict(self.body.fields), given.get("states")
        if given.keys() & {"base", "data"} or not isinstance(count, int | None):
            return own | {"endpoint": None} | dict(given)
        if count and count > len(self.kept):
            raise NotHeldError(
                f"this reference holds {plural(len(self.kept), 'state')}, not {count}"
            )
        for name, values in (("states", self.states), ("inputs", self.inputs)):
            if isinstance(values, dict):
                own[name] = {key: stack[:count] for key, stack in values.items()}
            elif values is not None:  # any doubt about their axes was settled when it was made
                own[name] = BaseState(values[:count], (), has_known_axes=True)
        return own | {name: value for name, value in given.items() if name != "states"}

    def settings_for(self, study: str, request: Any, model: ModelMetadata) -> dict[str, Any]:
        """The defaults of a study that it can serve. One that it cannot is refused at once."""
        contents, reads = self.body.contents, model.framing.reads
        if study == "lyapunov":
            raise self._refusal(
                "the tangents of a Lyapunov spectrum", "Give the solver, or no truth"
            )
        if not self.body.is_stepper or study not in ("rollout", "assess", "adjoint"):
            return {}
        held = contents.frames - reads + 1
        usual = min(held, _CARD_STEPS) if study == "assess" else held
        if (steps := request.steps or max(usual, 1)) > held and study != "adjoint":
            raise self._refusal(
                f"runs of {plural(steps)}", f"Make it with steps={steps + reads - 1}"
            )
        if study == "adjoint" and steps > contents.adjoint_steps:
            remedy = f"Make it with adjoint_steps={steps}"
            raise self._refusal(f"adjoints through {plural(steps)}", remedy)
        tangents = getattr(request, "tangents", None)
        if tangents and not contents.tangents:
            raise self._refusal("tangents along its runs", "Make it with tangents=True")
        is_open = study == "rollout" and tangents is None and not contents.tangents
        return {"steps": steps} | ({"tangents": False} if is_open else {})

    def _refusal(self, what: str, remedy: str | None = None) -> NotHeldError:
        if not remedy:
            remedy = _REMEDY if self.body.contents.gradients else f"{_NO_GRADIENTS}. {_REMEDY}"
        return NotHeldError(f"this reference does not hold {what}. It holds {self._held}. {remedy}")

    @property
    def _held(self) -> str:
        body, contents = self.body, self.body.contents
        start = f"runs of {plural(self.steps)} from" if body.is_stepper else "the outputs for"
        parts = [f"{start} {plural(len(self.kept), 'state' if body.is_stepper else 'input')}"]
        frames = contents.model_dump(include={"history", "predicts"}, exclude_none=True)
        parts.append(
            " ".join(["an audit's tangents", *(f"for {k}={v}" for k, v in frames.items())])
        )
        parts += ["an assessment's gradients"] * (contents.gradients and not body.gaps)
        parts += ["tangents along the runs"] * contents.tangents
        parts += [f"adjoints through {plural(contents.adjoint_steps)}"] * bool(
            contents.adjoint_steps
        )
        return "; ".join([", ".join(parts), *body.gaps])

    def __repr__(self) -> str:
        failures = (f"  left out no. {case}: {why}" for case, why in self.failures.items())
        return "\n".join([f"Reference of {self.metadata.name}, with {self._held}", *failures])
