"""Models' files by name: the bundled ones, then the user's. Folders are read on every call."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..errors import CheckpointError, NotFoundError, RequestError
from ..storage import home
from . import onnx_graph
from .header import FOREIGN, read_header
from .metadata import ModelMetadata

BUNDLED = Path(__file__).parent / "weights"
SUFFIX = ".safetensors"
_SUFFIXES = (SUFFIX, onnx_graph.SUFFIX)
# The limit for an upload.
MAX_MODEL_BYTES = 256 * 2**20

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def check_name(name: str) -> str:
    """Refuse a name that is unsafe as a file's, or that would hide a bundled model."""
    if not _NAME.fullmatch(name):
        raise RequestError(
            f"a model's name is up to 64 letters, digits, '_', '.' and '-', got {name[:80]!r}"
        )
    if (BUNDLED / f"{name}{SUFFIX}").exists():
        raise RequestError(f"{name!r} is a bundled model; choose another name")
    return name


def user_path(name: str, suffix: str = SUFFIX) -> Path:
    """Where the user's model of this name is stored. No two kinds of file may share a name."""
    path = home() / "models" / f"{check_name(name)}{suffix}"
    for other in map(path.with_suffix, _SUFFIXES):
        if other != path and other.exists():
            raise RequestError(f"there is already a model named {name!r}; choose another name")
    return path


def default_name(equation: str) -> str:
    """The name for a new model: its equation's, unless a bundled model has that."""
    return f"{equation}-custom" if (BUNDLED / f"{equation}{SUFFIX}").exists() else equation


def paths() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in (BUNDLED, home() / "models"):
        files = [path for suffix in _SUFFIXES for path in folder.glob(f"*{suffix}")]
        for path in sorted(files, key=lambda path: path.stem):
            if _NAME.fullmatch(path.stem):
                found.setdefault(path.stem, path)
    return found


def all_metadata() -> list[ModelMetadata]:
    """The metadata of each model. A broken file is left out, and `ignored` says why."""
    found = []
    for path in paths().values():
        with suppress(CheckpointError):
            found.append(metadata_of_file(path))
    return found


def ignored() -> dict[str, str]:
    """Why each other file in the user's folder is no model."""
    reasons, known = {}, paths().values()
    for path in sorted((home() / "models").glob("[!.]*")):
        try:
            if path.suffix == ".resume":
                raise RequestError("it is an unfinished training run; repeat its command")
            if path.suffix == ".msgpack":
                raise RequestError("a Flax file must be uploaded, or imported with `models import`")
            if path in known or path.suffix in FOREIGN:
                metadata_of_file(path)
            elif path.suffix != ".html":  # a repair's report
                check_name(path.stem)
                if path.suffix in _SUFFIXES:
                    raise RequestError(f"another model is named {path.stem!r}")
                raise RequestError(f"only files that end in {SUFFIX} or .onnx are read")
        except (CheckpointError, RequestError) as error:
            reasons[path.name] = str(error)
    return reasons


def find(name: str, also: Iterable[str] = ()) -> Path:
    """A model's file. `also` names the models that are not files, for the error's list."""
    if _NAME.fullmatch(name) and (bundled := BUNDLED / f"{name}{SUFFIX}").exists():
        return bundled
    known = paths()
    if name not in known:
        choices = ", ".join([*known, *also])
        raise NotFoundError(f"unknown model {name[:80]!r}; choose from {choices}")
    return known[name]


def metadata_of_file(path: Path) -> ModelMetadata:
    try:
        status = path.stat()
    except OSError as error:
        raise CheckpointError(f"cannot read {path.name}: {error.strerror}") from None
    return _read_metadata(
        path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    )


@lru_cache(maxsize=256)
def _read_metadata(path: Path, identity: tuple[int, ...]) -> ModelMetadata:
    if onnx_graph.is_onnx_path(path):
        return onnx_graph.read_onnx(path, external_data=False).metadata(path.stem)
    header = read_header(path)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    bundled = path.parent == BUNDLED
    return ModelMetadata.of_checkpoint(path.stem, sha256, "bundled" if bundled else "user", header)
