"""What a repair returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..diagnostics.report import Report
from ..diagnostics.sections import printable
from ..diagnostics.wording import percent
from ..models.checkpoint import save_checkpoint, save_weights
from ..models.header import Header
from ..models.training.batching import modules_of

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
        taught = self.record.get("recipe", self.record)["tangent_weight"]
        advice = "Try a longer run." if taught else "With `weight` 0, it was taught no tangents."
        if not self.record["kept_step"]:
            notes.append(f"The model got no better, so its weights are unchanged. {advice}")
        elif not any(
            new[name] * _NOTICEABLE < old[name] for name in errors if name != "prediction_error"
        ):
            notes.append(f"On these states the operator got no better. {advice}")
        if new.get("prediction_error", 0) > _NOTICEABLE * old.get("prediction_error", np.inf):
            remedy = "Try a longer run, or a smaller `weight`." if taught else "Try a lower `rate`."
            notes.append(f"Its predictions got worse. {remedy}")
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

    __str__ = printable
