"""Repair: train a copy of a model on the truth's tangents, and audit it again."""

import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..errors import RequestError
from ..models.card import ModelCard
from ..models.external.inspection import weights_digest
from ..models.loading import model_of
from ..models.networks.model import NetworkModel
from ..models.networks.network import Network
from ..models.training.fine_tuning import RepairSettings
from ..models.training.loop import OnProgress
from ..models.training.repairing import repair_network
from ..progress import progress
from .audits import audit
from .repair_modules import AUDITED_STATES, repair_module
from .repair_result import Repair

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
    weight: float | None = None,
    rate: float | None = None,
    seed: int = 0,
    white_share: float = 0.5,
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
            two audits. A checkpoint of ours draws its own over its whole range of η, and these
            are then only audited.
        minutes: The time for the whole call, with its audits. The default is 2, unless `steps` is
            given.
        steps: The number of steps.
        weight: The factor on the tangent term. By default it is half the standard deviation of
            the states, or 0.5 with channels or named inputs. 0 trains on outputs alone.
        rate: The peak learning rate. By default it follows the length of the run.
        seed: Of the batches and the directions.
        white_share: The share of the directions that cover every mode. The others lie in the
            data's band.
        varied_states: For our checkpoints: also train on small and evolved states, and on
            states with a mean.
        constrained: For our checkpoints: keep the zero state and the mean by construction, where
            the solver keeps them.
        compiled: For our checkpoints: use `torch.compile`, which pays after a few minutes.
        device: `auto`, `cpu` or `cuda`. Your own module trains where it is.
        on_progress: Called with the percent done and 100, in place of the progress bar.
        **fields: Any other argument of `audit`, such as `inputs`, `space` and `channels`.

    Returns:
        A `Repair`, with the copy as `model` and the audits `before` and `after`.

    Example:
        >>> better = repair(fno, truth=solver, states=train_u, minutes=2)
        >>> better.after.metrics.tangent_error
    """
    for name, value in {"minutes": minutes, "steps": steps, "rate": rate}.items():
        if value is not None and not 0 < value < np.inf:
            raise RequestError(f"{name} must be positive, got {value}")
    if weight is not None and not 0 <= weight < np.inf:
        raise RequestError(f"weight must be 0 or more, got {weight}")
    if not 0 <= white_share <= 1:
        raise RequestError(f"white_share must be from 0 to 1, got {white_share}")
    minutes = minutes if minutes or steps else 2.0
    settings = RepairSettings(
        steps, minutes, weight, rate, varied_states, constrained, compiled, seed, white_share
    )
    given = fields | {"equation": equation, "truth": truth, "states": states, "device": device}
    is_ours = isinstance(model, str | os.PathLike | Network | NetworkModel)
    with (
        progress("Repairing", on_progress) as update,
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        run = _repair_checkpoint if is_ours else repair_module
        result = run(model, given, settings, lambda done: update(int(100 * done), 100))
    if minutes and settings.seconds_left < -_LATE * 60 * minutes:
        result.record.setdefault("caveats", []).append(
            f"It took {60 * minutes - settings.seconds_left:.0f} s, which is more than `minutes`: "
            "the audits and the first step of training cannot be cut short."
        )
    return result


def _repair_checkpoint(
    model: Any, given: dict[str, Any], settings: RepairSettings, on_progress: OnProgress
) -> Repair:
    if given["truth"] is not None or not isinstance(
        own := model_of(model, given["device"]), NetworkModel
    ):
        raise RequestError(
            "a checkpoint of ours is repaired against its own equation; leave truth out"
        )
    given["equation"] = given["equation"] or own.card.equation
    if given["states"] is None and "base" not in given:
        most = AUDITED_STATES if own.network.n <= 512 else 2
        one: dict[str, Any] = given | {"model": own, "states": 1}
        given["states"] = settings.states_to_audit(most, lambda: audit(**one))
    start = time.perf_counter()
    before = audit(model=own, **given)
    audit_seconds = time.perf_counter() - start
    network, header = repair_network(
        own.network, own.card, settings, audit_seconds, given["device"], on_progress
    )
    digest = weights_digest([network])
    network.origin = (
        ModelCard.of_checkpoint(f"{own.card.name}-repaired", digest, "user", header),
        digest,
    )
    return Repair(network, before, audit(model=network, **given), header.training, header)
