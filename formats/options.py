"""What the user has said about how to read a file."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

from ..errors import StateError

_SUFFIX = re.compile(
    r"(.*?)(?::axis=(\d{1,2}))?(:first=x)?(?::skip=(first|last))?(?::channel=(\d{1,3}))?", re.DOTALL
)
WORDS = ("sample", "time", "channel", "x", "y", "z", "node")


@dataclass(frozen=True)
class Options:
    """The arguments of `read_state`, `read_states` or `read_runs`, which `kind` tells apart."""

    kind: Literal["state", "stack", "runs"]
    variable: str | None = None
    sample: int | None = None
    frame: int | None = None
    endpoint: bool | None = None
    dimensions: int | None = None
    channels: int | None = None
    regrid: bool | None = None
    layout: str | None = None
    # From the suffixes of `variable`.
    axis: int | None = None
    first_is_x: bool = False
    skip: str | None = None
    channel: int | None = None

    def __post_init__(self) -> None:
        if self.dimensions not in (None, 1, 2, 3):
            raise StateError(f"dimensions must be 1, 2 or 3, got {self.dimensions}")
        words = set(self.words)
        space = words - {"sample", "time", "channel"}
        repeats = any(self.words.count(word) > 1 for word in words - {"sample"})
        if words and (not words.issubset(WORDS) or repeats or not space):
            raise StateError(
                f"a layout gives each axis one of the words {', '.join(WORDS)}, with space among "
                "them and each word once except sample, as in 'sample time x'; got "
                f"{self.layout!r:.80}"
            )
        if "node" in space and len(space) > 1:
            raise StateError("the nodes of a mesh lie on one axis; give node, or x, y and z")

    @property
    def words(self) -> list[str]:
        return re.findall(r"\w+", str(self.layout or "").lower())

    @property
    def many(self) -> bool:
        return self.kind != "state"

    def without_suffixes(self) -> Self:
        """These options, with each suffix of `variable`, such as `:axis=1`, in its own field."""
        match = None if self.variable is None else _SUFFIX.fullmatch(self.variable)
        if match is None:
            return self
        name, axis, first_is_x, skip, channel = match.groups()
        return replace(
            self,
            variable=name,
            axis=int(axis) if axis else None,
            first_is_x=bool(first_is_x),
            skip=skip,
            channel=int(channel) if channel else None,
        )
