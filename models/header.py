"""A checkpoint's description, which can be read without loading torch."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from ..errors import CheckpointError
from .task import TrainedTask

FORMAT_VERSION = 3
METADATA_KEY = "tangentscope"

_PICKLE = (
    "a torch file, which holds pickled objects and is never opened here; only ONNX files and our "
    "own safetensors checkpoints load by path. Build the model in Python, call "
    "`load_weights(net, path)` and pass `FixedOperator(net)`"
)
# The suffixes of files that hold pickled objects.
FOREIGN = (".pt", ".pth", ".pt2", ".ckpt", ".bin", ".pkl")


class Header(BaseModel):
    """A checkpoint's description, stored as JSON in the safetensors metadata."""

    format_version: int = FORMAT_VERSION
    architecture: str
    config: dict[str, Any]
    task: TrainedTask
    training: dict[str, Any] = {}
    # The hash of the stored tensors. Versions 1 and 2 have none.
    checksum: str | None = None


def for_changed_weights(record: Mapping[str, Any]) -> dict[str, Any]:
    """What still holds of a record of training once the weights have changed: no loss or error."""
    return {"changed_since": True} | ({"recipe": record["recipe"]} if "recipe" in record else {})


class _Versioned(BaseModel):
    format_version: int


def read_header(path: Path) -> Header:
    try:
        with safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
    except (SafetensorError, OSError) as error:
        is_pickle = path.suffix in FOREIGN or (zipfile.is_zipfile(path) and path.suffix != ".npz")
        what = _PICKLE if is_pickle else f"not a whole safetensors file: {error}"
        raise CheckpointError(f"{path.name} is {what}") from None
    if text is None:
        raise CheckpointError(
            f"{path.name} holds weights but no tangentscope header; build its model yourself "
            "and pass that as `model`"
        )
    try:
        version = _Versioned.model_validate_json(text).format_version
        if version > FORMAT_VERSION:
            raise CheckpointError(
                f"{path.name} has format version {version}, and this tangentscope reads up to "
                f"{FORMAT_VERSION}; upgrade tangentscope"
            )
        return Header.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise CheckpointError(f"{path.name} has a broken header: {place} {first['msg']}") from None
