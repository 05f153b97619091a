"""The scores of a run's frames against the true ones."""

import numpy as np

from ...core.arrays import Array, States
from ...core.basis import Basis
from ...core.space import Space
from ...core.tensors import beside, sorted_along
from ..grades.forecast import vrmse
from ..grades.motion import parts_of, sizes_of

# A truth that has decayed to this share of its first size is near the rounding of float32.
DECAYED = 1e-6
# The first shell of the middle and of the high band, as PDEBench has them.
BAND_STARTS = (4, 12)
BANDS = ("error_low", "error_mid", "error_high")


def scores(
    space: Space, basis: Basis, model: Array, true: Array, first: States, mean_maps: States
) -> dict[str, Array]:
    """The scores of frames of the shape (steps, runs, *state). Each begins with those two axes.

    `first` and `mean_maps` have each true run's first state and its mean in time. The scores
    `error` and `bands` still have to be set against a yardstick.
    """
    errors, scored = model - true, space.scored
    own, exact = space.anomalies(model), space.anomalies(true)
    size = space.norms(exact)
    # A run that starts at the centre has no size of its own, so the test set's stands in.
    start = space.norms(space.anomalies(first))
    start = np.where(start > DECAYED * space.typical_norm, start, np.nan)
    size = np.where(size > DECAYED * np.nan_to_num(start, nan=space.typical_norm), size, np.nan)
    plain = space.plain_norms(true)
    plain = np.where(plain > DECAYED * space.plain_norms(first), plain, np.nan)
    apart = space.norms(space.standard(errors))
    error_shells, *spectra = (
        basis.shell_energies(each.reshape(-1, *space.state_shape)).reshape(*size.shape, -1)
        for each in (space.standard(errors), own, exact)
    )
    inner = [error_shells[..., :start_of_next].sum(axis=-1) for start_of_next in BAND_STARTS]
    bands = np.diff(np.stack([0 * apart, *inner, apart**2], axis=-1)).clip(0)
    return {
        "error": parts_of(space, errors),
        "bands": np.sqrt(bands) / space.typical_norm,
        "prediction_error": space.plain_norms(errors) / plain,
        "energy_ratio": (space.norms(own) / size) ** 2,
        "absolute_error": apart / start,
        "correlation": _correlations(space, model - mean_maps, true - mean_maps, mean_maps),
        "vrmse": vrmse(space, model, true),
        "max_error": space.peaks(errors)[..., scored].max(axis=-1),
        "mean_drift": (np.abs(space.means(errors)) / space.scale)[..., scored].max(axis=-1),
        "absolute": (space.means(abs(errors)) / space.scale)[..., scored].max(axis=-1),
        "energy": np.sum(spectra, axis=(1, 2)),
    }


def _correlations(space: Space, own: Array, exact: Array, mean_maps: States) -> Array:
    """The worst channel's correlation. A true frame that is all but its mean map has none."""
    sizes = sizes_of(space, exact)
    sizes = np.where(sizes > DECAYED * sizes_of(space, mean_maps), sizes, np.nan)
    overlaps = space.overlaps(space.standard(own), space.standard(exact))[..., space.scored]
    products = sizes * np.maximum(sizes_of(space, own), 1e-150) * space.typical_norm**2
    return np.asarray(np.fmin.reduce(overlaps / products, axis=-1))


def ensemble_scores(space: Space, members: Array, true: Array) -> dict[str, Array]:
    """The scores of an ensemble, (steps, runs, members, *state). Only `crps` needs no yardstick."""
    count, errors = members.shape[2], space.filled(members - true[:, :, None])
    mean = errors.mean(axis=2)
    variance = (parts_of(space, errors - mean[:, :, None]) ** 2).sum(axis=2) / (count - 1)
    # The fair CRPS, E|X − y| − E|X − X′| / 2, with the pairs summed through the sorted members.
    ranks = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    ranks = beside(ranks.reshape(count, *[1] * len(space.state_shape)), errors)
    crps = abs(errors).mean(axis=2) - (ranks * sorted_along(errors, 2)).sum(axis=2)
    return {
        "spread": np.sqrt(variance),
        "error_of_mean": parts_of(space, mean),
        "crps": (space.means(crps) / space.scale)[..., space.scored].max(axis=-1),
    }
