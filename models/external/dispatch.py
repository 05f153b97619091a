"""Making a black box's calls at the same time, on any `concurrent.futures.Executor`."""

import copy
import numbers
import operator
import os
import pickle
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...errors import ModelError, RequestError
from .native import Native, first_array
from .on_worker import call_kept, keep
from .wrappers import Function

# The arguments of one call that go by position, and those that go by name.
Arguments: TypeAlias = tuple[list[Native], dict[str, Native]]
# A call's index, with its output or its exception.
Outcome: TypeAlias = tuple[int, Native | BaseException]

MAX_WORKERS = 1024
_IDLE_SECONDS = 20
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Dispatch(ABC):
    """Makes the calls of a function that takes NumPy arrays."""

    @abstractmethod
    def outcomes(self, function: Function, calls: Sequence[Arguments]) -> Iterator[Outcome]:
        """The outcome of each call, in the order in which they end."""

    def outputs(self, function: Function, calls: Sequence[Arguments]) -> list[Native]:
        """The output of each call. A failure is raised only when all the others have ended."""
        outcomes = dict(self.outcomes(function, calls))
        outputs = [outcomes[index] for index in range(len(calls))]
        for outcome in outputs:
            if isinstance(outcome, BaseException):
                raise outcome
        arrays = [each for each in map(first_array, outputs) if isinstance(each, np.ndarray)]
        if len({each.ctypes.data for each in arrays}) < len(arrays):
            raise ModelError(
                "two calls on the executor's threads returned the same array, so one overwrote "
                "the other; make a new array in each call, or use `workers` or `model_workers`"
            )
        return outputs


class InTurn(Dispatch):
    """Makes the calls one after the other, in this process."""

    def outcomes(self, function: Function, calls: Sequence[Arguments]) -> Iterator[Outcome]:
        for index, (first, named) in enumerate(calls):
            try:
                # The function may write its next output into the same array.
                outcome = copy.deepcopy(function(*first, **named))
            except Exception as error:
                outcome = error
            yield index, outcome


class OnExecutor(Dispatch):
    """Makes the calls on an executor, whose workers need no tangentscope."""

    def __init__(self, executor: Executor) -> None:
        # Dask would answer a repeated call from the first, which hides a solver's noise.
        options = {"pure": False} if type(executor).__module__.startswith("distributed.") else {}
        self._submit: Callable[..., Future[Any]] = partial(executor.submit, **options)

    def outcomes(self, function: Function, calls: Sequence[Arguments]) -> Iterator[Outcome]:
        # Bound here, so that no executor takes an input such as `key` for an option of its own.
        bound = [partial(function, *first, **named) for first, named in calls]
        if len(calls) == 2 and pickle.dumps(calls[0]) == pickle.dumps(calls[1]):
            # A test for noise. Sent apart, each would get its own copy of the solver's generator.
            outputs = map(copy.deepcopy, map(operator.call, bound))  # it may reuse its array
            both = self._submit(partial(list, outputs))
            error = both.exception()
            yield from enumerate([error, error] if error else both.result())
            return
        pending: dict[Future[Any], int] = {}
        try:
            for index, call in enumerate(bound):
                pending[self._submit(call)] = index
            for future in as_completed([*pending]):
                yield pending.pop(future), future.exception() or future.result()
        finally:
            for future in pending:
                future.cancel()


class OnWorkers(Dispatch):
    """Makes the calls in processes that end when they are idle. loky can send them a lambda.

    They start at the first call, and each gets the function once.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._function: Function | None = None
        self._stop: Callable[[], object] = lambda: None

    def _restart(self, function: Function) -> None:
        import loky

        self._stop()
        threads = str(max(1, loky.cpu_count() // self._workers))
        limits = {name: os.environ.get(name, threads) for name in _THREAD_LIMITS}
        pool = loky.ProcessPoolExecutor(
            self._workers, timeout=_IDLE_SECONDS, env=limits, initializer=keep, initargs=(function,)
        )
        self._pool, self._function = OnExecutor(pool), function
        self._stop = weakref.finalize(self, pool.shutdown, False)

    def outcomes(self, function: Function, calls: Sequence[Arguments]) -> Iterator[Outcome]:
        """A call that crashes takes the whole pool along, so the others are made again."""
        if function is not self._function:
            self._restart(function)
        lost = set(range(len(calls)))
        try:
            for index, outcome in self._pool.outcomes(call_kept, calls):
                if len(calls) == 1 or not isinstance(outcome, BrokenExecutor):
                    lost.remove(index)
                    if isinstance(outcome, BrokenExecutor):
                        self._restart(function)
                    yield index, outcome
        except BrokenExecutor:
            if len(calls) == 1:
                self._restart(function)
                raise
        if lost:
            self._restart(function)
        for index in sorted(lost):
            yield from ((index, each) for _, each in self.outcomes(function, [calls[index]]))


def dispatch_for(workers: object, executor: object, prefix: str = "") -> Dispatch | None:
    """`prefix` stands before the names of the two keywords in messages."""
    if workers is not None and executor is not None:
        raise RequestError(f"give either `{prefix}workers` or `{prefix}executor`")
    if executor is not None:
        if not isinstance(executor, Executor):
            is_dask = hasattr(executor, "get_executor")
            remedy = "; for Dask, give `client.get_executor()`" if is_dask else ""
            raise RequestError(
                f"{prefix}executor must be a concurrent.futures.Executor, got "
                f"{executor!r:.60}{remedy}"
            )
        return OnExecutor(executor)
    if workers is None:
        return None
    count = 0
    if isinstance(workers, numbers.Integral) and not isinstance(workers, bool):
        count = int(workers)
    if not 1 <= count <= MAX_WORKERS:
        raise RequestError(
            f"{prefix}workers must be from 1 to {MAX_WORKERS:,}, got {workers!r:.40}"
        )
    return OnWorkers(count) if count > 1 else None
