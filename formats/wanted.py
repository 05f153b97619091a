"""The options of a read."""

import re
from dataclasses import dataclass, replace
from typing import Self

from ..errors import StateError

_SUFFIX = re.compile(
    r"(.*?)(?::axis=(\d{1,2}))?(:first=x)?(?::skip=(first|last))?(?::channel=(\d{1,3}))?", re.DOTALL
)


@dataclass(frozen=True)
class Wanted:
    stack: bool
    variable: str | None
    sample: int | None
    frame: int | None
    endpoint: bool | None
    dimensions: int | None
    channels: int | None
    regrid: bool | None
    # From the suffixes of `variable`.
    axis: int | None = None
    first_is_x: bool = False
    skip: str | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        if self.dimensions not in (None, 1, 2, 3):
            raise StateError(f"dimensions must be 1, 2 or 3, got {self.dimensions}")

    def without_suffixes(self) -> Self:
        if not (match := _SUFFIX.fullmatch(self.variable or "")) or self.variable is None:
            return self
        axis, channel = (int(match[group]) if match[group] else None for group in (2, 5))
        return replace(
            self,
            variable=match[1],
            axis=axis,
            first_is_x=bool(match[3]),
            skip=match[4],
            channel=channel,
        )
