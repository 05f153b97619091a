"""`TrainingAudit`: a card of a model after each epoch of a user's own training loop."""

import math
import numbers
import os
import random
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch

from ..diagnostics.assessment.card import Assessment
from ..errors import RequestError
from ..models.external.outputs import described
from ..problems.keywords import ModelLike, TrainingKeywords, spelled_out
from ..problems.problem import Problem
from ..storage import writing
from .training_files import name_of_run, result_path
from .training_problem import TrainingProblem

_MAX_NAME = 100


@spelled_out
class TrainingAudit:
    """Assess a model after each epoch of your own loop, save the card and return its numbers.

    The set-up is tried when it is made. After that, a failure is only a warning. Training goes on
    exactly as it would without it. In a distributed run only rank 0 does any of this.

    Args:
        model: The model that is being trained, as `assess` takes it.
        problem: A `Problem`, in place of its keywords.
        folder: Where the cards are saved. With None they are not.
        name: The run's label, and the start of its files' names. The default is the model's.
        writer: A TensorBoard `SummaryWriter`, which gets the numbers that were measured.
        prefix: What goes before the name of each number.
        **keywords: The arguments of `assess`, such as `truth`, `data` and `free_steps`, and the
            model's `history` and `predicts`. A solver is called only at the start.

    Attributes:
        card: The last epoch's card, or None if it has none.
        names: The names of the numbers that this set-up can give.

    Notes:
        A card is saved as `runs/NAME-epoch-0012.tscope`, with the labels `name`, `epoch` and
        `step`. A second run of that name is saved as `NAME-2`, and a run that starts at a later
        epoch continues the last one. If several share a name, keep `state_dict()` in your
        checkpoint and give it to `load_state_dict`.

        To watch two test sets, use two audits with different prefixes and names. Where a reference
        cannot serve, as for a random solver, a warning says that the solver is called each epoch. A
        model with lazy layers must have been called once before.

    Example:
        >>> audit = ts.TrainingAudit(net, data=runs, free_steps=100)
        >>> audit(epoch=0)["audit/valid_steps"]
        20.0
    """

    def __init__(
        self,
        model: ModelLike,
        problem: Problem | None = None,
        *,
        folder: str | os.PathLike[str] | None = "runs",
        name: str | None = None,
        writer: Any = None,
        prefix: str = "audit/",
        **keywords: Unpack[TrainingKeywords],
    ) -> None:
        if not (name is None or isinstance(name, str) and 0 < len(name.encode()) <= _MAX_NAME):
            raise RequestError(f"name must be a text of 1 to {_MAX_NAME} bytes, got {name!r:.60}")
        if not (writer is None or hasattr(writer, "add_scalar")):
            raise RequestError(
                f"writer must be a SummaryWriter, got {writer!r:.60}; give any other logger the "
                "dict that each call returns"
            )
        self.folder = None if folder is None else Path(folder).expanduser().absolute()
        self.name, self._writer, self._prefix = name, writer, prefix
        self.card: Assessment | None = None
        self.names: list[str] = []
        self._problem: TrainingProblem | None = None
        self._has_saved, self._is_named = False, name is not None
        ranks = torch.distributed
        if ranks.is_available() and ranks.is_initialized() and ranks.get_rank():
            return
        if self.folder:
            with writing(self.folder / "results"), tempfile.TemporaryFile(dir=self.folder):
                pass
        with _random_generators_kept():
            self._problem = prepared = TrainingProblem(model, problem, keywords)
        self.name = name or prepared.name
        self.names = [prefix + each for each in prepared.scores]

    def __call__(self, epoch: int, step: int | None = None) -> dict[str, float]:
        """Each of `names` with its number, or on ranks other than 0 an empty dict.

        What could not be measured has its worst value: infinity for an error, 0 for steps.
        `step` counts the optimizer's steps, and is the axis in TensorBoard if it is given.
        """
        labels = {"epoch": epoch} | ({} if step is None else {"step": step})
        for label, value in labels.items():
            if not (isinstance(value, numbers.Integral) and value >= 0):
                raise RequestError(f"{label} must be a whole number from 0 up, got {value!r:.60}")
        if not self._problem:
            return {}
        self.card = None
        with _only_warning(f"epoch {epoch} has no card"), _random_generators_kept():
            self.card = self._problem.assess()
            with _only_warning(f"the card of epoch {epoch} is not saved"):
                self._save(self.card, labels)
        measured = self.measured()
        with _only_warning(f"the numbers of epoch {epoch} are not logged"):
            for name, number in measured.items() if self._writer else ():
                self._writer.add_scalar(name, number, epoch if step is None else step)
        return {
            name: 0.0 if name.endswith("_steps") else math.inf for name in self.names
        } | measured

    def measured(self) -> dict[str, float]:
        """Only the numbers that the last call measured."""
        scalars = self.card.scalars() if self.card else {}
        named = {self._prefix + name: value for name, value in scalars.items()}
        found = ((name, named.get(name)) for name in self.names)
        return {name: float(x) for name, x in found if x is not None and math.isfinite(x)}

    def state_dict(self) -> dict[str, str]:
        """For a checkpoint: the name that this run's cards are saved under."""
        return {"name": str(self.name)} if self._has_saved else {}

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        """Go on under the name that the run had when its checkpoint was made."""
        if "name" in state:
            self.name, self._has_saved = state["name"], True

    def _save(self, card: Assessment, labels: Mapping[str, int]) -> None:
        if not (self.folder and self.name):
            return
        name, epoch = self.name, labels["epoch"]
        if not self._has_saved:
            name = name_of_run(self.folder, name, epoch, is_chosen=self._is_named)
        card.save(result_path(self.folder, name, epoch), labels={"name": name, **labels})
        self.name, self._has_saved = name, True


@contextmanager
def _only_warning(consequence: str) -> Iterator[None]:
    """Neither a model that has diverged nor a full disk may end a long training."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"tangentscope: {consequence}; {described(error)}", stacklevel=4)


@contextmanager
def _random_generators_kept() -> Iterator[None]:
    """An audit keeps torch's generator on the model's device, but a user's code may use any."""
    python, numpy = random.getstate(), np.random.get_state()
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
