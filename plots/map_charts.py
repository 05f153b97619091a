"""The projected maps: learned, true, and their difference."""

import numpy as np

from ..diagnostics.report import Report
from .charts import (
    Chart,
    Heatmap,
    Picture,
    numbers,
)


def maps(*reports: Report, magnify: bool = True) -> list[list[Chart]]:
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

    rows = [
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
    return [[*row] if has_plain_waves(reports[0]) else [*map(_by_index, row)] for row in rows]


def has_plain_waves(report: Report) -> bool:
    """Whether the map's columns are cos 1, sin 1, cos 2, …"""
    return len(report.request.grid.state_shape) == 1 and report.request.basis == "fourier"


def _by_index(chart: Heatmap) -> Picture:
    caption = chart.caption.replace("cos then sin", "from the longest wave to the shortest")
    extent = (0.5, len(chart.values) + 0.5) * 2
    labels = "input column", "output column"
    return Picture(chart.title, *labels, chart.values, extent, chart.colour_limits, caption, True)
