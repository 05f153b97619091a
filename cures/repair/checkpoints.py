"""Training a copy of one of our own in-context models, over its whole range of η."""

import copy
import time
from dataclasses import replace

import numpy as np
import torch

from ...core.device import choose_device
from ...errors import RequestError
from ...models.external.inspection import weights_digest
from ...models.loading import model_of
from ...models.metadata import ModelMetadata
from ...models.networks.model import NetworkModel
from ...models.task import TrainedTask
from ...models.training.data import Pool
from ...models.training.loop import Duration, OnProgress
from ...models.training.recipe import PRESETS, Recipe
from ...models.training.trainer import Trainer
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ...solvers.registry import get_equation
from .fine_tuning import rate_share
from .parts import CARD_STATES
from .settings import USUAL_WEIGHT, RepairSettings
from .shortlist import Candidate, Shortlist, Trained, Tuned

_RATES = {"muon": 1e-3, "adamw": 1e-4}
# The pool of training pairs has between these numbers of values of η.
_FEWEST_OPERATORS, _MOST_OPERATORS = 24, 2000
# The share of the training time that is added for solving the pool.
_SOLVING = 0.25
_HELD_OUT_BATCHES = 6
# The plain models have seed 0, and audits have streams of their own, so all these data are new.
_TRAINING_SEED, _CHOOSING_SEED = 1000, 1009


class CheckpointTraining:
    """Trains copies of a checkpoint on new states from its equation."""

    def __init__(self, surrogate: Surrogate) -> None:
        problem, model = surrogate.problem, surrogate.model
        assert isinstance(model, NetworkModel)
        if problem.given.solver or not problem.has_tangents:
            raise RequestError(
                "a checkpoint of ours is repaired against its equation; leave truth and data out"
            )
        if model.metadata.equation is None:
            raise RequestError(
                "a Flax file does not name its task; import it with `tangentscope models import`"
            )
        self._model = model
        self._device = problem.given.device
        self._task = TrainedTask.model_validate(model.metadata.task_fields())
        self.reported = problem
        others = {
            "states": min(CARD_STATES, len(problem.cases)),
            "base": None,
            "shown": None,
            "base_seed": problem.definition.base_seed + _CHOOSING_SEED,
        }
        given = problem.given.with_fields(others)
        self.choosing = Problem.of(given, given.definition(model.metadata), model, keeps=True)

    def run(self, settings: RepairSettings, duration: Duration, on_progress: OnProgress) -> Trained:
        start, recipe = time.perf_counter(), self._recipe(settings, duration)
        # Pairs that nothing is trained on. They also show how large states are, and what they cost.
        unseen = {"operators": _FEWEST_OPERATORS, "seed": recipe.seed + 10**6}
        held_out = Pool(self._task, recipe.model_copy(update=unseen), lambda _: None)
        seconds_an_operator = (time.perf_counter() - start) / _FEWEST_OPERATORS
        weight = settings.weight
        if weight is None:
            weight = USUAL_WEIGHT * float(held_out.pairs[:, :, 1].std())
        recipe = recipe.model_copy(update={"tangent_weight": weight})
        if settings.constrained:
            recipe.config.update(self._constraints(held_out))

        # A run of given steps must not depend on the clock.
        steps, operators = float(recipe.steps), recipe.steps / 2
        if duration.minutes:
            seconds_a_step = self._trainer(recipe, settings).seconds_per_step()
            steps = max(1, min(steps, 60 * duration.minutes / (1 + _SOLVING) / seconds_a_step))
            operators = _SOLVING * steps * seconds_a_step / seconds_an_operator
        sized = {
            "rate": settings.rate or _RATES[recipe.optimizer] * rate_share(steps),
            "warmup": max(1, round(min(steps / 20, 100))),
            "operators": int(np.clip(operators, _FEWEST_OPERATORS, _MOST_OPERATORS)),
        }
        trainer = self._trainer(recipe.model_copy(update=sized), settings)
        trainer.prepare()
        if duration.minutes:
            left = duration.minutes - (time.perf_counter() - start) / 60
            trainer.duration = replace(duration, minutes=max(left, duration.minutes / 2))
        batches = [trainer.on_device(held_out.batch(index)) for index in range(_HELD_OUT_BATCHES)]

        @torch.no_grad()
        def score() -> float:
            if not weight:
                return float(np.mean([float(trainer.network.loss(batch)) for batch in batches]))
            errors = [trainer.network.errors(batch) for batch in batches]
            return float(np.mean([float(own + weight * tangents) for own, tangents in errors]))

        shortlist = Shortlist(trainer.weights, score)
        shortlist.follow(trainer, on_progress)
        return Trained(shortlist, lambda candidate: self._tuned(trainer, shortlist, candidate))

    def _recipe(self, settings: RepairSettings, duration: Duration) -> Recipe:
        metadata = self._model.metadata
        own = metadata.training.get("recipe") or PRESETS[metadata.architecture]
        changes = {
            "config": self._model.network.config.model_dump(),
            "seed": _TRAINING_SEED + settings.seed,
            "steps": duration.steps or 10**9,
            "minutes": duration.minutes,
            "weight_decay": 0.0,
            "decay": "linear",
            "corruption": 0.0,
            "tangent_weight": float(settings.weight != 0),
            "white_share": settings.white_share,
            "varied_pairs": 6 if settings.varied_states else 0,
        }
        return Recipe.model_validate(own).model_copy(update=changes)

    def _trainer(self, recipe: Recipe, settings: RepairSettings) -> Trainer:
        device, network = choose_device(self._device), self._model.network
        return Trainer(self._task, recipe, None, device, compiled=settings.compiled, start=network)

    def _tuned(self, trainer: Trainer, shortlist: Shortlist, candidate: Candidate) -> Tuned:
        given = self._model.metadata
        origin = {"name": given.name, "sha256": given.sha256, "training": given.training}
        trainer.history = candidate.record | {"repaired": origin}
        if candidate.step != trainer.step or candidate.share < 1:
            trainer.history["loss"] = None  # the running loss is that of the last step's weights
        shortlist.load(candidate)
        # Under new constraints, even the given weights would compute something else.
        network = copy.deepcopy(trainer.network if candidate.step else self._model.network)
        header = trainer.describe().model_copy(update={"config": network.config.model_dump()})
        digest = weights_digest([network.eval().requires_grad_(False)])
        metadata = ModelMetadata.of_checkpoint(f"{given.name}-repaired", digest, "user", header)
        network.origin = metadata, digest
        return Tuned(network, model_of(network, self._device), header.training, header)

    def _constraints(self, pool: Pool) -> dict[str, bool]:
        """The constraints that the solver's own pairs obey."""
        if self._model.metadata.architecture != "compact":
            raise RequestError("only the compact architecture can be constrained")
        task, equation = self._task, get_equation(self._task.equation)
        solver = equation.operator(task.grid, equation.parameter.default, task.horizon)
        at_zero = solver(np.zeros((1, *task.grid.shape)))
        u, v = pool.pairs[:, :, 0], pool.pairs[:, :, 1]
        drift = (v - u).reshape(-1, task.grid.size).mean(axis=1)
        return {
            "keeps_zero": bool(np.abs(at_zero).max() < 1e-9 * u.std()),
            # Sampling a front on the grid moves its mean a little, even if the equation keeps it.
            "keeps_mean": bool(np.median(np.abs(drift)) < 1e-5 * u.std()),
        }
