"""The charts of one report, or of several models' reports side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..diagnostics.report import Report
from ..diagnostics.sections import Response
from . import breakdown_charts, field_charts
from .charts import (
    MODEL,
    NEUTRAL,
    TRUE,
    Chart,
    Curves,
    Series,
    Sheet,
    colour,
    drawable,
    in_rows,
    numbers,
)
from .elliptic_charts import budget_charts
from .field_charts import channel_names, is_on_one_line, one_channel
from .field_charts import response as response
from .map_charts import maps
from .spectrum_charts import accumulated_error as accumulated_error
from .spectrum_charts import block_error as block_error
from .spectrum_charts import data_spectrum, named
from .spectrum_charts import gains as gains
from .spectrum_charts import phase_error as phase_error

_DEMOS_SHOWN = 5
CHANNELS_SHOWN = 4


def titled(charts: Sequence[Chart], suffix: str) -> list[Chart]:
    return [
        replace(
            chart, title=f"{chart.title}, {suffix}", name=chart.name and f"{chart.name} {suffix}"
        )
        for chart in charts
    ]


def prediction(*reports: Report, channel: int = 0) -> Curves:
    first = reports[0]
    own = partial(one_channel, channels=first.spaces.input.channels, channel=channel)
    return Curves(
        "Prediction",
        "x",
        "u",
        [
            Series("base state", first.x, own(first.base), NEUTRAL, "dotted"),
            Series("true", first.x, own(first.prediction.true), TRUE),
            *(
                Series(name, report.x, own(report.prediction.model), shade, "dashed")
                for report, name, shade in named(reports)
            ),
        ],
        "The base state and what becomes of it; a good match here can hide a wrong operator.",
    )


def demos(report: Report, channel: int = 0) -> Curves:
    pairs = list(zip(report.prompt.u, report.prompt.v, strict=True)) if report.prompt else []
    series = []
    for index, pair in enumerate(pairs[:_DEMOS_SHOWN]):
        u, v = (one_channel(side, report.spaces.input.channels, channel) for side in pair)
        legends = ("input", "output") if index == 0 else ("", "")
        series += [
            Series(f"input {index + 1}", report.x, u, colour(index), "dotted", legend=legends[0]),
            Series(f"output {index + 1}", report.x, v, colour(index), legend=legends[1]),
        ]
    caption = (
        f"The pairs from which the model infers the equation, the first {_DEMOS_SHOWN} at most."
    )
    return Curves("Demos", "x", "u", series, caption)


def singular_values(report: Report) -> Curves:
    values = report.stability.singular_values
    rank = np.arange(1, len(values.true) + 1)
    growth = "; above 1, errors can grow in a rollout" if report.request.horizon else ""
    return Curves(
        "Leading singular values",
        "rank",
        "amplification",
        [
            Series("true", rank, values.true, TRUE, "marked"),
            Series("model", rank, values.model, MODEL, "marked"),
        ],
        f"The largest amplifications of any perturbation{growth}.",
        y_includes=[0],
        name="singular_values",
    )


def main_spectra(*reports: Report, log_gains: bool = False) -> list[Chart]:
    first, beside = reports[0], list[Chart]()
    if not first.request.has_solver and first.request.basis != "identity":
        beside = [data_spectrum(first)]
    elif first.request.basis == "fourier":
        beside = [phase_error(*reports)]
    return [gains(*reports, log=log_gains), *drawable(beside)]


def mode_errors(*reports: Report) -> list[Chart]:
    if reports[0].request.basis == "identity" or not reports[0].request.has_solver:
        return []
    return [accumulated_error(*reports), block_error(*reports)]


def further_spectra(*reports: Report, channel: int = 0) -> list[Chart]:
    on_line = [prediction(*reports, channel=channel)] if is_on_one_line(reports[0]) else []
    return [*mode_errors(*reports), *on_line]


def spectra(*reports: Report, log_gains: bool = False) -> list[Chart]:
    return [*main_spectra(*reports, log_gains=log_gains), *further_spectra(*reports)]


def on_a_line(report: Report, channel: int = 0) -> list[Chart]:
    """The prompt, if there is one, and the prediction."""
    return [
        *([demos(report, channel)] if report.prompt else []),
        prediction(report, channel=channel),
    ]


def worst_cases(report: Report, channel: int | None = None) -> list[Chart]:
    """The worst perturbations, each by default in the channel that holds the most of it."""

    def drawn(found: Response, title: str, caption: str) -> list[Chart]:
        space = report.spaces.input
        if channel is not None or space.kind == "numbers" or (space.channels or 1) == 1:
            return _called(response(report, found, title, caption, channel or 0), title)
        sizes = [np.nansum(numbers(part) ** 2) for part in found.direction]
        main = int(np.nan_to_num(np.sqrt(sizes) / numbers(space.scale)).argmax())
        whole = f"{title}, {channel_names(space)[main]}"
        return _called(response(report, found, whole, caption, main), title)

    stability = report.stability
    charts: list[Chart] = [singular_values(report)] if stability.singular_values.true else []
    title, which = "Worst perturbation in the map", "gets most wrong"
    if not report.request.has_solver:
        title, which = "Most amplified perturbation", "amplifies most"
    caption = f"Of all mixtures of the map's modes, the one that the model {which}."
    charts += drawn(stability.worst_in_map, title, caption)
    if stability.worst and is_on_one_line(report):
        caption = "The same over every mode of the grid, also those never seen in training."
        charts += drawn(stability.worst, "Worst perturbation of all", caption)
    return charts


def _called(charts: list[Chart], name: str) -> list[Chart]:
    """A perturbation, and the responses to it, whose difference is not the prediction's."""
    others = {"Difference": "response_difference"}
    first, *rest = charts
    return [replace(first, name=name), *(replace(c, name=others.get(c.title, "")) for c in rest)]


