"""Progress on standard error, for the command line and for long Python calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

# Markup is off because users' names and paths are printed.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
# In seconds: when a bar appears, and how long work must be to be announced.
BAR_AFTER, ANNOUNCED_FROM = 2.0, 60.0


@contextmanager
def progress(
    label: str, instead: Callable[[int, int], None] | None = None
) -> Iterator[Callable[..., None]]:
    """A bar in a terminal, or a line every tenth of the way in a log, unless `instead` listens."""
    if instead:
        yield instead
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    shows_bar = messages.is_terminal or messages.is_jupyter
    with Progress(*columns, console=messages, disable=not shows_bar) as bar:
        task = bar.add_task(label, total=None)
        logged = 0

        def update(done: int, total: int, note: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total, description=f"{label} {note}")
            if bar.disable and 10 * done // total > logged:
                logged = 10 * done // total
                messages.print(f"{label} {done}/{total} {note}".rstrip())

        yield update


@contextmanager
def progress_if_long(
    label: str, instead: Callable[[int, int], None] | None = None
) -> Iterator[Callable[[int, int], None]]:
    """A bar for long work, and a line if it will take over a minute, unless `instead` listens."""
    if instead:
        yield instead
        return
    columns = (
        TextColumn(label, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    bar = Progress(*columns, console=messages, transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=1)
    # The time and the share at the start of each stretch of a few seconds.
    marks: list[tuple[float, float]] = []
    is_announced, shown = False, ExitStack()

    def update(done: int, total: int) -> None:
        nonlocal is_announced
        now, share = time.monotonic(), done / total
        bar.update(task, completed=share)
        if marks and not (now - marks[-1][0] >= BAR_AFTER and marks[-1][1] < share < 1):
            return
        marks.append((now, share))
        # The first stretch says little: in it the data is read, and a model may be compiled.
        if len(marks) > 2 and not is_announced:
            then, before = marks[-2]
            left = (now - then) * (1 - share) / (share - before)
            if is_announced := left > ANNOUNCED_FROM:
                messages.print(f"{label} will take about {_duration(left)} more.")
        if len(marks) == 2 and (messages.is_terminal or messages.is_jupyter):
            shown.enter_context(bar)

    with shown:
        yield update


def _duration(seconds: float) -> str:
    if seconds > 2 * 3600:
        return f"{seconds / 3600:.0f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else "a minute"
