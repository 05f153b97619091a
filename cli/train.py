"""`tangentscope train`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..models.training.recipe import PRESETS
from . import options
from .options import messages

if TYPE_CHECKING:
    from ..models.training.trainer import Trainer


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
    bandwidth: Annotated[int | None, typer.Option(help="Modes in the training states.")] = None,
    corruption: Annotated[
        float | None, typer.Option(help="Share of prompts whose demos come from another η.")
    ] = None,
    tangent_weight: Annotated[
        float | None, typer.Option(help="Add this times the tangents' RMS error to the loss.")
    ] = None,
    device: options.Device = None,
    threads: options.Threads = None,
    compiled: Annotated[bool, typer.Option("--compile/--no-compile")] = True,
    half: Annotated[bool, typer.Option("--half", help="Store the weights as float16.")] = False,
    force: options.Force = False,
    plugin: options.Plugins = None,
) -> None:
    """Train a model. After an interruption, the same command resumes."""
    options.import_plugins(plugin or [])

    import torch

    from ..api.training import trainer_for

    if threads:
        torch.set_num_threads(threads)
    prepared = trainer_for(
        equation,
        preset,
        name=name,
        out=out,
        force=force,
        bandwidth=bandwidth,
        device=device or "auto",
        compiled=compiled,
        seed=seed,
        steps=steps,
        minutes=minutes,
        batch=batch,
        rate=rate,
        operators=operators,
        corruption=corruption,
        tangent_weight=tangent_weight,
    )
    with prepared as trainer:
        try:
            _run(trainer, half)
        except KeyboardInterrupt:
            if trainer.step:
                messages.print(f"Stopped at step {trainer.step}; the same command resumes there.")
            raise


def _run(trainer: "Trainer", half: bool) -> None:
    recipe = trainer.recipe
    if trainer.step:
        messages.print(f"Resuming at step {trainer.step}.")
    messages.print(f"Timing one step on {trainer.device.type}…")
    seconds = trainer.seconds_per_step() * (recipe.steps - trainer.step)
    if recipe.minutes:
        seconds = min(seconds, 60 * recipe.minutes - trainer.seconds)
    span = f"{seconds / 3600:.1f} hours" if seconds > 7200 else f"{seconds / 60:.1f} minutes"
    messages.print(f"Expected training time: about {span}.")

    with options.progress("Solving training pairs") as update:
        trainer.prepare(lambda solved: update(solved, recipe.operators))
    with options.progress("Training") as update, closing(trainer.run(half=half)) as run:
        for step in run:
            update(step, round(step / trainer.done), f"loss {trainer.loss:.5f}")
    messages.print(f"Wrote {trainer.path}")
