"""The projected maps: learned, true, and their difference."""

from ..diagnostics.report import Report
from ..models.architectures import ARCHITECTURES
from .charts import Chart, Heatmap, Picture, numbers
from .field_charts import largest


def maps(*reports: Report, magnify: bool = True) -> list[list[Chart]]:
    """A row for each report: learned, true and error. All rows share their colour scales.

    With `magnify` the error is the paper's normalised one, on a scale of its own.
    """

    limit = largest(*(numbers(side) for r in reports for side in (r.map.model, r.map.true)))
    error_limit = largest(*(numbers(report.map.error) for report in reports))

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
                "A_ICON" if _is_icon(report) else "A_model",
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


def _is_icon(report: Report) -> bool:
    known = ARCHITECTURES.get(report.model.architecture)
    return known is not None and known.is_icon


def _by_index(chart: Heatmap) -> Picture:
    caption = chart.caption.replace("cos then sin", "from the longest wave to the shortest")
    extent = (0.5, len(chart.values) + 0.5) * 2
    labels = "input column", "output column"
    return Picture(chart.title, *labels, chart.values, extent, chart.colour_limits, caption, True)
