"""`AuditCallback`: a `TrainingAudit` that Lightning drives."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import Any, Unpack

import torch

from ..cures.repair.copying import modules_of
from ..diagnostics.assessment.card import Assessment
from ..errors import ModelError, RequestError, TangentscopeError
from ..models.external.inspection import weights_digest
from ..models.external.outputs import described
from ..problems.keywords import TrainingKeywords, spelled_out
from ..problems.problem import Problem
from .training_audit import TrainingAudit
from .training_checkpoints import (
    saves_after_this_epoch,
    saves_after_this_step,
    scored_checkpoints,
    weights_as_saved,
)

# Lightning goes by two names, and each accepts only subclasses of its own Callback.
_PACKAGES = {"lightning": "lightning.pytorch", "pytorch_lightning": "pytorch_lightning"}
_BASES: Any = [import_module(name).Callback for top, name in _PACKAGES.items() if find_spec(top)]
# In place of infinity, at which EarlyStopping would end the training. It can be summed over ranks.
_WORST = 1e30


@spelled_out
class AuditCallback(*_BASES):  # type: ignore[misc]
    """Assess the model after each epoch, log the numbers and save the card.

    `ModelCheckpoint` and `EarlyStopping` can monitor any of the numbers. The set-up is tried before
    the first step. After that, a failure is only a warning, and counts as the worst result.

    Args:
        model: What to assess. The default is the LightningModule, through its `forward`. Give the
            name of one of its attributes, such as `"net"`, or anything that `assess` takes.
        folder: Where the cards are saved. The default is `runs` in the trainer's
            `default_root_dir`, or the folder that a resumed run had.
        name: The run's label, and the start of its files' names. The default is the model's.
        every: The number of epochs between audits. The first and the last are always audited,
            and so are the weights of any checkpoint that gets one of the numbers.
        prefix: What goes before the name of each number.
        problem: A `Problem`, in place of its keywords.
        **keywords: The arguments of `assess`, such as `truth`, `data` and `free_steps`, and the
            model's `history` and `predicts`. A solver is called only at the start.

    Notes:
        It works with `pytorch_lightning` too. If you validate, the audit runs after each
        validation. Between audits `EarlyStopping` sees the latest numbers, so allow for that in its
        `patience`. A failed error counts as 1e30, since it would stop at infinity.

        With Lightning's weight averaging, the average is audited, since a checkpoint holds that. A
        monitoring `ModelCheckpoint` with a `train_time_interval` is refused. If you change the
        weights at the end of an epoch, do so in a callback, because the module's own hook runs
        after the audit.

    Example:
        >>> import lightning
        >>> audit = ts.AuditCallback(data=runs, free_steps=100)
        >>> trainer = lightning.Trainer(callbacks=[audit], max_epochs=10, logger=False)
    """

    def __init__(
        self,
        model: Any = None,
        *,
        folder: str | os.PathLike[str] | None = None,
        name: str | None = None,
        every: int = 1,
        prefix: str = "audit/",
        problem: Problem | None = None,
        **keywords: Unpack[TrainingKeywords],
    ) -> None:
        if not _BASES:
            raise RequestError(
                "AuditCallback needs Lightning (`pip install lightning`); in a loop of your own, "
                "use TrainingAudit"
            )
        if not (isinstance(every, int) and every >= 1):
            raise RequestError(f"every must be a number of epochs from 1 up, got {every!r:.40}")
        self._model, self._folder, self._name = model, folder, name
        self._fields: dict[str, Any] = {**keywords, "problem": problem}
        self._every, self._prefix = every, prefix
        self._audit: TrainingAudit | None = None
        self._state: dict[str, str] = {}
        # The step of the last audit, and on rank 0 the hash of its weights.
        self._audited_step: int | None = None
        self._audited_weights = ""
        self._checkpoints: list[Any] = []

    @property
    def card(self) -> Assessment | None:
        """The last epoch's card, on rank 0."""
        return self._audit.card if self._audit else None

    @property
    def state_key(self) -> str:
        return f"AuditCallback{[self._name, self._prefix]}"

    def state_dict(self) -> dict[str, str]:
        return self._state

    def load_state_dict(self, state_dict: dict[str, str]) -> None:
        self._state = state_dict

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        failure = None
        if trainer.is_global_zero:
            try:
                self._start(trainer, pl_module)
            except Exception as error:
                failure = error
        # The other ranks would otherwise wait for this one until they time out.
        text = trainer.strategy.broadcast(failure and described(failure))
        if text:
            raise failure or TangentscopeError(f"the audit's set-up failed on rank 0: {text}")
        names = trainer.strategy.broadcast(self._audit and self._audit.names)
        self._checkpoints = scored_checkpoints(trainer, names)
        self._audited_step = None
        # A new list, since Lightning is going through the old one.
        callbacks = [each for each in trainer.callbacks if not self._is_own_helper(each)]
        if self._checkpoints:
            callbacks.insert(callbacks.index(self._checkpoints[0]), _BeforeCheckpoints(self))
        trainer.callbacks = callbacks

    def on_validation_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Checkpoints may be chosen right after a validation, before the epoch has ended."""
        if _is_training(trainer) and self._is_due(trainer):
            # Those that come later still have their average swapped in.
            earlier = trainer.callbacks[: trainer.callbacks.index(self)]
            self._audit_new_weights(trainer, pl_module, earlier)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if self._is_due(trainer):
            self._audit_new_weights(trainer, pl_module, trainer.callbacks)

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        trainer.callbacks = [each for each in trainer.callbacks if not self._is_own_helper(each)]

    def _is_own_helper(self, callback: Any) -> bool:
        return isinstance(callback, _BeforeCheckpoints) and callback.owner is self

    def _start(self, trainer: Any, pl_module: Any) -> None:
        if not (trainer.ckpt_path or trainer.global_step):
            self._state = {}
        usual = self._state.get("folder") or Path(trainer.default_root_dir, "runs")
        self._audit = audit = TrainingAudit(
            self._model_in(pl_module),
            folder=self._folder or usual,
            name=self._name,
            prefix=self._prefix,
            **self._fields,
        )
        audit.load_state_dict(self._state)
        for name in self._monitored(trainer):
            if name not in audit.names:
                raise RequestError(
                    f"{name} is monitored, but this set-up gives only {', '.join(audit.names)}"
                )

    def _model_in(self, pl_module: Any) -> Any:
        if isinstance(self._model, str):
            try:
                return attrgetter(self._model)(pl_module)
            except AttributeError as error:
                raise RequestError(f"model names no part of the LightningModule: {error}") from None
        own = type(pl_module).forward.__qualname__ != "LightningModule.forward"
        if self._model is None and not (own or "forward" in vars(pl_module)):
            parts = " or ".join(f'model="{name}"' for name, _ in pl_module.named_children())
            raise ModelError(f"the LightningModule has no forward; give {parts or 'a model'}")
        return pl_module if self._model is None else self._model

    def _monitored(self, trainer: Any) -> list[str]:
        """Without a prefix, our names cannot be told from the user's own."""
        names = (str(getattr(each, "monitor", "")) for each in trainer.callbacks)
        prefixes = [each._prefix for each in trainer.callbacks if isinstance(each, AuditCallback)]
        longer = tuple(each for each in prefixes if len(each) > len(self._prefix))
        return [
            name
            for name in names
            if self._prefix and name.startswith(self._prefix) and not name.startswith(longer)
        ]

    def _is_due(self, trainer: Any) -> bool:
        epoch, step = trainer.current_epoch, trainer.global_step
        is_last = epoch + 1 == trainer.max_epochs or step == trainer.max_steps
        return self._audited_step is None or (epoch + 1) % self._every == 0 or is_last

    def _audit_new_weights(self, trainer: Any, pl_module: Any, callbacks: list[Any]) -> None:
        """The averages that `callbacks` keep are swapped in for it."""
        epoch, step, found = trainer.current_epoch, trainer.global_step, None
        if (audit := self._audit) and trainer.is_global_zero:
            with weights_as_saved(trainer, pl_module, callbacks):
                weights = weights_digest(modules_of(self._model_in(pl_module)))
                if (step, weights) != (self._audited_step, self._audited_weights):
                    self._audited_weights, scalars = weights, audit(epoch, step)
                    state = {"folder": str(audit.folder), **audit.state_dict()}
                    found = scalars, audit.measured(), state
        if not (found := trainer.strategy.broadcast(found)):
            return
        self._audited_step, (scalars, measured, self._state) = step, found
        # `log` would average two audits of one epoch.
        for name, value in scalars.items():
            score = torch.tensor(min(value, _WORST), device=pl_module.device)
            trainer.callback_metrics[name] = score
        # A curve shows only what was measured.
        for logger in trainer.loggers if trainer.is_global_zero else ():
            logger.log_metrics({**measured, "epoch": epoch}, step)
            logger.save()
        for name in self._monitored(trainer) if self.card else ():
            if name not in measured:
                warnings.warn(f"{name} was not measured, and counts as the worst", stacklevel=2)


class _BeforeCheckpoints(*_BASES):  # type: ignore[misc]
    """Audits what a checkpoint is about to save, after any callback that changes the weights."""

    def __init__(self, owner: AuditCallback) -> None:
        self.owner = owner

    def on_train_batch_end(self, trainer: Any, pl_module: Any, *_: Any) -> None:
        if any(saves_after_this_step(each, trainer) for each in self.owner._checkpoints):
            self.owner._audit_new_weights(trainer, pl_module, trainer.callbacks)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if _is_training(trainer):
            self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        owner = self.owner
        saves = any(saves_after_this_epoch(each, trainer) for each in owner._checkpoints)
        if saves or owner._audited_step == trainer.global_step:
            owner._audit_new_weights(trainer, pl_module, trainer.callbacks)


def _is_training(trainer: Any) -> bool:
    return bool(trainer.state.fn == "fit" and not trainer.sanity_checking)
