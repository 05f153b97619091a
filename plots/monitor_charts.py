"""The error bound of a monitored run."""

from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..diagnostics.monitoring.bounds import TRUSTED
from ..diagnostics.monitoring.result import MonitoredRun
from .charts import MODEL, NEUTRAL, Band, Curves, Series, Sheet, colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWN_RUNS = 32
# Past 100% all bounds say the same, so the axis ends soon after.
_TOP = 3.0


def figure_of(run: MonitoredRun) -> "Figure":
    from . import static  # Matplotlib is slow to import

    return static.draw(Sheet("", [[bound_chart(run)]]))


def bound_chart(run: MonitoredRun) -> Curves:
    band = None
    if not run.given_frames:
        bounds = np.atleast_1d(run.error_bound)
        x = np.arange(len(bounds))
        series = [Series("bound", x, _shown(bounds), MODEL, "points")]
    else:
        bounds = np.atleast_2d(run.error_bound)[:_DRAWN_RUNS, run.given_frames :]
        x = np.arange(1, bounds.shape[1] + 1)
        series = [
            Series(f"bound {number}", x, _shown(each), MODEL, legend="" if number else "bound")
            for number, each in enumerate(bounds)
        ]
    if run.given_frames and not run.is_batch:
        for number, (name, part) in enumerate(run.signals.items(), start=1):
            values = _shown(part[run.given_frames :])
            series.append(Series(name, x[: len(values)], values, colour(number), "dashed"))
        band = Band("trusted", 0, run.trusted_steps) if run.trusted_steps else None
    limit = Series(f"{TRUSTED:.0%}", [x[0] - 0.5, x[-1] + 0.5], [TRUSTED] * 2, NEUTRAL, "dotted")
    lowest = float(np.min(bounds, initial=TRUSTED))
    return Curves(
        "Error bound",
        "step" if run.given_frames else "case",
        "share of the data's motion" if run.given_frames else "share of the outputs' variation",
        [*series, limit],
        "It holds 95% of the time. Where there is none, it is drawn at the top.",
        band=band,
        log_y=True,
        y_range=(lowest / 3, 1.2 * _TOP),
    )


def _shown(values: Array) -> Array:
    return np.asarray(np.minimum(values, _TOP))
