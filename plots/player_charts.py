"""Single frames of a run, in scales that stay the same while it is played."""

import numpy as np

from ..core.arrays import Array
from ..diagnostics.sections import Geometry, Rows, Values
from ..diagnostics.studies.result import Frames
from .canvas import canvas_of
from .charts import MODEL, OTHER, TRUE, Chart, Curves, Series
from .field_charts import alone, both, colour_range, field_in, is_line, is_pictured, largest


class PlayedFrames:
    """One channel of both runs, ready to be drawn at any of their frames."""

    def __init__(self, frames: Frames, channel: int) -> None:
        assert frames.space
        self._space = space = frames.space.model_copy(update={"axes": frames.axes})
        self._model = np.array([field_in(space, frame, channel) for frame in frames.model])
        self._true = np.array([field_in(space, frame, channel) for frame in frames.true])
        # The truth sets the scales, so that a model that blows up does not wash everything out.
        self._limits = low, high = colour_range(self._true)
        self._gap = min(largest(self._model - self._true), high - low)

    def charts(self, index: int) -> list[Chart]:
        """The truth, the model and their difference."""
        space, model, true = self._space, self._model[index], self._true[index]
        if is_line(space):
            return self._curves(model, true)
        if not is_pictured(space):
            return both(space, model, true, "output")
        canvas = canvas_of(space)
        return [
            canvas.picture("Truth", true, self._limits, "What should come out."),
            canvas.picture("Model", model, self._limits, "In the truth's colours."),
            canvas.picture(
                "Difference", model - true, (-self._gap, self._gap), "Model minus truth."
            ),
        ]

    def _curves(self, model: Array, true: Array) -> list[Chart]:
        x = (self._space.axes or [[]])[0]
        low, high = np.nanmin(self._true), np.nanmax(self._true)
        room = 0.15 * (high - low) or 1.0
        same = (float(low - room), float(high + room))
        beside = [Series("truth", x, true, TRUE, "dotted"), Series("model", x, model, MODEL)]
        difference = [Series("difference", x, model - true, OTHER)]
        gap = (-1.1 * self._gap, 1.1 * self._gap)
        return [
            Curves("Truth", "x", "value", [Series("truth", x, true, TRUE)], y_range=same),
            Curves("Model", "x", "value", beside, y_range=same),
            Curves("Difference", "x", "model − truth", difference, y_range=gap),
        ]


def state_chart(title: str, space: Geometry, axes: Rows, values: Values, channel: int) -> Chart:
    """One state that has been thinned to these axes."""
    space = space.model_copy(update={"axes": axes})
    return alone(space, title, field_in(space, values, channel), "")
