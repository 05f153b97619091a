"""The charts of a study: means over the prompts, with a band of one standard deviation."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..diagnostics.studies.registry import STUDIES
from ..diagnostics.studies.result import StudyResult
from ..diagnostics.studies.study import Plot
from ..diagnostics.studies.sweeps import CAPTIONS
from ..diagnostics.table import Table
from ..diagnostics.titles import unusual_settings
from . import rollout_charts
from .audit_charts import CHANNELS_SHOWN, titled
from .charts import (
    MODEL,
    NEUTRAL,
    Band,
    Chart,
    Curves,
    Series,
    Sheet,
    Style,
    colour,
    defined,
    drawable,
    in_rows,
)
from .field_charts import channel_names
from .spectrum_charts import GAIN_DECADES, WAVES, bandwidth_band, mode_name

_MARKED_POINTS = 40


def study_title(result: StudyResult) -> str:
    fixed = result.fixed
    title = f"{STUDIES[result.study].title}: {', '.join(result.models)}"
    title += _reference(result)
    title += ", 1 prompt" if result.contexts == 1 else f", {result.contexts} prompts"
    if fixed.get("eta") is not None:
        title += ", η = " + ", ".join(f"{value:g}" for value in np.ravel(fixed["eta"]))
    for name in ("base", "states"):
        if value := fixed.get(name):
            title += f", {name} {value if isinstance(value, str | int) else 'given'}"
    usual = {"bandwidth": result.bandwidth} if result.bandwidth else {}
    return ", ".join([title, *unusual_settings(fixed, usual)])


def _reference(result: StudyResult) -> str:
    if truth := result.fixed.get("truth"):
        return f" against {truth}"
    if any(map(result.fixed.get, ("data", "outputs"))):
        return " against the data"
    return f" on {result.equation}" if result.equation else ""


def study_sheet(result: StudyResult, *, log_gains: bool = False) -> Sheet:
    title = study_title(result)
    if result.study == "gains":
        return Sheet(title, gain_rows(result, log=log_gains))
    channels = range(min(rollout_charts.channels_of(result) or 1, CHANNELS_SHOWN))
    runs = [rollout_charts.runs(result, channel) for channel in channels if result.fields]
    if len(runs) > 1:
        space = result.fields and result.fields.space
        names = channel_names(space) if space else [f"channel {channel}" for channel in channels]
        runs = [titled(charts, name) for charts, name in zip(runs, names, strict=False)]
    charts = curves(result)
    return Sheet(title, [*runs, *in_rows(charts, 4 if len(charts) == 4 else 3)])


def trained_band(result: StudyResult) -> Band | None:
    return Band("trained range", *result.trained_range) if result.trained_range else None


def measured(
    table: Table, x: str, y: str, name: str, shade: str = MODEL, style: Style = "marked"
) -> Series:
    order = table.column(x).argsort()
    x_values, mean, spread = (table.column(column)[order] for column in (x, y, f"{y}_std"))
    return Series(name, x_values, mean, shade, style, spread)


def sweep(table: Table, x: str, y: str, x_label: str, by: str = "", **look: Any) -> Curves:
    """Column y over column x, with a curve for each value of column `by`."""
    label = y.replace("_", " ")
    groups = {value: table.where(**{by: value}) for value in table.distinct(by)} if by else {}
    series = [
        measured(rows, x, y, name if isinstance(name, str) else f"{by} {name}", colour(index))
        for index, (name, rows) in enumerate((groups or {"model": table}).items())
    ]
    title = "Error in z" if y == "z_error" else label.capitalize()
    return Curves(title, x_label, label, series, CAPTIONS.get(y, ""), log_y=True, **look)


def gain_rows(result: StudyResult, *, log: bool = False) -> list[list[Chart]]:
    """A row for each base: the gains for cos and for sin, then their accumulated errors."""
    rows, basis = [], result.fixed.get("basis")
    for base in result.distinct("base"):
        etas = {
            f"{result.parameter} = {eta:g}": result.where(base=base, eta=eta)
            for eta in result.distinct("eta")
        }
        gains: list[Chart] = []
        errors: list[Chart] = []
        for wave in WAVES:
            name = f"{wave} k" if basis in (None, "fourier", "sine", "cosine") else mode_name(basis)
            truths = [
                replace(series, name=f"true, {series.name}", spread=None, legend="")
                for series in _for_each(etas, f"true_{wave}", "dashed")
            ]
            key = Series("true", [], [], NEUTRAL, "dashed")
            chart = Curves(
                f"Gain of {name}, {base}",
                f"input {mode_name(basis)}",
                "gain",
                [*_for_each(etas, f"model_{wave}", "solid"), *truths, key],
                "Solid is the model and dashed the truth, in one colour for each η.",
                bandwidth_band(result.bandwidth),
                y_includes=[0],
            )
            gains.append(replace(chart, log_y=log, decades=GAIN_DECADES))
            errors.append(
                replace(
                    chart,
                    title=f"Accumulated error of {name}, {base}",
                    x_label=mode_name(basis, accumulated=True),
                    y_label="relative error",
                    series=_for_each(etas, f"error_{wave}", "solid"),
                    caption="The error of all gains up to mode k.",
                )
            )
        rows.append(drawable(gains + errors))
    return rows


def _for_each(tables: dict[str, Table], column: str, style: Style) -> list[Series]:
    return [
        measured(table, "k", column, name, colour(index), style)
        for index, (name, table) in enumerate(tables.items())
    ]


def curves(result: StudyResult) -> list[Chart]:
    """The plots that the study's record names, and those that only it has."""
    plots = [_with_threshold(result, plot) for plot in STUDIES[result.study].plots]
    drawn = [_drawn(result, plot) for plot in plots if set(plot.curves) <= set(result.columns)]
    if result.study == "preconditioners":
        one = result.where(preconditioner=result.distinct("preconditioner")[0])
        floor = measured(one, "layer", "encoded_floor", "encoded floor", NEUTRAL, "dashed")
        drawn[-1] = replace(drawn[-1], series=[*drawn[-1].series, floor])
    drawn += [_implied(result)] if result.study == "corruption" else []
    drawn += [rollout_charts.spectra(result)] if result.spectra else []
    return [*drawn]


