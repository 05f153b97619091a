"""The two runs of a rollout, and their spectra."""

from dataclasses import replace

import numpy as np

from ..diagnostics.studies.request import StudyResult
from .charts import MODEL, TRUE, Chart, Curves, Picture, Series, numbers
from .field_charts import compared, edges, largest


def runs(result: StudyResult, channel: int = 0, frame: int | None = None) -> list[Chart]:
    """Space against time on a line. On a plane, one frame: by default the last that is valid."""
    assert (frames := result.fields)
    model, true = numbers(frames.model), numbers(frames.true)
    if channels := result.fixed["channels"]:
        model, true = (side[:, min(channel, channels - 1)] for side in (model, true))
    times = np.array(frames.step) * result.fixed["horizon"]
    if len(frames.axes) > 1:
        at = min(last_valid_frame(result) if frame is None else frame, len(times) - 1)
        charts = compared(model[at], true[at], frames.axes, "state")
        return [replace(chart, title=f"{chart.title}, t = {times[at]:g}") for chart in charts]
    # The truth sets the scale, so that a model that blows up does not wash both out.
    limit, extent = largest(true), (*edges(frames.axes[0]), *edges(times.tolist()))
    own = min(largest(model - true), 2 * limit)
    return [
        Picture(title, "x", "time", values, extent, (-end, end), caption)
        for title, values, end, caption in (
            ("Model's run", model, limit, "The model, fed its own outputs."),
            ("True run", true, limit, "The truth from the same state, in the same colours."),
            ("Difference", model - true, own, "Model minus true, on a scale of its own."),
        )
    ]


def last_valid_frame(result: StudyResult) -> int:
    assert result.fields
    steps = result.fields.step
    return max(int(np.searchsorted(steps, result.summary["valid_steps"] or 0, "right")) - 1, 1)


def spectra(result: StudyResult) -> Curves:
    assert result.spectra
    k, energy = result.spectra.k, result.spectra.energy
    return Curves(
        "Time-averaged spectra",
        "mode k",
        "energy",
        [Series("true", k, energy.true, TRUE), Series("model", k, energy.model, MODEL, "dashed")],
        "Where the energy sits; these can agree long after the two runs have parted.",
        log_y=True,
        decades=12,
    )
