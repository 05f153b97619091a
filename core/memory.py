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
    return in_slices_that_fit(lambda some: function(rows[some]), len(rows), len(rows))


def in_slices_that_fit(function: Callable[[slice], Array], count: int, most: int) -> Array:
    """The same for a function of a slice of `count` rows, which first gets `most` of them."""
    results: list[Array] = []
    size, done = min(count, most), 0
    while done < count or not results:
        try:
            results.append(function(slice(done, done + size)))
            done += size
        except Exception as error:
            if size <= 1 or not is_out_of_memory(error):
                raise
            size = (size + 1) // 2
    return results[0] if len(results) == 1 else library_of(results[0]).concatenate(results)
