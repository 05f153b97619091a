"""Repairing a user's own torch module, on the user's own states."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.device import full_precision
from ..diagnostics.problem.prompting import prompt_of
from ..errors import RequestError
from ..models.training.copying import apart_from, trainable_copy
from ..models.training.fine_tuning import FineTuner, RepairSettings, Trained
from ..models.training.loop import OnProgress
from ..models.training.shortlist import Candidate
from .preparing import setup_of
from .repair_loss import RepairLoss
from .repair_states import Batches, TrainingSet

AUDITED_STATES = 16
_BATCH_VALUES, _RUN_STARTS = 2**14, 64
# Setting up the model's own runs would take most of a training that is shorter than this.
_SECONDS_FOR_RUNS = 2


class ModuleProblem:
    """The states are in three parts: to report on, to choose the weights, and to train on."""

    def __init__(self, model: Any, given: dict[str, Any], settings: RepairSettings) -> None:
        if settings.varied_states or settings.constrained:
            raise RequestError("varied_states and constrained are for our own checkpoints")
        # A copy, so that a later audit holds whatever is done to the user's model meanwhile.
        self._model = trainable_copy(model)[0]
        self._data = data = TrainingSet(self._model, given)
        if (count := len(data.whole.sample)) < 3:
            raise RequestError(f"repair holds states out, so it needs 3 or more; got {count}")
        held = int(np.clip(count // 10, 1, AUDITED_STATES))
        order = np.random.default_rng(settings.seed).permutation(count)
        self._reported, self._choosing, self._trained = np.split(order, [held, 2 * held])
        self.given = data.declared(self._model)
        self._check_copy(model)

    def _check_copy(self, original: Any) -> None:
        setup = setup_of(self._data.fields(self._choosing[:1], self._model))
        first, history = setup.sample.stack([0]), setup.framing.history
        query = np.repeat(first[:, None], history, axis=1) if history else first
        with setup.running():
            operator = setup.model_step(setup.operator(prompt_of(setup)), [0])
            with apart_from(original):
                operator(query)

    def reported(self, count: int | None = None) -> dict[str, Any]:
        """The record names the states that were last asked for."""
        self._audited = self._reported[:count]
        return self._data.fields(self._audited)

    def choosing(self, count: int) -> dict[str, Any]:
        return self._data.fields(self._choosing[:count])

    def anomaly_errors(self, model: Any) -> list[float | None]:
        """At the reported states, for each channel. It takes no tangents."""
        setup = setup_of(self._data.fields(self._choosing, model))
        loss = RepairLoss(setup, RepairSettings(weight=0))
        return loss.anomaly_errors(self._data.at(self._reported))

    def train(self, settings: RepairSettings, on_progress: OnProgress) -> Trained:
        data, (copied, modules) = self._data, trainable_copy(self._model)
        setup = setup_of(data.fields(self._choosing, copied))
        loss = RepairLoss(setup, settings, len(self._trained))
        rng = np.random.default_rng(settings.seed)
        size = int(np.clip(_BATCH_VALUES // setup.grid.size, 4, 16))
        batches = Batches(data, self._trained, loss, rng)
        checks = Batches(data, self._choosing, loss, np.random.default_rng(0))
        if setup.is_stepper and settings.run_share and settings.seconds_left > _SECONDS_FOR_RUNS:
            starts = setup_of(data.fields(self._trained[:_RUN_STARTS], copied))
            batches.take_runs(starts, settings)
            checks.take_runs(setup, settings)
        validation = checks.of_every_case()

        def score() -> float:
            with torch.no_grad():
                return float(loss.of(validation, np.random.default_rng(0)))

        def of_a_batch() -> Tensor:
            return loss.of(batches.drawn(size), rng)

        tuner = FineTuner(modules, of_a_batch, settings.duration, settings.rate)
        with full_precision():
            shortlist = tuner.run_keeping_the_best(score, on_progress)

        def describe(kept: Candidate) -> tuple[dict[str, Any], None]:
            record: dict[str, Any] = {"tangent_weight": loss.weight, "seed": settings.seed}
            record |= kept.record
            record |= {"steps_done": tuner.step, "truth": setup.request.reference}
            record |= {"states": len(self._trained), "audited": self._audited.tolist()}
            return record | ({"caveats": caveats} if (caveats := loss.caveats()) else {}), None

        return Trained(copied, data.declared(copied), shortlist, describe)
