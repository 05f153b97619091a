"""Training one of our own architectures."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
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
from ..storage import claimed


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

    Notes:
        - `compact` is a transformer with no PDE built in, of 4 blocks of width 96, whose tokens are
          periodic windows of 20 points. Demos have no order and no fixed count. It trains for
          22,000 steps, with Muon on the blocks' matrices and AdamW on the rest.
        - `narrow` is the same at width 64, for 32,000 steps. It takes nearly twice the steps in a
          minute, which pays where the operator is local.
        - `plane` is `compact` in two dimensions, for 12,000 steps.
        - `paper` is the published ICON, with 4.74 million weights and up to 5 demos, trained as
          published. That takes days on a CPU.
        - `richardson` is the encoder and decoder for `elliptic`.

        A run writes a `.resume` file every 30 seconds and when it is interrupted. A second run
        under the same name is refused.

    Example:
        >>> path = ts.train("advection", name="mine", steps=2, operators=4, compiled=False)
        >>> ts.audit(path).model.architecture
        'compact'
    """
    place: dict[str, Any] = {"name": name, "out": out, "force": force}
    how: dict[str, Any] = {"bandwidth": bandwidth, "device": device, "compiled": compiled}
    recipe |= {"minutes": minutes, "steps": steps}
    with (
        trainer_for(equation, preset, **place, **how, **recipe) as trainer,
        closing(trainer.run(half=half)) as run,
    ):
        for step in run:
            if on_step:
                on_step(step, trainer.loss)
    assert trainer.path
    return trainer.path


@contextmanager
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
) -> Iterator[Trainer]:
    """Its file is reserved for as long as the block lasts."""
    chosen = get_equation(equation)
    try:
        task = TrainedTask.standard(chosen, bandwidth=bandwidth)
        recipe = recipe_for(chosen, preset, **changes)
    except ValidationError as error:
        raise RequestError.of(error, Recipe.model_fields) from None
    path = Path(out or catalog.user_path(name or catalog.default_name(chosen.name)))
    with claimed(path, force):
        yield Trainer(task, recipe, path, choose_device(device), compiled=compiled)
