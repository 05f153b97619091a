"""Training one of our own architectures."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..core.device import choose_device
from ..errors import RequestError
from ..models import catalog
from ..models.task import TrainedTask
from ..models.training.recipe import Recipe, recipe_for
from ..models.training.trainer import Trainer
from ..solvers.registry import get_equation


def train(
    equation: str,
    *,
    preset: str | None = None,
    name: str | None = None,
    out: str | os.PathLike[str] | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    bandwidth: int | None = None,
    device: str = "auto",
    compiled: bool = True,
    half: bool = False,
    force: bool = False,
    on_step: Callable[[int, float], None] | None = None,
    **recipe: Any,
) -> Path:
    """Train an in-context model of an equation. After an interruption, the same call resumes.

    Args:
        equation: A built-in or registered equation.
        preset: `compact`, `narrow` or `paper`. By default, the one that suits the equation.
        name: The name under which audits find the model.
        out: A file to write instead.
        minutes: Fit the schedule into this much training time.
        steps: The length of the schedule.
        bandwidth: The last mode in the training states.
        device: `auto`, `cpu` or `cuda`.
        compiled: Whether to use `torch.compile`, which pays after a few minutes.
        half: Whether to store the weights as float16.
        force: Whether to replace a model that is there.
        on_step: Called with each step's number and the running loss.
        **recipe: Other settings: `seed`, `batch`, `rate`, `operators`, `corruption` and
            `tangent_weight`.

    Returns:
        The checkpoint's path, which can be passed as `model`.

    Example:
        >>> audit("burgers", model=train("burgers", name="mine", minutes=5))
    """
    place: dict[str, Any] = {"name": name, "out": out, "force": force}
    how: dict[str, Any] = {"bandwidth": bandwidth, "device": device, "compiled": compiled}
    trainer = trainer_for(equation, preset, **place, **how, minutes=minutes, steps=steps, **recipe)
    with closing(trainer.run(half=half)) as run:
        for step in run:
            if on_step:
                on_step(step, trainer.loss)
    assert trainer.path
    return trainer.path


def trainer_for(
    equation: str,
    preset: str | None,
    *,
    name: str | None,
    out: str | os.PathLike[str] | None,
    force: bool,
    bandwidth: int | None,
    device: str,
    compiled: bool,
    **changes: Any,
) -> Trainer:
    chosen = get_equation(equation)
    try:
        task = TrainedTask.standard(chosen, bandwidth=bandwidth)
        recipe = recipe_for(chosen, preset, **changes)
    except ValidationError as error:
        raise RequestError.of(error, Recipe.model_fields) from None
    path = Path(out or catalog.user_path(name or catalog.default_name(chosen.name)))
    return Trainer(
        task, recipe, catalog.writable(path, force), choose_device(device), compiled=compiled
    )
