"""Checking a user's model against uploaded data: what a client sends, and what it gets back."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.sections import Geometry, Rows, Section, Values
from ..diagnostics.studies.result import Frames
from ..diagnostics.table import Table
from ..errors import RequestError

# The name of the model and of the data that `ts.explore` was given.
SCRIPT = "(script)"
# More runs would hardly change a grade, and each costs as much as the first.
DEFAULT_RUNS = 64

UploadId = Annotated[str, Field(pattern=r"^[0-9a-f]{24}$")]
Text = Annotated[str, Field(max_length=500)]


def _two_ends(value: Any) -> Any:
    """A pair from text such as `0, none`."""
    if not isinstance(value, str):
        return value
    ends = [end.strip() for end in value.split(",")]
    if len(ends) != 2:
        raise ValueError("give the least and the largest value, as in 0, 1 or 0, none")
    return [None if end.lower() in ("", "none") else end for end in ends]


class Upload(BaseModel):
    """A file on the server."""

    id: str
    name: str
    size: int = Field(description="In bytes")
    saved: datetime
    holds_weights: bool = Field(False, description="Whether it is a torch model, and not data")

    @property
    def is_onnx(self) -> bool:
        return self.name.lower().endswith(".onnx")


class Script(BaseModel):
    """What `ts.explore` was given."""

    model: str
    data: str | None = Field(description="A description, or null if no data was given")


class Uploads(BaseModel):
    files: list[Upload] = Field(description="The newest first")
    limit: int = Field(description="The most bytes that a file may have")
    script: Script | None = None

    def get(self, upload_id: str | None) -> Upload | None:
        return next((each for each in self.files if each.id == upload_id), None)


class DataOptions(BaseModel):
    """How to read a data set. What is left out is taken from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    kind: Literal["runs", "pairs"] | None = Field(
        None, description="Runs in time, or a steady map's inputs and outputs"
    )
    variable: Text | None = Field(None, description="The array of runs; `u,v` makes channels")
    layout: Text | None = Field(None, description="Its axes, or the inputs': `sample time x y`")
    dimensions: int | None = Field(None, ge=1, le=3, description="How many axes of runs are space")
    every: int | None = Field(None, ge=1, description="Keep every n-th frame")
    inputs: Text | None = Field(None, description="The arrays that go in, with commas between")
    outputs: Text | None = Field(None, description="The array that should come out")
    output_layout: Text | None = Field(None, description="The axes of the outputs")
    output_file: UploadId | None = Field(None, description="If the outputs are in another file")
    cases: int | None = Field(
        None, ge=1, description=f"How many runs or pairs to use; {DEFAULT_RUNS} runs by default"
    )

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise RequestError.of(error, cls.model_fields) from None


class CheckRequest(DataOptions):
    """Data, and one of `onnx`, `predictions` and `model`."""

    data: UploadId | Literal["(script)"] | None = Field(
        None, description="The id of the uploaded data"
    )
    onnx: UploadId | None = Field(None, description="The id of an uploaded ONNX file")
    predictions: UploadId | None = Field(None, description="Or of the model's saved outputs")
    model: Text | None = Field(None, description="Or a name from /models")
    prediction_variable: Text | None = Field(None, description="The array of the predictions")
    prediction_layout: Text | None = Field(None, description="Its axes")
    history: int | None = Field(None, ge=1, le=64, description="Frames that an ONNX model reads")
    steps: int | None = Field(None, ge=1, le=2000, description="The length of a forecast")
    free_steps: int | None = Field(None, ge=1, le=20_000, description="The length of a free run")
    bounds: Annotated[tuple[float | None, float | None], BeforeValidator(_two_ends)] | None = Field(
        None, description="The least and the largest value that the physics allows, or null"
    )
    noise: float | None = Field(
        None, ge=0, description="The standard deviation of the data's noise"
    )
    stationary: bool | None = Field(None, description="Whether the true runs have settled")

    @property
    def card_settings(self) -> dict[str, Any]:
        """The keywords of `assess` that are given."""
        names = {"steps", "free_steps", "bounds", "noise", "stationary"}
        return self.model_dump(include=names, exclude_none=True)

    @property
    def data_options(self) -> DataOptions:
        return DataOptions(**self.model_dump(include={*DataOptions.model_fields}))

    @property
    def has_model(self) -> bool:
        return bool(self.onnx or self.predictions or self.model)

    @property
    def files(self) -> list[str]:
        """The ids of the uploads that it needs."""
        named = (self.data, self.output_file, self.onnx, self.predictions)
        return [each for each in named if each and each != SCRIPT]

    def check_whole(self) -> None:
        if not self.data:
            raise RequestError("give `data`, the id of a file in /uploads")
        if [self.onnx, self.predictions, self.model].count(None) != 2:
            raise RequestError("give exactly one of `onnx`, `predictions` and `model`")
        if self.data == SCRIPT and self.model != SCRIPT:
            raise RequestError("the script's data goes only with its model; upload it for another")


