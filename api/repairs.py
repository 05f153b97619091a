"""Repair: train a copy of a model on the truth's tangents, and show what came of it."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..diagnostics.studies.request import StudyRequest
from ..errors import RequestError
from ..models.networks.model import NetworkModel
from ..models.networks.network import Network
from ..models.training.fine_tuning import RepairSettings
from ..progress import progress
from .repair_checkpoints import CheckpointProblem
from .repair_modules import ModuleProblem
from .repair_result import Repair
from .repair_trial import Trial

# An overrun of more than this share of the minutes is reported.
_LATE = 0.1


def repair(
    model: Any,
    equation: str | None = None,
    *,
    truth: Any = None,
    states: Any = None,
    minutes: float | None = None,
    steps: int | None = None,
    control: bool = False,
    weight: float | None = None,
    rate: float | None = None,
    seed: int = 0,
    white_share: float = 0.5,
    run_share: float = 0.5,
    free_steps: int | None = None,
    varied_states: bool = False,
    constrained: bool = False,
    compiled: bool = False,
    device: str = "auto",
    on_progress: Callable[[int, int], None] | None = None,
    **fields: Any,
) -> Repair:
    """Fine-tune a copy of a model on the truth's outputs and tangents. Yours is never touched.

    Args:
        model: A torch module of one state or of a batch, a `FixedOperator` that calls one, or the
            name, path or module of one of our own checkpoints.
        equation: The equation whose solver is the truth. A checkpoint names its own.
        truth: Or your own solver, as for `audit`.
        states: The training states. Some are held out to choose the weights, and others for the
            cards and audits. A checkpoint of ours draws its own over its whole range of η, and
            these are then only audited.
        minutes: The time for the whole call, with its cards and its control. The default is 2,
            unless `steps` is given.
        steps: The number of steps.
        control: Also train a copy on outputs alone, for as many seconds, and say whether the
            tangents earned their time.
        weight: The factor on the tangent term. By default it is half the standard deviation of
            the states, or 0.5 with channels or named inputs, and up to six times that for a map
            that smooths. 0 trains on outputs alone.
        rate: The peak learning rate. By default it follows the length of the run.
        seed: Of the batches and the directions.
        white_share: The share of the directions that cover every mode. The others lie in the
            data's band.
        run_share: For your own step in time: the share of each batch that is taken from the
            model's own runs. With 0, the solver is asked only about your states and its own runs.
        free_steps: How long the model runs alone for a card. The default is 1,000, or fewer in a
            short repair.
        varied_states: For our checkpoints: also train on small and evolved states, and on
            states with a mean.
        constrained: For our checkpoints: keep the zero state and the mean by construction, where
            the solver keeps them.
        compiled: For our checkpoints: use `torch.compile`, which pays after a few minutes.
        device: `auto`, `cpu` or `cuda`. Your own module trains where it is.
        on_progress: Called with the percent done and 100, in place of the progress bar.
        **fields: Any other argument of `audit`, such as `inputs`, `space` and `channels`.

    Returns:
        A `Repair`, with the copy as `model`, the `cards`, and the audits `before` and `after`.

    Example:
        >>> better = repair(fno, truth=solver, states=train_u, minutes=2, control=True)
        >>> better.earned_its_time, better.cards["repaired"].grades
    """
    for name, value in {"minutes": minutes, "steps": steps, "rate": rate}.items():
        if value is not None and not 0 < value < np.inf:
            raise RequestError(f"{name} must be positive, got {value}")
    if weight is not None and not 0 <= weight < np.inf:
        raise RequestError(f"weight must be 0 or more, got {weight}")
    for name, value in {"white_share": white_share, "run_share": run_share}.items():
        if not 0 <= value <= 1:
            raise RequestError(f"{name} must be from 0 to 1, got {value}")
    if not isinstance(control, bool | np.bool_):
        raise RequestError(f"control must be True or False, got {control!r:.60}")
    if control and weight == 0:
        raise RequestError("with weight=0 the repair is its own control; leave one of them out")
    minutes = minutes if minutes or steps else 2.0
    settings = RepairSettings(
        *(steps, minutes, weight, rate, varied_states, constrained, compiled, seed, white_share),
        run_share=run_share,
        control=bool(control),
        free_steps=StudyRequest.parse({"study": "assess", "free_steps": free_steps}).free_steps,
    )
    given = fields | {"equation": equation, "truth": truth, "states": states, "device": device}
    is_ours = isinstance(model, str | os.PathLike | Network | NetworkModel)
    with (
        progress("Repairing", on_progress) as update,
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        problem = (
            CheckpointProblem(model, given) if is_ours else ModuleProblem(model, given, settings)
        )
        result = Trial(problem, settings).run(lambda done: update(int(100 * done), 100))
    if minutes and settings.seconds_left < -_LATE * 60 * minutes:
        result.record.setdefault("caveats", []).append(
            f"It took {60 * minutes - settings.seconds_left:.0f} s, which is more than `minutes`: "
            "an audit, a card and a step of training cannot be cut short."
        )
    return result
