"""The record that defines a study."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...core.trees import Tree
from ..problem.setup import Setup
from ..table import Row, Table
from .request import Settings, Step
from .scope import Scope

# What one step measured. `at` holds columns that label its rows; each list in `samples` holds
# one such row of values for each state, and `tallies` may hold their sums instead. Any other key
# is for the study's own `finish`.
Reading: TypeAlias = Tree
# One item for each unit of progress: a way to get the reading so far, or None if there is none.
# Work that cannot count its units yields the share that is done, and has `WHOLE` of them.
Progress: TypeAlias = Iterator[Callable[[], Reading] | float | None]
WHOLE = 100
# Each point's label, and the audit fields that it changes.
Points: TypeAlias = Iterator[tuple[Row, dict[str, Any]]]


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


def one_point(scope: Scope) -> Points:
    yield {}, {}


@dataclass(frozen=True)
class Study:
    title: str
    measure: Callable[[Setup, Step], Progress]
    points: Callable[[Scope], Points] = one_point
    plots: Sequence[Plot] = ()
    # Which of the request's optional fields it takes.
    takes: tuple[str, ...] = ("values",)
    # Fills in the defaults of those that hold for every step, and refuses what is too large.
    settings: Callable[[Scope, Step], Settings] = lambda scope, step: {}
    ticks: Callable[[Step], int] = lambda step: 1
    # Further fields of the result, from its table and the readings.
    finish: Callable[[Table, list[Reading], Step], Tree] = lambda table, readings, step: {}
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
