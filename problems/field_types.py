"""The arguments that hold arrays and spaces: how each is checked, and how a result records it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator, WithJsonSchema, WrapSerializer

from ..core.grid import Grid, Numbers
from ..core.mesh import Mesh
from ..core.space import Space
from ..core.sphere import Sphere
from ..errors import RequestError
from ..formats.state import MAX_POINTS, MIN_POINTS
from .arrays import MAX_ECHOED, UserArray, UserRuns

MAX_STATES = 10_000
MAX_INPUTS = 16
_KINDS: dict[str, Any] = {kind.kind: kind for kind in (Grid, Mesh, Sphere, Numbers)}


@dataclass(frozen=True)
class SpaceHash:
    """What a result holds in place of a large space."""

    kind: str
    sha256: str


def _array(value: Any) -> Any:
    """A user's array, or the id of a stored one."""
    if isinstance(value, str | UserArray):
        return value
    if not (array := UserArray(value)).values.ndim:
        raise ValueError("the array holds no states")
    return array


def _base(value: Any) -> Any:
    array = _array(value)
    if (
        array is value
        or array.values.ndim > 1
        or array.is_complex
        or not np.isfinite(array.values).all()
    ):
        return array
    if not MIN_POINTS <= array.values.size <= MAX_POINTS:
        raise ValueError(f"a state has {MIN_POINTS} to {MAX_POINTS:,} values")
    return tuple(array.values.astype(float).tolist())


def _states(value: Any) -> Any:
    if isinstance(value, str) and value.isdecimal() and len(value) < 12:
        value = int(value)
    if hasattr(value, "__index__") and not getattr(value, "ndim", 0):
        if not 1 <= value <= MAX_STATES:
            raise ValueError(f"a count of random states is from 1 to {MAX_STATES:,}")
        return int(value)
    return _array(value)


def _prompt(value: Any) -> Any:
    if isinstance(value, str | Mapping) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError("a prompt is a pair of stacks, (demo_u, demo_v)")
    return tuple(map(_array, value))


def _inputs(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return _array(value)
    if not 1 <= len(value) <= MAX_INPUTS:
        raise ValueError(f"give 1 to {MAX_INPUTS} named inputs, got {len(value)}")
    named = {}
    for name, each in value.items():
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"{name!r:.40} cannot be the name of an argument")
        try:
            is_ready = isinstance(each, str | UserArray)
            named[name] = each if is_ready else UserArray(each, keeps_integers=True)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return named


def _predictions(value: Any) -> Any:
    """An array, or one for each case where their shapes differ."""
    is_list = isinstance(value, list | tuple) and all(
        isinstance(each, list | UserArray) for each in value
    )
    if is_list and len({len(getattr(each, "values", each)) for each in value}) > 1:
        return tuple(map(_array, value))
    return _array(value)


def _runs(value: Any) -> Any:
    return value if isinstance(value, str | UserRuns) else UserRuns(value)


def as_space(value: Any) -> Space:
    if isinstance(value, Space):
        return value
    if not (isinstance(value, Mapping) and isinstance(value.get("kind"), str)):
        raise ValueError(
            'expected a Grid, a Mesh or a Sphere, which in JSON is its arguments and its "kind"'
        )
    if value["kind"] not in _KINDS:
        raise ValueError(f"unknown kind {value['kind']!r:.40}; choose from {', '.join(_KINDS)}")
    try:
        space: Space = _KINDS[value["kind"]](**{k: v for k, v in value.items() if k != "kind"})
    except TypeError as error:
        raise ValueError(str(error).replace(".__init__()", "")[:200]) from None
    return space


def _space(value: Any) -> Space | SpaceHash:
    if isinstance(value, Mapping) and value.keys() == {"kind", "sha256"}:
        return SpaceHash(str(value["kind"]), str(value["sha256"]))
    return value if isinstance(value, SpaceHash) else as_space(value)


def _spaces(value: Any) -> Any:
    if isinstance(value, Mapping) and value and not isinstance(value.get("kind"), str):
        return {name: _space(each) for name, each in value.items()}
    return _space(value)


def check_spaces_are_whole(*given: Any) -> None:
    for value in given:
        for each in value.values() if isinstance(value, dict) else [value]:
            if isinstance(each, SpaceHash):
                raise RequestError(
                    "a report holds only the hash of so large a space; give the space"
                )


def space_to_json(space: Space, *, whole: bool) -> dict[str, Any]:
    parts = {**space.geometry(), "mask": space.mask}
    if not (whole or sum(map(np.size, parts.values())) <= MAX_ECHOED):
        return {"kind": space.kind, "sha256": space.digest}
    parts["channels"] = None if isinstance(space, Numbers) else space.given_channels
    listed = {name: np.asarray(part).tolist() for name, part in parts.items() if part is not None}
    return {"kind": space.kind, **listed}


def _to_json(value: Any, _: Any, info: Any) -> Any:
    if isinstance(value, dict):
        return {name: _to_json(each, _, info) for name, each in value.items()}
    if isinstance(value, tuple) and isinstance(value[0], str | UserArray):
        return [_to_json(side, _, info) for side in value]
    if isinstance(value, SpaceHash):
        return asdict(value)
    if isinstance(value, Space):
        return space_to_json(value, whole=bool(info.context))
    return value.to_json(whole=bool(info.context)) if isinstance(value, UserArray) else value


def _field(validate: Any, *kinds: str) -> Any:
    schema = {"anyOf": [{"type": kind} for kind in kinds]}
    return PlainValidator(validate), WrapSerializer(_to_json), WithJsonSchema(schema)


Base = Annotated[Any, *_field(_base, "string", "array")]
Stack = Annotated[Any, *_field(_states, "string", "integer", "array")]
Demos = Annotated[Any, *_field(_prompt, "array")]
InputArrays = Annotated[Any, *_field(_inputs, "string", "array", "object")]
Outputs = Annotated[Any, *_field(_array, "string", "array")]
Predictions = Annotated[Any, *_field(_predictions, "string", "array")]
Data = Annotated[Any, *_field(_runs, "string", "array")]
OneSpace = Annotated[Any, *_field(_space, "object")]
Spaces = Annotated[Any, *_field(_spaces, "object")]

ARRAY_FIELDS = ("base", "states", "prompt", "inputs", "outputs", "data", "space", "output_space")
