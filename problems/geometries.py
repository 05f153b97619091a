"""Cases that each have their own points, sorted into the arguments of one problem for each.

In such a data set an array's first axis counts its points, and a second one its components.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core.grid import Grid
from ..errors import RequestError, TangentscopeError
from ..models.task import MIN_POINTS
from .arrays import as_array
from .field_types import MAX_STATES, as_space

_SPACES = ("space", "output_space")
# The names under which a model gets the nodes of a mesh file.
POSITIONS = ("pos", "points", "nodes", "positions", "coords", "x")


def has_own_geometries(fields: Mapping[str, Any]) -> bool:
    """Whether there is a list of spaces, or a list of inputs or outputs that differ in shape."""
    if any(_is_list(fields.get(name)) for name in _SPACES):
        return True
    inputs = fields.get("inputs")
    stacks = [*inputs.values()] if isinstance(inputs, Mapping) else [inputs]
    is_map = all(fields.get(name) is None for name in ("data", "states", "base"))
    return is_map and any(map(_is_ragged, [*stacks, fields.get("outputs")]))


def fields_of_each_case(fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The arguments of each case by itself. The first that does not match the others is refused."""
    if fields.get("inputs") is None or any(
        fields.get(name) is not None for name in ("data", "states", "base")
    ):
        raise RequestError(
            "only a steady map may have a space for each case; give its `inputs`, and `outputs` or "
            "a solver as `truth`"
        )
    inputs = fields["inputs"]
    lists = (
        {f"the input {k}": v for k, v in inputs.items()}
        if isinstance(inputs, Mapping)
        else {"`inputs`": inputs}
    )
    lists["`outputs`"] = fields.get("outputs")
    lists |= {f"`{name}`": fields[name] for name in _SPACES if _is_list(fields.get(name))}
    count = _common_length(lists)
    cases = []
    for index in range(count):
        with about_case(index):
            cases.append(_one_case(fields, index))
            _check_like_the_first(cases[-1], cases[0])
    return cases


@contextmanager
def about_case(index: int) -> Iterator[None]:
    """Name the case in any error."""
    try:
        yield
    except TangentscopeError as error:
        error.args = (f"in case {index}: {error}",)
        raise


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _is_ragged(value: Any) -> bool:
    def shape_of(each: Any) -> Any:
        return len(each) if _is_list(each) else tuple(getattr(each, "shape", ()))

    return (
        _is_list(value)
        and len({shape_of(each) for each in value}) > 1
        and all(map(shape_of, value))
    )


def _is_stack(value: Any) -> bool:
    return _is_list(value) or bool(getattr(value, "ndim", 0))


def _common_length(lists: Mapping[str, Any]) -> int:
    """The number of cases. A single number, or a list of one, serves them all."""
    lengths = {name: len(value) for name, value in lists.items() if _is_stack(value)}
    first, count = next(((name, n) for name, n in lengths.items() if n != 1), ("", 1))
    for name, length in lengths.items():
        if length != count and (length != 1 or name == "`outputs`"):
            raise RequestError(f"{name} has {length:,} cases, and {first} has {count:,}")
    if not 1 <= count <= MAX_STATES:
        raise RequestError(f"a test set has 1 to {MAX_STATES:,} cases, got {count:,}")
    return count


def _entry(values: Any, index: int, name: str) -> np.ndarray:
    """One case's array, as a stack of one."""
    try:
        return as_array(values[index % len(values)] if _is_stack(values) else values)[None]
    except ValueError as error:
        raise RequestError(f"{name}: {error}") from None


