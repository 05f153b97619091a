"""What an audit finds: one report for REST, Python, the command line and the dashboard."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ..solvers.registry import get_equation
from .problem.defaults import defaults
from .problem.request import ResolvedRequest
from .sections import (
    Both,
    Budget,
    ChannelBlocks,
    Curve,
    Decoder,
    Differentiation,
    Encoder,
    Finding,
    Gains,
    MapColumns,
    Maps,
    Metrics,
    ModelSummary,
    Number,
    Phase,
    PromptPairs,
    Rows,
    Section,
    SetupMismatch,
    Spread,
    Stability,
    Uncertainty,
    Values,
    printable,
)
from .titles import unusual_settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Report(Section):
    """The result of an audit.

    `metrics` are means over the states and prompts. Everything that is plotted belongs to one
    state, `shown_state`: its curves are means over the prompts, and its arrays the first prompt's.

    Example:
        >>> report = tangentscope.audit("burgers", states=20)
        >>> report.metrics.tangent_error, report.findings[0].text
    """

    request: ResolvedRequest
    model: ModelSummary
    assumptions: list[str] = Field([], description="What was guessed because nobody gave it")
    x: Curve
    axes: Rows = Field(description="The positions along each axis; the first is `x`")
    base: Values
    prediction: Both[Values]
    gains: Gains
    map: Maps
    columns: MapColumns
    channels: ChannelBlocks | None = None
    phase: Phase
    metrics: Metrics
    spread: Spread | None = None
    uncertainty: Uncertainty | None = None
    per_state: list[dict[str, Number]] | None = Field(None, description="Each state's metrics")
    shown_state: int | None = Field(None, description="Its index in `states`")
    findings: list[Finding]
    setup_mismatch: SetupMismatch | None = None
    stability: Stability
    differentiation: Differentiation
    truth_differentiation: Differentiation | None = Field(None, description="For a user's truth")
    truth_error: Number = Field(description="Estimated relative error of the reference solver")
    prompt: PromptPairs | None = Field(description="null for a model that takes no prompt")
    encoder: Encoder | None = None
    decoder: Decoder | None = None
    budget: Budget | None = None

    def scalars(self) -> dict[str, float]:
        """The metrics as a flat dict for a logger, with `…_std` if there is a spread.

        What is undefined is left out.

        Example:
            >>> for name, value in report.scalars().items():
            ...     writer.add_scalar(f"audit/{name}", value, step)
        """
        spread = self.spread.metrics.flat() if self.spread else {}
        values = self.metrics.flat() | {f"{name}_std": value for name, value in spread.items()}
        return {name: float(value) for name, value in values.items() if value is not None}

    def to_pandas(self) -> "DataFrame":
        """A row of metrics for each state.

        Example:
            >>> report.to_pandas().nlargest(5, "tangent_error")
        """
        from pandas import DataFrame

        return DataFrame(self.per_state or [self.metrics.flat()], dtype=float).rename_axis("state")

    def figure(self, *, log_gains: bool = False) -> "Figure":
        """Every chart of the audit as one Matplotlib figure.

        Example:
            >>> report.figure().savefig("audit.pdf")
        """
        from ..plots.sheets import figure_of

        return figure_of(self, log_gains=log_gains)

    def base_name(self) -> str:
        if self.per_state:
            return f"state {self.shown_state} of {len(self.per_state)}"
        return self.request.base if isinstance(self.request.base, str) else "given values"

    def title(self) -> str:
        request = self.request
        parts = [
            f"Model {self.model.name} {'against' if request.truth else 'on'} {request.reference}"
        ]
        if request.eta is not None:
            parts.append("η = " + ", ".join(f"{value:g}" for value in np.ravel(request.eta)))
        if self.per_state:
            which = "the worst, " * (request.shown is None)
            parts.append(f"{len(self.per_state)} states (plots show {which}no. {self.shown_state})")
        else:
            parts.append(f"base {self.base_name()}")
        usual = defaults(
            get_equation(request.equation) if request.equation else None,
            None,
            request.grid,
            request.basis,
        )
        usual["bandwidth"] = self.model.bandwidth or usual["bandwidth"]
        return ", ".join(parts + unusual_settings(dict(request), usual, self.prompt is not None))

    def __repr__(self) -> str:
        assumed = [f"  assumed: {text}" for text in self.assumptions]
        found = [f"  {finding.severity}: {finding.text}" for finding in self.findings]
        return "\n".join([self.title(), *assumed, *found])

    __str__ = printable


class Jacobians(Section):
    """Both Jacobians: a row for each output value, and a column for each input value."""

    request: ResolvedRequest
    model: list[list[float]]
    true: list[list[float]]
