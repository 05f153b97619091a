"""What the user says about a problem, checked but with none of its arrays read."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from ..core.basis import BasisName
from ..core.grid import Grid
from ..core.space import Space
from ..core.state_form import Shape, StateForm
from ..errors import RequestError
from ..models.task import Channels, Horizon, Lengths, Points, comma_separated
from .arranging import arranged
from .checked import Checked
from .field_types import Base, Data, InputArrays, OneSpace, Outputs, Spaces, Stack
from .source import Source
from .spaces import declared_for

MAX_CONTEXTS = 100
# How many frames of a data set an audit looks at, unless `states` says otherwise.
AUDITED_FRAMES = 16


def _listed(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Seed = Annotated[int, Field(ge=0, lt=2**32 + MAX_CONTEXTS)]
Names = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=200)], ...], BeforeValidator(_listed)
]
HiddenParameter = Annotated[float | tuple[float, ...], BeforeValidator(comma_separated)]


class Definition(Checked):
    """The arguments that define a problem. `defaults.completed` fills in those left out."""

    equation: str | None = None
    truth: str | None = Field(None, description="A name from /truths, in place of our solver")
    eta: HiddenParameter | None = Field(None, description="The hidden parameter")
    base: Base | None = Field(
        None, description="A named state, `random`, an uploaded state's id, or the values"
    )
    states: Stack | None = Field(
        None, description="In place of `base`: a count of random states, a stack, or a stack's id"
    )
    inputs: InputArrays | None = Field(
        None,
        description="A map's inputs, or by name a step's arguments besides its state: for each, "
        "a stack or a stack's id",
    )
    outputs: Outputs | None = Field(
        None, description="In place of `truth`: a steady map's true output for each of `inputs`"
    )
    data: Data | None = Field(
        None,
        description="In place of `truth`: runs of shape (runs, frames, …) or their id, or by name "
        "those of each field",
    )
    space: Spaces | None = Field(
        None,
        description='Where the states or inputs lie: {"kind": "mesh", "points": …, "cells": …}, '
        '{"kind": "sphere", "lat": …, "lon": …} or {"kind": "grid", "shape": …}, each with an '
        'optional "mask"; or one for each named input',
    )
    output_space: OneSpace | None = Field(None, description="Where a map's output lies")
    base_seed: Seed | None = Field(None, description="Which random states; `seed` by default")
    bandwidth: int | None = Field(None, ge=1, description="Modes in the demos and random states")
    modes: int | None = Field(None, ge=1, description="The largest |k| in the projected map")
    max_mode: int | None = Field(None, ge=1, description="Last mode of the gain curves")
    basis: BasisName = Field(
        "fourier",
        description="sine or cosine for walls, or pod. A mesh, a mask and a sphere have their own",
    )
    n: Points | None = Field(None, description="Points, or one number for each axis")
    length: Lengths | None = Field(None, description="The domain's size, or one for each axis")
    channels: Channels | None = Field(None, description="Fields on the first axis of a state")
    horizon: Horizon | None = Field(None, description="The time that one step advances")
    endpoint: bool | None = Field(
        None, description="Whether the last point of given values repeats the first"
    )
    layout: str | None = Field(
        None,
        exclude=True,
        description="The axes of the given arrays in words, such as `sample time x y channel`",
    )
    channels_last: bool | None = Field(
        None, exclude=True, description="Whether the model and the solver take their channels last"
    )
    channel_names: Names | None = Field(None, description="A name for each channel, for results")
    as_dict: bool | None = Field(
        None, description="Whether the model and the solver take a dict of the named channels"
    )
    form: StateForm | None = Field(
        None, description="What `channels_last` and a dict of fields have settled about a state"
    )
    output_form: StateForm | None = Field(None, description="The same for a map's `outputs`")
    notes: tuple[str, ...] = Field((), description="What was decided in reading the states")
    assumed: tuple[str, ...] = Field((), description="The fields that were filled by a guess")

    @model_validator(mode="before")
    @classmethod
    def _with_channels_first(cls, arguments: Any) -> Any:
        return arranged(arguments) if isinstance(arguments, dict) else arguments

    def gives(self, *names: str) -> bool:
        """Whether any of these arguments is given."""
        return any(getattr(self, name) is not None for name in names)

    @property
    def named_inputs(self) -> dict[str, Any]:
        return self.inputs if isinstance(self.inputs, dict) else {}

    @property
    def has_state(self) -> bool:
        """Whether some argument goes by position. Only a map of named inputs has none."""
        return self.gives("base", "states", "data") or not self.named_inputs

    @property
    def is_test_set(self) -> bool:
        return self.gives("states", "data") or not self.has_state

    @property
    def has_solver(self) -> bool:
        return bool(self.truth or (self.equation and not self.gives("data", "outputs")))

    @property
    def reference(self) -> str:
        """The name of what a model is compared with."""
        return str(self.truth or self.equation) if self.has_solver else "the data"

    @property
    def differentiated_inputs(self) -> list[str]:
        """The named inputs that hold floats. Others are held fixed, unless nothing else varies."""
        inputs = self.named_inputs
        if len(inputs) == 1 and not self.has_state:
            return list(inputs)
        return [name for name, value in inputs.items() if not Source.of(value, name).is_discrete]

    @property
    def main_argument(self) -> str | None:
        """What `n`, `channels` and `modes` describe: the first field, or None for a state."""
        if self.has_state:
            return None
        names = self.differentiated_inputs
        if not names:
            raise RequestError(
                "every input holds integers or booleans, which are held fixed; give one as floats"
            )
        fields = [name for name in names if Source.of(self.named_inputs[name], name).shape]
        return (fields or names)[0]

    @property
    def runs_and_frames(self) -> tuple[int, int]:
        """The first two axes of `data`."""
        runs = Source.of(self.data, "data")
        if not runs.shape or len(runs.shape) < 2:
            raise RequestError("data must be runs, of shape (runs, frames, …); these are states")
        return runs.count, runs.shape[0]

    @property
    def source(self) -> Source:
        """How many cases an audit has, and the shape of each if they are given."""
        if self.data is not None:
            runs, frames = self.runs_and_frames
            source = Source.of(self.data, "data")
            count = self.states or min(AUDITED_FRAMES, runs * (frames - 1))
            return source._replace(count=count, shape=(source.shape or ())[1:])
        if main := self.main_argument:
            inputs = {name: Source.of(value, name) for name, value in self.named_inputs.items()}
            count = max(each.count for each in inputs.values())
            shape = self.in_our_order(main, inputs[main].shape or ())
            return inputs[main]._replace(count=count, shape=shape)
        if self.states is not None:
            return Source.of(self.states, "states")
        return Source.of(self.base, "base", is_stack=False)

    def in_our_order(self, name: str, shape: Shape) -> Shape:
        """The shape of a named input on its declared space, with any last channels put first."""
        space = declared_for(self.space, name)
        is_last = self.form and self.form.channels_last
        if is_last and isinstance(space, Space) and shape[:-1] == space.shape:
            return shape[-1], *space.shape
        return shape

    @property
    def run_count(self) -> int:
        """How many runs there are: one from each state, or from the start of each run of data."""
        if self.data is None:
            return self.source.count
        runs = self.runs_and_frames[0]
        return min(self.states or runs, runs)

    def recorded_steps(self, reads: int) -> int | None:
        """How far the data reaches after a history of `reads` frames; None with a solver."""
        if self.data is None or self.has_solver:
            return None
        return self.runs_and_frames[1] - reads


class CompleteDefinition(Definition):
    """A definition with every default filled in."""

    base_seed: int
    bandwidth: int
    modes: int
    max_mode: int
    length: Lengths
    horizon: float

    @property
    def grid(self) -> Grid:
        """A plain grid with the shape of a state, or of a map's main input."""
        if self.n is None:
            return Grid(self.channels or 1)
        arrays = self.base, self.states, self.data
        is_complex = any(getattr(each, "is_complex", False) for each in arrays)
        return Grid(self.n, self.length).with_channels(self.channels, is_complex=is_complex)
