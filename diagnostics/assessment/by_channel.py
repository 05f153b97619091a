"""The user's `bounds` and `noise`, as arrays with a row for each channel."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...errors import RequestError
from ...problems.keywords import Bounds
from ...problems.problem import Problem

T = TypeVar("T")


def bounds_of(problem: Problem, given: Bounds | Mapping[str, Bounds] | None) -> Array:
    bounds = np.tile([-np.inf, np.inf], (len(problem.codomain.scale), 1))
    for channel, (low, high) in _by_channel(problem, given, "bounds").items():
        bounds[channel] = -np.inf if low is None else low, np.inf if high is None else high
    return bounds


def noise_of(problem: Problem, given: float | Mapping[str, float] | None) -> Array:
    """The noise of each scored channel, with NaN where it was not stated."""
    noise = np.full(len(problem.codomain.scale), np.nan)
    for channel, deviation in _by_channel(problem, given, "noise").items():
        noise[channel] = deviation
    return np.asarray(noise[problem.codomain.scored])


def _by_channel(problem: Problem, given: T | Mapping[str, T] | None, name: str) -> dict[int, T]:
    count = len(problem.codomain.scale)
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        return dict.fromkeys(range(count), given)
    channels = _channels_by_name(problem.codomain)
    if unknown := [key for key in given if key not in channels]:
        raise RequestError(
            f"`{name}` names the channel {unknown[0]!r:.40}; choose from {', '.join(channels):.200}"
        )
    return {channel: value for key, value in given.items() for channel in channels[key]}


def _channels_by_name(space: Space) -> dict[str, list[int]]:
    """Each channel by its number and by its name, and each field of a dict with all of its own."""
    channels = {str(channel): [channel] for channel in range(len(space.scale))}
    names = space.channel_names or []
    channels |= {name: [channel] for channel, name in enumerate(names)}
    for field in space.form.fields if not space.is_complex else ():
        channels[field.name] = [names.index(name) for name in field.channel_names]
    return channels
