"""The user's `bounds` and `noise`, as arrays with a row for each channel."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from ...core.arrays import Array
from ...errors import RequestError
from ...formats import store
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
    channels = {str(channel): channel for channel in range(count)}
    # A complex field has one name and two channels.
    if len(names := _names_in_the_file(problem)) == count:
        channels |= {each: channel for channel, each in enumerate(names)}
    if unknown := [key for key in given if key not in channels]:
        raise RequestError(
            f"`{name}` names the channel {unknown[0]!r:.40}; choose from {', '.join(channels):.200}"
        )
    return {channels[key]: value for key, value in given.items()}


def _names_in_the_file(problem: Problem) -> Sequence[str]:
    if isinstance(data := problem.definition.data, str):
        return store.details_of(data).get("channel_names") or ()
    return getattr(data.values, "channel_names", ()) if data is not None else ()
