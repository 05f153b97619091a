"""The record that defines a study, and what its parts hand to each other."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...core.arrays import Array, State
from ...core.trees import Tree
from ...models.metadata import ModelMetadata
from ...problems.definition import CompleteDefinition, Definition
from ...problems.specification import Specification
from ...problems.surrogate import Surrogate
from ...solvers.equation import Equation
from ...solvers.registry import get_equation
from ..settings import StudySettings
from ..table import Row, Table
from ..work import Work

# Each point's label, and the arguments that it changes.
Sweep: TypeAlias = Iterator[tuple[Row, dict[str, Any]]]


@dataclass(frozen=True)
class Scope:
    """What a study is asked about, before it is cut into points."""

    settings: StudySettings
    # The arguments that hold for every point.
    fixed: Specification[Definition]
    models: list[ModelMetadata]
    solver: ModelMetadata | None

    @property
    def equation(self) -> Equation[Any] | None:
        name = self.fixed.definition.equation
        return get_equation(name) if name else None


@dataclass(frozen=True)
class Point:
    """One point of a study under one prompt, with every default filled in."""

    label: Row
    model: ModelMetadata
    asked: Specification[CompleteDefinition]
    # The study's own settings, such as `steps`.
    settings: dict[str, Any] = field(default_factory=dict)
    # For an adjoint, the gradient of the user's objective, in the user's units.
    objective_gradient: Callable[[State], State] | None = None


@dataclass
class Measurement:
    """What was measured at one point.

    Attributes:
        labels: The columns that label its rows, such as `step`.
        samples: For each measured column, a row of values for each state.
        tallies: Or, where those would be too many, a `Tally` of them.
        ended: Why the `model` or the `truth` could not go on, if one could not.
        others: Whatever else the study's own `finish` needs.
        notes: What was assumed or decided on the way.
    """

    labels: Tree
    samples: Mapping[str, Array] = field(default_factory=dict)
    tallies: Mapping[str, Array] = field(default_factory=dict)
    ended: Mapping[str, str | None] = field(default_factory=dict)
    others: Tree = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def endings(measurements: list[Measurement]) -> list[str]:
    """Why runs were cut short, each as the start of a sentence."""
    ends = {f"The {who} {why}" for each in measurements for who, why in each.ended.items() if why}
    return sorted(ends)


@dataclass(frozen=True)
class Plot:
    """Columns of the table over the column `x`, with a curve for each value of column `by`."""

    x: str
    columns: str | Mapping[str, str]
    x_label: str = ""
    by: str = ""
    title: str = ""
    y_label: str = ""
    caption: str = ""
    log_x: bool = False
    log_y: bool = True
    # A threshold to draw, and the summary's entry for the last x before it is crossed.
    level: float | None = None
    mark: str = ""

    @property
    def curves(self) -> Mapping[str, str]:
        """The label of each column."""
        return {self.columns: "model"} if isinstance(self.columns, str) else self.columns


def _one_point(scope: Scope) -> Sweep:
    yield {}, {}


@dataclass(frozen=True)
class Study:
    """A table whose rows are measured at the points of a sweep, or along runs."""

    title: str
    measure: Callable[[Surrogate, Point], Work[Measurement]]
    sweep: Callable[[Scope], Sweep] = _one_point
    plots: Sequence[Plot] = ()
    # Which of the `StudySettings` it takes.
    takes: tuple[str, ...] = ("values",)
    # Fills in the defaults of those that hold for every point, and refuses what is too large.
    settings: Callable[[Scope, Point], dict[str, Any]] = lambda scope, point: {}
    # How many units of progress a point has.
    units: Callable[[Point], int] = lambda point: 1
    # Further fields of the result, from its table, the measurements and the first point.
    finish: Callable[[Table, list[Measurement], Point], Tree] = lambda table, found, point: {}
    summary: tuple[str, ...] = ()
    contexts: int = 5
    needs_decoder: bool = False
    needs_solver: bool = True
    # Columns that are not plotted, and can still be given a limit.
    further_gates: tuple[str, ...] = ()

    def gated(self) -> list[str]:
        """What a limit can be put on: the summary's entries and the plotted columns."""
        plotted = (column for plot in self.plots for column in plot.curves)
        return [*dict.fromkeys([*self.summary, *plotted, *self.further_gates])]
