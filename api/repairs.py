"""Repair: fine-tune a copy of a model, and show what came of it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch

from ..cures.repair import run
from ..cures.repair.result import Repair
from ..cures.repair.settings import RepairSettings
from ..diagnostics.work import PERCENT
from ..models.external.wrappers import ContextModel
from ..models.model import Model
from ..problems.keywords import CardKeywords, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from ..progress import progress
from .calls import Call

_USUAL_MINUTES = 2.0


@spelled_out
def repair(
    model: ModelLike,
    problem: Problem | str | None = None,
    *,
    minutes: float | None = None,
    control: bool = False,
    weight: float | None = None,
    rate: float | None = None,
    white_share: float = 0.5,
    run_share: float = 0.5,
    varied_states: bool = False,
    constrained: bool = False,
    compiled: bool = False,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[CardKeywords],
) -> Repair:
    """Fine-tune a copy of a model on its outputs and on its tangent. Yours is never touched.

    With a solver, the copy learns the true tangents. With `data` alone, it learns to damp the
    waves that the data lacks. Some states or runs are held out to choose the weights, and others
    for the cards. Weights that do harm on either are not returned.

    Args:
        model: A torch module of one state or of a batch, a function or `FixedOperator` that calls
            one, or the name, path or module of one of our own checkpoints.
        problem: A `Problem`, or the name of an equation whose solver is the truth. Leave it out to
            give `data`, or `truth` with `states` or `inputs`. A checkpoint of ours names its own
            equation and draws its own training states, so `states` are then only for its cards.
        minutes: The time for the whole call, with its cards and its control. The default is 2,
            unless `steps` is given. Cards are never cut short, so a short repair may overrun.
        steps: The number of steps of training.
        control: Also train a copy on outputs alone, for as many seconds, and say whether the
            tangents earned their time.
        weight: The factor on the tangent term; 0 trains on outputs alone. The default is 0.5. For
            a single field with a solver, it is half the states' standard deviation, since the
            outputs' error is in their units. A map that smooths gets up to six times as much.
        rate: The peak learning rate. By default Adam moves each tensor by up to 10% of its own RMS
            in a step, and by less in a run of under 2,000 steps.
        seed: Of the held-out parts, the batches and the directions. The default is 0.
        white_share: With a solver: the share of the directions that cover every mode. The others
            lie in the data's band.
        run_share: With a solver, for your own step in time: the share of each batch that is taken
            from the model's own runs. With 0, the solver is asked only about your states and its
            own runs.
        varied_states: For our checkpoints: also train on small and evolved states, and on
            states with a mean.
        constrained: For our checkpoints: keep the zero state and the mean by construction, where
            the solver keeps them.
        compiled: For our checkpoints: use `torch.compile`, which pays after a few minutes.
        on_progress: Called with the percent done and 100, in place of the progress bar.
        **keywords: Any other argument of `assess`, such as `inputs`, `space` and `free_steps`.

    Returns:
        A `Repair`, with the copy as `model`, and `changed`, `cards` and `notes`.

    Example:
        >>> better = ts.repair(net, data=runs, steps=5, free_steps=10)
        >>> better.model(states).shape
        torch.Size([8, 32])
    """
    others: dict[str, Any] = dict(keywords)
    # These two mean something else for a card.
    steps, seed = others.pop("steps", None), others.pop("seed", None)
    settings = RepairSettings(
        steps=steps,
        minutes=_USUAL_MINUTES if minutes is None and steps is None else minutes,
        control=control,
        weight=weight,
        rate=rate,
        seed=0 if seed is None else seed,
        white_share=white_share,
        run_share=run_share,
        varied_states=varied_states,
        constrained=constrained,
        compiled=compiled,
    )
    call = Call.of(None, problem, _without_a_single_channel(model, others) | {"model": model})
    loaded = call.loaded()
    surrogate, card_settings, focus = replace(call, model=loaded).for_a_card(
        run.drawn_states(loaded)
    )
    with (
        progress("Repairing", on_progress) as update,
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        return run.repair(
            surrogate,
            settings,
            card_settings,
            focus,
            lambda done: update(int(PERCENT * done), PERCENT),
            is_bare=not isinstance(model, ContextModel | Model),
        )


def _without_a_single_channel(model: ModelLike, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A training set for an FNO has an axis for its one channel, which a solver is not given."""
    name = "inputs" if keywords.get("states") is None else "states"
    shape: tuple[int, ...] = getattr(keywords.get(name), "shape", ())
    declared = [keywords.get(each) for each in ("space", "channels", "layout", "channels_last")]
    if any(declared) or getattr(model, "space", None) or len(shape) < 3 or shape[1] != 1:
        return dict(keywords)
    return {**keywords, name: np.squeeze(keywords[name], 1)}