class FrameRequest(CheckRequest):
    """A check, and one frame of one of its runs."""

    run: int = Field(0, ge=0, description="The number of a run or of a pair")
    frame: int = Field(0, ge=0, description="The frame that is audited, or at which a run starts")


class CheckTask(BaseModel):
    """One call of a worker. The files' names are part of it, since they stand in its result."""

    task: Literal["assess", "stabilize", "run", "audit"]
    request: FrameRequest
    names: dict[str, str]
    # It keeps a result out of the cache: a script's model may change, and a cure's file may go.
    nonce: str = ""


class Snapshot(Section):
    """One state, thinned for a picture."""

    title: str
    axes: Rows
    values: Values
    space: Geometry


class DataSummary(Section):
    """How a data set was read."""

    options: DataOptions = Field(description="With what was taken from the file filled in")
    arrays: dict[str, list[int]] = Field(description="The shape of each array in the file")
    text: str
    notes: list[str]
    count: int = Field(description="The runs or pairs in the file")
    shape: list[int] = Field(description="Of one state or input")
    has_channels: bool = Field(description="Whether the first axis of `shape` holds them")
    channel_names: list[str]
    axis_names: list[str]
    snapshots: list[Snapshot]


class PlayedRun(Section):
    """The model's run beside the true one. A steady map has one frame, and its input."""

    run: int
    first_frame: int = Field(description="The frame of the true run at step 0")
    frames: Frames
    last_audited: int = Field(0, description="The last frame that has a true one after it")
    ended: str | None = Field(description="Why the model's run is shorter than the true one")
    input: Snapshot | None = None


class Cured(Section):
    """What `stabilize` made of a model. Both cards are of the runs that did not choose the cure."""

    before: Assessment
    after: Assessment
    changed: bool
    notes: list[str]
    file: Upload | None = Field(description="The cured ONNX file, if the model can be one")

    def to_csv(self) -> str:
        cards = {"before": self.before, "after": self.after}
        rows = [{"card": name} | card.grades | dict(card.scores) for name, card in cards.items()]
        return str(Table.of(rows).to_csv())


def export_lines(file: str, shape: list[int] | None = None, data: str = "data=runs") -> str:
    """The Python that turns a torch file into one that can be uploaded. `shape` is a state's."""
    example = ", ".join(map(str, [2, *shape])) if shape else "2, 1, 64, 64"
    onnx_file = f"{file.rpartition('.')[0] or file}.onnx"
    return f"""import torch
import tangentscope as ts

model = MyNetwork()  # your own class
ts.load_weights(model, {file!r})

# Either write an ONNX file, and drop that here:
example = torch.zeros({example})  # a batch, in the shape that your model takes
torch.onnx.export(model.eval(), (example,), {onnx_file!r},
                  dynamic_shapes=({{0: "batch"}},), external_data=False)

# Or open this page on the model itself, which also serves one that ONNX cannot hold:
ts.explore(model, {data}).wait()"""
