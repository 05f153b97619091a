"""What is wrong with the model, in plain words. A finding appears only where it matters."""

from collections.abc import Iterator

from ...core.trees import Tree
from ...formats.resampling import WARNING
from ..report import Report
from ..sections import Finding, Severity
from ..wording import finding, percent
from . import caveats
from .decoder_findings import decoder_findings
from .evidence import Evidence
from .responses import GOOD, POOR
from .verdict import verdict

# A cause is named if it alone makes this share of the tangent error.
_MAIN_CAUSE = 0.6


def findings(report: Report, evidence: Evidence) -> list[Finding]:
    """The verdict first, then the rest by severity."""
    rest = [
        *caveats.of_solver(report),
        *caveats.of_units(report, evidence.unscored_error),
        *evidence.model.findings("model"),
        *(evidence.truth.findings("truth") if report.request.truth else ()),
        *decoder_findings(report),
        *map(_of_the_states, evidence.notes),
    ]
    if not evidence.mismatches:
        rest += [
            *_causes(report, evidence.causes),
            *_reach(report, evidence),
            *_growth(report, evidence),
        ]
        rest += [*_constraint(report), *_inputs(report)]
    rest += caveats.of_setting(report, evidence.metadata)
    order = ("error", "warning", "info")
    rest.sort(key=lambda found: order.index(found.severity))
    return [verdict(report, evidence), *rest]


def _of_the_states(note: str) -> Finding:
    severity: Severity = "warning" if note.startswith(WARNING) else "info"
    return finding("state_resampled", note.removeprefix(WARNING), severity)


def _causes(report: Report, causes: Tree) -> Iterator[Finding]:
    error, unsure = report.metrics.tangent_error or 0, report.uncertainty
    if error - ((unsure and unsure.finite_differences) or 0) < GOOD:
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
    prediction = report.metrics.anomaly_error
    # Both on the tangent error's scale, or every model of a short step would get this.
    if causes["prediction"] < GOOD and error > max(2 * GOOD, 5 * causes["prediction"]):
        text = (
            f"The prediction is only {percent(prediction)} off, which hides the operator's error; "
            "`repair` trains on the true tangents."
        )
        yield finding("prediction_hides_error", text)


def _reach(report: Report, evidence: Evidence) -> Iterator[Finding]:
    """The ways in which a verdict that passes the model could mislead."""
    metrics, band = report.metrics, evidence.data_bandwidth
    noise = 10 * (evidence.truth.differenced + evidence.model.differenced)
    if (
        metrics.tangent_error is None
        or metrics.tangent_error >= POOR
        or metrics.trusted_modes is None
    ):
        return
    if report.spaces.input.kind == "numbers":
        return
    if metrics.tangent_error < 2 * GOOD and (metrics.map_error or 0) > 1.5 * POOR + noise:
        text = (
            f"The model is right only where the data has energy: its map is "
            f"{percent(metrics.map_error)} off. Gradients through it may be wrong; `assess` "
            "measures by how much, and `repair` trains it on the true tangents."
        )
        yield finding("wrong_beyond_data", text)
    if metrics.trusted_modes < min(band, len(report.gains.k)) and metrics.tangent_error >= GOOD / 2:
        text = (
            f"The response is unreliable from mode {metrics.trusted_modes + 1} on, and the data "
            f"reaches mode {band}."
        )
        yield finding("unreliable_modes", text)


def _growth(report: Report, evidence: Evidence) -> Iterator[Finding]:
    growth = evidence.growth
    if not report.request.has_solver or not (growth.is_shown or growth.is_open):
        return
    if growth.is_open:
        lowest, highest = f"{growth.lowest:+.1%}", f"{growth.highest:+.1%}"
        text = (
            f"The excess growth is {lowest}, right at the limit for a warning."
            if lowest == highest
            else f"The excess growth lies between {lowest} and {highest}, and the audit cannot "
            "find the Jacobian's largest eigenvalue more closely."
        ) + " `assess` runs the model, and shows whether it stays bounded."
        yield finding("growth_uncertain", text, "info")
        return
    model, true = growth.radii
    where = f" at state {growth.case}" if report.request.is_test_set else ""
    text = (
        f"The model's spectral radius is {model:.4g} and the truth's {true:.4g}{where}. One step "
        "proves nothing about a nonlinear run of many: check it with `assess` or `rollout`. "
        "`stabilize` or `repair` can damp it."
    )
    yield finding("false_growth", text)


def _constraint(report: Report) -> Iterator[Finding]:
    error, along = report.metrics.tangent_error or 0, report.metrics.tangent_error_along_data
    if error >= GOOD and along is not None and along < error / 4 and report.request.basis != "pod":
        text = (
            f"Along differences between your states the tangent error is only {percent(along)}. "
            "The data obeys a constraint, such as a wall or no divergence, that the audit's "
            'directions break; `basis="pod"` keeps to it.'
        )
        yield finding("constrained_data", text, "info")


def _inputs(report: Report) -> Iterator[Finding]:
    for name, metrics in (report.by_input or {}).items():
        if name != report.varied and (error := metrics.tangent_error or 0) >= GOOD:
            text = f"Its response to the input {name} is {percent(error)} off."
            yield finding("input_response_differs", text, "error" if error >= POOR else "warning")
