"""A run with a bound on its error."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...core.tensors import library_of
from ..symmetries.forms import in_its_form
from ..wording import percent
from .bounds import TRUSTED, Bounds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LISTED_REASONS = 5


@dataclass(frozen=True, repr=False, eq=False)
class MonitoredRun:
    """What a `Monitor` returns. Printing it says how far the run can be trusted, and why.

    For a batch of starts, each attribute has one entry for each. A map's case counts as a run of
    one step, whose `states` are its `outputs`, with no axis for time.

    Attributes:
        states: The given frames, and then one for each step. They have the form of the start,
            and are tensors if it was one.
        error_bound: For each of those frames, a bound on its error that holds 95% of the time, as
            a share of the monitor's `motion`. It is 0 for a given frame, and infinite where there
            is none. From 1 up, it says only that the frame may be anywhere.
        trusted_steps: The number of steps before the bound reaches 30%.
        reason: Why the next step is not trusted, or None if all are.
        signals: By name, the parts that add up to the bound in quadrature. They end where the
            calibration does.
        given_frames: How many of the `states` were given: 1, or a model's history. A map has 0.

    Example:
        >>> run = ts.monitor(net, data=runs).run(states[0], steps=30)
        >>> run.states.shape, run.error_bound.shape, run.trusted_steps
        (torch.Size([31, 32]), (31,), ...)
        >>> _ = run.figure()
    """

    states: Any
    error_bound: Any
    trusted_steps: Any
    reason: Any
    signals: dict[str, Array]
    given_frames: int

    @classmethod
    def of(
        cls,
        states: Array | None,
        space: Space,
        bounds: Bounds,
        given_frames: int,
        *,
        is_batch: bool,
    ) -> "MonitoredRun":
        """From arrays with an axis of runs, which is dropped if a single start was given."""
        rows = slice(None) if is_batch else 0

        def for_each_frame(values: Array) -> Any:
            if not given_frames:
                return values[rows, 0]
            return np.pad(values, ((0, 0), (given_frames, 0)))[rows]

        reasons = [bounds.reason(run) for run in range(len(bounds.values))]
        return cls(
            states=None if states is None else in_its_form(space, states[rows], library_of(states)),
            error_bound=for_each_frame(bounds.values),
            trusted_steps=bounds.trusted_steps if is_batch else int(bounds.trusted_steps[0]),
            reason=reasons[rows],
            signals={name: for_each_frame(part) for name, part in bounds.parts.items()},
            given_frames=given_frames,
        )

    @property
    def outputs(self) -> Any:
        """A map's outputs. It is another name for `states`."""
        return self.states

    @property
    def trusted(self) -> Array:
        """For each entry of `error_bound`, whether it and all before it are under 30%."""
        is_under = np.asarray(self.error_bound) < TRUSTED
        return np.logical_and.accumulate(is_under, axis=-1) if self.given_frames else is_under

    @property
    def is_batch(self) -> bool:
        return np.ndim(self.trusted_steps) > 0

    def figure(self) -> "Figure":
        """The bound as a Matplotlib figure. That of a single run also shows its signals."""
        charts = import_module("...plots.monitor_charts", __package__)
        return cast("Figure", charts.figure_of(self))

    def __repr__(self) -> str:
        if not self.is_batch:
            return " ".join(filter(None, [self._of_one(), self.reason]))
        noun = "Run" if self.given_frames else "Case"
        reasons = [f"  {noun} {i}: {text}" for i, text in enumerate(self.reason) if text]
        lines = [self._of_a_batch(), *reasons[:_LISTED_REASONS]]
        if len(reasons) > _LISTED_REASONS:
            lines.append(f"  `reason` has {len(reasons) - _LISTED_REASONS:,} more.")
        return "\n".join(lines)

    def _of_one(self) -> str:
        if not self.given_frames:
            bound = percent(float(self.error_bound))
            return f"Trusted, with a bound of {bound}." if self.trusted_steps else "Not trusted."
        steps = len(self.error_bound) - self.given_frames
        if self.reason:
            return f"Trusted for {self.trusted_steps:,} of {steps:,} steps."
        return f"Trusted to its end, with a bound of at most {percent(self.error_bound.max())}."

    def _of_a_batch(self) -> str:
        whole = f"{self.reason.count(None):,} of {len(self.reason):,}"
        if not self.given_frames:
            return f"{whole} cases are trusted."
        steps = self.error_bound.shape[1] - self.given_frames
        median = np.median(self.trusted_steps)
        return (
            f"{whole} runs are trusted for all {steps:,} steps, and the median for {median:,.0f}."
        )
