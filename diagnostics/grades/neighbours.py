"""Differences between neighbouring points, on any space."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.arrays import Array
from ...core.space import Space
from ...core.tensors import constant_beside, to_numpy

# A sample of this many pairs gives the RMS difference well enough.
_MOST_PAIRS = 2**15


class _Pairs(NamedTuple):
    first: Array
    second: Array
    # For each channel, each pair's share of the mean: zero where either point is masked.
    shares: Array


def roughness_of(space: Space, states: Array) -> Array:
    """Each channel's RMS difference between neighbours. `Numbers` have none."""
    fields = space.by_channel(space.filled(states))
    first, second, shares = (constant_beside(each, states) for each in _pairs(space))
    squares = to_numpy(((fields[..., first] - fields[..., second]) ** 2 * shares).sum(-1))
    return np.asarray((np.sqrt(squares) / space.scale)[..., space.scored])


@lru_cache(maxsize=4)
def _pairs(space: Space) -> _Pairs:
    first = second = np.zeros(0, dtype=int)
    if space.points > 1:
        first, second, _ = space.edges()
    if len(first) > _MOST_PAIRS:
        chosen = np.sort(np.random.default_rng(0).choice(len(first), _MOST_PAIRS, replace=False))
        first, second = first[chosen], second[chosen]
    counts = space.by_channel(np.broadcast_to(space.weights > 0, space.state_shape))
    both = counts[:, first] & counts[:, second]
    return _Pairs(first, second, both / np.maximum(both.sum(axis=1, keepdims=True), 1))


def averaging(space: Space) -> sparse.csr_array:
    """The matrix that gives each point of a field the mean of its neighbours."""
    first, second, _ = space.edges()
    ties = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(space.points,) * 2)
    ties = ties + ties.T
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(ties.sum(axis=1), 1)) @ ties)