def _one_case(fields: Mapping[str, Any], index: int) -> dict[str, Any]:
    given = fields["inputs"] if isinstance(fields["inputs"], Mapping) else {None: fields["inputs"]}
    inputs = {name: _entry(values, index, name or "inputs") for name, values in given.items()}
    case: dict[str, Any] = dict(fields) | {"channels_last": True}
    for field in _SPACES:
        if _is_list(spaces := fields.get(field, ())) and spaces:
            try:
                case[field] = as_space(spaces[index % len(spaces)])
            except ValueError as error:
                raise RequestError(f"{field}: {error}") from None
    floats = [name for name, stack in inputs.items() if stack.dtype.kind in "fc" and stack.ndim > 1]
    if space := case.get("space"):
        on_points = [
            name for name in floats if inputs[name].shape[1:][: space.dimensions] == space.shape
        ]
        for name in floats:
            if _is_ragged(given[name]) and not on_points:
                raise RequestError(
                    f"{name or 'the input'} has {inputs[name].shape[1]:,} points along its first "
                    f"axis, and its space is {space!r}"
                )
        spaces_of_inputs = dict.fromkeys(on_points, space)
    else:
        spaces_of_inputs = {
            name: _cloud(inputs[name], name) for name in floats if _is_ragged(given[name])
        }
    # The first input is the main one, which should be a field.
    case["inputs"] = {name: inputs[name] for name in [*spaces_of_inputs, *inputs]}
    case["space"] = spaces_of_inputs or None
    if None in inputs:
        case["inputs"], case["space"] = inputs[None], spaces_of_inputs.get(None)
    if fields.get("outputs") is not None:
        case["outputs"] = outputs = _entry(fields["outputs"], index, "outputs")
        is_field = _is_ragged(fields["outputs"]) or (
            space and outputs.shape[1:][: space.dimensions] == space.shape
        )
        if is_field and not case.get("output_space"):
            case["output_space"] = space or _cloud(outputs, "outputs")
    elif space and not spaces_of_inputs and not case.get("output_space"):
        case["output_space"] = space
    return case


def _cloud(stack: np.ndarray, name: str | None) -> Grid:
    """Points of equal weight. Their order means nothing, so their waves are never looked at."""
    if stack.ndim > 3 or stack.shape[1] < MIN_POINTS:
        raise RequestError(
            f"{name or 'the input'} has the shape {stack.shape[1:]}; where the cases differ in "
            f"size, it is (points,) or (points, components), with {MIN_POINTS} or more points"
        )
    return Grid(stack.shape[1])


def _check_like_the_first(case: Mapping[str, Any], first: Mapping[str, Any]) -> None:
    """The points may differ from case to case, and the components may not."""

    def arrays(fields: Mapping[str, Any]) -> dict[str, Any]:
        inputs = fields["inputs"]
        named = dict(inputs) if isinstance(inputs, Mapping) else {"the input": inputs}
        return named | (
            {"the output": fields["outputs"]} if fields.get("outputs") is not None else {}
        )

    usual = arrays(first)
    for name, stack in arrays(case).items():
        is_on_a_grid = stack.ndim > 3
        if (
            stack.dtype.kind in "fc"
            and not is_on_a_grid
            and stack.shape[2:] != usual[name].shape[2:]
        ):
            raise RequestError(
                f"{name} has the shape {stack.shape[1:]}, and in case 0 {usual[name].shape[1:]}; "
                "only the first axis, of points, may differ"
            )


def fields_of_meshes(
    meshes: Any, fields: Mapping[str, Any], arguments: Sequence[str]
) -> dict[str, Any]:
    """The lists that a folder of mesh files holds for a model with these required arguments.

    `outputs` names the fields to predict. `inputs` may name what each argument gets.
    """
    held = {name: [mesh.nodes for mesh in meshes.meshes] for name in POSITIONS}
    held |= {"cells": [mesh.cells for mesh in meshes.meshes], **meshes.parameters, **meshes.fields}
    names = ", ".join(["pos", "cells", *meshes.parameters, *meshes.fields])

    def named(name: object, what: str) -> Any:
        if name not in held:
            raise RequestError(f"{what} {name!r:.40}, and the mesh files hold {names:.300}")
        return held[str(name)]

    inputs, outputs = fields.get("inputs") or arguments or ["pos"], fields.get("outputs")
    if not isinstance(inputs, Mapping):
        inputs = {name: name for name in ([inputs] if isinstance(inputs, str) else inputs)}
    found = dict(fields) | {"data": None, "space": meshes.meshes, "notes": meshes.notes}
    found["inputs"] = {
        name: named(each, "`inputs` or the model asks for") if isinstance(each, str) else each
        for name, each in inputs.items()
    }
    if outputs is None and not fields.get("truth"):
        raise RequestError(
            f"name the field to predict as `outputs`; the mesh files hold {names:.300}"
        )
    if outputs is not None:
        wanted = outputs.split(",") if isinstance(outputs, str) else outputs
        chosen = [named(name, "`outputs` names") for name in wanted]
        found["outputs"] = (
            chosen[0] if len(chosen) == 1 else [*map(np.column_stack, zip(*chosen, strict=True))]
        )
    return found
