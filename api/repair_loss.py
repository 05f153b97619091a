"""What a user's module is trained to lower."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import State, rms
from ..core.operator import Inputs
from ..diagnostics.problem.prompting import prompt_of
from ..diagnostics.problem.setup import Setup
from ..diagnostics.problem.sources import has_state
from ..models.external.model import ExternalModel
from ..models.signature import Signature
from ..models.training.fine_tuning import WEIGHT, RepairSettings
from ..models.training.model_errors import Examples, ModelErrors
from ..models.training.true_tangents import TrueTangents

_PROMPTS = 8
# This share of the white directions gives way to constants. A conserved mean has a gain of exactly
# 1, so any error in that gain compounds over a run, and white noise hardly holds the mean.
_CONSTANT_SHARE = 1 / 8
# No whole Jacobian of a black box is formed that would take over this share of the run, or over
# the second share if each of the states had one.
_PATIENCE, _PATIENCE_IN_ALL = 1 / 200, 0.4
_HEAVIEST, _TRIED_STATES = 3.0, 4


class RepairLoss:
    """The error of the outputs plus that of the tangents, both in standard coordinates.

    The spaces and the spectrum are those of `setup`. A map is taught along each of its inputs.
    """

    def __init__(self, setup: Setup, settings: RepairSettings, states: int = 1) -> None:
        self._setup, self._white_share, request = setup, settings.white_share, setup.request
        is_named = not has_state(vars(request))
        self._views = [*map(setup.varying, setup.inputs.differentiated)] if is_named else [setup]
        # For a single field, `weight` sets the tangents against an error in the user's units.
        unit = 1.0 if is_named or setup.domain.channels else float(setup.domain.scale[0])
        self.weight = self._usual_weight() * unit if settings.weight is None else settings.weight
        self._standard_weight = self.weight / unit
        self._views = self._views if self.weight else self._views[:1]
        self._signatures = [
            Signature(v.domain, v.codomain, v.varied, v.framing) for v in self._views
        ]
        patience = min(_PATIENCE, _PATIENCE_IN_ALL / states) * settings.seconds_left
        self._truths = [
            TrueTangents(view.truth, signature, patience)
            for view, signature in zip(self._views, self._signatures, strict=True)
        ]
        assert isinstance(model := setup.model, ExternalModel)
        self._errors = [ModelErrors(model, signature) for signature in self._signatures]
        seeds = range(request.seed + 1, request.seed + 1 + _PROMPTS * model.metadata.uses_prompt)
        self._demos = [
            (setup.domain.as_given(prompt.u), setup.codomain.as_given(prompt.v))
            for prompt in map(partial(prompt_of, setup), seeds)
        ]

    def _usual_weight(self) -> float:
        """A map that smooths has small responses to white noise, which would hardly count."""
        if self._setup.is_stepper:
            return WEIGHT
        rng, sizes = np.random.default_rng(0), []
        for view in self._views:
            for case in range(min(_TRIED_STATES, len(view.sample))):
                tangent = view.true_step([case]).linearize(view.sample[case])
                sizes.append(rms(tangent.push(rng.standard_normal((1, *view.grid.state_shape)))))
        return WEIGHT / float(np.clip(np.mean(sizes), WEIGHT / _HEAVIEST, 1))

    def examples(self, arguments: Inputs, rng: np.random.Generator) -> list[Examples]:
        draws = [
            partial(self._direction, view, rng) if self.weight else None for view in self._views
        ]
        parts = zip(self._truths, self._signatures, draws, strict=True)
        return [Examples.of(truth, signature, arguments, draw) for truth, signature, draw in parts]

    def of(self, examples: list[Examples], rng: np.random.Generator) -> Tensor:
        demos = self._demos[rng.integers(len(self._demos))] if self._demos else ()
        pairs = zip(self._errors, examples, strict=True)
        found = [errors(each, demos, self._setup.request.eta) for errors, each in pairs]
        totals = [outputs + self._standard_weight * tangents for outputs, tangents in found]
        return torch.stack(totals).mean()

    def anomaly_errors(self, arguments: Inputs) -> list[float | None]:
        """For each channel."""
        examples = Examples.of(self._truths[0], self._signatures[0], arguments, None)
        demos = self._demos[0] if self._demos else ()
        errors = self._errors[0].anomaly_errors(examples, demos, self._setup.request.eta)
        defined = (each[~np.isnan(each)] for each in errors.T)
        return [float(each.mean()) if each.size else None for each in defined]

    def caveats(self) -> list[str]:
        setup, caveats = self._setup, []
        is_told = setup.model.metadata.receives_eta(
            [*setup.inputs], has_state=has_state(vars(setup.request))
        )
        if self._demos or is_told:
            caveats.append(
                "It was trained at this one η; for a range, use `TangentLoss` in your loop."
            )
        for channel in np.flatnonzero(~setup.codomain.scored):
            caveats.append(
                f"Channel {channel} is constant, so it has no scale and was not trained; check "
                "that it has not drifted."
            )
        return caveats

    def _direction(self, view: Setup, rng: np.random.Generator) -> State:
        """Some are white. The others have the data's spectrum, or white noise would drown it."""
        space, chance = view.domain, rng.random()
        if view.is_stepper and chance < _CONSTANT_SHARE * self._white_share:
            sizes = space.per_channel(rng.standard_normal(len(space.scale)))
            return np.broadcast_to(np.sqrt(space.weights) * sizes, space.state_shape)
        if chance < self._white_share:
            return rng.standard_normal(view.grid.state_shape)
        return np.asarray(view.spectrum.draw(rng, 1)[0])
