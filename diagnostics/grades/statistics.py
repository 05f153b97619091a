"""The statistics of runs, and how far two sets of them differ beyond their sampling error.

Each run is first scaled by the sum of its true and its modelled size, so that a large run outweighs
no other. The model's frames are given the data's noise where that helps them.
"""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, State
from ...core.basis import Basis
from ...core.space import Space
from .motion import MotionSums, sizes_of
from .scale import FAIR, GOOD

LEAST_RUNS, LEAST_STEPS = 4, 10
_LEVELS = np.linspace(0.01, 0.99, 99)
_SAMPLED_POINTS, _RESAMPLINGS = 1024, 400
_VALUES_AT_ONCE = 2**22
# The halves of settled runs differ by at most this many margins.
_MARGINS = 1.5


class Window(NamedTuple):
    """Frames of the shape (runs, frames, *state), which may be a sample from a longer stretch."""

    frames: Array
    # The size of the step that led to each, with the shape (runs, frames, channels).
    changes: Array

    @classmethod
    def of(cls, space: Space, runs: Array) -> "Window":
        """The window of all the frames but the first."""
        return cls(runs[:, 1:], sizes_of(space, np.diff(runs, axis=1)))

    def part(self, frames: slice) -> "Window":
        return Window(self.frames[:, frames], self.changes[:, frames])

    def with_noise(self, space: Space, noise: Array) -> "Window":
        """This window with white noise of each channel's deviation, in the user's units."""
        white = np.random.default_rng(0).standard_normal(self.frames.shape)
        changes = np.hypot(self.changes, np.sqrt(2) * noise / space.scale[space.scored])
        return Window(self.frames + white * space.per_channel(space.of_scored(noise)), changes)

    def moves(self, space: Space) -> Array:
        """For each channel, whether it moves in any run."""
        sums = MotionSums(space, self.frames[:, 0])
        for frame in range(1, self.frames.shape[1]):
            sums.add(self.frames[None, :, frame])
        return sums.motion().moves

    def mean_map(self) -> State:
        return np.asarray(self.frames.mean(axis=(0, 1)))


class Statistics(NamedTuple):
    """The statistics of runs, each of the shape (runs, channels, values) and with an RMS norm."""

    # The time-mean map. Anomalies are taken about it.
    mean: Array
    # Its distance from that of all the runs.
    level: Array
    # The size of the anomalies at each point.
    variance: Array
    # Their mean square in each shell. What the basis does not reach is a last one.
    spectrum: Array
    quantile: Array
    change: Array

    @property
    def size(self) -> Array:
        return np.asarray(np.linalg.norm(self.variance, axis=-1, keepdims=True))


class Difference(NamedTuple):
    """How far one statistic is from the truth's, relatively, in each channel."""

    distance: Array
    margin: Array

    @property
    def error(self) -> Array:
        return np.maximum(self.distance - self.margin, 0)


def statistics_of(space: Space, basis: Basis, window: Window) -> Statistics:
    by_run = [_of_one_run(space, basis, run) for run in window.frames]
    means, sizes, spectra, quantiles = (np.array(each) for each in zip(*by_run, strict=True))
    level = np.linalg.norm(means - means.mean(axis=0), axis=-1, keepdims=True)
    change = np.sqrt((window.changes**2).mean(axis=1))[..., None]
    return Statistics(means, level, sizes, spectra, quantiles, change)


