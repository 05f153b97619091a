"""The result of an assessment."""

import textwrap
from typing import Any, Literal, TypeAlias

from pydantic import Field, computed_field

from ..drawn import Drawn
from ..report import Report
from ..sections import Both, Curve, Number, Section, printable
from ..studies.request import StudyResult
from ..table import Table

Grade: TypeAlias = Literal["good", "fair", "poor"]
USES = ("forecast", "stability", "statistics", "gradients")


class Use(Section):
    grade: Grade | None
    text: str = Field(description="What was measured, or what it would take to measure it")
    cause: str | None = None
    next_step: str | None = None


class Scores(Section):
    anomaly_error: Number = Field(None, description="The largest along the forecast")
    one_step_error: Number = Field(None, description="The anomaly error of a single step")
    valid_steps: int | None = Field(None, description="Before the anomaly error passes 30%")
    persistence_steps: int | None = Field(
        None, description="The same for repeating the first state"
    )
    blew_up_at: int | None = Field(None, description="The step at which a free run left its bounds")
    bounded_steps: int | None = Field(None, description="The steps before that, or all of them")
    statistics_error: Number = Field(None, description="The largest of the next three")
    spectrum_error: Number = None
    variance_error: Number = None
    mean_error: Number = None
    gradient_error: Number = None
    unseen_share: Number = Field(None, description="Of the gradient, where the data has no energy")
    compounded_error: Number = None
    tangent_error: Number = None


class FreeRun(Section):
    """Sizes are centred norms, over the largest in the true runs."""

    step: list[int]
    largest: Curve = Field(description="Over the runs")
    mean: Curve
    limit: float


class Means(Section):
    """One entry for each channel. A drift is in units of the channel's scale."""

    conserved: list[bool] = Field(description="Whether the true runs keep the mean")
    drift: Curve = Field(description="The model's largest over the forecast's steps")


class Spectrum(Section):
    k: list[int]
    energy: Both[Curve] = Field(description="Each shell's share of the true runs' energy")


class Growing(Section):
    """The leading eigenvector of the model's Jacobian."""

    factor: float = Field(description="Its growth in one step")
    step: int = Field(description="Of the free run, at which it was taken")
    k: list[int]
    share: Curve = Field(description="Of its energy in each shell")
    modes: tuple[int, int] = Field(description="The first and the last shell that hold most of it")
    is_beyond_data: bool
    channel: int | None
    place: list[float] | None = Field(description="Where it peaks, if it keeps to a small region")


class GradientSpectrum(Section):
    """The gradient's amplitude in each shell, and the data's, each over its own largest."""

    k: list[int]
    amplitude: Both[Curve]
    data: Curve


class Assessment(Drawn):
    """What `assess` returns. Printing it gives the card.

    Example:
        >>> card = tangentscope.assess(model, data=runs)
        >>> card.grades["stability"], card.scalars()["valid_steps"]
    """

    title: str
    uses: dict[str, Use]
    scores: Scores
    notes: list[str] = Field(description="What was assumed or decided on the way")
    settings: dict[str, Any]
    fixed: dict[str, Any] = Field(description="The resolved audit fields")
    models: dict[str, str] = Field(description="The model's sha256")
    audit: Report | None = Field(description="null if the model has no Jacobian at these states")
    rollout: StudyResult | None = None
    persistence: Curve = Field([], description="The anomaly error of repeating the first state")
    free_run: FreeRun | None = None
    means: Means | None = None
    spectrum: Spectrum | None = None
    growing: Growing | None = None
    gradient: GradientSpectrum | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grades(self) -> dict[str, Grade | None]:
        """`good`, `fair` or `poor` for each use, and None for what could not be measured."""
        return {name: self.uses[name].grade if name in self.uses else None for name in USES}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def advice(self) -> list[str]:
        """The cause and the next step, for each use that is not good."""
        return [
            " ".join(filter(None, [f"{name.capitalize()}:", use.cause, use.next_step]))
            for name, use in self.uses.items()
            if use.cause or use.next_step
        ]

    def scalars(self) -> dict[str, float | None]:
        """The numbers behind the grades. Only `blew_up_at` can be None, which means never."""
        kept = ["blew_up_at"] * (self.scores.bounded_steps is not None)
        return {name: value for name, value in self.scores if value is not None or name in kept}

    def to_csv(self) -> str:
        """One row, of the grades and the numbers."""
        return Table.of([self.grades | dict(self.scores)]).to_csv()

    def __repr__(self) -> str:
        lines, said = [self.title], dict[str, str]()
        for name, use in self.uses.items():
            lines += _wrapped(use.text, f"  {name:11}{use.grade or '-':6}")
            if use.cause and said.setdefault(use.cause, name) != name:
                lines += _wrapped(f"Why, and what next: as for {said[use.cause]}.")
                continue
            lines += _wrapped(f"Why: {use.cause}") * bool(use.cause)
            # A call stays on one line, so that it can be pasted.
            lines += [f"{'':{_INDENT}}Next: {use.next_step}"] * bool(use.next_step)
        return "\n".join(
            [*lines, *(line for note in self.notes for line in _wrapped(note, "  note"))]
        )

    __str__ = printable


_INDENT = 19


def _wrapped(text: str, label: str = "") -> list[str]:
    return textwrap.wrap(
        text, 100, initial_indent=label.ljust(_INDENT), subsequent_indent=" " * _INDENT
    )
