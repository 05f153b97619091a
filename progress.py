"""Progress on standard error, in a terminal, a notebook or a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from tqdm import tqdm

# Markup is off because users' names and paths are printed.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
# In seconds: when a bar appears, and how long work must be to be announced.
BAR_AFTER, ANNOUNCED_FROM = 2.0, 60.0
_BAR = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"


@contextmanager
def progress(
    label: str, instead: Callable[[int, int], None] | None = None, *, logged: bool = True
) -> Iterator[Callable[..., None]]:
    """A bar for long work, and a line if it will take over a minute, unless `instead` listens.

    A log has no bar. If the work is `logged`, it gets a line every tenth of the way.
    """
    if instead:
        yield instead
        return
    has_bar = messages.is_terminal or messages.is_jupyter
    pace, tenths = _Pace(), 0
    # A bar of plain text, since a notebook's widgets may not be installed.
    with tqdm(
        desc=label,
        total=1,
        bar_format=_BAR,
        delay=BAR_AFTER,
        miniters=0,
        smoothing=0.05,
        leave=False,
        # tqdm would draw nothing in a terminal that does not tell its size.
        ncols=min(messages.width - 1, 100),
        nrows=messages.height,
        disable=not has_bar,
    ) as bar:

        def update(done: int, total: int, note: str = "") -> None:
            nonlocal tenths
            bar.set_postfix_str(note, refresh=False)
            bar.update(done / total - bar.n)
            if left := pace.seconds_to_announce(done / total):
                bar.clear()
                messages.print(f"{label} will take about {_duration(left)} more at this pace.")
            if logged and not has_bar and 10 * done // total > tenths:
                tenths = 10 * done // total
                messages.print(f"{label} {done}/{total} {note}".rstrip())

        yield update


class _Pace:
    """How quickly the work goes, over stretches of a few seconds."""

    def __init__(self) -> None:
        # The time and the share at the start of each stretch.
        self._marks: list[tuple[float, float]] = []
        self._is_announced = False

    def seconds_to_announce(self, share: float) -> float | None:
        """The time that is left, the first time that it is found to be long."""
        now, marks = time.monotonic(), self._marks
        if marks and not (now - marks[-1][0] >= BAR_AFTER and marks[-1][1] < share < 1):
            return None
        marks.append((now, share))
        # The first stretch says little: in it the data is read, and a model may be compiled.
        if len(marks) <= 2 or self._is_announced:
            return None
        then, before = marks[-2]
        left = (now - then) * (1 - share) / (share - before)
        self._is_announced = left > ANNOUNCED_FROM
        return left if self._is_announced else None


def _duration(seconds: float) -> str:
    if seconds > 2 * 3600:
        return f"{seconds / 3600:.0f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else "a minute"
