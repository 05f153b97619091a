"""What a solver has answered, and how an answer is found again."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from ...core.arrays import Array
from ...core.operator import Derivation, Held

# A state that was rounded to float32 is still the same state.
_SINGLE_ROUNDING, _ROUNDING = 2e-7, 1e-12
# Two solves of one state may differ by this share of its spread, as sums in another order do.
_SAME_IN_SINGLE, _SAME_IN_DOUBLE = 1e-4, 1e-5


class Answer(BaseModel):
    """One fact about the solver at one set of arguments. Arrays go by their names."""

    kind: Literal["output", "tangent", "push", "pull", "jacobian", "radii"]
    at: str
    # The argument that a derivative is taken along.
    varied: str = ""
    values: str | None = None
    # For a push or a pull, its directions. For an output that starts a run, its arguments.
    given: str | None = None
    # The name of each direction.
    rows: list[str] = []
    derivation: Derivation | None = None
    has_reverse_mode: bool = False


def name_of(values: Any) -> str:
    values = np.array(values, order="C", copy=None)
    digest = hashlib.sha256(f"{values.dtype.str}{values.shape}".encode())
    digest.update(values.tobytes())
    return digest.hexdigest()[:24]


def as_point(arguments: Held) -> Array:
    """All the arguments of one call, as one vector. Masked values may be NaN.

    Stored files are looked up by its hash, so the order is fixed: the state, and then by name.
    """
    parts = [] if arguments.state is None else [np.ravel(arguments.state)]
    parts += [np.ravel(arguments.inputs[name]) for name in sorted(arguments.inputs)]
    real = [p.astype("<c16").view("<f8") if np.iscomplexobj(p) else p.astype("<f8") for p in parts]
    return np.nan_to_num(np.concatenate(real), posinf=0, neginf=0) + 0.0


def agree(stored: Array, solved: Array) -> bool:
    """Whether one solver may have given both outputs. Each has a row for each channel."""
    is_single = np.array_equal(stored, stored.astype("f4"))
    share, rounding = (_SAME_IN_SINGLE, 1e-6) if is_single else (_SAME_IN_DOUBLE, _ROUNDING)
    allowed = share * stored.std(axis=1) + rounding * np.abs(stored).max()
    allowed += _SINGLE_ROUNDING * np.abs(stored).max(axis=1)
    return bool((np.sqrt(np.mean((solved - stored) ** 2, axis=1)) <= allowed).all())


class Answers:
    def __init__(self, answers: Iterable[Answer], array: Callable[[str], np.ndarray]) -> None:
        self.array, self.all = array, list[Answer]()
        self._by_place: dict[tuple[str, str, str], list[Answer]] = defaultdict(list)
        self._starts: tuple[list[str], list[Array]] | None = None
        for answer in answers:
            self.note(answer)

    def note(self, answer: Answer) -> None:
        self.all.append(answer)
        self._by_place[answer.kind, answer.at, answer.varied].append(answer)

    def of(self, kind: str, at: str, varied: str | None = None) -> list[Answer]:
        return self._by_place.get((kind, at, varied or ""), [])

    def values(self, kind: str, at: str, varied: str | None = None) -> Array | None:
        found = self.of(kind, at, varied)
        return self.array(found[0].values or "") if found else None

    def place_of(self, point: Array) -> str | None:
        """A later state of a run comes from here, bit for bit. Only a first one may be rounded."""
        if self.of("output", name := name_of(point)):
            return name
        if self._starts is None:
            first = [each for each in self.all if each.kind == "output" and each.given]
            points = [self.array(each.given or "") for each in first]
            self._starts = [each.at for each in first], points
        names, points = self._starts
        if not points or points[0].shape != point.shape:
            return None
        sizes = np.maximum.reduce([np.abs(each) for each in points[:64]])
        allowed = _SINGLE_ROUNDING * np.abs(point) + _ROUNDING * sizes + 1e-300
        with np.errstate(over="ignore"):
            apart = [(np.abs(each - point) / allowed).max() for each in points]
        return names[int(np.argmin(apart))] if min(apart) <= 1 else None
