"""Options and output that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Equation = Annotated[str, typer.Argument(help="advection, burgers, allen_cahn, …")]
Device = Annotated[
    str, typer.Option(envvar="TANGENTSCOPE_DEVICE", help="auto (a GPU if any), cpu or cuda.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        envvar="TANGENTSCOPE_PLUGINS",
        metavar="MODULE",
        help="Import this module first, so that it can register equations or models.",
    ),
]

# Markup is off because users' names and paths are printed.
out = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(label: str) -> Iterator[Callable[..., None]]:
    """A bar in a terminal, and a line every tenth of the way in a log."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=messages, disable=not messages.is_terminal) as bar:
        task, logged = bar.add_task(label, total=None), 0

        def update(done: int, total: int, note: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total, description=f"{label} {note}")
            if bar.disable and 10 * done // total > logged:
                logged = 10 * done // total
                messages.print(f"{label} {done}/{total} {note}".rstrip())

        yield update
