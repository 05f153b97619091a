"""The table that a reference is: a row for each stored step, which names that step's arrays."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from ...core.arrays import Array
from ...core.operator import Derivation
from ...errors import SavedFileError
from ...formats.tscope import DAMAGE, SavedFile, array_bytes, array_of

MAX_GRADIENT_STEPS = 2000


class Place(NamedTuple):
    """The step that starts at this frame of a case's true run, or of a run from a first guess."""

    case: NonNegativeInt
    frame: NonNegativeInt
    # The array of the first guess, and the named input that it replaces. "" is the state.
    guess: str = ""
    argument: str = ""


class Pair(NamedTuple):
    """A stack of directions and their responses, or of an adjoint's seeds and their gradients."""

    given: str
    found: str


class Derivative(BaseModel):
    """What is stored of one step's derivative along one argument, in the user's units."""

    derivation: Derivation = Derivation()
    has_reverse_mode: bool = False
    jacobian: str | None = None
    # The spectral radius of this many steps from here on, as `Growth.to_store` gives it.
    radii: dict[int, str] = {}
    pushes: list[Pair] = []
    pulls: list[Pair] = []


class Row(BaseModel):
    """One step: its output, and its derivative along each argument. "" is the state."""

    place: Place
    output: str
    derivatives: dict[str, Derivative] = {}


class AuditDirections(BaseModel):
    """An audit's directions for the test set `cases`, where no whole Jacobian is formed."""

    cases: list[int]
    basis: str
    # The first columns of the basis are followed by the array `others`: the random mixtures, the
    # remainder beyond the basis, and then the differences between states.
    columns: NonNegativeInt
    mixtures: NonNegativeInt
    remainder: NonNegativeInt
    others: str


class Choices(BaseModel):
    """What was drawn or chosen for one argument when the reference was made."""

    audit: AuditDirections | None = None
    # The perturbations that a rollout carries along.
    carried: str | None = None
    guesses: dict[int, str] = {}
    # The cases that have a card's gradient, and the steps that it goes through.
    gradient_cases: list[int] = []
    gradient_steps: int = Field(0, ge=0, le=MAX_GRADIENT_STEPS)


class Table:
    """The rows by their places, the choices by argument, and the arrays, read when needed."""

    def __init__(self, name: str, rows: Iterable[Row] = (), file: SavedFile | None = None) -> None:
        self.name, self._file = name, file
        self.rows = {row.place: row for row in rows}
        self.choices: dict[str, Choices] = {}
        # The arrays that are not in the file.
        self.added: dict[str, bytes] = {}

    def choices_for(self, argument: str | None) -> Choices:
        return self.choices.setdefault(argument or "", Choices())

    def put(self, row: Row) -> None:
        """Keep a row that is new or has changed."""
        self.rows[row.place] = row

    def add(self, values: Array) -> str:
        """Keep an array, and return its name."""
        name = name_of(values)
        self.added[name] = array_bytes(values)
        return name

    def content(self, name: str) -> bytes:
        """An array as the bytes of an .npy file."""
        if name in self.added or not self._file:
            return self.added[name]
        return self._file.content(name)

    def array(self, name: str, *shape: int) -> Array:
        """An array, which must have this shape if one is given. -1 is any length."""
        try:
            values = array_of(self.content(name))
            return values.reshape(shape) if shape else values
        except SavedFileError:
            raise
        except DAMAGE as error:
            raise SavedFileError(f"{self.name} is damaged ({error!s:.200})") from None

    def array_names(self) -> set[str]:
        return set(filter(None, self._names()))

    def _names(self) -> Iterator[str | None]:
        for row in self.rows.values():
            yield from (row.output, row.place.guess)
            for derivative in row.derivatives.values():
                yield from (derivative.jacobian, *derivative.radii.values())
                for pair in derivative.pushes + derivative.pulls:
                    yield from pair
        for choices in self.choices.values():
            yield from (choices.carried, *choices.guesses.values())
            if choices.audit:
                yield choices.audit.others


def name_of(values: Any) -> str:
    """An array's name comes from its values, so that equal arrays are stored once."""
    values = np.array(values, order="C", copy=None)
    digest = hashlib.sha256(f"{values.dtype.str}{values.shape}".encode())
    digest.update(values.tobytes())
    return digest.hexdigest()[:24]
