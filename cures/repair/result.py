"""What `repair` returns."""

import os
from pathlib import Path
from typing import Any

from ...diagnostics.assessment.card import Assessment
from ...diagnostics.report import Report
from ...models.checkpoint import save_checkpoint, save_weights
from ...models.external.inspection import weights_digest
from ...models.header import Header, for_changed_weights
from ..cure import Cure
from .copying import modules_of
from .notes import on_the_audits, on_the_cards, on_the_choice, table_of
from .verdict import Verdict, verdict_on


class Repair(Cure):
    """What `repair` returns. Printing it says what changed.

    `model` is a copy of the same kind as the model that was given. If training did not help, or
    did harm, the copy has the given weights and `changed` is False.

    Attributes:
        control: With `control=True`, the `Repair` of the copy that was trained on outputs alone.
        rejected: If the trained weights did harm, the `Repair` that has them as its `model`.
        before: An audit of the given model, on states that the repair did not train on.
        after: The same audit of `model`.
        record: How it was made. Its `"audited"` lists the states or runs of the cards.

    Example:
        >>> better = ts.repair(net, truth=solver, states=states, steps=5, free_steps=10)
        >>> list(better.cards)[:2]
        ['before', 'repaired']
    """

    def __init__(
        self,
        model: Any,
        cards: dict[str, Assessment],
        before: Report,
        after: Report,
        record: dict[str, Any],
        header: Header | None = None,
    ) -> None:
        super().__init__(model, cards, changed=bool(record["kept_step"]), notes=[])
        self.control: Repair | None = None
        self.rejected: Repair | None = None
        self.before = before
        self.after = after
        self.record = record
        self._header = header
        self._digest = weights_digest(modules_of(model))

    @property
    def cards(self) -> dict[str, Assessment]:
        """The cards `before` and `repaired`, and those of any `control` and `rejected` model.

        Their states were neither trained on nor used to choose the weights.
        """
        others = {"control": self.control, "rejected": self.rejected}
        found = {name: each.cards["repaired"] for name, each in others.items() if each}
        return self._cards | found

    @property
    def earned_its_time(self) -> bool | None:
        """Whether the tangents did more than the control. None if that was not measured."""
        return self._verdict.earned if self._verdict else None

    @property
    def verdict(self) -> str | None:
        """The same in words, with the numbers. None without a control."""
        return self._verdict.text if self._verdict else None

    @property
    def _verdict(self) -> Verdict | None:
        return verdict_on(self.cards, self.record, self.control.record) if self.control else None

    @property
    def notes(self) -> list[str]:
        """What changed, and in plain words whether it helped. The worst channel decides."""
        notes = [self.verdict] if self.verdict else []
        if self.changed:
            notes += on_the_audits(self.before, self.after, self.record)
        notes += on_the_choice(self.record)
        if self.rejected:
            notes.append("Those weights are kept as `rejected`.")
        notes += on_the_cards(self.cards["before"], self.cards["repaired"])
        return notes + list(self.record.get("caveats", ()))

    def save(self, path: str | os.PathLike[str], *, half: bool = False) -> None:
        """Write a safetensors file: a checkpoint of ours, or else your module's state dict.

        If `model` has been trained further, the file holds none of the repair's losses and errors.

        Args:
            path: The file to write.
            half: For a checkpoint of ours, whether to store the weights as float16.
        """
        modules, record = modules_of(self.model), self.record
        if weights_digest(modules) != self._digest:
            record = for_changed_weights(record)
        if self._header:
            header = self._header.model_copy(update={"training": record})
            save_checkpoint(Path(path), header, self.model, half=half)
        else:
            save_weights(Path(path), modules, record)

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        from ...plots.repair_page import repair_page  # Matplotlib is slow to import

        return repair_page(self.before, self.after, self.cards, self.verdict, self.notes)

    def __repr__(self) -> str:
        lines = [*table_of(self.cards), *self.notes]
        return "\n".join([f"Repair of {self.before.model.name}", *(f"  {line}" for line in lines)])
