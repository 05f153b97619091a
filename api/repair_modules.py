"""Repairing a user's own torch module, on the user's own states."""

import inspect
from typing import Any

import numpy as np
import torch

from ..core.arrays import State
from ..core.device import full_precision
from ..diagnostics.problem.prompting import prompt_of
from ..diagnostics.problem.setup import Setup
from ..diagnostics.problem.user_arrays import as_array
from ..diagnostics.report import Report
from ..errors import RequestError
from ..formats.state import BaseState
from ..models.external.wrappers import ContextModel, FixedOperator
from ..models.training.batching import find_calling, in_eval_mode, modules_of
from ..models.training.copying import trainable_copy
from ..models.training.fine_tuning import WEIGHT, Budget, OnProgress, descend, keep_best
from ..models.training.repairing import Levers
from ..models.training.tangent_loss import TangentLoss
from .audits import audit
from .preparing import setup_of
from .repair_result import Repair

AUDITED_STATES = 16
_DRAWN_STATES, _BATCH_VALUES = 1000, 2**14


def repair_module(
    model: Any, given: dict[str, Any], budget: Budget, levers: Levers, on_progress: OnProgress
) -> Repair:
    if levers.varied_states or levers.constrained:
        raise RequestError("varied_states and constrained are for our own checkpoints")
    copied, modules = trainable_copy(model)
    states = _DRAWN_STATES if given["states"] is None and given["equation"] else given["states"]
    if states is None:
        raise RequestError("repair needs `states` to train on")
    if not isinstance(states, int | str | BaseState) and not given.get("channels"):
        values = _real(states)  # a batch for an FNO has an axis for its one channel
        states = values[:, 0] if values.ndim > 2 and values.shape[1] == 1 else values
    setup = setup_of(given | {"model": _as_operator(copied, None), "states": states})
    if (count := len(sample := setup.sample)) < 3:
        raise RequestError(f"repair holds states out, so it needs 3 or more; got {count}")
    rng, held = np.random.default_rng(levers.seed), int(np.clip(count // 10, 1, AUDITED_STATES))
    audited, checked, trained = np.split(rng.permutation(count), [held, 2 * held])

    def stack(indices: Any) -> np.ndarray:
        return np.array([sample[index] for index in indices])

    def audited_copy() -> Report:
        return audit(
            **given | dict[str, Any](model=operator, states=stack(audited), endpoint=False)
        )

    operator = _as_operator(copied, stack(audited))
    before, request = audited_copy(), setup.request
    setup = setup_of(given | {"model": operator, "states": stack(checked), "endpoint": False})
    own = {name: getattr(request, name) for name in ("eta", "length", "channels")}
    loss = TangentLoss(
        request.equation,
        truth=setup.own_truth,
        horizon=request.horizon,
        history=setup.framing.history,
        **own,
    )
    size = 1.0 if request.channels else float(stack(checked).std())
    weight = WEIGHT * size if levers.weight is None else levers.weight
    prompts = (
        [prompt_of(setup, request.seed + 1 + index) for index in range(8)]
        if setup.model.card.uses_prompt
        else []
    )

    def total(indices: Any, rng: np.random.Generator) -> torch.Tensor:
        prompt = prompts[rng.integers(len(prompts))] if prompts else None
        outputs, tangents = loss.errors(
            copied,
            stack(indices),
            prompt=(prompt.u, prompt.v) if prompt else None,
            draw=lambda: _direction(setup, levers.white_share, rng),
        )
        return outputs + weight * tangents

    def score() -> float:
        with torch.no_grad():
            return float(total(np.repeat(checked, 2), np.random.default_rng(0)))

    batch = int(np.clip(_BATCH_VALUES // setup.grid.size, 4, 16))
    run = descend(modules, lambda: total(rng.choice(trained, batch), rng), budget, levers.rate)
    with in_eval_mode(modules), full_precision():
        score()  # the truth's tangents at these states are whole from their second use on
        taken, kept = keep_best(modules, run, score, on_progress)
    for module in modules:
        module.zero_grad()
    record: dict[str, Any] = {
        "steps_done": taken,
        "kept_step": kept,
        "tangent_weight": weight,
        "seed": levers.seed,
    }
    record |= {"truth": request.reference, "states": len(trained), "audited": audited.tolist()}
    if prompts or setup.model.card.takes_eta:
        record["caveats"] = [
            "It was trained at this one η; for a range, use `TangentLoss` in your loop."
        ]
    return Repair(copied, before, audited_copy(), record)


def _real(states: Any) -> np.ndarray:
    try:
        return as_array(states)
    except ValueError as error:
        raise RequestError(f"states: {error}") from None


def _direction(setup: Setup, white_share: float, rng: np.random.Generator) -> State:
    """Some are white. The others have the data's spectrum, or white noise would drown it."""
    if rng.random() < white_share:
        return rng.standard_normal(setup.grid.state_shape)
    return np.asarray(setup.spectrum.draw(rng, 1)[0])


def _as_operator(model: Any, states: np.ndarray | None) -> ContextModel:
    """A bare module as `audit` takes it. `states` show whether it wants a batch."""
    if isinstance(model, ContextModel):
        return model
    parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    if (
        sum(
            each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
            for each in parameters
        )
        == 3
    ):
        return ContextModel(model)
    name, plain = getattr(model, "__name__", type(model).__name__), FixedOperator(model)
    if states is None or plain.takes_eta:
        return plain
    modules = modules_of(model)
    like = next(each for module in modules for each in module.parameters())
    with in_eval_mode(modules):
        trial = torch.as_tensor(states).to(like.device, like.dtype.to_real())
        calling = find_calling(model, trial, states.shape[1:])
    return FixedOperator(lambda u: calling.one(model, u), name=name.strip("<>"))
