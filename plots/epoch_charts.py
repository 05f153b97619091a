"""Saved results' numbers over the epochs of training, with a curve for each run."""

from collections import Counter
from collections.abc import Sequence

from ..diagnostics.listing import Listing, by_epoch, run_of
from ..diagnostics.table import Row
from .charts import COLOURS, Curves, Series, Style, colour, numbers
from .measures import measure_of

_STYLES: tuple[Style, ...] = ("solid", "dashed", "dotted")
MOST_RUNS = len(_STYLES) * len(COLOURS)
_MARKED_EPOCHS = 30


def runs_in(listing: Listing) -> dict[str, list[Row]]:
    """Each run's rows in the order of their epochs, under a name that tells it from the others."""
    runs: dict[tuple[str, str, str], list[Row]] = {}
    for row in by_epoch(listing.rows):
        runs.setdefault(run_of(row), []).append(row)
    kinds = Counter(model for model, _ in {key[:2] for key in runs})
    folders = Counter(key[:2] for key in runs)
    named: dict[str, list[Row]] = {}
    for model, kind, folder in sorted(runs):
        name = model[:60]
        if kinds[model] > 1:
            name += f", {kind}"
        if folder and folders[model, kind] > 1:
            name += f", in {folder}/"
        named[f"{name} ({len(named)})" if name in named else name] = runs[model, kind, folder]
    return named


def over_epochs(listing: Listing, columns: Sequence[str]) -> list[Curves]:
    """A chart for each column, with a run in the same colour in all. One epoch makes none."""
    runs = dict([*runs_in(listing).items()][:MOST_RUNS])
    if all(len(rows) < 2 for rows in runs.values()):
        return []
    charts = (_chart(runs, column) for column in columns if column in listing.measured)
    return [chart for chart in charts if not chart.is_empty]


def _chart(runs: dict[str, list[Row]], column: str) -> Curves:
    series = []
    for index, (name, rows) in enumerate(runs.items()):
        values = [
            cell if isinstance(cell := row.get(column), int | float) else None for row in rows
        ]
        if known := len(values) - values.count(None):
            style = _STYLES[index // len(COLOURS)]
            is_marked = known == 1 or (style == "solid" and known <= _MARKED_EPOCHS)
            epochs = [row["epoch"] for row in rows]
            series.append(
                Series(name, epochs, values, colour(index), "marked" if is_marked else style)
            )
    is_error = column.endswith("_error") and not any((numbers(s.y) <= 0).any() for s in series)
    label = column.replace("_", " ")
    title = f"{measure_of(column).label} over epochs"
    # A single curve has no legend.
    caption = f"Of {series[0].name}." if len(series) == 1 else ""
    return Curves(title, "epoch", label, series, caption, log_y=is_error)
