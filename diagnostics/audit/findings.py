"""What is wrong with the model, in plain words. A finding appears only where it matters."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...core.operator import Derivation
from ...core.trees import Tree
from ...models.card import ModelCard
from ..report import Report
from ..sections import Finding
from ..wording import finding, percent
from . import caveats
from .decoder_findings import decoder_findings
from .mismatch import Mismatch
from .verdict import GOOD, POOR, grows_falsely, verdict

# A cause is named if it alone makes this share of the tangent error.
_MAIN_CAUSE = 0.6


@dataclass
class Evidence:
    """What findings rest on that the report does not hold."""

    card: ModelCard
    data_bandwidth: int
    model: caveats.Doubts = field(default_factory=caveats.Doubts)
    truth: caveats.Doubts = field(default_factory=caveats.Doubts)
    truth_error: float | None = None
    causes: Tree = field(default_factory=dict)
    mismatches: list[Mismatch] = field(default_factory=list)
    notes: tuple[str, ...] = ()

    def add(self, model: Derivation, truth: Derivation) -> None:
        self.model.add(model)
        self.truth.add(truth)
        if truth.solver_error is not None:
            self.truth_error = max(self.truth_error or 0.0, truth.solver_error)


def findings(report: Report, evidence: Evidence) -> list[Finding]:
    """The verdict first, then the rest by severity."""
    rest = [
        *caveats.of_solver(report),
        *evidence.model.findings("model"),
        *(evidence.truth.findings("truth") if report.request.truth else ()),
        *decoder_findings(report),
        *(finding("state_resampled", note, "info") for note in evidence.notes),
    ]
    if not evidence.mismatches:
        rest += [*_causes(report, evidence.causes), *_reach(report, evidence), *_growth(report)]
    rest += caveats.of_setting(report, evidence.card)
    order = ("error", "warning", "info")
    rest.sort(key=lambda found: order.index(found.severity))
    return [verdict(report, evidence.mismatches), *rest]


def _causes(report: Report, causes: Tree) -> Iterator[Finding]:
    if (error := report.metrics.tangent_error or 0) < GOOD:
        return
    main = {name for name, size in causes.items() if size > _MAIN_CAUSE * error}
    gain, size = percent(causes["gain"]), f"({percent(causes['coupling'])} of the true response)."
    if "phase" in main:
        turned = f"the data's modes are turned by {causes['angle']:.2g} rad (weighted by the data)"
        text = f"Gains match but phases don't: gains are {gain} off, while {turned}."
        gains_match = causes["gain"] < min(error / 2, POOR)
        yield finding("phase_mismatch", text if gains_match else f"Phases are wrong: {turned}.")
    if "gain" in main:
        yield finding("gain_mismatch", f"Gains are {gain} off: the data's modes have wrong sizes.")
    if "coupling" in main and causes["model_coupling"] > 1.25 * causes["true_coupling"]:
        text = f"Spurious coupling: the model mixes modes more than the equation does {size}"
        yield finding("spurious_coupling", text)
    elif "coupling" in main and causes["model_coupling"] < 0.8 * causes["true_coupling"]:
        text = f"Missing coupling: the equation mixes modes more than the model does {size}"
        yield finding("missing_coupling", text)
    elif "coupling" in main:
        yield finding("wrong_coupling", f"Modes are mixed in the wrong pattern {size}")
    if causes["mean"] > max(GOOD, error / 3):
        text = (
            "The equation conserves the mean and the model does not: that alone makes a tangent "
            f"error of {percent(causes['mean'])}."
        )
        yield finding("mean_not_conserved", text)
    prediction = report.metrics.prediction_error
    # Both on the tangent error's scale, or every model of a short step would get this.
    if causes["prediction"] < GOOD and error > max(2 * GOOD, 5 * causes["prediction"]):
        text = (
            f"The prediction is only {percent(prediction)} off, which hides the operator's error; "
            "`repair` trains on the true tangents."
        )
        yield finding("prediction_hides_error", text)


def _reach(report: Report, evidence: Evidence) -> Iterator[Finding]:
    """For a model that the verdict passes: the ways in which that could mislead."""
    metrics, band = report.metrics, evidence.data_bandwidth
    if metrics.tangent_error is None or metrics.tangent_error >= POOR:
        return
    if metrics.tangent_error < 2 * GOOD and (metrics.map_error or 0) > 1.5 * POOR:
        text = (
            f"The model is right only where the data has energy: its map is "
            f"{percent(metrics.map_error)} off. Gradients through it and its fast-decaying "
            "directions will be wrong; `adjoint` and `lyapunov` show by how much, and `repair` "
            "trains it on the true tangents."
        )
        yield finding("wrong_beyond_data", text)
    if metrics.trusted_modes < min(band, len(report.gains.k)) and metrics.tangent_error >= GOOD / 2:
        text = (
            f"The response is unreliable from mode {metrics.trusted_modes + 1} on, and the data "
            f"reaches mode {band}."
        )
        yield finding("unreliable_modes", text)


def _growth(report: Report) -> Iterator[Finding]:
    if grows_falsely(report):
        radius, unsure = report.stability.spectral_radius, report.uncertainty
        text = (
            f"The model's spectral radius is {radius.model:.4g} and the truth's {radius.true:.4g}"
            + f" (Arnoldi's residual is {unsure and unsure.excess_growth or 0:.1g})" * bool(unsure)
            + f" at state {report.shown_state}" * (report.shown_state is not None)
            + ". One step proves nothing about a nonlinear run of many: check it with `rollout`. "
            "`repair` can teach the model to damp it."
        )
        yield finding("false_growth", text)
