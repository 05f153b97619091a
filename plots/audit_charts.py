"""The charts of one report, or of several models' reports side by side."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..diagnostics.report import Report, Response
from .charts import (
    MODEL,
    NEUTRAL,
    OTHER,
    TRUE,
    Band,
    Chart,
    Curves,
    Heatmap,
    Series,
    Sheet,
    Style,
    colour,
    in_rows,
    numbers,
)
from .elliptic_charts import budget_charts

WAVES: dict[str, Style] = {"cos": "solid", "sin": "dashed"}
GAIN_DECADES = 5
_DEMOS_SHOWN = 5


def bandwidth_band(bandwidth: int | None) -> Band | None:
    return Band("trained modes", 0, bandwidth + 0.5) if bandwidth else None


def maps(*reports: Report, magnify: bool = True) -> list[list[Heatmap]]:
    """A row for each report: learned, true and error. All rows share their colour scales.

    With `magnify` the error is the paper's normalised one, on a scale of its own.
    """

    def largest(*sides: str) -> float:
        values = [numbers(getattr(report.map, side)) for report in reports for side in sides]
        return max(float(np.nan_to_num(np.abs(part)).max()) for part in values) or 1.0

    limit, error_limit = largest("model", "true"), largest("error")

    def error(report: Report) -> Heatmap:
        if magnify:
            caption = "|learned − true| over the true map's norm, on a scale of its own."
            return Heatmap("Error", numbers(report.map.error), error_limit, False, caption)
        difference = numbers(report.map.model) - numbers(report.map.true)
        caption = "Learned minus true, in the same colours; the paler, the better."
        return Heatmap("Error", difference, limit, caption=caption)

    return [
        [
            Heatmap(
                "A_ICON" if report.model.architecture in ("compact", "paper") else "A_model",
                numbers(report.map.model),
                limit,
                caption="Each column is the model's response to one input wave, cos then sin.",
            ),
            Heatmap(
                "A_true",
                numbers(report.map.true),
                limit,
                caption="The true response, in the same colours; off the diagonal, modes mix.",
            ),
            error(report),
        ]
        for report in reports
    ]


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
                Series(f"true {wave}", truth.k, getattr(truth.true, wave), TRUE, style)
                for wave, style in WAVES.items()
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
        "model − true (rad)",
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
        "The error of each mode's own 2×2 block, which counts size and phase together.",
        y_includes=[0],
    )


def prediction(*reports: Report) -> Curves:
    first = reports[0]
    return Curves(
        "Prediction",
        "x",
        "u",
        [
            Series("base state", first.x, first.base, NEUTRAL, "dotted"),
            Series("true", first.x, first.prediction.true, TRUE),
            *(
                Series(name, report.x, report.prediction.model, shade, "dashed")
                for report, name, shade in _named(reports)
            ),
        ],
        "The base state and what becomes of it; a good match here can hide a wrong operator.",
    )


def demos(report: Report) -> Curves:
    pairs = list(zip(report.prompt.u, report.prompt.v, strict=True)) if report.prompt else []
    series = []
    for index, (u, v) in enumerate(pairs[:_DEMOS_SHOWN]):
        legends = ("input", "output") if index == 0 else ("", "")
        series += [
            Series(f"input {index + 1}", report.x, u, colour(index), "dotted", legend=legends[0]),
            Series(f"output {index + 1}", report.x, v, colour(index), legend=legends[1]),
        ]
    caption = f"The example pairs that the model infers η from, the first {_DEMOS_SHOWN} at most."
    return Curves("Demos", "x", "u", series, caption if pairs else "This model takes no prompt.")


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


def response(x: Sequence[float | None], found: Response, title: str, caption: str) -> Curves:
    return Curves(
        title,
        "x",
        "change of u",
        [
            Series("perturbation", x, found.direction, NEUTRAL, "dotted"),
            Series("true", x, found.true, TRUE),
            Series("model", x, found.model, MODEL, "dashed"),
        ],
        caption,
    )


def spectra(*reports: Report, log_gains: bool = False) -> list[Chart]:
    return [
        gains(*reports, log=log_gains),
        accumulated_error(*reports),
        phase_error(*reports),
        block_error(*reports),
        prediction(*reports),
    ]


def details(report: Report, *, log_gains: bool = False) -> list[Chart]:
    stability = report.stability
    return [
        *spectra(report, log_gains=log_gains),
        demos(report),
        singular_values(report),
        response(
            report.x,
            stability.worst_in_map,
            "Worst perturbation in the map",
            "Of all mixtures of the map's modes, the one that the model gets most wrong.",
        ),
        response(
            report.x,
            stability.worst,
            "Worst perturbation of all",
            "The same over every mode of the grid, also those never seen in training.",
        ),
    ]


def audit_sheet(report: Report, *, log_gains: bool = False) -> Sheet:
    charts = [*maps(report)[0], *budget_charts(report), *details(report, log_gains=log_gains)]
    return Sheet(report.title(), in_rows(charts))


def _named(reports: Sequence[Report]) -> list[tuple[Report, str, str]]:
    if len(reports) == 1:
        return [(reports[0], "model", MODEL)]
    return [(r, r.model.name, shade) for r, shade in zip(reports, (MODEL, OTHER), strict=True)]


def _by_wave(reports: Sequence[Report], side: str) -> list[Series]:
    return [
        Series(
            f"{name} {wave}",
            report.gains.k,
            getattr(getattr(report.gains, side), wave),
            shade,
            style,
            getattr(getattr(report.spread.gains, side), wave) if report.spread else None,
        )
        for report, name, shade in _named(reports)
        for wave, style in WAVES.items()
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
