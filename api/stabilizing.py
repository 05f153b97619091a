"""A cure for blow-ups that needs no solver and no training."""

import os
from pathlib import Path
from typing import Any, Unpack

from ..cures.stabilize import work
from ..cures.stabilize.result import Stabilization, with_saved_correction
from ..errors import RequestError
from ..models.external.model import ExternalModel
from ..models.loading import load_model, model_of
from ..problems.keywords import CardKeywords, FilePath, ModelLike, OnProgress, spelled_out
from ..problems.problem import Problem
from ..progress import messages
from .calls import Call
from .watching import watched

# Half of them choose, and half of them judge.
_DRAWN_STATES = 16


@spelled_out
def stabilize(
    model: ModelLike,
    problem: Problem | str | None = None,
    *,
    ceiling: bool | None = None,
    quiet: bool = False,
    on_progress: OnProgress | None = None,
    **keywords: Unpack[CardKeywords],
) -> Stabilization:
    """Wrap a model so that its long runs stay bounded. Its weights are not changed.

    After each step the wrapper damps the waves that the model gets wrong, and keeps the signs,
    points, means and `bounds` that the data keeps. Up to half of the runs choose the correction,
    and the others judge it. If it does harm there, the model is returned as it is.

    Args:
        model: A step in time: anything that `assess` takes.
        problem: A `Problem`, or the name of an equation whose solver makes the runs. Leave it out
            to give `data`, or `truth` and `states`. It needs 2 runs of 5 steps, and 16 are better.
        ceiling: Whether to stop each band of waves from growing far past the data's range. By
            default that is done only if no filter keeps the model there. Give False if your runs
            will grow larger than the data's, or True to guard against rare blow-ups.
        quiet: Do not print the result.
        on_progress: Called with the work done and the work in all.
        **keywords: Those of `assess`, such as `bounds`, `channels` and `space`. Between walls,
            give `basis`. `free_steps` is how long the model must stay bounded.

    Returns:
        The wrapped `model`, which is differentiable, and its cards `before` and `after`.

    Example:
        >>> safer = ts.stabilize(net, data=runs[:4, :8], free_steps=10, quiet=True)
        >>> safer.model(torch.as_tensor(states, dtype=torch.float32)).shape
        torch.Size([8, 32])
    """
    if not isinstance(ceiling, bool | None):
        raise RequestError(f"ceiling must be True, False or None, got {ceiling!r:.60}")
    given = as_callable(model)
    call = Call.of(None, problem, {**keywords, "model": given})
    surrogate, settings, focus = call.for_a_card(_DRAWN_STATES)
    stabilizing = work.stabilize(surrogate, given, settings, focus, ceiling=ceiling)
    result = watched("stabilize", stabilizing, surrogate, on_progress)
    if not quiet:
        messages.print(str(result))
    return result


def load_stabilized(model: ModelLike, path: FilePath) -> Any:
    """Put a saved correction around a model again.

    Args:
        model: The plain module or function. A module gets the file's weights, in place.
        path: What `Stabilization.save` wrote as safetensors, or the stabilized module's
            `state_dict`, saved by torch. Nothing in it is run.

    Returns:
        The stabilized model.

    Example:
        >>> safer = ts.stabilize(net, data=runs[:4, :8], free_steps=10, quiet=True)
        >>> safer.save("safer.safetensors")
        >>> model = ts.load_stabilized(net, "safer.safetensors")
    """
    given = as_callable(model)
    if not callable(given):
        raise RequestError(f"load_stabilized takes a module or a function first, got {given!r:.60}")
    return with_saved_correction(given, Path(path).expanduser())


def as_callable(model: ModelLike) -> Any:
    """A model that may be given by its name or its file, as something that can be wrapped."""
    if isinstance(model, str | os.PathLike):
        found = model_of(model)
        return found.wrapper if isinstance(found, ExternalModel) else load_model(model)
    return model.wrapper if isinstance(model, ExternalModel) else model
