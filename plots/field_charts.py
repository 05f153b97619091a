"""Fields in their own space: curves on a line, bars for a few numbers, and otherwise pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..diagnostics.report import Report
from ..diagnostics.sections import Geometry, Response
from .canvas import Canvas, canvas_of, on_a_grid
from .charts import (
    MODEL,
    NEUTRAL,
    TRUE,
    Chart,
    Curves,
    Heatmap,
    Series,
    bars,
    defined,
    numbers,
)


def one_channel(values: Any, channels: int | None, channel: int) -> Array:
    return numbers(values[min(channel, channels - 1)] if channels else values)


def field_in(space: Geometry, values: Any, channel: int) -> Array:
    """One channel of a state. A few numbers stay together, though each is a channel."""
    return one_channel(values, None if space.kind == "numbers" else space.channels, channel)


def channel_names(space: Geometry) -> list[str]:
    if space.names:
        return space.names
    count = space.channels or 1
    if not space.is_complex:
        return [f"{'number' if space.kind == 'numbers' else 'channel'} {c}" for c in range(count)]
    parts = "real part", "imaginary part"
    if count <= 2:
        return [*parts[:count]]
    return [f"{parts[c % 2]} of channel {c // 2}" for c in range(count)]


def is_line(space: Geometry) -> bool:
    return space.kind == "grid" and len(space.shape) == 1


def is_pictured(space: Geometry) -> bool:
    return not (is_line(space) or space.kind == "numbers")


def is_on_one_line(report: Report) -> bool:
    """Whether the input and the output are curves that can share their axes."""
    return is_line(report.spaces.input) and bool(report.request.horizon or report.request.equation)


def largest(*arrays: Array) -> float:
    return max(float(np.nan_to_num(np.abs(values)).max(initial=0)) for values in arrays) or 1.0


def colour_range(*arrays: Array) -> tuple[float, float]:
    """The limits of the colours: signed, unless the field stays far from zero as a density does."""
    values = np.concatenate([each[np.isfinite(each)] for each in arrays])
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    return (low, high) if low * high > 0 and low < high else (-largest(values), largest(values))


def pictures(
    fields: Mapping[str, tuple[Array, str]], where: Canvas | Sequence[Any], *, signed: bool = False
) -> list[Chart]:
    """Titled fields with their captions, in one scale of colours, on a canvas or a grid's axes."""
    canvas = where if isinstance(where, Canvas) else on_a_grid(where)
    seen = [canvas.visible(u) for u, _ in fields.values()]
    limits = (-largest(*seen), largest(*seen)) if signed else colour_range(*seen)
    return [canvas.picture(title, u, limits, caption) for title, (u, caption) in fields.items()]


def compared(model: Array, true: Array, canvas: Canvas, what: str) -> list[Chart]:
    if np.isnan(true).all():
        return pictures({f"Model's {what}": (model, "Only a solver gives the true one.")}, canvas)
    sides = {
        f"Model's {what}": (model, "In the same colours as the true one."),
        f"True {what}": (true, "What the reference gives."),
    }
    difference = {"Difference": (model - true, "Model minus true, on a scale of its own.")}
    return [*pictures(sides, canvas), *pictures(difference, canvas, signed=True)]


def alone(space: Geometry, title: str, field: Array, caption: str) -> Chart:
    if is_pictured(space):
        return pictures({title: (field, caption)}, canvas_of(space))[0]
    return _together(space, title, "value", [Series(title.lower(), [], field, NEUTRAL)], caption)


def both(space: Geometry, model: Array, true: Array, what: str) -> list[Chart]:
    """The model's field and the true one, and how they differ."""
    if is_pictured(space):
        return compared(model, true, canvas_of(space), what)
    sides = [Series("true", [], true, TRUE), Series("model", [], model, MODEL, "dashed")]
    difference, unit = model - true, "model − true"
    if space.kind == "numbers":  # each has units of its own
        difference, unit = difference / numbers(space.scale), "(model − true) / scale"
    error = [Series("difference", [], difference)]
    return [
        _together(
            space, what.capitalize(), "value", sides, f"The model's {what}, and the truth's."
        ),
        _together(space, "Difference", unit, error, f"The error of the model's {what}."),
    ]


def _together(space: Geometry, title: str, label: str, sides: list[Series], caption: str) -> Curves:
    sides = defined(sides)
    if space.kind == "numbers":
        names = [str(index) for index in range(space.channels or 1)]
        return bars(title, "number", label, names, sides, caption)
    x = (space.axes or [[]])[0]
    series = [Series(side.name, x, side.y, side.colour, side.style) for side in sides]
    return Curves(title, "x", label, series, caption)


def predictions(report: Report, channel: int) -> list[Chart]:
    """The input, then both outputs."""
    source, target = report.spaces.input, report.spaces.output
    title, caption = "Base state", "The state at which both are audited."
    if not report.request.horizon:
        title, caption = (
            f"Input {report.varied or ''}".strip(),
            "The input at which both are audited.",
        )
    model, true = (field_in(target, side, channel) for _, side in report.prediction)
    start = alone(source, title, field_in(source, report.base, channel), caption)
    return [start, *both(target, model, true, "prediction")]


def response(
    report: Report, found: Response, title: str, caption: str, channel: int = 0
) -> list[Chart]:
    """One chart on a line. Elsewhere the perturbation, then the responses to it."""
    source, target = report.spaces.input, report.spaces.output
    direction = field_in(source, found.direction, channel)
    model, true = (field_in(target, side, channel) for side in (found.model, found.true))
    if not is_on_one_line(report):
        return [alone(source, title, direction, caption), *both(target, model, true, "response")]
    series = [
        Series("perturbation", report.x, direction, NEUTRAL, "dotted"),
        Series("true", report.x, true, TRUE),
        Series("model", report.x, model, MODEL, "dashed"),
    ]
    return [Curves(title, "x", "change of u", defined(series), caption)]


def with_axis_names(charts: Sequence[Chart], names: Sequence[str]) -> list[Chart]:
    """The charts with a file's own names for the axes that they call x and y."""
    own = dict(zip("xy", names, strict=False))
    return [
        replace(
            chart,
            x_label=own.get(chart.x_label, chart.x_label),
            y_label=own.get(chart.y_label, chart.y_label),
        )
        if not isinstance(chart, Heatmap) and chart.x_label in own
        else chart
        for chart in charts
    ]
