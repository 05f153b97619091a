"""The projected maps: learned, true, and their difference."""

import math

from ..diagnostics.report import Report
from ..models.architectures import ARCHITECTURES
from .charts import Chart, Heatmap, Picture, numbers
from .field_charts import largest


def maps(*reports: Report, magnify: bool = True, linear: bool = False) -> list[list[Chart]]:
    """A row for each report: learned, true and error. All rows share their colour scales.

    With `magnify` the error is the paper's normalised one, on a scale of its own. Unless they
    are `linear`, the scales are logarithmic, since most of a map is far below its diagonal.
    """
    limit = largest(*(numbers(side) for r in reports for side in (r.map.model, r.map.true)))
    error_limit = largest(*(numbers(report.map.error) for report in reports))

    decades, error_decades = (None, None) if linear else (3, 2)
    if not linear:  # round tops also stay as they are while a slider moves
        limit, error_limit = _rounded_up(limit), _rounded_up(error_limit)

    def error(report: Report) -> Heatmap:
        if magnify:
            caption = "|learned − true| over the true map's norm, on a scale of its own."
            return Heatmap(
                "Error",
                numbers(report.map.error),
                error_limit,
                False,
                caption,
                decades=error_decades,
            )
        difference = numbers(report.map.model) - numbers(report.map.true)
        caption = "Learned minus true, in the same colours; the paler, the better."
        return Heatmap("Error", difference, limit, caption=caption, decades=decades)

    rows = [
        [
            Heatmap(
                "A_ICON" if _is_icon(report) else "A_model",
                numbers(report.map.model),
                limit,
                caption="Each column is the model's response to one input wave, cos then sin.",
                decades=decades,
            ),
            Heatmap(
                "A_true",
                numbers(report.map.true),
                limit,
                caption="The true response, in the same colours; off the diagonal, modes mix.",
                decades=decades,
            ),
            error(report),
        ]
        for report in reports
    ]
    return [[*row] if has_plain_waves(reports[0]) else [*map(_by_index, row)] for row in rows]


def has_plain_waves(report: Report) -> bool:
    """Whether the map's columns are cos 1, sin 1, cos 2, …"""
    return len(report.request.grid.state_shape) == 1 and report.request.basis == "fourier"


def _rounded_up(value: float) -> float:
    power = math.floor(math.log10(value))
    return next(top for step in (1, 2, 5, 10) if (top := float(f"{step}e{power}")) >= value)


def _is_icon(report: Report) -> bool:
    known = ARCHITECTURES.get(report.model.architecture)
    return known is not None and known.is_icon


def _by_index(chart: Heatmap) -> Picture:
    caption = chart.caption.replace("cos then sin", "from the longest wave to the shortest")
    extent = (0.5, len(chart.values) + 0.5) * 2
    labels = "input column", "output column"
    return Picture(
        chart.title,
        *labels,
        chart.values,
        extent,
        chart.value_limits,
        caption,
        True,
        decades=chart.decades,
    )
