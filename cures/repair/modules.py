"""Training a copy of a user's own torch module."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ...core.device import full_precision
from ...errors import RequestError
from ...models.external.model import ExternalModel
from ...models.training.loop import Duration, OnProgress
from ...problems.surrogate import Surrogate
from .copying import apart_from, trainable_copy
from .fine_tuning import FineTuner
from .from_data import DampedLoss
from .from_solver import SolverLoss
from .parts import parts_of
from .settings import RepairSettings
from .shortlist import Candidate, Shortlist, Trained, Tuned


class ModuleTraining:
    """Trains copies of the model. With `is_bare`, the user gave it without a `FixedOperator`."""

    def __init__(self, surrogate: Surrogate, settings: RepairSettings, *, is_bare: bool) -> None:
        if settings.varied_states or settings.constrained:
            raise RequestError("varied_states and constrained are for our own checkpoints")
        assert isinstance(surrogate.model, ExternalModel)
        surrogate.model.metadata.refuse_hidden("a repair")
        self._surrogate = surrogate
        self._model = surrogate.model
        self._is_bare = is_bare
        copied = self._model.with_weights_of(trainable_copy(self._model.wrapper)[0])
        self._parts = parts_of(surrogate, settings.seed)
        self.choosing = self._parts.choosing
        self.reported = self._parts.reported
        # Only a call shows for certain whose weights the copy uses.
        trial = Surrogate(copied, self.choosing, surrogate.prompting)
        step, frames = trial.step([0]), trial.first_frames([0])
        with apart_from(self._model.wrapper.function):
            step(frames if trial.framing.history else frames[:, 0])

    def run(self, settings: RepairSettings, duration: Duration, on_progress: OnProgress) -> Trained:
        wrapper, modules = trainable_copy(self._model.wrapper)
        weights = [each for module in modules for each in module.parameters() if each.requires_grad]
        trained = Surrogate(
            self._model.with_weights_of(wrapper), self._parts.training, self._surrogate.prompting
        )
        kind = SolverLoss if self.choosing.has_tangents else DampedLoss
        loss = kind(trained, self.choosing, settings)
        rng = np.random.default_rng(settings.seed)
        with full_precision():
            shortlist = Shortlist(weights, torch.no_grad()(loss.held_out))
            done = 0.0
            for share, of_a_batch in loss.stages():
                part = _share_of(duration, share, shortlist.steps, is_last=done + share >= 1)
                if part.steps == 0 or shortlist.was_interrupted:
                    break
                tuner = FineTuner(weights, partial(of_a_batch, rng), part, settings.rate)
                shortlist.follow(tuner, _within(on_progress, done, share))
                done += share

        def with_weights(candidate: Candidate) -> Tuned:
            shortlist.load(candidate)
            copied = trainable_copy(wrapper)[0]
            record: dict[str, Any] = {"tangent_weight": loss.weight, "seed": settings.seed}
            record |= candidate.record | self._parts.record
            record |= {"steps_done": shortlist.steps, "truth": self.reported.definition.reference}
            if caveats := loss.caveats() + _untrained_channels(trained):
                record["caveats"] = caveats
            return Tuned(
                copied.function if self._is_bare else copied,
                self._model.with_weights_of(copied),
                record,
            )

        return Trained(shortlist, with_weights)


def _share_of(duration: Duration, share: float, steps_done: int, *, is_last: bool) -> Duration:
    """The duration of one stage. The last one takes the steps that are left."""
    if duration.minutes:
        duration = replace(duration, minutes=share * duration.minutes)
    if not duration.steps:
        return duration
    steps = duration.steps - steps_done if is_last else int(np.ceil(share * duration.steps))
    return replace(duration, steps=steps)


def _within(on_progress: OnProgress, start: float, share: float) -> Callable[[float], None]:
    return lambda done: on_progress(start + share * done)


def _untrained_channels(surrogate: Surrogate) -> list[str]:
    return [
        f"Channel {channel} is constant, so it has no scale and was not trained; check that it has "
        "not drifted."
        for channel in np.flatnonzero(~surrogate.problem.codomain.scored)
    ]
