"""Running out of memory, on any device and in any library."""

from collections.abc import Callable, Iterator

from .arrays import Array
from .tensors import library_of

# cuFFT, cuBLAS and cuDNN each have a status of their own, such as CUFFT_ALLOC_FAILED.
_WORDS = (
    "OutOfMemoryError",
    "out of memory",
    "Out of memory",
    "allocate memory",
    "_ALLOC_FAILED",
    "_ALLOCATION_FAILED",
)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that it was raised from."""
    while error:
        yield error
        error = error.__cause__


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(cause, MemoryError) or words in f"{type(cause).__name__}: {cause}"
        for cause in causes(error)
        for words in _WORDS
    )


def in_batches_that_fit(function: Callable[[Array], Array], rows: Array) -> Array:
    """`function` of all the rows, in batches that are halved for as long as memory runs out."""
    results: list[Array] = []
    size, done = len(rows), 0
    while done < len(rows) or not results:
        try:
            results.append(function(rows[done : done + size]))
            done += size
        except Exception as error:
            if size <= 1 or not is_out_of_memory(error):
                raise
            size = (size + 1) // 2
    return results[0] if len(results) == 1 else library_of(results[0]).concatenate(results)
