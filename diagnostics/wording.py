"""A report's numbers as text, for the terminal, the page and documents."""

import math
from collections.abc import Callable
from typing import Any

from .report import Report
from .sections import Both, Finding, Number, Severity


def finding(code: str, text: str, severity: Severity = "warning") -> Finding:
    return Finding(code=code, severity=severity, text=text)


def percent(value: float | None, decimals: int = 1) -> str:
    """A share as a percentage, or as a plain number if it is too small for one."""
    if value is None:
        return "undefined"
    if value == 0 or 1e-3 <= value < 100:
        return f"{value:.{decimals}%}"
    if 100 <= value < math.inf:
        return f"{100 * value:,.0f}%" if value < 1e4 else f"{100 * value:.1e}%"
    return f"{100 * value:.2g}%" if 1e-5 <= value < 1 else f"{value:.1e}"


def _if_defined(value: float | None) -> str | None:
    return None if value is None else percent(value)


def headline(report: Report) -> dict[str, str]:
    """The main metrics, with their spread over states and prompts where there is one."""

    def shown(name: str, form: Callable[[Any], str], *, is_mean: bool = True) -> str:
        if (value := getattr(report.metrics, name)) is None:
            return "undefined"
        spread = getattr(report.spread.metrics, name) if report.spread and is_mean else None
        return form(value) + (f" ± {form(spread)}" if spread is not None and spread > 1e-12 else "")

    if not report.request.has_solver:
        return {
            "Anomaly error": shown("anomaly_error", percent),
            "Prediction error": shown("prediction_error", percent),
        }
    figures = {
        "Tangent error": shown("tangent_error", percent),
        "Anomaly error": shown("anomaly_error", percent),
        "Prediction error": shown("prediction_error", percent),
        "Map error": shown("map_error", percent),
        "Trusted modes": shown("trusted_modes", "{:.3g}".format, is_mean=False),
        "Excess growth": shown("excess_growth", lambda v: f"{round(v, 3) + 0:+.1%}", is_mean=False),
    }
    if not report.request.horizon:
        del figures["Excess growth"]
    return figures


def further_figures(report: Report) -> dict[str, str]:
    """The other metrics, and how the report was made. What is undefined is left out."""

    def both(pair: Both[Number], form: str = ".3g") -> str | None:
        values = [value for _, value in pair]
        return None if None in values else " / ".join(f"{round(v, 9) + 0:{form}}" for v in values)

    metrics, stability, unsure = report.metrics, report.stability, report.uncertainty
    figures = {
        **{
            f"Tangent error by {name}": percent(each.tangent_error)
            for name, each in (report.by_input or {}).items()
        },
        "Tangent error of each channel": report.by_channel
        and ", ".join(map(percent, report.by_channel.tangent_error)),
        "Anomaly error of each channel": report.by_channel
        and ", ".join(map(percent, report.by_channel.anomaly_error)),
        "Tangent error along the data": _if_defined(metrics.tangent_error_along_data),
        "Compounded error, for ranking models": _if_defined(metrics.compounded_error),
        "Gain error": _if_defined(metrics.gain_error),
        "Phase error, every mode weighted alike": None
        if metrics.phase_error is None
        else f"{metrics.phase_error:.2g} rad",
        "Coupling, model / true": both(metrics.off_block, ".1%"),
        "Spectral radius, model / true": both(stability.spectral_radius),
        "Share kept of an added constant, model / true": both(stability.mean.gain),
        "Mean produced by a zero-mean change, model / true": both(stability.mean.leak),
        "Standard error of the tangent error": unsure and _if_defined(unsure.tangent_error or None),
        "Uncertainty of the excess growth": unsure and _if_defined(unsure.excess_growth or None),
        "Uncertainty from finite differences": unsure
        and _if_defined(unsure.finite_differences or None),
    }
    sides = {"Model": report.differentiation, "Truth": report.truth_differentiation}
    for side, made in sides.items():
        if made:
            figures[f"{side} differentiated by"] = f"{made.method.replace('_', ' ')}, {made.dtype}"
    return {label: text for label, text in figures.items() if text}
