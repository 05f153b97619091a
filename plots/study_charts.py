"""The charts of a study: means over the prompts, with a band of one standard deviation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..diagnostics.study_plan import StudyResult
from ..diagnostics.table import Table
from .audit_charts import GAIN_DECADES, WAVES, bandwidth_band
from .charts import MODEL, NEUTRAL, Band, Chart, Curves, Series, Sheet, Style, colour, in_rows

TITLES = {
    "eta": "Errors over η",
    "gains": "Gains for several η",
    "corruption": "Errors over corruption",
    "demos": "Errors over demos",
    "models": "Models on the same prompts",
    "preconditioners": "Preconditioners",
    "diversity": "Task diversity",
}
_CAPTIONS = {
    "map_error": "The error of the whole learned operator; bands are the spread over prompts.",
    "prediction_error": "The error of the output alone, which is all that a usual test sees.",
    "gain_error": "The error of the sizes alone; far below the map error, it points to phases.",
    "z_error": "The distance between the recovered z and the true one.",
    "encoder_error": "The error left by solving the recovered equation exactly.",
    "decoder_error": "The distance from the recovered equation's exact solution.",
    "total_error": "The distance from the true solution, which settles on the encoded floor.",
    "condition": "The condition number of GᵀG; a large one makes z hard to identify.",
}
_OPERATOR = ("map_error", "prediction_error", "gain_error")


def study_sheet(result: StudyResult, *, log_gains: bool = False) -> Sheet:
    title = f"{TITLES[result.study]}: {', '.join(result.models)} on {result.equation}"
    title += f", {result.contexts} prompt{'s' * (result.contexts > 1)}"
    for name in ("eta", "base", "demos", "corruption"):
        if value := result.fixed.get(name):
            title += (
                f", {name} {'given' if name == 'base' and not isinstance(value, str) else value}"
            )
    if result.study == "gains":
        return Sheet(title, gain_rows(result, log=log_gains))
    return Sheet(title, in_rows(_charts(result)))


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
    return Curves(title, x_label, label, series, _CAPTIONS.get(y, ""), log_y=True, **look)


def gain_rows(result: StudyResult, *, log: bool = False) -> list[list[Chart]]:
    """For each base: gains for cos and for sin inputs, then their accumulated errors."""
    rows = []
    for base in result.distinct("base"):
        etas = {
            f"{result.parameter} = {eta:g}": result.where(base=base, eta=eta)
            for eta in result.distinct("eta")
        }
        gains: list[Chart] = []
        errors: list[Chart] = []
        for wave in WAVES:
            truths = [
                replace(series, name=f"true, {series.name}", spread=None, legend="")
                for series in _for_each(etas, f"true_{wave}", "dashed")
            ]
            key = Series("true", [], [], NEUTRAL, "dashed")
            chart = Curves(
                f"Gain of {wave} k, {base}",
                "input mode k",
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
                    title=f"Accumulated error of {wave} k, {base}",
                    x_label="modes 1 to k",
                    y_label="relative error",
                    series=_for_each(etas, f"error_{wave}", "solid"),
                    caption="The error of all gains up to mode k.",
                )
            )
        rows.append(gains + errors)
    return rows


def _for_each(tables: dict[str, Table], column: str, style: Style) -> list[Series]:
    return [
        measured(table, "k", column, name, colour(index), style)
        for index, (name, table) in enumerate(tables.items())
    ]


def _charts(result: StudyResult) -> Sequence[Chart]:
    budget = [name for name in ("z_error", "encoder_error") if name in result.columns]
    match result.study:
        case "eta" | "models":
            by = "model" if result.study == "models" else ""
            look = {"band": trained_band(result), "log_x": result.logarithmic}
            return [sweep(result, "eta", y, result.parameter, by, **look) for y in _OPERATOR]
        case "corruption":
            errors = [sweep(result, "corruption", y, "corruption level") for y in _OPERATOR[:2]]
            return [*errors, _implied(result)]
        case "demos":
            columns = [*budget, *_OPERATOR][:3]
            return [sweep(result, "demos", y, "demos", log_x=True) for y in columns]
        case "preconditioners":
            decoder, total = (
                sweep(result, "layer", y, "layer", "preconditioner")
                for y in ("decoder_error", "total_error")
            )
            one = result.where(preconditioner=result.distinct("preconditioner")[0])
            floor = measured(one, "layer", "encoded_floor", "encoded floor", NEUTRAL, "dashed")
            return [decoder, replace(total, series=[*total.series, floor])]
        case _:
            columns = [*budget, "condition"]
            return [sweep(result, "components", y, "components K", "bandwidth") for y in columns]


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
