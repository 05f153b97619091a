"""`tangentscope models`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

from ..models import catalog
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
    for model in catalog.all_metadata():
        trained = " to ".join(f"{end:g}" for end in model.trained_range or ())
        modes = str(model.bandwidth or "")
        table.add_row(model.name, model.equation, model.architecture, trained, modes, model.source)
    out.print(table)
    for name, reason in catalog.ignored().items():
        options.messages.print(f"Ignored {name}: {reason}")


@models.command("import")
def import_model(
    file: Annotated[
        Path,
        typer.Argument(help="An ONNX file, a checkpoint of ours, or the authors' Flax msgpack."),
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
    from ..models.loading import import_checkpoint

    options.import_plugins(plugin or [])
    destination = import_checkpoint(file, name, equation, bandwidth, force=force)
    out.print(f"Imported {name} to {destination}", soft_wrap=True)
