"""The scores of a run's frames against the true ones. None depends on the units but the first."""

import numpy as np

from ...core.arrays import Array
from ...core.basis import Basis
from ...core.resident import fetched
from ...core.space import Space
from ...core.trees import Tree

# A truth that has decayed to this share of its first size is near the rounding of float32.
DECAYED = 1e-6
# The last shell of the low and of the middle band, as PDEBench has them.
_BAND_ENDS = (4, 12)
BANDS = ("error_low", "error_mid", "error_high")


def scores(space: Space, basis: Basis, model: Array, true: Array, first: Array) -> Tree:
    """Frames have the shape (steps, runs, *state), and `first` is each run's first state.

    A score has the shape (steps, runs). Those under "channels" have a further axis.
    """
    scored, leading = space.scored, model.shape[:2]
    own, exact, errors = space.anomalies(model), space.anomalies(true), space.standard(model - true)
    own_sizes, sizes, apart = (
        space.channel_norms(each)[..., scored] for each in (own, exact, errors)
    )
    start = space.channel_norms(space.anomalies(first))[:, scored]
    # A run that starts at the centre has no size of its own, so the test set's stands in.
    at_rest = start <= DECAYED * space.typical_norm
    floor = DECAYED * np.where(at_rest, space.typical_norm, start)
    alive = np.where(sizes > floor, sizes, np.nan)
    whole = _total(sizes)
    whole = np.where(whole > _total(floor), whole, np.nan)
    plain = space.plain_norms(true)
    plain = np.where(plain > DECAYED * space.plain_norms(first), plain, np.nan)
    overlaps = space.overlaps(own, exact)[..., scored]
    error_shells, *spectra = (
        basis.shell_energies(each.reshape(-1, *space.state_shape)) for each in (errors, own, exact)
    )
    inner = [error_shells[:, : top + 1].sum(axis=1).reshape(leading) for top in _BAND_ENDS]
    bands = np.diff([0 * inner[0], *inner, _total(apart) ** 2], axis=0).clip(0)
    return {
        "prediction_error": space.plain_norms(model - true) / plain,
        "energy_ratio": (_total(own_sizes) / whole) ** 2,
        "absolute_error": _total(apart) / np.where(at_rest.all(axis=1), np.nan, _total(start)),
        "correlation": np.fmin.reduce(overlaps / (alive * np.maximum(own_sizes, 1e-300)), axis=-1),
        **dict(zip(BANDS, np.sqrt(bands) / whole, strict=True)),
        "max_error": space.peaks(model - true)[..., scored].max(axis=-1),
        "mean_drift": (np.abs(space.means(model - true)) / space.scale)[..., scored].max(axis=-1),
        "channels": {
            "anomaly_error": apart / alive,
            # Once the truth has decayed, the error is set against that floor.
            "judged": np.where(
                at_rest & (sizes <= floor), np.nan, apart / np.maximum(sizes, floor)
            ),
        },
        "energy": np.sum(spectra, axis=1),
    }


def ensemble_scores(space: Space, members: Array, true: Array) -> Tree:
    """`members` has the shape (steps, runs, members, *state). Each score is the worst channel's."""
    members, true = fetched(members), fetched(true)
    count, sizes = members.shape[2], space.anomaly_norms(true)
    errors = space.filled(members - true[:, :, None])
    mean = errors.mean(axis=2)
    variance = (space.channel_norms(space.standard(errors - mean[:, :, None])) ** 2).sum(axis=2)
    # The fair CRPS, E|X − y| − E|X − X′| / 2, with the pairs summed through the sorted members.
    ranks = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    crps = np.abs(errors).mean(axis=2) - np.tensordot(np.sort(errors, axis=2), ranks, (2, 0))
    found = {
        "spread": np.sqrt(variance / (count - 1)) / sizes,
        "error_of_mean": space.channel_norms(space.standard(mean)) / sizes,
        "crps": space.means(crps) / space.scale,
    }
    return {name: np.fmax.reduce(each[..., space.scored], axis=-1) for name, each in found.items()}


def _total(by_channel: Array) -> Array:
    return np.asarray(np.sqrt((by_channel**2).sum(axis=-1)))
