"""--space, --output-space and their masks."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..core.grid import Grid, Numbers
from ..core.mesh import Mesh
from ..core.space import Space
from ..core.sphere import Sphere
from ..errors import RequestError
from ..problems.field_types import as_space
from .arrays import by_name, read_array, split
from .options import print_notes

SPACE_OPTIONS = {
    "space": "Where the states or inputs lie: a mesh file, FILE:POINTS,CELLS, FILE:LAT,LON, a "
    "grid's shape such as 64,48, or JSON as over REST. Repeat it as NAME=… for named inputs",
    "output_space": "The same for a map's output",
    "mask": "FILE or FILE:ARRAY, true where a point counts",
    "output_mask": "The same for a map's output",
}


def read_spaces(fields: dict[str, Any]) -> None:
    """Replace the options' texts by spaces."""
    if "space" in fields:
        named = {k: _space(text) for k, text in by_name("--space", fields["space"]).items()}
        fields["space"] = named.get("", named)
    if "output_space" in fields:
        fields["output_space"] = _space(fields["output_space"])
    for option, field in (("mask", "space"), ("output_mask", "output_space")):
        if option in fields:
            path, array = split(fields.pop(option))
            mask = read_array(path, array, "mask").squeeze()
            fields[field] = _masked(fields.get(field), mask)


def _space(text: str) -> Space:
    path, arrays = split(text)
    if re.fullmatch(r"\d+(,\d+)*", text):
        return Grid(tuple(map(int, text.split(","))))
    if text.lstrip().startswith("{") or Path(text).suffix == ".json":
        try:
            return as_space(json.loads(Path(text).read_bytes() if text.endswith(".json") else text))
        except (OSError, ValueError) as error:
            raise RequestError(f"the space {text[:60]!r} cannot be used: {error}") from None
    if arrays is None:
        from ..formats.meshes import read_mesh  # meshio is slow to import

        mesh = read_mesh(path)
        print_notes(path, mesh.notes)
        return mesh
    if arrays.count(",") != 1:
        raise RequestError(f"a space needs two arrays: {path}:POINTS,CELLS or {path}:LAT,LON")
    first, second = (read_array(path, name).squeeze() for name in arrays.split(","))
    return Sphere(first, second) if first.ndim == 1 else Mesh(first, second)


def _masked(space: Space | dict[str, Space] | None, mask: np.ndarray) -> Any:
    """The space with a mask. Among the spaces of named inputs, it goes to those of its shape."""
    if isinstance(space, dict):
        fitting = {k: _masked(each, mask) for k, each in space.items() if each.shape == mask.shape}
        if not fitting:
            raise RequestError(f"the mask has the shape {mask.shape}, and no --space has it")
        return space | fitting
    space = space or Grid(mask.shape)
    if isinstance(space, Numbers):
        raise RequestError("a few numbers take no mask")
    if space.mask is not None and space.shape in (mask.shape, mask.shape[1:]):
        mask = mask * space.mask
    kind: Any = type(space) if not isinstance(space, Mesh) else Mesh
    return kind(**space.geometry(), channels=space.given_channels, mask=mask)
