"""The result of an assessment."""

import os
import textwrap
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, computed_field

from ...errors import RequestError
from ...storage import write_atomically
from ..drawn import Drawn
from ..grades.scale import Grade
from ..report import Report
from ..sections import Both, Curve, Geometry, Number, Rows, Section, Values
from ..studies.result import StudyResult
from ..table import Table
from ..wording import percent

if TYPE_CHECKING:
    from pandas import DataFrame

USES = ("forecast", "stability", "statistics", "physics", "gradients")
# Those that take a free run.
LONG_USES = ("stability", "statistics")
# Raised whenever the same measurements would get other numbers or grades.
RULES = 2
OLDER_RULES = (
    "This card was graded by older rules, so its numbers and grades cannot be compared with "
    "today's. Assess the model again."
)
PARTIAL = "This card is partial: the work was stopped before everything was measured."


class Use(Section):
    grade: Grade | None
    text: str = Field(description="What was measured, or what it would take to measure it")
    cause: str | None = None
    next_step: str | None = None


class Scores(Section):
    anomaly_error: Number = Field(None, description="The largest along the forecast")
    one_step_error: Number = Field(None, description="The anomaly error of a single step")
    vrmse: Number = Field(None, description="The Well's score, as the mean along the forecast")
    crps: Number = Field(
        None, description="Over the channel's scale; the absolute error of one run"
    )
    spread_ratio: Number = Field(None, description="An ensemble's spread over its error, at worst")
    valid_steps: int | None = Field(None, description="Before the anomaly error passes 30%")
    persistence_steps: int | None = Field(
        None, description="The same for repeating the first state"
    )
    blew_up_at: int | None = Field(None, description="The step at which a run left its bounds")
    bounded_steps: int | None = Field(None, description="The steps before that, or all of them")
    statistics_error: Number = Field(None, description="The largest of the next six")
    spectrum_error: Number = None
    variance_error: Number = Field(None, description="Of the size of the anomalies at each point")
    mean_error: Number = Field(None, description="Of the time-mean map")
    level_error: Number = Field(None, description="Of each run's distance from the others")
    quantile_error: Number = None
    change_error: Number = Field(None, description="Of the change in one step")
    physics_error: Number = Field(None, description="The largest violation of what the data keeps")
    quantity_error: Number = Field(None, description="Of a map's worst quantity, over its spread")
    gradient_error: Number = None
    unseen_share: Number = Field(None, description="Of the gradient, where the data has no energy")
    compounded_error: Number = None
    tangent_error: Number = None


class FreeRun(Section):
    """How far the free runs get from the middle of the data's range, in its half widths."""

    step: list[int]
    largest: Curve = Field(description="Over the runs")
    mean: Curve
    limit: float


class Means(Section):
    """What becomes of each channel's mean. A drift is in units of the channel's scale."""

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


class Derivatives(Section):
    """The derivative of the misfit or of a quantity in one scalar input, in each case."""

    model: Curve
    true: Curve
    sign_right: Number = Field(description="The share of the cases in which the signs agree")


class Quantity(Section):
    """One of the user's quantities, for each case or at the end of each run's forecast."""

    error: Number = Field(description="Its RMS error, over its true spread between the cases")
    rank_correlation: Number = Field(description="Spearman's, between the model's and the true")
    best_rank: int | None = Field(
        description="The true rank, from 1, of the case to which the model gives the lowest value"
    )
    rank_of_highest: int | None = Field(description="The same, where higher is better")
    drift: Number = Field(description="The model's largest, if the true runs conserve it")
    model: Curve
    true: Curve
    derivatives: dict[str, Derivatives] = Field(description="In each scalar input, with a solver")

    def __str__(self) -> str:
        if self.best_rank is None:
            why = "The model's is not finite" if None in self.model else "It is alike in all cases"
            return f"{why}, so they cannot be ranked."
        text = f"Its error is {percent(self.error)} of its spread between the cases"
        if self.rank_correlation is not None:
            text += f", and its rank correlation {self.rank_correlation:.2f}"
        return (
            f"{text}. The case that the model puts lowest is number {self.best_rank} of "
            f"{len(self.true)} from the bottom, and its highest is number {self.rank_of_highest} "
            "from the top."
        )


class Shown(Section):
    """The forecast whose frames `rollout.fields` holds."""

    run: int
    start: int = Field(description="The frame of that run at which it began")
    step: int = Field(description="Where its error first passes 30%, or else peaks")
    channel: int = Field(description="The one with the largest error")


class Fields(Section):
    """The model's field and the true one, in the channel where they differ most."""

    channel: int
    axes: Rows
    model: Values
    true: Values
    space: Geometry = Field(description="Its `axes` are those before any thinning")


