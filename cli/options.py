"""Options and output that several commands share."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from ..errors import RequestError
from ..plugins import import_plugins as import_plugins
from ..progress import messages as messages
from ..progress import progress as progress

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
    str | None,
    typer.Option(metavar="MODULE:FUNCTION", help="Your own solver, or a reference's .tscope file."),
]
Endpoint = Annotated[
    bool | None, typer.Option(help="Whether the file's last point repeats its first.")
]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Processes for a black-box solver's calls.")
]
ModelWorkers = Annotated[
    int | None, typer.Option(min=1, help="Processes for the calls of a NumPy or ONNX model.")
]
Save = Annotated[Path | None, typer.Option(help="Write the result here, as a .tscope file.")]
Html = Annotated[Path | None, typer.Option(help="Write an offline report here.")]
Device = Annotated[
    str | None,
    typer.Option(
        envvar="TANGENTSCOPE_DEVICE",
        help="auto (a GPU if any; the default), cpu, cuda, cuda:1 or mps.",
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

# These are collected in a list, with one entry for each named input.
_REPEATABLE = ("inputs", "space")

# Markup is off because users' names and paths are printed.
out = Console(markup=False, highlight=False, emoji=False)


def print_notes(path: str, notes: Iterable[str]) -> None:
    """Say what was decided in reading a file."""
    for note in notes:
        messages.print(f"{Path(path).name}: {note}")


def model_of(option: str | None, device: str = "auto", inputs: Collection[str] = ()) -> Any:
    """What the Python functions take as `model`."""
    if option is None or "=" not in option or Path(option).exists():
        return option

    from ..models.offers import models_from_specs

    return models_from_specs([option], device, inputs).popitem()[1]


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
        if name in fields and name not in _REPEATABLE:
            raise RequestError(f"{flag} is given twice")
        text = value if equals else next(remaining, None)
        if text is None:
            raise RequestError(f"{flag} is not a known switch, and has no value; see --help")
        fields[name] = [*fields.get(name, ()), text] if name in _REPEATABLE else text
    return fields
