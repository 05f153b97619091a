"""The sheet of any result, and the sheet of several results on top of each other."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.report import Report
from ..diagnostics.studies.result import StudyResult
from . import audit_charts
from .assessment_charts import assessment_sheet
from .charts import (
    NEUTRAL,
    Chart,
    Curves,
    Heatmap,
    Series,
    Sheet,
    colour,
    drawable,
    in_rows,
    numbers,
)
from .study_charts import study_sheet


def sheet_of(result: Report | StudyResult | Assessment, *, log_gains: bool = False) -> Sheet:
    if isinstance(result, Assessment):
        return assessment_sheet(result, log_gains=log_gains)
    if isinstance(result, Report):
        return audit_charts.audit_sheet(result, log_gains=log_gains)
    return study_sheet(result, log_gains=log_gains)


def reworded(sheet: Sheet, reword: Callable[[str], str]) -> Sheet:
    """The sheet with its titles, captions and the labels of its axes put through `reword`."""

    def chart_of(chart: Chart) -> Chart:
        chart = replace(chart, title=reword(chart.title), caption=reword(chart.caption))
        if isinstance(chart, Heatmap):
            return chart
        return replace(chart, x_label=reword(chart.x_label), y_label=reword(chart.y_label))

    rows = [[chart_of(chart) for chart in row] for row in sheet.charts]
    return Sheet(reword(sheet.title), rows, reword(sheet.caption))


def overlaid(
    results: Mapping[str, Report | StudyResult | Assessment], *, log_gains: bool = False
) -> Sheet:
    """The curves of several results, a colour for each. One that all share is drawn once."""
    by_title: dict[str, dict[str, Curves]] = {}
    for name, result in results.items():
        name = result.marked(name) if isinstance(result, Assessment) else name
        if isinstance(result, Report):
            charts = drawable(audit_charts.spectra(result, log_gains=log_gains))
        else:
            charts = [c for row in sheet_of(result, log_gains=log_gains).charts for c in row]
        for chart in charts:
            if isinstance(chart, Curves):
                by_title.setdefault(chart.title.partition(": ")[0], {})[str(name)] = chart
    merged = [replace(_merged(charts), title=title) for title, charts in by_title.items()]
    return Sheet(", ".join(map(str, results)), in_rows(merged))


def _merged(charts: dict[str, Curves]) -> Curves:
    first, *others = charts.values()
    shared = [
        series
        for series in first.series
        if "model" not in series.name and others
        if all(any(_same(series, each) for each in chart.series) for chart in others)
    ]
    merged = [replace(series, colour=NEUTRAL) for series in shared]
    for index, (name, chart) in enumerate(charts.items()):
        own = [series for series in chart.series if not any(_same(series, s) for s in shared)]
        for position, series in enumerate(own):
            own_name = series.name.removeprefix("model's").removeprefix("model").strip()
            label = f"{name} {own_name}".strip()
            style = ("solid", "dashed", "dotted")[position % 3] if len(own) > 1 else series.style
            if series.style == "bar":  # bars would hide each other
                series, style = replace(series, x=np.round(series.x)), "marked"
            merged.append(
                replace(series, name=label, legend=None, colour=colour(index), style=style)
            )
    return replace(first, series=merged, band=None)


def _same(a: Series, b: Series) -> bool:
    return a.name == b.name and np.array_equal(numbers(a.y), numbers(b.y), equal_nan=True)
