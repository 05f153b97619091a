"""Options and output that several commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ..errors import RequestError
from ..plugins import import_plugins as import_plugins

Equation = Annotated[str, typer.Argument(help="advection, burgers, allen_cahn, …")]
OptionalEquation = Annotated[
    str | None, typer.Argument(help="advection, burgers, allen_cahn, …; leave it out with --truth.")
]
Base = Annotated[
    str | None, typer.Option(help="A named state, random, an uploaded state's id or a file.")
]
States = Annotated[
    str | None, typer.Option(help="A test set: a count of random states, a stack's id or a file.")
]
Truth = Annotated[
    str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own solver, as the truth.")
]
Endpoint = Annotated[
    bool | None, typer.Option(help="Whether the file's last point repeats its first.")
]
Html = Annotated[Path | None, typer.Option(help="Write an offline report here.")]
Device = Annotated[
    str | None,
    typer.Option(
        envvar="TANGENTSCOPE_DEVICE", help="auto (a GPU if any; the default), cpu or cuda."
    ),
]
Threads = Annotated[int | None, typer.Option(min=1, help="CPU threads; all cores by default.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing model.")]
Model = Annotated[
    str | None, typer.Option(help="A name, a checkpoint's path, or NAME=package.module:factory.")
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


def model_of(option: str | None, device: str = "auto") -> Any:
    """What the Python functions take as `model`."""
    if option is None or "=" not in option or Path(option).exists():
        return option

    from ..models.offers import models_from_specs

    return models_from_specs([option], device).popitem()[1]


def further_fields(arguments: list[str]) -> dict[str, Any]:
    """`--max-mode 30` and `--c=0.02` as request fields, which the request itself then checks."""
    fields: dict[str, Any] = {}
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        name = flag.removeprefix("--").replace("-", "_")
        if not flag.startswith("--"):
            raise RequestError(
                f"unexpected argument {argument!r}; options are written --name VALUE"
            )
        if name in fields:
            raise RequestError(f"{flag} is given twice")
        fields[name] = value if equals else next(remaining, None)
        if fields[name] is None:
            raise RequestError(f"{flag} is not a known switch, and has no value; see --help")
    return fields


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
