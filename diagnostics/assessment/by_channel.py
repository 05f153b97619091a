"""The user's `bounds` and `noise`, as arrays with a row for each channel."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...errors import RequestError
from ..studies.request import Bounds

T = TypeVar("T")


def bounds_of(space: Space, given: Bounds | Mapping[str, Bounds] | None) -> Array:
    bounds = np.tile([-np.inf, np.inf], (len(space.scale), 1))
    for channel, (low, high) in _by_channel(space, given, "bounds").items():
        bounds[channel] = -np.inf if low is None else low, np.inf if high is None else high
    return bounds


def noise_of(space: Space, given: float | Mapping[str, float] | None) -> Array:
    """For the scored channels, with NaN where it was not stated."""
    noise = np.full(len(space.scale), np.nan)
    for channel, deviation in _by_channel(space, given, "noise").items():
        noise[channel] = deviation
    return np.asarray(noise[space.scored])


def _by_channel(space: Space, given: T | Mapping[str, T] | None, name: str) -> dict[int, T]:
    channels = {str(channel): channel for channel in range(len(space.scale))}
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        return dict.fromkeys(channels.values(), given)
    if unknown := [key for key in given if key not in channels]:
        raise RequestError(
            f"`{name}` names the channel {unknown[0]!r:.40}, and the channels are numbered from 0 "
            f"to {len(channels) - 1}"
        )
    return {channels[key]: value for key, value in given.items()}
