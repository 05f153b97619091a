"""A pad on which a periodic function is drawn with the pointer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import panel as pn
from bokeh.models import ColumnDataSource, FreehandDrawTool, Range1d
from bokeh.plotting import figure

from ..core.arrays import State
from ..plots.charts import OTHER
from ..solvers import fourier
from . import parts

POINTS = 64


def sketch_pad(title: str, on_drawn: Callable[[State], None]) -> Any:
    strokes = ColumnDataSource({"xs": [], "ys": []})
    pad = figure(
        name=title,
        title=title,
        x_range=Range1d(start=0, end=1),
        y_range=Range1d(start=-1.2, end=1.2),
        x_axis_label="x",
        frame_height=190,
        height=None,
        sizing_mode="stretch_width",
        tools=[],
        toolbar_location=None,
    )
    line: Any = pad.multi_line("xs", "ys", source=strokes, color=OTHER, line_width=2)
    pad.add_tools(pen := FreehandDrawTool(renderers=[line], num_objects=1))
    pad.toolbar.active_drag = pen

    def drawn(_name: str, _old: Any, data: Any) -> None:
        if len(data["xs"]) and len(data["xs"][-1]) > 1:
            on_drawn(on_grid(data["xs"][-1], data["ys"][-1]))

    strokes.on_change("data", drawn)
    return pn.pane.Bokeh(parts.isolated(pad), sizing_mode="stretch_width", margin=0)


def on_grid(x: Any, y: Any) -> State:
    """A straight line closes the gap between the stroke's two ends."""
    return np.asarray(np.interp(fourier.grid(POINTS), np.clip(x, 0, 1 - 1e-9), y, period=1))
