"""Whether `symmetrize` would help, at the price of a few calls of the model."""

from typing import NamedTuple

from ...errors import ModelError
from ..symmetries.sampling import pairs_of
from ..symmetries.search import averaged_error, find_symmetries
from .measuring import Measurements

_PAIRS = 8
# Half of the runs choose the average, and the others judge it.
_LEAST_RUNS = 4
# A forecast mostly gains more than one step does, since the mean also cancels a steady bias.
_NOTICEABLE, _LARGE = 0.05, 0.2


class SymmetryGain(NamedTuple):
    """By what share a mean over the `symmetries` lowers the error of one call."""

    share: float
    symmetries: list[str]

    @classmethod
    def of(cls, found: Measurements) -> "SymmetryGain | None":
        """None if it is slight, or if `symmetrize` would not take this model."""
        surrogate, model = found.surrogate, found.surrogate.model
        if found.saved or not found.explains or found.problem.definition.run_count < _LEAST_RUNS:
            return None
        if model.is_symmetrized or model.metadata.uses_prompt or model.metadata.hidden:
            return None
        if surrogate.operator.is_random:
            return None
        try:
            pairs = pairs_of(surrogate, _PAIRS)
            trials = find_symmetries(pairs, quick=True).found
        except ModelError:
            return None
        if not trials or (share := 1 - averaged_error(pairs, trials)) < _NOTICEABLE:
            return None
        return cls(share, [trial.transform.name for trial in trials])

    @property
    def is_large(self) -> bool:
        return self.share >= _LARGE

    @property
    def text(self) -> str:
        return (
            f"It lacks symmetries of the data ({'; '.join(self.symmetries)}), and with "
            f"`symmetrize` one call would be about {self.share:.0%} less off."
        )
