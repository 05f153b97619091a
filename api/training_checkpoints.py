"""Which weights Lightning is about to save, and whether it would give them an audit's number."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..errors import RequestError


def scored_checkpoints(trainer: Any, names: list[str]) -> list[Any]:
    """The `ModelCheckpoint`s that monitor one of these numbers, or put one in a file's name."""
    found = [
        each
        for each in trainer.callbacks
        if _is_a(each, "ModelCheckpoint")
        and any(name == each.monitor or f"{{{name}" in (each.filename or "") for name in names)
    ]
    if any(each._train_time_interval for each in found):
        raise RequestError(
            "a checkpoint that is saved by the clock holds weights that were not audited; give "
            "that ModelCheckpoint `every_n_train_steps` in place of `train_time_interval`"
        )
    return found


def saves_after_this_step(checkpoint: Any, trainer: Any) -> bool:
    steps = checkpoint._every_n_train_steps
    return bool(steps and trainer.global_step and trainer.global_step % steps == 0)


def saves_after_this_epoch(checkpoint: Any, trainer: Any) -> bool:
    """Whether it would, going by the numbers that it has been given so far."""
    epochs = checkpoint.every_n_epochs
    if not epochs or (trainer.current_epoch + 1) % epochs:
        return False
    score = trainer.callback_metrics.get(checkpoint.monitor)
    return score is None or bool(checkpoint.check_monitor_top_k(trainer, score))


@contextmanager
def weights_as_saved(trainer: Any, pl_module: Any, callbacks: list[Any]) -> Iterator[None]:
    """A checkpoint holds the average of the weights, if one of these callbacks keeps one."""
    with ExitStack() as stack:
        for each in callbacks:
            if _is_a(each, "WeightAveraging"):
                each.on_validation_epoch_start(trainer, pl_module)  # it swaps the average in
                stack.callback(each.on_validation_epoch_end, trainer, pl_module)
        yield


def _is_a(callback: Any, kind: str) -> bool:
    """By name, since Lightning has each class under two packages."""
    return any(each.__name__ == kind for each in type(callback).__mro__)
