"""`tangentscope.plot`."""

import sys
from typing import Any

import holoviews as hv

from ..diagnostics.report import Report
from ..diagnostics.study_plan import StudyResult
from ..errors import RequestError
from .audit_charts import audit_sheet
from .charts import Heatmap
from .elements import element
from .study_charts import study_sheet


def plot(result: Report | StudyResult, *, log_gains: bool = False) -> Any:
    """A HoloViews layout of a report or a study, which shows itself in a notebook."""
    if isinstance(result, Report):
        sheet = audit_sheet(result, log_gains=log_gains)
    elif isinstance(result, StudyResult):
        sheet = study_sheet(result, log_gains=log_gains)
    else:
        raise RequestError(f"plot takes a report or a study's result, got {type(result).__name__}")
    if (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
        hv.extension("bokeh", logo=False)
    panels = [
        element(chart).opts(
            frame_width=220,
            frame_height=220,
            backend="bokeh",
            **(
                {}
                if isinstance(chart, Heatmap)
                else {"legend_position": "bottom", "legend_cols": 2}
            ),
        )
        for charts in sheet.charts
        for chart in charts
    ]
    layout = hv.Layout(panels).cols(len(sheet.charts[0]))
    return layout.opts(shared_axes=False, backend="bokeh")
