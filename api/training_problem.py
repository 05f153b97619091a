"""What every epoch's assessment asks. It is read, solved and tried once, before training starts."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from torch import nn

from ..diagnostics.assessment.assess import DRAWN_STATES
from ..diagnostics.assessment.card import Assessment
from ..errors import ModelError, NotFiniteError, NotHeldError, RequestError
from ..models.external.inspection import reachable
from ..models.external.wrappers import FixedOperator
from ..problems.checked import without_none
from ..problems.problem import Problem
from ..problems.references.reference import Reference
from ..problems.surrogate import Surrogate
from .assessing import assess
from .calls import Call
from .references import reference

# What a reference is made with, and then brings along itself.
_OF_THE_TRUTH = (
    *("states", "inputs", "space", "output_space", "n", "endpoint", "base_seed", "eta", "horizon"),
    *("length", "channels", "basis", "modes", "max_mode", "workers", "executor"),
    *("layout", "channels_last", "channel_names", "as_dict"),
)
_DECLARED = {"n", "length", "horizon", "channels", "history", "predicts"}
_OF_RUNS = (
    *("one_step_error", "valid_steps", "bounded_steps", "compounded_error", "statistics_error"),
    *("spectrum_error", "variance_error", "mean_error", "level_error", "quantile_error"),
    "change_error",
)


class TrainingProblem:
    """The model in training, and the problem that each of its cards is made on.

    Attributes:
        name: The model's name.
        scores: The names of the numbers that these cards can have.
    """

    def __init__(self, model: Any, problem: Problem | None, keywords: Mapping[str, Any]) -> None:
        given = without_none(keywords)
        if not (problem or given.keys() & {"truth", "data", "outputs", "equation"}):
            raise RequestError(
                "give something to compare the model with: a reference or a solver as `truth`, "
                "runs as `data`, or a steady map's `inputs` and `outputs`"
            )
        _check_trainable(model)
        if frames := {name: given.pop(name) for name in ("history", "predicts") if name in given}:
            if isinstance(model, FixedOperator):
                raise RequestError("give `history` and `predicts` to the FixedOperator itself")
            model = FixedOperator(model, **frames)
        self._model, self._on_progress = model, given.pop("on_progress", None)
        call = Call.of(model, problem, given)
        surrogate, _, _ = call.for_a_card(DRAWN_STATES)
        self._problem, self._others = surrogate.problem, call.others | call.model_calls
        self.name, solver = surrogate.model.metadata.name, call.given.solver
        if solver is None or isinstance(solver, Reference):
            self._try(self._problem)
        else:
            self._solve_once(surrogate, call.given.arguments | call.others)
        self.scores = ["anomaly_error", "vrmse", "crps", "physics_error"]
        if self._problem.is_stepper:
            self.scores += _OF_RUNS
        self.scores.append("unseen_share")
        if self._problem.has_tangents:
            self.scores.append("tangent_error")
            if not isinstance(solver, Reference) or solver.contents.gradients:
                self.scores.append("gradient_error")

    def assess(self) -> Assessment:
        return assess(self._model, self._problem, on_progress=self._on_progress, **self._others)

    def _try(self, problem: Problem) -> None:
        """A short card. An untrained model may give NaN, which is no fault of the set-up."""
        short: dict[str, Any] = self._others | ({"free_steps": 1} if problem.is_stepper else {})
        with suppress(NotFiniteError):
            assess(self._model, problem, **short)

    def _solve_once(self, surrogate: Surrogate, given: dict[str, Any]) -> None:
        """Make a reference. The solver itself serves only where a reference cannot."""
        _call_once(surrogate)
        model = surrogate.model
        keywords = model.metadata.model_dump(include=_DECLARED, exclude_none=True)
        keywords |= {"space": model.space, "output_space": model.output_space}
        keywords |= {name: given[name] for name in (*_OF_THE_TRUTH, "steps") if name in given}
        if surrogate.problem.is_stepper:
            keywords["adjoint_steps"] = 0
        others = {name: value for name, value in given.items() if name not in _OF_THE_TRUTH}
        try:
            if model.metadata.uses_prompt or given.keys() & {"data", "base", "equation"}:
                raise NotHeldError("a reference holds no demos, and is made from `states`")
            stored = reference(given["truth"], on_progress=self._on_progress, **keywords)
            call = Call.of(self._model, None, others | {"truth": stored})
            problem = call.for_a_card(DRAWN_STATES)[0].problem
            self._try(problem)
            self._problem = problem
        except (NotHeldError, ModelError) as error:
            self._try(self._problem)
            warnings.warn(f"the solver will be called after each epoch: {error}", stacklevel=4)


def _call_once(surrogate: Surrogate) -> None:
    """Fail early on a model that cannot be called, since solving may take hours."""
    first, history = surrogate.problem.cases.stack([0]), surrogate.framing.history
    with surrogate.running():
        surrogate.step([0])(np.repeat(first[:, None], history, axis=1) if history else first)


def _check_trainable(model: Any) -> None:
    if not callable(model):
        raise RequestError(f"model must be the module or function in training, got {model!r:.60}")
    for part in reachable(model):
        # Its first call draws its weights, which the audit would then have chosen.
        if isinstance(part, nn.Module) and any(map(nn.parameter.is_lazy, part.parameters(False))):
            raise ModelError("the model has lazy layers; call it on one batch before it is audited")