def in_space(report: Report, channel: int = 0) -> tuple[list[Chart], list[Chart]]:
    """The input and both outputs, and the pictures over the plane of waves. A line has neither."""
    if is_on_one_line(report):
        return [], []
    return field_charts.predictions(report, channel), breakdown_charts.plane(report, channel)


def audit_sheet(report: Report, *, log_gains: bool = False) -> Sheet:
    rows: list[Sequence[Chart]] = [maps(report)[0], breakdown_charts.channel_blocks(report)]
    rows += _rows_of_each_channel(report)
    rest = [*budget_charts(report), *spectra(report, log_gains=log_gains)]
    rest += [demos(report)] if report.prompt and is_on_one_line(report) else []
    worst, last = worst_cases(report), list[Chart]()
    if not is_on_one_line(report):  # the perturbation and the responses to it keep to one row
        first = 1 if report.stability.singular_values.true else 0
        worst, last = worst[:first], worst[first:]
    rest += [
        *worst,
        *breakdown_charts.input_errors(report),
        *breakdown_charts.channel_errors(report),
    ]
    rows += [*in_rows(drawable(rest)), last]
    return Sheet(report.title(), _packed([*filter(None, map(drawable, rows))]))


def _rows_of_each_channel(report: Report) -> list[Sequence[Chart]]:
    """Rows of fields for each channel. The input and the output may have different ones."""
    sources, targets = (
        [""] if space.kind == "numbers" or not space.channels else channel_names(space)
        for _, space in report.spaces
    )

    def of(charts: list[Chart], names: list[str], channel: int) -> list[Chart]:
        if channel >= len(names):
            return []
        return titled(charts, names[channel]) if len(names) > 1 else charts

    rows: list[Sequence[Chart]] = []
    for channel in range(min(max(len(sources), len(targets)), CHANNELS_SHOWN)):
        fields, waves = in_space(report, channel)
        if channel and is_on_one_line(report):
            rows.append(of([prediction(report, channel=channel)], targets, channel))
        rows.append(of(fields[:1], sources, channel) + of(fields[1:], targets, channel))
        rows.append(of(waves, sources, channel))
    return rows


def _packed(rows: list[list[Chart]]) -> list[list[Chart]]:
    """The rows, with short ones sharing a line."""
    packed = rows[:1]
    for row in rows[1:]:
        if len(packed[-1]) + len(row) <= max(3, *map(len, rows)):
            packed[-1] = packed[-1] + row
        else:
            packed.append(row)
    return packed
