"""When a run has left the range of the data, or has become rougher than the data ever is."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...core.tensors import library_of, to_numpy
from .neighbours import roughness_of

# A run is rough at this many times the data's roughness.
ROUGHER = 3.0
# A run has blown up once it is this many widths outside the data's range.
WIDTHS = 3.0
# The same limit as a distance from the middle of the range, in half widths.
BLOWN_UP = 1 + 2 * WIDTHS
LEAST_STEPS = 100
# Data that is smoother than this, in units of its scale, is treated as this rough.
_SMOOTHEST = 1e-3
_STILL_GROWING = 0.05


class Extent(NamedTuple):
    """For each channel of some states: its least and its largest value, and its roughness."""

    low: Array
    high: Array
    roughness: Array


def extent_of(space: Space, states: Array) -> Extent:
    library = library_of(states)
    low = library.amin(space.by_channel(space.filled(states, np.inf)), -1)
    high = library.amax(space.by_channel(space.filled(states, -np.inf)), -1)
    scored = space.scored
    return Extent(
        to_numpy(low)[..., scored], to_numpy(high)[..., scored], roughness_of(space, states)
    )


class Range(NamedTuple):
    """The extremes of all the true frames. Each array has one number for each channel."""

    low: Array
    high: Array
    roughness: Array
    # A constant field has no width of its own.
    least_width: Array

    @classmethod
    def of(cls, space: Space, true: Extent) -> "Range":
        far = np.full(int(space.scored.sum()), np.inf)
        least_width = np.where(space.has_scale, 0, space.scale)[space.scored]
        return cls(far, -far, np.full(len(far), _SMOOTHEST), least_width).including(true)

    def including(self, true: Extent) -> "Range":
        axes = tuple(range(true.low.ndim - 1))
        return self._replace(
            low=np.minimum(self.low, true.low.min(axis=axes)),
            high=np.maximum(self.high, true.high.max(axis=axes)),
            roughness=np.maximum(self.roughness, true.roughness.max(axis=axes)),
        )

    @property
    def width(self) -> Array:
        return np.where(self.high > self.low, self.high - self.low, self.least_width)

    def reach(self, model: Extent) -> Array:
        """Each state's farthest value from the middle, in half widths, in the worst channel."""
        middle = (self.low + self.high) / 2
        distances = np.maximum(model.high - middle, middle - model.low)
        return np.asarray((2 * distances / self.width).max(axis=-1))

    def rougher(self, model: Extent) -> Array:
        """Each state's roughness over the data's largest, in the worst channel."""
        return np.asarray((model.roughness / self.roughness).max(axis=-1))


def is_still_growing(space: Space, true: Extent, free_steps: int) -> bool:
    """Whether longer true runs might have left the range too.

    That is so if their largest value, least value or roughness is most extreme in the last frame
    and has moved since the middle, or if its mean trend is beyond sampling error.

    The arrays of `true` have the shape (frames, runs, channels).
    """
    whole = Range.of(space, true)
    frames = len(true.low)
    first_half = (frames + 1) // 2
    curves = np.array([-true.low, true.high, true.roughness])
    curves = curves / np.array([whole.width, whole.width, whole.roughness])[:, None, None]
    extremes = curves.max(axis=2)
    gain = extremes[:, -1] - extremes[:, :first_half].max(axis=1)
    if ((extremes[:, -1] == extremes.max(axis=1)) & (gain > _STILL_GROWING)).any():
        return True
    # Slow growth, and growth that is overlaid with noise or a cycle, show only in the mean run.
    quarter = max(1, frames // 4)
    gains = curves[:, -quarter:].max(axis=1) - curves[:, :first_half][:, -quarter:].max(1)
    runs = gains.shape[1]
    margin = 3 * gains.std(axis=1, ddof=1) / np.sqrt(runs) if runs > 1 else 0
    # An exponential that is slower than this stays within the limit for the whole free run.
    harmless = min(_STILL_GROWING, 0.25 * frames / free_steps)
    return bool((gains.mean(axis=1) > np.maximum(margin, harmless)).any())


def fastest_growth(space: Space, true: Extent) -> float:
    """The rate per step that longer true runs are granted: twice the fastest of any run's lately.

    It is that of a run's distance from the middle of the range, its own width or its roughness.
    """
    whole, steps = Range.of(space, true), len(true.low) - 1
    middle = (whole.low + whole.high) / 2
    distance = np.maximum(true.high - middle, middle - true.low) / whole.width
    sizes = np.array([distance, (true.high - true.low) / whole.width, true.roughness])
    logs = np.log(np.maximum(sizes, 1e-300))
    spans = {max(1, steps // 2), max(1, steps // 4)}
    return 2 * max(0.0, *(float((logs[:, -1] - logs[:, -1 - span]).max()) / span for span in spans))
