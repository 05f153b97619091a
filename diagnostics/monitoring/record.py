"""All that a monitor is but its model, and the `.tscope` file that holds it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from ...core.arrays import Array, Eta
from ...core.basis import BasisName
from ...core.grid import Grid
from ...core.space import Space
from ...core.state_form import StateForm
from ...core.stepping import Framing
from ...errors import SavedFileError
from ...formats import tscope
from ...formats.tscope import Header, SavedFile
from ...models.prompts import Prompt
from ...problems.field_types import as_space, space_to_json
from ...problems.spaces import Flattened
from ...storage import replacing
from ..symmetries.pairs import OUTPUT
from ..symmetries.transforms import Transform
from .arguments import Arguments
from .bounds import Calibration
from .excess import Bands, Envelope, Range
from .runner import Context, Fingerprint

# Raise it whenever a stored calibration would give other bounds, or the body changes.
VERSION = 1


@dataclass(frozen=True, eq=False)
class Record:
    """What was learned of one model.

    Attributes:
        name: The model's.
        transforms: The symmetries that a run is compared under.
    """

    name: str
    arguments: Arguments
    context: Context
    calibration: Calibration
    transforms: list[Transform]
    fingerprint: Fingerprint


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class _StoredSpace(_Stored):
    points: dict[str, Any]
    given_shape: tuple[int, ...]
    is_complex: bool
    form: StateForm
    names: tuple[str, ...]
    centre: list[float]
    scale: list[float]
    has_scale: list[bool]

    @classmethod
    def of(cls, space: Space) -> "_StoredSpace":
        return cls(
            points=space_to_json(space, whole=True),
            given_shape=space.given_shape,
            is_complex=space.is_complex,
            form=space.form,
            names=space.names,
            centre=space.centre.tolist(),
            scale=space.scale.tolist(),
            has_scale=space.has_scale.tolist(),
        )

    def space(self) -> Space:
        space = as_space(self.points)
        if isinstance(space, Grid) and space.given_shape != self.given_shape:
            space = Flattened(self.given_shape)
        space = space.with_channels(space.given_channels, is_complex=self.is_complex)
        for name in ("centre", "scale", "has_scale"):
            setattr(space, name, np.reshape(getattr(self, name), space.scale.shape))
        space.is_fitted = True
        return space.with_form(self.form, self.names)


class _Body(_Stored):
    """The arrays are named by their role and by the number of their argument among `spaces`."""

    version: int = Field(ge=1)
    name: str
    spaces: dict[str, _StoredSpace] = Field(min_length=1)
    output_space: _StoredSpace | None
    framing: Framing
    defaults: list[str]
    options: dict[str, Any]
    eta: Eta | None
    runs: int
    least_size: float = Field(ge=0)
    factor: float = Field(ge=1)
    factor_with_defect: float = Field(ge=1)
    # Of each argument that has an envelope. The others have a range.
    bases: dict[str, BasisName]
    transforms: list[Transform]
    sha256: str
    error: float = Field(ge=0)


def save(record: Record, path: Path) -> Path:
    arguments, calibration, context = record.arguments, record.calibration, record.context
    body = _Body(
        version=VERSION,
        name=record.name,
        spaces={name: _StoredSpace.of(space) for name, space in arguments.spaces.items()},
        output_space=arguments.output_space and _StoredSpace.of(arguments.output_space),
        framing=arguments.framing,
        defaults=list(arguments.defaults),
        options=context.options,
        eta=context.eta,
        runs=calibration.runs,
        least_size=calibration.least_size,
        factor=calibration.factor,
        factor_with_defect=calibration.factor_with_defect,
        bases={name: each.bands.basis_name for name, each in calibration.envelopes.items()},
        transforms=record.transforms,
        sha256=record.fingerprint.sha256,
        error=record.fingerprint.error,
    )
    arrays = {
        "yardsticks": calibration.yardsticks,
        "usual_errors": calibration.usual_errors,
        "demo_u": context.prompt.u,
        "demo_v": context.prompt.v,
        "output": record.fingerprint.output,
    }
    for number, name in enumerate(arguments.spaces):
        arrays[f"argument_{number}"] = record.fingerprint.arguments[name]
        if envelope := calibration.envelopes.get(name):
            arrays[f"reference_{number}"] = envelope.bands.reference
            arrays[f"largest_{number}"] = envelope.largest
            arrays[f"unit_{number}"] = envelope.unit
        else:
            arrays[f"range_{number}"] = np.array(calibration.ranges[name])
    header = Header.now("monitor", f"Monitor of {record.name}", models={record.name: body.sha256})
    packed = [(name, tscope.array_bytes(values)) for name, values in arrays.items()]
    with replacing(path) as file:
        tscope.write(file, header, body.model_dump(mode="json"), packed)
    return path


def record_in(file: SavedFile) -> Record:
    with file.checking():
        fields = file.body()
        if fields["version"] > VERSION:
            raise SavedFileError(
                f"{file.name} holds a monitor of version {fields['version']}, and this "
                f"tangentscope reads up to {VERSION}; upgrade tangentscope"
            )
        body = _Body.model_validate(fields)
        spaces = {name: each.space() for name, each in body.spaces.items()}
        example = {name: file.array(f"argument_{i}") for i, name in enumerate(spaces)}
        defaults = {name: example[name][0] for name in body.defaults}
        output_space = body.output_space.space() if body.output_space else None
        arguments = Arguments(spaces, output_space, body.framing, defaults)
        output = file.array("output")
        _check_shapes(arguments, example | {OUTPUT: output}, body.transforms)
        prompt = Prompt.of(file.array("demo_u"), file.array("demo_v"))
        return Record(
            name=body.name,
            arguments=arguments,
            context=Context(prompt, body.options, body.eta),
            calibration=_calibration_in(file, body, arguments),
            transforms=body.transforms,
            fingerprint=Fingerprint(body.sha256, example, output, body.error),
        )


def _calibration_in(file: SavedFile, body: _Body, arguments: Arguments) -> Calibration:
    envelopes, ranges = {}, {}
    for number, (name, space) in enumerate(arguments.spaces.items()):
        if name in body.bases:
            reference = _finite(file, f"reference_{number}", space.state_shape)
            bands = Bands(space.with_every_channel_scored(), body.bases[name], reference)
            largest = _finite(file, f"largest_{number}", bands.amplitudes(reference).shape)
            unit = _finite(file, f"unit_{number}", space.scale.shape)
            envelopes[name] = Envelope(bands, largest, unit)
        else:
            ranges[name] = Range(*_finite(file, f"range_{number}", (4, space.size)))
    return Calibration(
        runs=body.runs,
        least_size=body.least_size,
        yardsticks=_finite(file, "yardsticks", (int(arguments.codomain.scored.sum()), 2)),
        usual_errors=_finite(file, "usual_errors", (-1,)),
        envelopes=envelopes,
        ranges=ranges,
        factor=body.factor,
        factor_with_defect=body.factor_with_defect,
    )


def _finite(file: SavedFile, name: str, shape: tuple[int, ...]) -> Array:
    values = file.array(name)
    if values.dtype.kind != "f" or not (values.size and np.isfinite(values).all()):
        raise ValueError(f"{name} must hold finite numbers")
    return values.reshape(shape)


def _check_shapes(
    arguments: Arguments, arrays: dict[str, Array], transforms: list[Transform]
) -> None:
    """So that a damaged file fails when it is loaded, and not in the middle of a run."""
    for name, space in {**arguments.spaces, OUTPUT: arguments.codomain}.items():
        frames = {arguments.first: arguments.framing.history, OUTPUT: arguments.framing.predicts}
        leading = (1, frames[name]) if frames.get(name) else (1,)
        if arrays[name].shape != leading + space.state_shape:
            raise ValueError("an array does not fit its space")
        for transform in transforms:
            transform.inverse().apply(name, space, arrays[name])
