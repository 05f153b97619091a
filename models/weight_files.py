"""The tensors in a user's checkpoint file. Nothing that the file names is imported or called."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from ..errors import CheckpointError

_SAVE_AGAIN = "save only its tensors, as with `safetensors.torch.save_model(model, path)`"
# The attribute that marks a dict as standing for an object.
_LEFT_OUT = "_left_out"


def read_weights(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror}") from None
    if start[8:] == b"{":
        try:
            return safetensors.torch.load_file(path)
        except SafetensorError as error:
            raise CheckpointError(f"{path.name} is not a whole safetensors file: {error}") from None
    if not start.startswith((b"PK", pickle.PROTO)):
        raise CheckpointError(f"{path.name} is not a torch, Lightning or safetensors file")
    if start.startswith(b"PK") and not zipfile.is_zipfile(path):
        raise CheckpointError(f"{path.name} is cut short; copy it again")
    found = _without_objects(path, is_zip=start.startswith(b"PK"))
    if is_left_out(found) and hasattr(found, "_modules"):
        raise CheckpointError(f"{path.name} holds a whole pickled model; {_SAVE_AGAIN}")
    return found


def _without_objects(path: Path, *, is_zip: bool) -> Any:
    """torch's reader of weights, with an empty stand-in for each function and class."""
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
        stand_ins: Any = [(_Array if name.startswith("numpy") else _Object, name) for name in names]
        with torch.serialization.safe_globals(stand_ins), path.open("rb") as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # damage shows as an error of any kind
        # torch's own text advises weights_only=False, and the cause lies beneath it.
        cause = error.__context__ if isinstance(error, pickle.UnpicklingError) else None
        text = str(cause or error).split(". ")[0]
        raise CheckpointError(
            f"{path.name} is damaged, or cannot be read without running code ({text:.160}); "
            f"{_SAVE_AGAIN}"
        ) from None


def is_left_out(value: object) -> bool:
    return value is _Object or value is _Array or hasattr(value, _LEFT_OUT)


class _Object:
    """A stand-in for any class. It makes a dict, since torch sets items in nothing else."""

    def __new__(cls, *_: object) -> Any:
        empty = OrderedDict[str, object]()
        setattr(empty, _LEFT_OUT, True)
        return empty


class _Array:
    _left_out = True

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass
