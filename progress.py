"""Progress on standard error, for the command line and for long Python calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Markup is off because users' names and paths are printed.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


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
