"""What a repair returns."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ..diagnostics.report import Report
from ..diagnostics.sections import Number, printable
from ..diagnostics.wording import percent
from ..models.checkpoint import save_checkpoint, save_weights
from ..models.external.inspection import weights_digest
from ..models.header import Header, for_changed_weights
from ..models.training.copying import modules_of
from .repair_notes import Cards, on_the_cards, on_the_choice, table_of, verdict_on

# Changes smaller than this are called no change.
_NOTICEABLE = 1.1
_ERRORS = ("tangent_error", "map_error", "anomaly_error")


class Repair:
    """What `repair` returns. Printing it says what changed.

    Attributes:
        model: The repaired copy, of the same kind as the model that was given.
        control: With `control=True`, the `Repair` of the copy that was trained on outputs alone.
        before: An audit of the given model, on states that the repair did not train on.
        after: The same audit of the copy. With `weight=0` and a black box, each of the two is made
            when it is first read, since only they need the solver's tangents.
        record: How it was made.

    Example:
        >>> better = repair(fno, truth=solver, states=train_u, minutes=2)
        >>> compare(better.cards)
    """

    def __init__(
        self,
        model: Any,
        before: Report | Callable[[], Report],
        after: Report | Callable[[], Report],
        record: dict[str, Any],
        header: Header | None = None,
        *,
        name: str | None = None,
        cards: Cards | Callable[[], Cards] | None = None,
    ) -> None:
        self.control: Repair | None = None
        self._cards = cards or {}
        self.model, self.record, self._header = model, record, header
        self._audits, self._digest = (before, after), weights_digest(modules_of(model))
        self._name = name or self.before.model.name

    @cached_property
    def before(self) -> Report:
        return _made(self._audits[0])

    @cached_property
    def after(self) -> Report:
        return _made(self._audits[1])

    @property
    def cards(self) -> Cards:
        """What `assess` says of the models `before`, `repaired` and, if there is one, `control`.

        Their states were neither trained on nor used to choose the weights. Cards that the call
        had no time for are made when this is first read.
        """
        if callable(self._cards):
            self._cards = self._cards()
        own = self.control.cards.get("repaired") if self.control else None
        return self._cards | ({"control": own} if own else {})

    @property
    def made_cards(self) -> Cards:
        """`cards`, or none if they have yet to be made."""
        return {} if callable(self._cards) else self.cards

    @property
    def earned_its_time(self) -> bool | None:
        """Whether the tangents did more than the control. None if that was not measured."""
        return self._verdict[0]

    @property
    def verdict(self) -> str | None:
        """The same in words, with the numbers. None without a control."""
        return self._verdict[1]

    @property
    def _verdict(self) -> tuple[bool | None, str | None]:
        if not self.control:
            return None, None
        return verdict_on(self.made_cards, self.record, self.control.record)

    def __getstate__(self) -> dict[str, Any]:
        """A solver may not be picklable."""
        cards = {} if callable(self._cards) else self._cards
        return {**vars(self), "_audits": (self.before, self.after), "_cards": cards}

    @property
    def notes(self) -> list[str]:
        """What changed, and in plain words whether it helped. The worst channel decides."""
        taught = self.record.get("recipe", self.record)["tangent_weight"]
        advice = "Try a longer run." if taught else "With `weight` 0, it was taught no tangents."
        is_audited = isinstance(self._audits[0], Report) or {"before", "after"} <= vars(self).keys()
        if is_audited:
            old, new = self.before.scalars(), self.after.scalars()
            channels = [_anomaly_errors(report) for report in (self.before, self.after)]
        else:
            channels = [self.record["anomaly_errors"][side] for side in ("before", "after")]
            old, new = (_worst(each) for each in channels)
        errors = [name for name in _ERRORS if name in old.keys() & new]
        notes = [
            f"{name.replace('_', ' ').capitalize()}: {percent(old[name])} → {percent(new[name])}."
            for name in errors
        ]
        of_tangents = [name for name in errors if name != "anomaly_error"]
        if "avoided" in self.record:
            notes.append(on_the_choice(self.record))
        elif not self.record["kept_step"]:
            notes.append(f"The model got no better, so its weights are unchanged. {advice}")
        elif is_audited and not any(new[name] * _NOTICEABLE < old[name] for name in of_tangents):
            notes.append(f"On these states the operator got no better. {advice}")
        elif "tangent_error" in errors and _is_worse(old["tangent_error"], new["tangent_error"]):
            notes.append(f"Its tangent error got worse. {advice}")
        if where := _worse_predictions(*channels):
            remedy = "Try a longer run, or a smaller `weight`." if taught else "Try a lower `rate`."
            notes.append(f"{where}. {remedy}")
        if not is_audited:
            notes.append(
                "No tangents were taught or measured. Reading `before` or `after` audits them, "
                "which calls your solver many times."
            )
        notes += on_the_cards(self.made_cards, self.record)
        return [*notes, *filter(None, [self.verdict]), *self.record.get("caveats", ())]

    def save(self, path: str | os.PathLike[str], *, half: bool = False) -> None:
        """Write a safetensors file: a checkpoint of ours, or else your module's state dict.

        If `model` has been trained further, the file holds none of the repair's losses and errors.
        """
        modules = modules_of(self.model)
        record = self._header.training if self._header else self.record
        if weights_digest(modules) != self._digest:
            record = for_changed_weights(record)
        if self._header:
            header = self._header.model_copy(update={"training": record})
            save_checkpoint(Path(path), header, self.model, half=half)
        else:
            save_weights(Path(path), modules, record)

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        from ..plots.repair_page import repair_page  # Matplotlib is slow to import

        return repair_page(self.before, self.after, self.made_cards, self.verdict, self.notes)

    def __repr__(self) -> str:
        notes = sorted(self.notes, key=lambda note: note != self.verdict)
        lines = [*table_of(self.made_cards), *notes]
        return "\n".join([f"Repair of {self._name}", *(f"  {line}" for line in lines)])

    __str__ = printable


def _made(report: Report | Callable[[], Report]) -> Report:
    return report if isinstance(report, Report) else report()


def _anomaly_errors(report: Report) -> Sequence[Number]:
    return report.by_channel.anomaly_error if report.by_channel else [report.metrics.anomaly_error]


def _worst(errors: Sequence[Number]) -> dict[str, float]:
    defined = [each for each in errors if each is not None]
    return {"anomaly_error": max(defined)} if defined else {}


def _is_worse(old: float, new: float) -> bool:
    return new > _NOTICEABLE * old


def _worse_predictions(old: Sequence[Number], new: Sequence[Number]) -> str:
    """A gain in one channel must not hide a loss in another."""
    worse = [
        f"channel {channel} ({percent(before)} → {percent(after)})"
        for channel, (before, after) in enumerate(zip(old, new, strict=True))
        if before is not None and after is not None and _is_worse(before, after)
    ]
    where = f" in {', '.join(worse)}" if len(old) > 1 else ""
    return f"Its predictions got worse{where}" if worse else ""
