"""The first finding: how far off the outputs are, and what the Jacobian adds to that."""

import numpy as np

from ..report import Report
from ..sections import Finding, Severity
from ..wording import finding, percent
from .evidence import Evidence
from .mismatch import Mismatch
from .responses import GOOD, POOR

WRONG_PREDICTION = 0.3
_GRADES = [
    (GOOD, "operator_matches", "matches"),
    (POOR, "operator_differs", "is only rough"),
    (np.inf, "operator_wrong", "is wrong"),
]
_SEVERITY: dict[str, Severity] = {
    "operator_matches": "info",
    "no_solver": "info",
    "operator_wrong": "error",
}


def verdict(report: Report, evidence: Evidence) -> Finding:
    """The verdict: first the outputs, which a run is made of, and then the Jacobian."""
    metrics = report.metrics
    if evidence.mismatches:
        return _setup_mismatch(report, evidence.mismatches)
    code, judged = _jacobian(report, evidence)
    severity = _SEVERITY.get(code, "warning")
    if code == "operator_matches" and evidence.growth.is_shown:
        severity = "warning"
    if (metrics.anomaly_error or 0) >= WRONG_PREDICTION:
        severity = "error"
    parts = _outputs(report), judged, _growth(report, evidence)
    return finding(code, " ".join(filter(None, parts)), severity)


def _outputs(report: Report) -> str:
    if (error := report.metrics.anomaly_error) is None:
        return ""
    return f"Its anomaly error is {percent(error)}{_where(report, 'anomaly_error')}."


def _where(report: Report, metric: str) -> str:
    errors = getattr(report.by_channel, metric, [])
    if len(errors) < 2:
        return ""
    worst = errors.index(max(error for error in errors if error is not None))
    return f" in {report.spaces.output.channel_label(worst)}, the worst"


def _jacobian(report: Report, evidence: Evidence) -> tuple[str, str]:
    if not report.request.has_solver:
        return (
            "no_solver",
            "Data cannot show whether its Jacobian is right; a solver as `truth` would.",
        )
    if (error := report.metrics.tangent_error) is None:
        return "no_true_response", "The true response is zero, so its errors are undefined."
    data = "this data" if report.request.is_test_set else "data like this"
    of = f" for the input {report.varied}" if report.varied else ""
    measured = (
        f"on {data}: its tangent error{of} is {percent(error)}{_where(report, 'tangent_error')}"
    )
    unsure = report.uncertainty
    sampling, differences = (
        (unsure.tangent_error or 0, unsure.finite_differences or 0) if unsure else (0, 0)
    )
    if min(abs(error - GOOD), abs(error - POOR)) < (margin := 2 * sampling + differences):
        remedy = "More `modes` would make more of it exact"
        if differences > 2 * sampling:
            side = "solver" if evidence.truth.differenced > evidence.model.differenced else "model"
            remedy = (
                f"The doubt is that of the {side}'s finite differences; tighten its tolerances, "
                "run it in float64, or write it in torch or JAX"
            )
        text = f"The audit can't tell how good the operator is {measured}"
        return "operator_uncertain", f"{text}, give or take {percent(margin)}. {remedy}."
    code, word = next((code, word) for limit, code, word in _GRADES if not error >= limit)
    return code, f"The learned operator {word} {measured}. {_reach(report)}".strip()


def _reach(report: Report) -> str:
    metrics, modes = report.metrics, len(report.phase.k)
    if report.spaces.input.kind == "numbers" or metrics.map_error is None:
        return ""
    text = f"With modes 1 to {modes} weighted alike, its map error is {percent(metrics.map_error)}"
    if (metrics.trusted_modes or 0) >= max(modes, len(report.gains.k)):
        return f"{text}."
    if metrics.trusted_modes == 0:
        return f"{text}, and no mode is reliable."
    return f"{text}, and it is reliable up to mode {metrics.trusted_modes}."


def _growth(report: Report, evidence: Evidence) -> str:
    growth = evidence.growth
    if not report.request.horizon or evidence.metadata.hidden:
        return ""
    if not report.request.has_solver:
        if not growth.is_shown:
            return ""
        return f"Some perturbation grows {percent(growth.value)} a step; the truth's may too."
    if growth.is_shown:
        excess = percent(growth.value)
        return (
            f"It may not stay bounded: some perturbation has an excess growth of {excess} a step."
        )
    if growth.is_open:
        return "The audit can't tell whether some perturbation grows too fast."
    return "No perturbation grows too fast in one step."


def _setup_mismatch(report: Report, mismatches: list[Mismatch]) -> Finding:
    request = report.request

    def described(mismatch: Mismatch) -> str:
        time, size = mismatch.time_factor, mismatch.length_factor
        if request.truth:
            steps = f"{time:g} steps" if time > 1 else f"1/{1 / time:g} of a step"
            return f"if one step of the model is {steps} of the truth (a factor of {time:.3g})"
        length = ",".join(f"{size * each:.4g}" for each in np.ravel(request.length))
        parts = []
        if time != 1:
            parts.append(f"horizon={time * request.horizon:.4g} (a factor of {time:.3g})")
        if size != 1:
            parts.append(f"length={length} (a factor of {size:.3g})")
        return "with " + " and ".join(parts)

    text = (
        "The setup looks wrong, and not the model. Its tangent error of "
        f"{percent(report.metrics.tangent_error)} falls to {percent(mismatches[0].tangent_error)} "
        f"{', or '.join(map(described, mismatches))}. Audit it again with the setup that it was "
        "trained for."
    )
    return finding("setup_mismatch", text)
