"""Long work in a Python call, with a progress bar and a warning of how long it will take."""

from typing import TypeVar

from ..diagnostics.work import PERCENT, Work, finished
from ..problems.keywords import OnProgress
from ..problems.surrogate import Surrogate
from ..progress import progress

T = TypeVar("T")
# Fine enough to tell within seconds that some work will take hours.
_UNITS = 10**6


def watched(label: str, work: Work[T], surrogate: Surrogate, on_progress: OnProgress | None) -> T:
    """Do the work to its end. Its progress goes to `on_progress`, or else to standard error."""
    with progress(label, on_progress, logged=False) as update:
        return finished(work, surrogate, update, PERCENT if on_progress else _UNITS)
