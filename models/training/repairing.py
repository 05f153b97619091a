"""Fine-tuning one of our own in-context models, over its whole range of η."""

import time
from typing import Any

import numpy as np
import torch

from ...core.device import choose_device
from ...errors import RequestError
from ...solvers.registry import get_equation
from ..external.inspection import weights_digest
from ..header import Header
from ..metadata import ModelMetadata
from ..networks.network import Network
from ..task import TrainedTask
from .data import Pool
from .fine_tuning import WEIGHT, RepairSettings, Trained, rate_share
from .loop import OnProgress
from .recipe import PRESETS, Recipe
from .shortlist import Candidate
from .trainer import Trainer

_RATES = {"muon": 1e-3, "adamw": 1e-4}
_OPERATORS = (24, 2000)
# The share of the training time that is added for solving the pool.
_SOLVING = 0.25
_VALIDATION_BATCHES = 6
# The plain models have seed 0, and audits have streams of their own, so all these data are new.
_SEED_OFFSET = 1000


def repair_network(
    network: Network,
    card: ModelMetadata,
    settings: RepairSettings,
    device: str,
    on_progress: OnProgress,
) -> Trained:
    """A fine-tuned copy, whose header records how it was made."""
    if card.equation is None:
        raise RequestError(
            "a Flax file does not name its task; import it with `tangentscope models import`"
        )
    task = TrainedTask.model_validate(card.task_fields())
    own = Recipe.model_validate(card.training.get("recipe") or PRESETS[card.architecture])
    recipe = own.model_copy(
        update={
            "config": network.config.model_dump(),
            "seed": _SEED_OFFSET + settings.seed,
            "steps": settings.steps or 10**9,
            "minutes": settings.minutes,
            "weight_decay": 0.0,
            "decay": "linear",
            "corruption": 0.0,
            "tangent_weight": float(settings.weight != 0),
            "white_share": settings.white_share,
            "varied_pairs": 6 if settings.varied_states else 0,
        }
    )
    # Pairs that nothing is trained on. They also show how large states are, and what they cost.
    start = time.perf_counter()
    held_out = Pool(
        task,
        recipe.model_copy(update={"operators": _OPERATORS[0], "seed": recipe.seed + 10**6}),
        lambda _: None,
    )
    each = (time.perf_counter() - start) / _OPERATORS[0]
    weight = (
        WEIGHT * float(held_out.pairs[:, :, 1].std())
        if settings.weight is None
        else settings.weight
    )
    if settings.constrained:
        recipe.config.update(_constraints(card, task, held_out))

    def trainer(**changes: Any) -> Trainer:
        chosen = recipe.model_copy(update={"tangent_weight": weight} | changes)
        return Trainer(
            task, chosen, None, choose_device(device), compiled=settings.compiled, start=network
        )

    seconds = trainer().seconds_per_step() if settings.minutes else 1.0
    left = settings.seconds_left / (1 + _SOLVING)
    steps = max(1, min(recipe.steps, left / seconds))
    # A run of given steps must not depend on the clock.
    operators = _SOLVING * steps * seconds / each if settings.minutes else steps / 2
    run = trainer(
        rate=settings.rate or _RATES[recipe.optimizer] * rate_share(steps),
        warmup=max(1, round(min(steps / 20, 100))),
        operators=int(np.clip(operators, *_OPERATORS)),
    )
    batches = [run.on_device(held_out.batch(index)) for index in range(_VALIDATION_BATCHES)]

    def score() -> float:
        with torch.no_grad():
            if not weight:
                return float(np.mean([float(run.network.loss(batch)) for batch in batches]))
            errors = np.array(
                [[float(part) for part in run.network.errors(batch)] for batch in batches]
            )
        return float(errors.mean(axis=0) @ [1, weight])

    run.prepare()
    run.duration = settings.duration
    shortlist = run.run_keeping_the_best(score, on_progress)
    repaired = run.network.eval().requires_grad_(False)

    def describe(kept: Candidate) -> tuple[dict[str, Any], Header]:
        origin = {"name": card.name, "sha256": card.sha256, "training": card.training}
        run.history = kept.record | {"repaired": origin}
        if (kept.step, kept.share) != (run.step, 1):
            run.history["loss"] = None  # the running loss is that of the last step's weights
        header, digest = run.describe(), weights_digest([repaired])
        name = f"{card.name}-repaired"
        repaired.origin = ModelMetadata.of_checkpoint(name, digest, "user", header), digest
        return header.training, header

    return Trained(repaired, repaired, shortlist, describe)


def _constraints(card: ModelMetadata, task: TrainedTask, pool: Pool) -> dict[str, bool]:
    """Those that the solver's own pairs obey."""
    if card.architecture != "compact":
        raise RequestError("only the compact architecture can be constrained")
    equation, zero = get_equation(task.equation), np.zeros((1, *task.grid.shape))
    at_zero = equation.operator(task.grid, equation.parameter.default, task.horizon)(zero)
    u, v = pool.pairs[:, :, 0], pool.pairs[:, :, 1]
    drift = (v - u).reshape(-1, task.grid.size).mean(axis=1)
    # Sampling a front on the grid moves its mean a little, even where the equation keeps it.
    keeps_mean = np.median(np.abs(drift)) < 1e-5 * u.std()
    return {
        "keeps_zero": bool(np.abs(at_zero).max() < 1e-9 * u.std()),
        "keeps_mean": bool(keeps_mean),
    }
