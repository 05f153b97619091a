"""`tangentscope models`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from ..errors import RequestError
from ..models import catalog
from ..models.header import read_header
from ..models.task import TrainedTask
from ..solvers.registry import get_equation
from ..storage import write_atomically
from . import options
from .options import out

models = typer.Typer(help="List the models, or import one.", invoke_without_command=True)


@models.callback()
def default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_models()


@models.command("list")
def list_models() -> None:
    """The bundled models and your own checkpoints."""
    table = Table("Name", "Equation", "Architecture", "Trained range", "Modes", "From", box=None)
    table.columns[0].no_wrap = True
    for card in catalog.cards():
        trained = " to ".join(f"{end:g}" for end in card.trained_range or ())
        table.add_row(
            card.name, card.equation, card.architecture, trained, str(card.bandwidth), card.source
        )
    out.print(table)


@models.command("import")
def import_model(
    file: Annotated[
        Path, typer.Argument(help="The authors' Flax msgpack, or a checkpoint of ours.")
    ],
    name: Annotated[str, typer.Option(help="Its name in /models.")],
    equation: Annotated[str | None, typer.Option(help="A Flax file doesn't name it.")] = None,
    bandwidth: Annotated[
        int | None, typer.Option(help="Modes that a Flax model was trained on; 16 by default.")
    ] = None,
    force: options.Force = False,
    plugin: options.Plugins = None,
) -> None:
    """Copy a checkpoint into your models; a running service sees it at once."""
    from ..models.loading import import_flax, load_model

    options.import_plugins(plugin or [])
    destination = catalog.writable(catalog.user_path(name), force)
    if file.suffix == catalog.SUFFIX:
        load_model(file)
        own = read_header(file).task.equation
        if equation and get_equation(equation).name != own:
            raise RequestError(f"{file.name} is a model of {own}, not {equation}")
        write_atomically(destination, file.read_bytes())
    elif equation is None:
        raise RequestError("a Flax checkpoint does not name its equation; give --equation")
    else:
        import_flax(
            file, TrainedTask.standard(get_equation(equation), bandwidth=bandwidth), destination
        )
    out.print(f"Imported {name} to {destination}", soft_wrap=True)
