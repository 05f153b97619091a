"""Repairing a user's own torch module, on the user's own states."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array, State
from ..core.device import full_precision
from ..core.operator import Inputs
from ..diagnostics.problem.prompting import prompt_of
from ..diagnostics.problem.setup import Setup
from ..diagnostics.problem.sources import has_state
from ..diagnostics.problem.user_arrays import as_array
from ..diagnostics.report import Report
from ..errors import RequestError
from ..formats.state import BaseState
from ..models.external.model import ExternalModel
from ..models.external.wrappers import ContextModel, FixedOperator, as_declared
from ..models.signature import Signature
from ..models.training.copying import trainable_copy
from ..models.training.fine_tuning import WEIGHT, FineTuner, RepairSettings
from ..models.training.loop import OnProgress
from ..models.training.model_errors import Examples, ModelErrors
from ..models.training.true_tangents import TrueTangents
from .audits import audit
from .preparing import setup_of
from .repair_result import Repair
from .subsets import arguments_at, fields_at

AUDITED_STATES = 16
_DRAWN_STATES, _BATCH_VALUES, _PROMPTS = 1000, 2**14, 8
# No whole Jacobian of a black box is formed that would take over this share of the run.
_PATIENCE = 1 / 200


def repair_module(
    model: Any, given: dict[str, Any], settings: RepairSettings, on_progress: OnProgress
) -> Repair:
    if settings.varied_states or settings.constrained:
        raise RequestError("varied_states and constrained are for our own checkpoints")
    copied, modules = trainable_copy(model)
    data = _TrainingSet(copied, given)
    if (count := len(data.whole.sample)) < 3:
        raise RequestError(f"repair holds states out, so it needs 3 or more; got {count}")
    rng, held = np.random.default_rng(settings.seed), int(np.clip(count // 10, 1, AUDITED_STATES))
    audited, checked, trained = np.split(rng.permutation(count), [held, 2 * held])
    setup = setup_of(data.fields(checked))
    loss = _Loss(setup, settings)
    # A black box's tangents would cost far more calls than the whole of such a run.
    is_deferred = settings.weight == 0 and loss.is_black_box()
    record: dict[str, Any] = {"tangent_weight": loss.weight, "seed": settings.seed}
    if not is_deferred:
        audited = audited[: settings.states_to_audit(held, partial(data.audit, audited[:1]))]
    start = time.perf_counter()
    before: Any = loss.anomaly_errors(data.at(audited)) if is_deferred else data.audit(audited)
    audit_seconds = time.perf_counter() - start

    validation = loss.examples(data.at(np.repeat(checked, 2)), np.random.default_rng(0))
    batch = int(np.clip(_BATCH_VALUES // setup.grid.size, 4, 16))

    def score() -> float:
        with torch.no_grad():
            return float(loss.of(validation, np.random.default_rng(0)))

    def of_a_batch() -> Tensor:
        return loss.of(loss.examples(data.at(rng.choice(trained, batch)), rng), rng)

    tuner = FineTuner(modules, of_a_batch, settings.training(0), settings.rate)
    tuner.duration = settings.training(audit_seconds)  # a first optimiser takes seconds to import
    with full_precision():
        record["kept_step"] = tuner.run_keeping_the_best(score, on_progress)
    record |= {"steps_done": tuner.step, "truth": setup.request.reference, "states": len(trained)}
    record |= {"audited": audited.tolist()}
    if caveats := loss.caveats():
        record["caveats"] = caveats
    if not is_deferred:
        return Repair(copied, before, data.audit(audited), record)
    record["anomaly_errors"] = {"before": before, "after": loss.anomaly_errors(data.at(audited))}
    # Of copies, so that the audits hold whatever is done to either model in the meantime.
    later = (data.fields(audited, trainable_copy(each)[0]) for each in (model, copied))
    first, second = (partial(audit, **fields) for fields in later)
    return Repair(copied, first, second, record, name=setup.model.card.name)


class _TrainingSet:
    """The user's states and inputs, any part of which makes an audit."""

    def __init__(self, model: Any, given: Mapping[str, Any]) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        if given.keys() & {"data", "outputs"}:
            raise RequestError(
                "repair teaches a solver's tangents, which data does not hold; give `truth`"
            )
        if not given.keys() & {"states", "inputs"}:
            if "equation" not in given:
                raise RequestError("repair needs `states` to train on, or a map's `inputs`")
            given["states"] = _DRAWN_STATES
        self._main = "states" if "states" in given else "inputs"
        self._given, self._model = given, model
        has_space = "space" in given or getattr(model, "space", None)
        states = given[self._main]
        is_array = not isinstance(states, int | str | BaseState | Mapping)
        if is_array and not (has_space or given.get("channels")):
            values = _array(states, self._main)  # a batch for an FNO has an axis for one channel
            given[self._main] = values[:, 0] if values.ndim > 2 and values.shape[1] == 1 else values
        self.whole = setup_of(given | {"model": self._declared(model)})

    def at(self, cases: Array) -> Inputs:
        return arguments_at(self.whole, cases)

    def fields(self, cases: Array, model: Any = None) -> dict[str, Any]:
        fields = self._given | fields_at(self.whole, cases, self._main)
        return fields | {"model": self._declared(self._model if model is None else model)}

    def audit(self, cases: Array) -> Report:
        return audit(**self.fields(cases))

    def _declared(self, model: Any) -> Any:
        is_named = isinstance(self._given.get("inputs"), Mapping) and "prompt" not in self._given
        is_bare = not isinstance(model, ContextModel)
        return FixedOperator(model) if is_named and is_bare else as_declared(model)


