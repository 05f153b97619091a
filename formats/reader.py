"""A file in any supported format to a base state."""

from pathlib import Path

from ..errors import StateError
from .state import BaseState


def read_state(
    source: Path | bytes,
    *,
    variable: str | None = None,
    sample: int | None = None,
    frame: int | None = None,
    endpoint: bool | None = None,
) -> BaseState:
    raise StateError("the file's format is not supported")
