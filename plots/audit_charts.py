"""The charts of one report, or of several models' reports side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..diagnostics.report import Report
from ..diagnostics.sections import Response
from . import field_charts
from .charts import (
    MODEL,
    NEUTRAL,
    OTHER,
    TRUE,
    Band,
    Chart,
    Curves,
    Picture,
    Series,
    Sheet,
    Style,
    colour,
    in_rows,
)
from .elliptic_charts import budget_charts
from .field_charts import one_channel
from .map_charts import has_plain_waves, maps

WAVES: dict[str, Style] = {"cos": "solid", "sin": "dashed"}
GAIN_DECADES = 5
_DEMOS_SHOWN = 5
_CHANNELS_SHOWN = 4


def bandwidth_band(bandwidth: int | None) -> Band | None:
    return Band("trained modes", 0, bandwidth + 0.5) if bandwidth else None


def titled(charts: Sequence[Chart], suffix: str) -> list[Chart]:
    return [replace(chart, title=f"{chart.title}, {suffix}") for chart in charts]


def gains(*reports: Report, log: bool = False) -> Curves:
    truth = reports[0].gains
    return Curves(
        "Gains",
        "input mode k",
        "gain",
        [
            *(
                Series(f"true{label}", truth.k, getattr(truth.true, wave), TRUE, WAVES[wave])
                for wave, label in _waves(reports[0]).items()
            ),
            *_by_wave(reports, "model"),
        ],
        "How much each input wave is amplified; the model should lie on the truth.",
        _shared_band(reports),
        log_y=log,
        decades=GAIN_DECADES,
        y_includes=[0],
    )


def accumulated_error(*reports: Report) -> Curves:
    return Curves(
        "Accumulated gain error",
        "modes 1 to k",
        "relative error",
        _by_wave(reports, "error"),
        "The error of all gains up to mode k; it climbs where the model stops being reliable.",
        _shared_band(reports),
        y_includes=[0],
    )


def phase_error(*reports: Report, names: Sequence[str] = ()) -> Curves:
    return Curves(
        "Phase error",
        "mode k",
        "model − true (rad)" if has_plain_waves(reports[0]) else "RMS over the shell (rad)",
        _by_mode(reports, names, "error"),
        "How far the model turns each mode past the truth; a gap means the mode has died out.",
        y_includes=[-0.01, 0.01],
    )


def block_error(*reports: Report, names: Sequence[str] = ()) -> Curves:
    return Curves(
        "Block error",
        "mode k",
        "relative error",
        _by_mode(reports, names, "block_error"),
        "The error of each mode's own block of the map, which counts size and phase together.",
        y_includes=[0],
    )


def prediction(*reports: Report, channel: int = 0) -> Curves:
    first = reports[0]
    own = partial(one_channel, channels=first.request.channels, channel=channel)
    return Curves(
        "Prediction",
        "x",
        "u",
        [
            Series("base state", first.x, own(first.base), NEUTRAL, "dotted"),
            Series("true", first.x, own(first.prediction.true), TRUE),
            *(
                Series(name, report.x, own(report.prediction.model), shade, "dashed")
                for report, name, shade in _named(reports)
            ),
        ],
        "The base state and what becomes of it; a good match here can hide a wrong operator.",
    )


def demos(report: Report, channel: int = 0) -> Curves:
    pairs = list(zip(report.prompt.u, report.prompt.v, strict=True)) if report.prompt else []
    series = []
    for index, pair in enumerate(pairs[:_DEMOS_SHOWN]):
        u, v = (one_channel(side, report.request.channels, channel) for side in pair)
        legends = ("input", "output") if index == 0 else ("", "")
        series += [
            Series(f"input {index + 1}", report.x, u, colour(index), "dotted", legend=legends[0]),
            Series(f"output {index + 1}", report.x, v, colour(index), legend=legends[1]),
        ]
    caption = f"The example pairs that the model infers η from, the first {_DEMOS_SHOWN} at most."
    return Curves("Demos", "x", "u", series, caption)


def singular_values(report: Report) -> Curves:
    values = report.stability.singular_values
    rank = np.arange(1, len(values.true) + 1)
    return Curves(
        "Leading singular values",
        "rank",
        "amplification",
        [
            Series("true", rank, values.true, TRUE, "marked"),
            Series("model", rank, values.model, MODEL, "marked"),
        ],
        "The largest amplifications of any perturbation; above 1, errors can grow in a rollout.",
        y_includes=[0],
    )


def response(
    report: Report, found: Response, title: str, caption: str, channel: int = 0
) -> list[Chart]:
    """One chart on a line, and four pictures on a plane."""
    direction, model, true = (
        one_channel(values, report.request.channels, channel)
        for values in (found.direction, found.model, found.true)
    )
    if len(report.axes) > 1:
        cause = field_charts.pictures({title: (direction, caption)}, report.axes)
        return [*cause, *field_charts.compared(model, true, report.axes, "response")]
    series = [
        Series("perturbation", report.x, direction, NEUTRAL, "dotted"),
        Series("true", report.x, true, TRUE),
        Series("model", report.x, model, MODEL, "dashed"),
    ]
    return [Curves(title, "x", "change of u", series, caption)]


def main_spectra(*reports: Report, log_gains: bool = False) -> list[Chart]:
    phases = [phase_error(*reports)] if reports[0].request.basis == "fourier" else []
    return [gains(*reports, log=log_gains), *(chart for chart in phases if not chart.is_empty)]


def further_spectra(*reports: Report, channel: int = 0) -> list[Chart]:
    on_line = [prediction(*reports, channel=channel)] if len(reports[0].axes) == 1 else []
    return [accumulated_error(*reports), block_error(*reports), *on_line]


def spectra(*reports: Report, log_gains: bool = False) -> list[Chart]:
    return [*main_spectra(*reports, log_gains=log_gains), *further_spectra(*reports)]


def on_a_line(report: Report, channel: int = 0) -> list[Chart]:
    """The prompt, if there is one, and the prediction."""
    return [
        *([demos(report, channel)] if report.prompt else []),
        prediction(report, channel=channel),
    ]


def worst_cases(report: Report, channel: int = 0) -> list[Chart]:
    stability = report.stability
    charts: list[Chart] = [singular_values(report)] if stability.singular_values.true else []
    caption = "Of all mixtures of the map's modes, the one that the model gets most wrong."
    charts += response(
        report, stability.worst_in_map, "Worst perturbation in the map", caption, channel
    )
    if stability.worst and len(report.axes) == 1:
        caption = "The same over every mode of the grid, also those never seen in training."
        charts += response(report, stability.worst, "Worst perturbation of all", caption, channel)
    return charts


def in_space(report: Report, channel: int = 0) -> tuple[list[Chart], list[Chart]]:
    """The pictures of the prediction, and those over the plane of waves. A line has neither."""
    if len(report.axes) == 1:
        return [], []
    waves = [] if report.request.basis == "pod" else field_charts.plane(report, channel)
    return field_charts.predictions(report, channel), waves


def audit_sheet(report: Report, *, log_gains: bool = False) -> Sheet:
    rows: list[Sequence[Chart]] = [maps(report)[0], field_charts.channel_blocks(report)]
    count = report.request.channels or 1
    for channel in range(min(count, _CHANNELS_SHOWN)):
        own = in_space(report, channel)
        if channel and len(report.axes) == 1:
            own = [prediction(report, channel=channel)], []
        rows += [titled(charts, f"channel {channel}") if count > 1 else charts for charts in own]
    rest = [*budget_charts(report), *spectra(report, log_gains=log_gains)]
    rest += [demos(report)] if report.prompt and len(report.axes) == 1 else []
    rest += worst_cases(report)
    pictures = [chart for chart in rest if isinstance(chart, Picture)]
    rows += [*in_rows([chart for chart in rest if isinstance(chart, Curves)]), pictures]
    return Sheet(report.title(), [*filter(None, rows)])


def _named(reports: Sequence[Report]) -> list[tuple[Report, str, str]]:
    if len(reports) == 1:
        return [(reports[0], "model", MODEL)]
    return [(r, r.model.name, shade) for r, shade in zip(reports, (MODEL, OTHER), strict=True)]


def _waves(report: Report) -> dict[str, str]:
    """The gain curves that the basis has, and what tells them apart in a legend."""
    if report.request.basis == "fourier":
        return {wave: f" {wave}" for wave in WAVES}
    return {"sin" if report.request.basis == "sine" else "cos": ""}


def _by_wave(reports: Sequence[Report], side: str) -> list[Series]:
    return [
        Series(
            f"{name}{label}",
            report.gains.k,
            getattr(getattr(report.gains, side), wave),
            shade,
            WAVES[wave],
            getattr(getattr(report.spread.gains, side), wave)
            if report.spread and not report.per_state
            else None,
        )
        for report, name, shade in _named(reports)
        for wave, label in _waves(report).items()
    ]


def _by_mode(reports: Sequence[Report], names: Sequence[str], field: str) -> list[Series]:
    labelled = [(reports[index], name, colour(index)) for index, name in enumerate(names)]
    return [
        Series(name, report.phase.k, getattr(report.phase, field), shade, "marked")
        for report, name, shade in labelled or _named(reports)
    ]


def _shared_band(reports: Sequence[Report]) -> Band | None:
    """The modes that every model was trained on."""
    return bandwidth_band(min(report.model.bandwidth or 0 for report in reports))
