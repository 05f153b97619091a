"""Long work: a generator that yields its progress, and returns its result."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ..problems.keywords import OnProgress
from ..problems.surrogate import Surrogate

T = TypeVar("T")
U = TypeVar("U")

# The units of progress of work that has no steps to count.
PERCENT = 100
_SECONDS_BETWEEN_REPORTS = 0.25


class Progress(NamedTuple, Generic[T]):
    """The share that is done, and a way to get the result so far if there is one."""

    done: float
    so_far: Callable[[], T] | None = None

    def units(self, total: int) -> int:
        """As a count out of `total`, which only the end of the work reaches."""
        return min(round(self.done * total), total - 1)


Work: TypeAlias = Generator[Progress[T], None, T]


def finished(
    work: Work[T], surrogate: Surrogate, on_progress: OnProgress | None = None, units: int = PERCENT
) -> T:
    """Do the work on this surrogate to its end, and return its result."""
    reported = time.monotonic()
    with surrogate.running(), np.errstate(all="ignore"):
        while True:
            try:
                progress = next(work)
            except StopIteration as end:
                result: T = end.value
                break
            if on_progress and time.monotonic() > reported + _SECONDS_BETWEEN_REPORTS:
                on_progress(progress.units(units), units)
                reported = time.monotonic()
    if on_progress:
        on_progress(units, units)
    return result


def as_part(stage: Generator[float, None, T], index: int, count: int) -> Generator[float, None, T]:
    """Stage number `index` of `count` equal ones, with its shares as shares of them all."""
    return _converted(stage, lambda done: (index + done) / count)


def reported(
    stage: Generator[float, None, T], so_far: Callable[[], U] | None = None
) -> Generator[Progress[U], None, T]:
    """A stage that yields the share that is done, as a part of some `Work`."""
    return _converted(stage, lambda done: Progress(done, so_far))


def between(start: float, stop: float, work: Work[T]) -> Generator[Progress[U], None, T]:
    """Some work as the part of a larger one that lies between these two shares."""
    with closing(work):
        while True:
            try:
                progress = next(work)
            except StopIteration as end:
                result: T = end.value
                return result
            yield Progress(start + (stop - start) * progress.done)


def _converted(
    stage: Generator[float, None, T], convert: Callable[[float], U]
) -> Generator[U, None, T]:
    while True:
        try:
            done = next(stage)
        except StopIteration as end:
            result: T = end.value
            return result
        yield convert(done)