def _of_one_run(space: Space, basis: Basis, frames: Array) -> tuple[Array, ...]:
    mean, scored, points = frames.mean(axis=0), space.scored, _points_by_weight(space)[None]
    squares, power, values = 0.0, 0.0, []
    for some in np.array_split(frames, min(len(frames), 1 + frames.size // _VALUES_AT_ONCE)):
        anomalies = space.standard(some - mean) / space.typical_norm
        squares += (space.by_channel(anomalies) ** 2).sum(axis=0)
        power += (basis.coefficients(anomalies) ** 2).sum(axis=0)
        values.append(np.take_along_axis(space.by_channel(some - mean), points, -1))
    size = np.sqrt(np.asarray(squares) / len(frames))
    spectrum = np.zeros((len(scored), basis.shells.max() + 2))
    np.add.at(spectrum, (basis.channel, basis.shells), power / len(frames))
    spectrum[:, -1] = np.maximum((size**2).sum(axis=1) - spectrum.sum(axis=1), 0)
    quantiles = np.quantile(np.concatenate(values), _LEVELS, axis=(0, 2)).T / space.scale[:, None]
    level = space.by_channel(space.anomalies(mean)) / space.typical_norm
    return level[scored], size[scored], spectrum[scored], quantiles[scored] / np.sqrt(len(_LEVELS))


def _points_by_weight(space: Space) -> Array:
    """For each channel, a sample of the points in which each stands as often as it weighs."""
    weights = space.by_channel(np.broadcast_to(space.weights, space.state_shape))
    count = min(_SAMPLED_POINTS, space.points * (4 if space.weights.ndim else 1))
    # One draw from each stratum, since an even stride could fall on one column of a grid.
    places = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    return np.array([np.searchsorted(each.cumsum() / each.sum(), places) for each in weights])


def differences(model: Statistics, true: Statistics) -> dict[str, Difference]:
    """How far each of a model's statistics is from the truth's, by name.

    The runs are paired, since two runs from one state share whatever the equation conserves.
    """
    # So that a large run outweighs no other, and the rounding of one at rest does not count.
    scale = np.maximum(model.size + true.size, 0.2 * np.median(true.size, axis=0))
    scale = np.maximum(scale, np.maximum(1e-4 * true.size.max(axis=0), 1e-150))
    resampled = _resamplings(len(scale))
    found = {}
    for name, own, exact in zip(Statistics._fields, model, true, strict=True):
        divisor, order = (scale**2, 1) if name == "spectrum" else (scale, 2)
        apart = (own - exact) / divisor
        if order == 2:  # a map's many values span no more directions than there are runs
            triangle = np.asarray(np.linalg.qr(np.moveaxis(apart, 0, -1), mode="r"))
            apart = np.moveaxis(triangle, -1, 0)
        reference = (true.size if name in ("mean", "level") else exact) / divisor
        unit = np.maximum(np.linalg.norm(reference.mean(axis=0), order, axis=-1), 1e-150)
        scatter = np.linalg.norm(np.tensordot(resampled, apart, 1), order, axis=-1)
        distance = np.linalg.norm(apart.mean(axis=0), order, axis=-1)
        found[name] = Difference(distance / unit, np.quantile(scatter, 0.95, axis=0) / unit)
    return found


def _resamplings(runs: int) -> Array:
    """Weights that give a resampled mean's distance from the mean, widened for few runs."""
    counts = np.random.default_rng(0).multinomial(runs, np.full(runs, 1 / runs), _RESAMPLINGS)
    return np.asarray((counts - 1) / runs * np.sqrt(runs / max(runs - 1, 1)))


def is_too_unsure(found: dict[str, Difference], channels: Array) -> bool:
    """Whether sampling could hide even a poor size of the anomalies."""
    return bool(found["variance"].margin[channels].max() > FAIR)


def has_settled(space: Space, basis: Basis, true: Window, steps: int, free_steps: int) -> bool:
    """Whether true runs of `steps` steps show what the end of a free run should be like."""
    half = true.frames.shape[1] // 2
    moves = true.moves(space)
    if free_steps < 2 * steps or steps < LEAST_STEPS or len(true.frames) < LEAST_RUNS:
        return False
    anomalies = true.frames - true.mean_map()
    if not _forgets_its_start(space, anomalies)[moves].all():
        return False
    # A drift between the halves that stays under this is still good at the end of the free run.
    harmless = GOOD * steps / 2 / free_steps
    early = statistics_of(space, basis, true.part(slice(half)))
    late = statistics_of(space, basis, true.part(slice(-half, None)))
    for each in differences(late, early).values():
        if (each.distance > _MARGINS * each.margin + harmless)[moves].any():
            return False
    return not _drifts(space, anomalies, harmless)[moves].any()


def _forgets_its_start(space: Space, anomalies: Array) -> Array:
    if space.points > 1:  # a run may keep its own level for ever
        anomalies = anomalies - space.as_field(space.means(anomalies), anomalies)
    correlations = []
    for run in map(space.standard, anomalies):
        sizes = space.channel_norms(run)
        overlaps = space.overlaps(run, np.broadcast_to(run[0], run.shape))
        correlations.append(overlaps / np.maximum(sizes * sizes[0], 1e-300))
    return np.asarray(np.mean(correlations, axis=0).min(axis=0)[space.scored] < 0.5)


def _drifts(space: Space, anomalies: Array, harmless: float) -> Array:
    """Whether each channel's energy or mean has a trend, which shows sooner than one in a map."""
    half = anomalies.shape[1] // 2
    runs = len(anomalies)
    sizes = np.array([sizes_of(space, run) for run in anomalies])
    means = np.array([(space.means(run) / space.scale)[:, space.scored] for run in anomalies])
    typical = np.maximum(sizes.mean(axis=1), 1e-150)
    trends = np.array([(e[:, -half:] - e[:, :half]).mean(axis=1) / typical for e in (sizes, means)])
    margin = 3 * trends.std(axis=1, ddof=1) / np.sqrt(runs)
    return np.asarray((np.abs(trends.mean(axis=1)) > margin + harmless).any(axis=0))
