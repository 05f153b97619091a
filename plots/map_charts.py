"""The projected maps: learned, true, and their difference."""

import math

from ..diagnostics.report import Report
from ..diagnostics.sections import Spaces
from ..models.architectures import ARCHITECTURES
from .charts import Chart, Heatmap, Picture, numbers
from .field_charts import is_line, largest

_COLUMNS = {"laplacian": "eigenvector", "harmonic": "harmonic", "identity": "number"}
# An entry that is this far off spoils a map. A lower top would paint a good model red.
_LEAST_ERROR_SCALE = 0.2


def maps(*reports: Report, magnify: bool = True, linear: bool = False) -> list[list[Chart]]:
    """A row for each report: learned, true and error. All rows share their colour scales.

    With `magnify` the error is the paper's normalised one, on a scale of its own. Unless they
    are `linear`, the scales are logarithmic, since most of a map is far below its diagonal.
    """
    limit = largest(*(numbers(side) for r in reports for side in (r.map.model, r.map.true)))
    error_limit = largest(*(numbers(report.map.error) for report in reports))

    decades, error_decades = (None, None) if linear else (3, 2)
    if not linear:  # round tops also stay as they are while a slider moves
        limit, error_limit = _rounded_up(limit), _rounded_up(max(error_limit, _LEAST_ERROR_SCALE))

    def error(report: Report) -> Heatmap:
        if magnify:
            caption = "|learned − true| over the true map's norm. The paler, the better."
            return Heatmap(
                "Error",
                numbers(report.map.error),
                error_limit,
                False,
                caption,
                decades=error_decades,
                name="error_map",
            )
        difference = numbers(report.map.model) - numbers(report.map.true)
        caption = "Learned minus true, in the same colours; the paler, the better."
        return Heatmap(
            "Error", difference, limit, caption=caption, decades=decades, name="error_map"
        )

    rows = [
        [
            Heatmap(
                "A_ICON" if _is_icon(report) else "A_model",
                numbers(report.map.model),
                limit,
                caption="Learned Jacobian: each column is the response to one wave, cos then sin.",
                decades=decades,
                name="model_map",
            ),
            Heatmap(
                "A_true",
                numbers(report.map.true),
                limit,
                caption="True Jacobian, in the same colours; off the diagonal, modes mix.",
                decades=decades,
                name="true_map",
            ),
            error(report),
        ]
        for report in reports
    ]
    if has_plain_waves(reports[0]):
        return [[*row] for row in rows]
    return [[_by_index(chart, reports[0].spaces) for chart in row] for row in rows]


def has_plain_waves(report: Report) -> bool:
    """Whether the map's columns are cos 1, sin 1, cos 2, …"""
    return len(report.map.model) == len(report.columns.wave) and all(
        is_line(space) and not space.channels and space.basis == "fourier"
        for _, space in report.spaces
    )


def _rounded_up(value: float) -> float:
    power = math.floor(math.log10(value))
    return next(top for step in (1, 2, 5, 10) if (top := float(f"{step}e{power}")) >= value)


def _is_icon(report: Report) -> bool:
    known = ARCHITECTURES.get(report.model.architecture)
    return known is not None and known.is_icon


def _by_index(chart: Heatmap, spaces: Spaces) -> Picture:
    caption = chart.caption.replace("cos then sin", "from the longest wave to the shortest")
    if spaces.input.kind == "numbers":
        caption = chart.caption.replace("wave, cos then sin", "number")
    if spaces.input.basis != spaces.output.basis or len({*chart.values.shape}) > 1:
        caption = caption.replace("; off the diagonal, modes mix", "")
    # Numbers are counted from 0, like the array that holds them.
    left, top = (-0.5 if space.kind == "numbers" else 0.5 for _, space in spaces)
    extent = (left, left + chart.values.shape[1], top, top + len(chart.values))
    source, target = (f"{side} {_COLUMNS.get(space.basis, 'column')}" for side, space in spaces)
    labels = source, target
    return Picture(
        chart.title,
        *labels,
        chart.values,
        extent,
        chart.value_limits,
        caption,
        True,
        decades=chart.decades,
        name=chart.name,
    )
