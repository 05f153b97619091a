"""Repair: train a copy of a model on the truth's tangents, and audit it again."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.arrays import State
from ..core.device import full_precision
from ..diagnostics.report import Report
from ..diagnostics.setup import Setup
from ..diagnostics.wording import percent
from ..errors import RequestError
from ..formats.given import as_array
from ..formats.state import BaseState
from ..models.card import ModelCard
from ..models.checkpoint import save_checkpoint, save_weights
from ..models.external.inspection import weights_digest
from ..models.external.wrappers import ContextModel, FixedOperator
from ..models.header import Header
from ..models.loading import model_of
from ..models.networks.model import NetworkModel
from ..models.networks.network import Network
from ..models.training.batching import find_calling, in_eval_mode, modules_of
from ..models.training.copying import trainable_copy
from ..models.training.fine_tuning import WEIGHT, Budget, OnProgress, descend, keep_best
from ..models.training.repairing import Levers, repair_network
from ..models.training.tangent_loss import TangentLoss
from ..progress import progress
from .audits import audit
from .preparing import setup_of

_AUDITED_STATES, _DRAWN_STATES, _BATCH_VALUES = 16, 1000, 2**14
# Changes smaller than this are called no change.
_NOTICEABLE = 1.1


@dataclass(frozen=True, repr=False)
class Repair:
    """What `repair` returns. Printing it says what changed.

    Attributes:
        model: The repaired copy, of the same kind as the model that was given.
        before: An audit of the given model, on states that the repair did not train on.
        after: The same audit of the copy.
        record: How it was made.

    Example:
        >>> better = repair(fno, truth=solver, states=train_u, minutes=2)
        >>> compare({"before": better.before, "after": better.after})
    """

    model: Any
    before: Report
    after: Report
    record: dict[str, Any]
    _header: Header | None = field(default=None)

    @property
    def notes(self) -> list[str]:
        """What changed, and in plain words whether it helped."""
        old, new = self.before.scalars(), self.after.scalars()
        errors = [
            name
            for name in ("tangent_error", "map_error", "prediction_error")
            if name in old.keys() & new
        ]
        notes = [
            f"{name.replace('_', ' ').capitalize()}: {percent(old[name])} → {percent(new[name])}."
            for name in errors
        ]
        if not self.record["kept_step"]:
            notes.append("The model got no better, so its weights are unchanged. Try a longer run.")
        elif not any(
            new[name] * _NOTICEABLE < old[name] for name in errors if name != "prediction_error"
        ):
            notes.append("On these states the operator got no better. Try a longer run.")
        if new.get("prediction_error", 0) > _NOTICEABLE * old.get("prediction_error", np.inf):
            notes.append("Its predictions got worse. Try a longer run, or a smaller `weight`.")
        return [*notes, *self.record.get("caveats", ())]

    def save(self, path: str | os.PathLike[str], *, half: bool = False) -> None:
        """Write a safetensors file: a checkpoint of ours, or else your module's state dict."""
        if self._header:
            save_checkpoint(Path(path), self._header, self.model, half=half)
        else:
            save_weights(Path(path), modules_of(self.model), self.record)

    def __repr__(self) -> str:
        return "\n".join(
            [f"Repair of {self.before.model.name}", *(f"  {note}" for note in self.notes)]
        )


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
        minutes: The training time. The default is 2, unless `steps` is given.
        steps: The number of steps.
        weight: The factor on the tangent term. By default it is half the RMS of the states, and
            0 trains on outputs alone.
        rate: The peak learning rate. By default it follows the length of the run.
        seed: Of the batches and the directions.
        varied_states: For our checkpoints: also train on small and evolved states, and on
            states with a mean.
        constrained: For our checkpoints: keep the zero state and the mean by construction, where
            the solver keeps them.
        compiled: For our checkpoints: use `torch.compile`, which pays after a few minutes.
        device: `auto`, `cpu` or `cuda`. Your own module trains where it is.
        on_progress: Called with the percent done and 100, in place of the progress bar.
        **fields: Any other argument of `audit`, such as `horizon`, `length` and `channels`.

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
    budget = Budget(steps, minutes if minutes or steps else 2.0)
    levers = Levers(weight, rate, varied_states, constrained, compiled, seed)
    given = fields | {"equation": equation, "truth": truth, "states": states, "device": device}
    is_ours = isinstance(model, str | os.PathLike | Network | NetworkModel)
    with (
        progress("Repairing", on_progress) as update,
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        run = _repair_ours if is_ours else _repair_theirs
        return run(model, given, budget, levers, lambda done: update(int(100 * done), 100))


def _repair_ours(
    model: Any, given: dict[str, Any], budget: Budget, levers: Levers, on_progress: OnProgress
) -> Repair:
    if given["truth"] is not None or not isinstance(
        own := model_of(model, given["device"]), NetworkModel
    ):
        raise RequestError(
            "a checkpoint of ours is repaired against its own equation; leave truth out"
        )
    given["equation"] = given["equation"] or own.card.equation
    if given["states"] is None and "base" not in given:
        given["states"] = _AUDITED_STATES if own.network.n <= 512 else 2
    before = audit(model=own, **given)
    network, header = repair_network(
        own.network, own.card, budget, levers, given["device"], on_progress
    )
    digest = weights_digest([network])
    network.origin = (
        ModelCard.of_checkpoint(f"{own.card.name}-repaired", digest, "user", header),
        digest,
    )
    return Repair(network, before, audit(model=network, **given), header.training, header)


def _repair_theirs(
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
    rng, held = np.random.default_rng(levers.seed), int(np.clip(count // 10, 1, _AUDITED_STATES))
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
        history=setup.history,
        **own,
    )
    size = 1.0 if request.channels else float(stack(checked).std())
    weight = WEIGHT * size if levers.weight is None else levers.weight
    prompts = (
        [setup.prompt(request.seed + 1 + index) for index in range(8)]
        if setup.model.card.uses_prompt
        else []
    )

    def total(indices: Any, rng: np.random.Generator) -> torch.Tensor:
        prompt = prompts[rng.integers(len(prompts))] if prompts else None
        outputs, tangents = loss.errors(
            copied,
            stack(indices),
            prompt=(prompt.u, prompt.v) if prompt else None,
            draw=lambda: _direction(setup, rng),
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


def _direction(setup: Setup, rng: np.random.Generator) -> State:
    """Half are white. The others have the data's spectrum, or white noise would drown it."""
    if rng.random() < 0.5:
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
