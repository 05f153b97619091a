"""What every epoch's assessment asks. It is read, solved and tried once, before training starts."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from torch import nn

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.assessment.study import CARD_FIELDS
from ..diagnostics.problem.prompting import prompt_of
from ..diagnostics.problem.setup import Setup
from ..diagnostics.reference.reference import Reference
from ..diagnostics.studies.request import StudyRequest
from ..errors import ModelError, NotFiniteError, NotHeldError, RequestError
from ..models.external.inspection import reachable
from ..models.external.wrappers import FixedOperator
from .assessing import assess
from .preparing import bare_model_wrapped, request_fields, setup_of, with_data
from .references import reference

# What a reference is told, and then brings along itself.
_OF_THE_TRUTH = (
    *("states", "inputs", "space", "output_space", "n", "endpoint", "base_seed", "eta", "horizon"),
    *("length", "channels", "basis", "modes", "max_mode", "workers", "executor"),
)
_DECLARED = {"n", "length", "horizon", "channels", "history", "predicts"}
_OF_RUNS = (
    *("one_step_error", "valid_steps", "bounded_steps", "compounded_error", "statistics_error"),
    *("spectrum_error", "variance_error", "mean_error", "level_error", "quantile_error"),
    "change_error",
)


class TrainingProblem:
    def __init__(self, model: Any, fields: Mapping[str, Any]) -> None:
        given = {name: value for name, value in fields.items() if value is not None}
        if not given.keys() & {"truth", "data", "outputs", "equation"}:
            raise RequestError(
                "give something to compare the model with: a reference or a solver as `truth`, "
                "runs as `data`, or a steady map's `inputs` and `outputs`"
            )
        _check_trainable(model)
        if frames := {name: given.pop(name) for name in ("history", "predicts") if name in given}:
            if isinstance(model, FixedOperator):
                raise RequestError("give `history` and `predicts` to the FixedOperator itself")
            model = FixedOperator(model, **frames)
        self._on_progress = given.pop("on_progress", None)
        model, self._fields = with_data(model, given)  # files are opened once
        is_named = isinstance(self._fields.get("inputs"), Mapping)
        self._model = bare_model_wrapped(model, is_named=is_named)
        asked = {name: value for name, value in self._fields.items() if name not in CARD_FIELDS}
        setup = setup_of(asked | {"model": self._model})
        # The trial below has its own `free_steps`, and comes after the solving.
        study = {"study": "assess", "equation": self._fields.get("equation")}
        StudyRequest.parse(request_fields(self._fields)[0] | study)
        self.name, self._is_stepper = setup.model.metadata.name, setup.is_stepper
        truth = self._fields.get("truth")
        if truth is None or isinstance(truth, Reference):
            self._try(self._fields)
        else:
            self._solve_once(setup)
        has_gradients = not isinstance(truth, Reference) or truth.body.contents.gradients
        self.scores = [
            *("anomaly_error", "vrmse", "crps", "physics_error"),
            *_OF_RUNS * setup.is_stepper,
            "unseen_share",
            *["tangent_error"] * setup.request.has_solver,
            *["gradient_error"] * (setup.request.has_solver and has_gradients),
        ]

    def assess(self) -> Assessment:
        return assess(self._model, on_progress=self._on_progress, **self._fields)

    def _try(self, fields: Mapping[str, Any]) -> None:
        """A model that is not yet trained may give NaN, which is no fault of the set-up."""
        with suppress(NotFiniteError):
            assess(self._model, **{**fields, **({"free_steps": 1} if self._is_stepper else {})})

    def _solve_once(self, setup: Setup) -> None:
        """The solver itself serves only where a reference cannot."""
        fields = self._fields
        self._check_before_solving(setup)
        told = setup.model.metadata.model_dump(include=_DECLARED, exclude_none=True)
        told |= {"space": setup.model.space, "output_space": setup.model.output_space}
        told |= {name: fields[name] for name in (*_OF_THE_TRUTH, "steps") if name in fields}
        if setup.is_stepper:
            told["adjoint_steps"] = 0
        told["on_progress"] = self._on_progress
        others = {name: value for name, value in fields.items() if name not in _OF_THE_TRUTH}
        try:
            if setup.model.metadata.uses_prompt or fields.keys() & {"data", "base", "equation"}:
                raise NotHeldError("a reference holds no demos, and is made from `states`")
            self._try(stored := others | {"truth": reference(fields["truth"], **told)})
            self._fields = stored
        except (NotHeldError, ModelError) as error:
            self._try(fields)
            warnings.warn(f"the solver will be called after each epoch: {error}", stacklevel=4)

    def _check_before_solving(self, setup: Setup) -> None:
        """Solving may take hours, and one call of the model does not."""
        with setup.running():
            first, history = setup.sample.stack([0]), setup.framing.history
            query = np.repeat(first[:, None], history, axis=1) if history else first
            setup.model_step(setup.operator(prompt_of(setup)), [0])(query)


def _check_trainable(model: Any) -> None:
    if not callable(model):
        raise RequestError(f"model must be the module or function in training, got {model!r:.60}")
    for part in reachable(model):
        # Its first call draws its weights, which the audit would then have chosen.
        if isinstance(part, nn.Module) and any(map(nn.parameter.is_lazy, part.parameters(False))):
            raise ModelError("the model has lazy layers; call it on one batch before it is audited")