class _Loss:
    """The error of the outputs plus that of the tangents, both in standard coordinates.

    The spaces and the spectrum are those of `setup`. A map is taught along each of its inputs.
    """

    def __init__(self, setup: Setup, settings: RepairSettings) -> None:
        self._setup, self._white_share, request = setup, settings.white_share, setup.request
        is_named = not has_state(vars(request))
        self._views = [*map(setup.varying, setup.inputs.differentiated)] if is_named else [setup]
        # For a single field, `weight` sets the tangents against an error in the user's units.
        unit = 1.0 if is_named or setup.domain.channels else float(setup.domain.scale[0])
        self.weight = WEIGHT * unit if settings.weight is None else settings.weight
        self._standard_weight = self.weight / unit
        self._views = self._views if self.weight else self._views[:1]
        self._signatures = [
            Signature(v.domain, v.codomain, v.varied, v.framing) for v in self._views
        ]
        patience = _PATIENCE * settings.seconds_left
        self._truths = [
            TrueTangents(view.truth, signature, patience)
            for view, signature in zip(self._views, self._signatures, strict=True)
        ]
        assert isinstance(model := setup.model, ExternalModel)
        self._errors = [ModelErrors(model, signature) for signature in self._signatures]
        seeds = range(request.seed + 1, request.seed + 1 + _PROMPTS * model.card.uses_prompt)
        self._demos = [
            (setup.domain.as_given(prompt.u), setup.codomain.as_given(prompt.v))
            for prompt in map(partial(prompt_of, setup), seeds)
        ]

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

    def is_black_box(self) -> bool:
        setup = self._setup
        tangent = setup.true_step([0]).linearize(setup.sample[0])
        return tangent.derivation.method == "finite_differences"

    def caveats(self) -> list[str]:
        setup, caveats = self._setup, []
        is_told = setup.model.card.is_told_eta(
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
        if rng.random() < self._white_share:
            return rng.standard_normal(view.grid.state_shape)
        return np.asarray(view.spectrum.draw(rng, 1)[0])


def _array(states: Any, field: str) -> np.ndarray:
    try:
        return as_array(states)
    except ValueError as error:
        raise RequestError(f"{field}: {error}") from None
