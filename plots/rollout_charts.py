"""The two runs of a rollout, and their spectra."""

from dataclasses import replace

import numpy as np

from ..diagnostics.studies.result import StudyResult
from .canvas import canvas_of, edges, on_a_grid
from .charts import MODEL, TRUE, Chart, Curves, Picture, Series, numbers
from .field_charts import colour_range, compared, is_pictured, largest
from .spectrum_charts import mode_name


def runs(result: StudyResult, channel: int = 0, frame: int | None = None) -> list[Chart]:
    """Space against time on a line. Elsewhere one frame: by default the last that is valid."""
    assert (frames := result.fields)
    model, true = numbers(frames.model), numbers(frames.true)
    if channels := channels_of(result):
        model, true = (side[:, min(channel, channels - 1)] for side in (model, true))
    times = np.array(frames.step) * result.fixed["horizon"]
    if shows_one_frame(result):
        at = min(last_valid_frame(result) if frame is None else frame, len(times) - 1)
        canvas = canvas_of(frames.space, frames.axes) if frames.space else on_a_grid(frames.axes)
        charts = compared(model[at], true[at], canvas, "state")
        return [replace(c, title=f"{c.title}, t = {times[at]:g}", name=c.title) for c in charts]
    # The truth sets the scale, so that a model that blows up does not wash both out.
    (low, high), across = colour_range(true), edges(frames.axes[0])
    label, own = "x", min(largest(model - true), high - low)
    if frames.space and frames.space.kind == "numbers":
        label, across = "number", (-0.5, true.shape[1] - 0.5)
    extent = (*across, *edges(times.tolist()))
    return [
        Picture(title, label, "time", values, extent, limits, caption)
        for title, values, limits, caption in (
            ("Model's run", model, (low, high), "The model, fed its own outputs."),
            ("True run", true, (low, high), "The truth from the same state, in the same colours."),
            ("Difference", model - true, (-own, own), "Model minus true, on a scale of its own."),
        )
    ]


def channels_of(result: StudyResult) -> int | None:
    """How many fields the frames hold. A few numbers are drawn as one."""
    if not (result.fields and (space := result.fields.space)):
        return result.fixed.get("channels")
    return None if space.kind == "numbers" else space.channels


def shows_one_frame(result: StudyResult) -> bool:
    assert (frames := result.fields)
    return is_pictured(frames.space) if frames.space else len(frames.axes) > 1


def last_valid_frame(result: StudyResult) -> int:
    assert result.fields
    steps = result.fields.step
    return max(int(np.searchsorted(steps, result.summary["valid_steps"] or 0, "right")) - 1, 1)


def spectra(result: StudyResult) -> Curves:
    assert result.spectra
    k, energy = result.spectra.k, result.spectra.energy
    return Curves(
        "Time-averaged spectra",
        mode_name(result.fixed.get("basis")),
        "energy",
        [Series("true", k, energy.true, TRUE), Series("model", k, energy.model, MODEL, "dashed")],
        "Where the energy sits; these can agree long after the two runs have parted.",
        log_y=True,
        decades=12,
    )
