"""`tangentscope train`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from ..errors import RequestError
from ..models import catalog
from ..models.task import PAPER_BANDWIDTH, Task
from ..models.training.recipe import PRESETS, recipe_for
from ..plugins import import_plugins
from ..solvers.registry import get_equation
from . import options
from .options import messages


def train(
    equation: options.Equation,
    preset: Annotated[str | None, typer.Option(help=" or ".join(PRESETS))] = None,
    name: Annotated[str | None, typer.Option(help="The model's name in /models.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write to this file instead.")] = None,
    seed: int | None = None,
    steps: int | None = None,
    minutes: Annotated[
        float | None, typer.Option(help="Fit the schedule into this much training time.")
    ] = None,
    batch: Annotated[int | None, typer.Option(help="Prompts in a step.")] = None,
    rate: Annotated[float | None, typer.Option(help="Peak learning rate.")] = None,
    operators: Annotated[int | None, typer.Option(help="Values of η in the data pool.")] = None,
    bandwidth: Annotated[int, typer.Option(help="Modes in the training states.")] = PAPER_BANDWIDTH,
    corruption: Annotated[
        float | None, typer.Option(help="Share of prompts whose demos come from another η.")
    ] = None,
    device: options.Device = "auto",
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads.")] = None,
    compiled: Annotated[bool, typer.Option("--compile/--no-compile")] = True,
    half: Annotated[bool, typer.Option("--half", help="Store the weights as float16.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing model.")] = False,
    plugin: options.Plugins = None,
) -> None:
    """Train a model. After an interruption, the same command resumes."""
    import_plugins(plugin or [])
    chosen = get_equation(equation)
    task = Task.standard(chosen, bandwidth=bandwidth)
    recipe = recipe_for(
        chosen,
        preset,
        seed=seed,
        steps=steps,
        minutes=minutes,
        batch=batch,
        rate=rate,
        operators=operators,
        corruption=corruption,
    )
    path = out or catalog.user_path(name or catalog.default_name(chosen.name))
    if path.exists() and not force:
        raise RequestError(f"{path} exists; choose another --name, or replace it with --force")
    path.parent.mkdir(parents=True, exist_ok=True)

    import torch

    from ..models.device import choose_device
    from ..models.training.trainer import Trainer

    if threads:
        torch.set_num_threads(threads)
    trainer = Trainer(task, recipe, path, choose_device(device), compiled=compiled)
    if trainer.step:
        messages.print(f"Resuming at step {trainer.step}.")
    messages.print(f"Timing one step on {trainer.device.type}…")
    seconds = trainer.seconds_per_step() * (recipe.steps - trainer.step)
    seconds = min(seconds, 60 * (recipe.minutes or seconds) - trainer.seconds * bool(minutes))
    span = f"{seconds / 3600:.1f} hours" if seconds > 7200 else f"{seconds / 60:.1f} minutes"
    messages.print(f"Expected training time: about {span}.")

    with options.progress("Solving training pairs") as update:
        trainer.prepare(lambda solved: update(solved, recipe.operators))
    with options.progress("Training") as update, closing(trainer.run(half=half)) as run:
        for step in run:
            update(step, round(step / trainer.done), f"loss {trainer.loss:.5f}")
    messages.print(f"Wrote {path}")