def _with_threshold(result: StudyResult, plot: Plot) -> Plot:
    """The line of a rollout's error is where its `valid_steps` ends."""
    if "anomaly_error" in plot.curves and "threshold" in result.settings:
        return replace(plot, level=result.settings["threshold"])
    return plot


def _drawn(result: StudyResult, plot: Plot) -> Curves:
    over_eta, x = plot.x == "eta", result.column(plot.x)
    plot = replace(plot, by="input") if "input" in result.columns else plot
    label = result.parameter if over_eta else plot.x_label or plot.x
    chart = sweep(result, plot.x, next(iter(plot.curves)), label, plot.by)
    series, band = [*chart.series], trained_band(result) if over_eta else None
    if not plot.by:
        style: Style = (
            "marked"
            if (result.settings.get("steps", 0) <= _MARKED_POINTS or plot.x == "index")
            else "solid"
        )
        series = [
            measured(result, plot.x, column, name, colour(index), style)
            for index, (column, name) in enumerate(plot.curves.items())
        ]
        series = defined(series)
    if plot.level is not None:
        ends = [x.min(), x.max()] if x.size else [0, 1]
        series.append(Series("level", ends, [plot.level] * 2, NEUTRAL, "dotted", legend=""))
    if plot.mark and (count := int(result.summary[plot.mark] or 0)):
        name = f"{plot.mark.replace('_', ' ')}: {count:,}"
        if plot.x == "time":
            name += f", until t = {x[count - 1]:g}"
        band = Band(name, 0, x[count - 1])
    return replace(
        chart,
        title=plot.title or chart.title,
        y_label=plot.y_label or chart.y_label,
        series=series,
        caption=plot.caption,
        band=band,
        log_x=plot.log_x or (over_eta and result.logarithmic),
        log_y=plot.log_y,
    )


def _implied(result: StudyResult) -> Curves:
    columns = [c for c in result.columns if c.startswith("implied_eta") and not c.endswith("_std")]
    last = max(result.rows, key=lambda row: row["corruption"] or 0)
    value = ", ".join(f"{last[column] or 0:.3g}" for column in columns)
    acts = f"At level {last['corruption']:g} this model acts as if η were {value}"
    known = all(last[column] is not None for column in columns)
    return Curves(
        "Implied η",
        "corruption level",
        "implied η",
        [
            measured(result, "corruption", column, column.replace("_", " "), colour(index))
            for index, column in enumerate(columns)
        ],
        f"{acts if known else 'The implied η'}: the η whose true map is nearest to its own.",
    )