class Assessment(Drawn):
    """A card: a model's grade for each use, with its numbers, its cause and the next step.

    Example:
        >>> card = ts.assess(net, data=runs, free_steps=100)
        >>> card.scalars()["valid_steps"]
        20
    """

    title: str
    read: str = Field("", description="How the data was read: runs, frames, channels and grid")
    data_file: str = Field("", description="The name of the data's file, if it came from one")
    axis_names: list[str] = Field([], description="That file's names for the axes in space")
    rules: int = Field(1, description="The version of the rules that gave the grades")
    partial: bool = Field(False, description="Whether Ctrl-C stopped the work before its end")
    uses: dict[str, Use] = Field(description="The grade of each use, with its sentences")
    trust: list[str] = Field([], description="The worst run, and where the failures lie")
    scores: Scores = Field(description="The numbers of `scalars()`")
    notes: list[str] = Field(description="What was assumed or decided on the way")
    settings: dict[str, Any]
    fixed: dict[str, Any] = Field(description="The resolved audit fields")
    models: dict[str, str] = Field(description="The model's sha256")
    audit: Report | None = Field(description="null if the model has no Jacobian at these states")
    rollout: StudyResult | None = Field(None, description="The forecast's table of scores")
    persistence: Curve = Field([], description="The anomaly error of repeating the first state")
    free_run: FreeRun | None = None
    means: Means | None = None
    spectrum: Spectrum | None = None
    growing: Growing | None = None
    gradient: GradientSpectrum | None = None
    derivatives: dict[str, Derivatives] = {}
    quantities: dict[str, Quantity] = {}
    runs: Table | None = Field(None, description="Each run's scalar inputs and its scores")
    inputs: list[str] = Field([], description="The columns of `runs` that hold inputs")
    shown: Shown | None = None
    time_means: Fields | None = Field(None, description="Over the steps of the statistics")
    worst_output: Fields | None = Field(None, description="For a map")

    @property
    def per_run(self) -> "DataFrame":
        """Each run's scalar inputs, its error, its valid steps and the step of its blow-up."""
        if not self.runs:
            raise RequestError(f"this card holds no scores of single runs. {OLDER_RULES}")
        return self.runs.to_pandas().set_index("run", drop=False).rename_axis(None)

    @property
    def has_older_rules(self) -> bool:
        """True for a card that an earlier release saved."""
        return self.rules < RULES

    @property
    def opening(self) -> str:
        """What a reader must know before the grades."""
        if self.has_older_rules:
            return OLDER_RULES
        return f"{PARTIAL} {self.read}" if self.partial else self.read

    @property
    def marks(self) -> dict[str, str]:
        """The columns that set this card apart from complete ones of today, in a table."""
        older = {"rules": "older"} if self.has_older_rules else {}
        return older | ({"card": "partial"} if self.partial else {})

    def marked(self, name: str) -> str:
        """A name for this card among others, which says if it is partial or by older rules."""
        if self.partial:
            return f"{name} (partial)"
        return f"{name} (older rules)" if self.has_older_rules else name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grades(self) -> dict[str, Grade | None]:
        """`good`, `fair` or `poor` for each use, and None for what could not be measured."""
        names = [name for name in USES if name != "physics" or not self.has_older_rules]
        return {name: self.uses[name].grade if name in self.uses else None for name in names}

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
        ran_alone = self.scores.bounded_steps is not None
        return {
            name: value
            for name, value in self.scores
            if value is not None or (name == "blew_up_at" and ran_alone)
        }

    def to_csv(self) -> str:
        """One row, of the grades and the numbers."""
        return Table.of([self.grades | dict(self.scores) | self.marks]).to_csv()

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The card as one HTML page that needs no network. With a path, it is also written there.

        Example:
            >>> page = ts.assess(net, data=runs, free_steps=10).to_html("card.html")
        """
        page: str = _document().card_page(self)
        if path is not None:
            write_atomically(Path(path).expanduser(), page.encode())
        return page

    def _repr_html_(self) -> str:
        return str(_document().card_fragment(self))

    def __repr__(self) -> str:
        lines = [self.title, *textwrap.wrap(self.opening, _WIDTH)]
        # The first use that has each cause.
        said: dict[str, str] = {}
        for name, use in self.uses.items():
            lines += _wrapped(use.text, f"  {name:11}{use.grade or '-':6}")
            if use.cause and said.setdefault(use.cause, name) != name:
                lines += _wrapped(f"Why, and what next: as for {said[use.cause]}.")
                continue
            if use.cause:
                lines += _wrapped(f"Why: {use.cause}")
            if use.next_step:  # a call stays on one line, so that it can be pasted
                lines.append(f"{'':{_INDENT}}Next: {use.next_step}")
        for name, quantity in self.quantities.items():
            lines += _wrapped(f"{name}: {quantity}", "  quantity")
        lines += _wrapped(" ".join(self.trust), "  where")
        for note in self.notes:
            lines += _wrapped(note, "  note")
        return "\n".join(lines)


_INDENT, _WIDTH = 19, 100


def _wrapped(text: str, label: str = "") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=label.ljust(_INDENT), subsequent_indent=" " * _INDENT
    )


def _document() -> Any:
    """The card's HTML, which is imported only when needed because it is built on the card."""
    return import_module("...plots.card_document", __package__)
