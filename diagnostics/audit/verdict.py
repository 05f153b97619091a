"""The first finding: is the model right on this data, where does that end, and is it stable?"""

import numpy as np

from ..report import Report
from ..sections import Finding
from ..wording import finding, percent
from .mismatch import Mismatch

GOOD, POOR = 0.05, 0.2
# About 1% a step, which is 170% in a hundred steps.
_FALSE_GROWTH = 0.009


def verdict(report: Report, mismatches: list[Mismatch]) -> Finding:
    error = report.metrics.tangent_error
    if mismatches:
        return _setup_mismatch(report, mismatches)
    if error is None:
        return finding("no_true_response", "The true response is zero, so errors are undefined.")
    data = "this data" if report.request.states is not None else "data like this"
    measured = (
        f"on {data}: its tangent error is {percent(error)}. {_reach(report)} {_growth(report)}"
    )
    if error >= POOR:
        return finding(
            "operator_wrong", f"The learned operator is wrong {measured}".strip(), "error"
        )
    if error >= GOOD:
        return finding("operator_differs", f"The learned operator is only rough {measured}".strip())
    text = f"The learned operator matches {measured}".strip()
    return finding("operator_matches", text, "warning" if grows_falsely(report) else "info")


def grows_falsely(report: Report) -> bool:
    """A steady problem's solution is never fed back, so it has nothing to grow."""
    return report.request.horizon > 0 and (report.metrics.excess_growth or 0) > _FALSE_GROWTH


def _reach(report: Report) -> str:
    metrics, modes = report.metrics, len(report.phase.k)
    text = f"With modes 1 to {modes} weighted alike it is {percent(metrics.map_error)} off"
    if metrics.trusted_modes >= max(modes, len(report.gains.k)):
        return f"{text}."
    if metrics.trusted_modes == 0:
        return f"{text}, and no mode is reliable."
    return f"{text}, and it is reliable up to mode {metrics.trusted_modes}."


def _growth(report: Report) -> str:
    if not report.request.horizon:
        return ""
    text = "No perturbation grows too fast"
    if grows_falsely(report):
        excess = percent(report.metrics.excess_growth)
        text = f"It may not stay bounded: some perturbation grows {excess} a step too fast"
    if (forecast := report.metrics.compounded_error) is None:
        return f"{text}."
    return f"{text}, and a linear forecast of its error after 20 steps is {percent(forecast)}."


def _setup_mismatch(report: Report, mismatches: list[Mismatch]) -> Finding:
    request = report.request

    def described(mismatch: Mismatch) -> str:
        time, size = mismatch.time_factor, mismatch.length_factor
        if request.truth:
            steps = f"{time:g} steps" if time > 1 else f"1/{1 / time:g} of a step"
            return f"if one step of the model is {steps} of the truth (a factor of {time:.3g})"
        length = ",".join(f"{size * each:.4g}" for each in np.ravel(request.length))
        parts = [f"horizon={time * request.horizon:.4g} (a factor of {time:.3g})"] * (time != 1)
        parts += [f"length={length} (a factor of {size:.3g})"] * (size != 1)
        return "with " + " and ".join(parts)

    text = (
        "The setup looks wrong, and not the model. Its tangent error of "
        f"{percent(report.metrics.tangent_error)} falls to {percent(mismatches[0].tangent_error)} "
        f"{', or '.join(map(described, mismatches))}. Audit it again with the setup that it was "
        "trained for."
    )
    return finding("setup_mismatch", text)
