"""What an audit finds: one report for REST, Python, the command line and the dashboard."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ..problems.defaults import defaults
from ..solvers.registry import find_equation
from .drawn import Drawn
from .record import Record
from .sections import (
    Both,
    Budget,
    ByChannel,
    Causes,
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
    Spaces,
    Spread,
    Stability,
    Uncertainty,
    Values,
)
from .titles import unusual_settings

if TYPE_CHECKING:
    from pandas import DataFrame


class Report(Drawn):
    """The result of an audit.

    `metrics` are means over the states and prompts. Everything that is plotted belongs to one
    state, `shown_state`: its curves are means over the prompts, and its arrays the first prompt's.

    Example:
        >>> report = ts.audit(net, truth=solver, states=states)
        >>> report.findings[0].code
        'operator_matches'
    """

    request: Record = Field(description="Every argument, with its default filled in")
    model: ModelSummary
    assumptions: list[str] = Field([], description="What was guessed because nobody gave it")
    x: Curve
    axes: Rows = Field(description="The positions along each axis; the first is `x`")
    base: Values = Field(description="The shown state; null where it is masked")
    prediction: Both[Values] = Field(description="The outputs at that state")
    gains: Gains = Field(description="The size of the response to each mode")
    map: Maps
    columns: MapColumns
    channels: ChannelBlocks | None = None
    phase: Phase
    metrics: Metrics = Field(description="Means over the states and prompts")
    causes: Causes | None = None
    by_channel: ByChannel | None = Field(None, description="`metrics` has the worst of these")
    by_input: dict[str, Metrics] | None = Field(
        None, description="For the derivative with respect to each named input"
    )
    varied: str | None = Field(None, description="For a map, the input that the report is about")
    spaces: Spaces
    missing: dict[str, str] = Field({}, description="Why a metric could not be measured")
    spread: Spread | None = None
    uncertainty: Uncertainty | None = None
    per_state: list[dict[str, Number]] | None = Field(None, description="Each state's metrics")
    shown_state: int | None = Field(None, description="Its index in `states`")
    findings: list[Finding] = Field(description="The verdict comes first")
    setup_mismatch: SetupMismatch | None = None
    stability: Stability
    differentiation: Differentiation = Field(description="How the model was differentiated")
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
            >>> scalars = ts.audit(net, truth=solver, states=states).scalars()
            >>> round(scalars["prediction_error"], 2)
            0.01
        """
        spread = self.spread.metrics.flat() if self.spread else {}
        values = self.metrics.flat() | {f"{name}_std": value for name, value in spread.items()}
        for name, metrics in (self.by_input or {}).items():
            values[f"tangent_error_{name}"] = metrics.tangent_error
        return {name: float(value) for name, value in values.items() if value is not None}

    def to_pandas(self) -> "DataFrame":
        """A row of metrics for each state.

        Example:
            >>> report = ts.audit(net, truth=solver, states=states)
            >>> worst = report.to_pandas().nlargest(5, "tangent_error")
        """
        from pandas import DataFrame

        return DataFrame(self.per_state or [self.metrics.flat()], dtype=float).rename_axis("state")

    def base_name(self) -> str:
        if self.per_state:
            return f"state {self.shown_state} of {len(self.per_state)}"
        return self.request.base if isinstance(self.request.base, str) else "given values"

    def title(self) -> str:
        request = self.request
        word = "on" if request.reference == request.equation else "against"
        parts = [f"Model {self.model.name} {word} {request.reference}"]
        if request.eta is not None:
            parts.append("η = " + ", ".join(f"{value:g}" for value in np.ravel(request.eta)))
        if self.per_state:
            which = "the worst, " if request.shown is None else ""
            noun = "states" if request.horizon or request.equation else "inputs"
            parts.append(f"{len(self.per_state)} {noun} (plots show {which}no. {self.shown_state})")
        else:
            parts.append(f"base {self.base_name()}")
        usual = defaults(
            find_equation(request.equation),
            None,
            request.grid,
            request.basis,
            len(self.per_state or [0]),
        )
        if request.basis not in ("fourier", "sine", "cosine", "pod"):  # the space chose it
            usual["basis"] = request.basis
        usual["bandwidth"] = self.model.bandwidth or usual["bandwidth"]
        return ", ".join(parts + unusual_settings(dict(request), usual, self.prompt is not None))

    def __repr__(self) -> str:
        assumed = [f"  assumed: {text}" for text in self.assumptions]
        found = [f"  {finding.severity}: {finding.text}" for finding in self.findings]
        return "\n".join([self.title(), *assumed, *found])


class Jacobians(Section):
    """Both Jacobians: a row for each output value, and a column for each input value."""

    request: Record
    model: list[list[float]]
    true: list[list[float]]
