"""The options of a read."""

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
        words, space = {*self.words}, {*self.words} - {*WORDS[:3]}
        repeats = any(self.words.count(word) > 1 for word in WORDS[1:])
        if words and (words - {*WORDS} or repeats or not space):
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
        if not (match := _SUFFIX.fullmatch(self.variable or "")) or self.variable is None:
            return self
        axis, channel = (int(match[group]) if match[group] else None for group in (2, 5))
        picks = replace(self, variable=match[1], skip=match[4], channel=channel)
        return replace(picks, axis=axis, first_is_x=bool(match[3]))
