"""Keeping NumPy's threads from fighting torch's for the cores.

The wheels of NumPy and SciPy each bring an OpenBLAS whose threads spin for a while after every
product. Taking turns with torch, an audit of small matrices then takes up to four times as long.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The setting is the whole process's, so only one thread at a time changes it.
_changing = threading.Lock()
_of_this_thread = threading.local()


@cache
def _pools() -> Any:
    """Only the wheels' own copies, since torch may share any other BLAS."""
    return ThreadpoolController().select(prefix="libscipy_openblas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    if not _changing.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1) as limit:
            _of_this_thread.usual = limit.get_original_num_threads()
            yield
    finally:
        _of_this_thread.usual = None
        _changing.release()


@contextmanager
def usual_blas_threads() -> Iterator[None]:
    """Undo `one_blas_thread` for a user's function, whose own matrices may be large."""
    if not (usual := getattr(_of_this_thread, "usual", None)):
        yield
        return
    with _pools().limit(limits=usual):
        yield
