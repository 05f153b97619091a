"""A report's numbers in plain words."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from ..models.card import ModelCard
from ..models.subject import Tangent
from ..solvers import fourier
from ..solvers.arrays import State
from ..solvers.equation import ACCURACY
from ..solvers.registry import get_equation
from .report import Both, Finding, Number, Report
from .spectral import off_block_part, relative_error

GOOD, POOR = 0.05, 0.2
_TOLERANCE = 0.1
_HALF_PRECISION = {"float16": 2**-10, "bfloat16": 2**-7}


def findings(
    report: Report, card: ModelCard, tangents: list[Tangent], own: list[Finding]
) -> list[Finding]:
    """The verdict first, then the rest by severity."""
    rest = [
        *_trustworthiness(report, tangents),
        *own,
        *_structure(report),
        *_coupling(report),
        *_stability(report),
        *_setting(report, card),
    ]
    order = ("error", "warning", "info")
    return [_verdict(report), *sorted(rest, key=lambda finding: order.index(finding.severity))]


def percent(value: float | None, decimals: int = 1) -> str:
    """Errors too small or too large for a percentage are given as plain numbers."""
    if value is None:
        return "undefined"
    if value == 0 or 1e-3 <= value < 100:
        return f"{value:.{decimals}%}"
    return f"{100 * value:.2g}%" if 1e-5 <= value < 1 else f"{value:.1e}"


def headline(report: Report) -> dict[str, str]:
    """The main metrics as text, with their spread where there is one."""

    def shown(name: str, form: Callable[[Any], str]) -> str:
        value = getattr(report.metrics, name)
        if value is None:
            return "undefined"
        spread = report.spread and getattr(report.spread.metrics, name)
        return form(value) + (f" ± {form(spread)}" if spread is not None else "")

    coupling = report.metrics.off_block
    return {
        "Map error": shown("map_error", percent),
        "Prediction error": shown("prediction_error", percent),
        "Gain error": shown("gain_error", percent),
        "Phase error": shown("phase_error", lambda value: f"{value:.2g} rad"),
        "Block error": shown("block_error", percent),
        "Trusted modes": shown("trusted_modes", lambda value: f"{value:.3g}"),
        "Coupling, model / true": " / ".join(
            "undefined" if share is None else f"{share:.1%}" for _, share in coupling
        ),
    }


def stability_figures(report: Report) -> dict[str, str]:
    """What the report says of stability and of how it was made, as text."""

    def both(pair: Both[Number]) -> str:
        return " / ".join("undefined" if v is None else f"{round(v, 9) + 0:.3g}" for _, v in pair)

    stability, made = report.stability, report.differentiation
    return {
        "Spectral radius, model / true": both(stability.spectral_radius),
        "Kept of an added mean, model / true": both(stability.mean.gain),
        "Mean made from none, model / true": both(stability.mean.leak),
        "Differentiated by": f"{made.method.replace('_', ' ')}, {made.dtype}",
    }


def _finding(code: str, text: str, severity: Literal["info", "warning", "error"]) -> Finding:
    return Finding(code=code, severity=severity, text=text)


def _warning(code: str, text: str) -> Finding:
    return _finding(code, text, "warning")


def _verdict(report: Report) -> Finding:
    error, modes = report.metrics.map_error, report.request.modes
    if error is None:
        return _warning("no_true_response", "The true map is zero, so errors are undefined.")
    measured = f"on modes 1 to {modes}: the map is {percent(error)} off."
    if error < GOOD:
        return _finding("operator_matches", f"The learned operator matches {measured}", "info")
    if error < POOR:
        return _warning("operator_differs", f"The learned operator is only rough {measured}")
    return _finding("operator_wrong", f"The learned operator is wrong {measured}", "error")


def _structure(report: Report) -> Iterator[Finding]:
    metrics, request = report.metrics, report.request
    gain, whole = metrics.gain_error or 0, metrics.map_error or 0
    # Weighted by the true blocks, since a mode that has died out has no phase to speak of.
    true = np.array(report.map.true, dtype=float)
    weights = ((true - off_block_part(true)) ** 2).reshape(request.modes, -1).sum(axis=1)
    turning = np.nansum(weights * np.array(report.phase.error, dtype=float) ** 2)
    if turning > GOOD**2 * np.sum(true**2) and whole > GOOD:
        turned = f"modes are turned by {np.sqrt(turning / weights.sum()):.2f} rad (RMS)"
        if gain < min(whole / 2, POOR):
            text = f"Gains match but phases don't: gains are {percent(gain)} off, while {turned}."
        else:
            text = f"Phases are wrong: {turned}."
        yield _warning("phase_mismatch", text)
    if gain > _TOLERANCE:
        yield _warning("gain_mismatch", f"Gains are {percent(gain)} off: modes have wrong sizes.")
    if whole > _TOLERANCE and (prediction := metrics.prediction_error or 0) and prediction < GOOD:
        text = (
            f"The prediction is only {percent(prediction)} off, which hides the operator's error."
        )
        yield _warning("prediction_hides_error", text)
    trusted = metrics.trusted_modes
    if trusted < max(request.modes, request.max_mode):
        text = f"The response is unreliable above mode {trusted}."
        if trusted == 0:
            text = "The response is unreliable from mode 1 on."
        if report.model.bandwidth:
            text += f" The model was trained on modes up to {report.model.bandwidth}."
        yield _finding("unreliable_modes", text, "warning" if trusted < request.modes else "info")


def _coupling(report: Report) -> Iterator[Finding]:
    model, true = (np.array(a, dtype=float) for a in (report.map.model, report.map.true))
    wrong = relative_error(true + off_block_part(model - true), true)
    if not wrong > GOOD:
        return
    learned, exact = (np.linalg.norm(off_block_part(a)) for a in (model, true))
    size = f"({percent(wrong)} of the true map's norm)."
    if learned > 1.25 * exact:
        text = f"Spurious coupling: the model mixes modes more than the equation does {size}"
        yield _warning("spurious_coupling", text)
    elif learned < 0.8 * exact:
        text = f"Missing coupling: the equation mixes modes more than the model does {size}"
        yield _warning("missing_coupling", text)
    else:
        yield _warning("wrong_coupling", f"Modes are mixed in the wrong pattern {size}")


def _stability(report: Report) -> Iterator[Finding]:
    if (growth := report.stability.false_growth or 0) > 1 + GOOD:
        text = f"The model amplifies {growth:.3g}× a perturbation that the equation damps or keeps."
        yield _warning("false_growth", text)
    gain, leak = report.stability.mean.gain, report.stability.mean.leak
    conserved = abs((gain.true or 0) - 1) + (leak.true or 0) < 0.01
    if conserved and max(abs((gain.model or 0) - 1), leak.model or 0) > GOOD:
        text = (
            f"The equation conserves the mean and the model does not: it keeps {gain.model:.2f} "
            f"of an added constant, and makes a mean of up to {leak.model:.2g} from none."
        )
        yield _warning("mean_not_conserved", text)


def _trustworthiness(report: Report, tangents: list[Tangent]) -> Iterator[Finding]:
    if (error := report.truth_error or 0) > ACCURACY:
        text = f"This state is too rough for the reference solver: the truth is {error:.1g} off."
        yield _warning("truth_inexact", text)
    if noisy := [t.repeat_error or 0 for t in tangents if t.nondeterministic]:
        text = (
            f"Two equal calls differ by {percent(max(noisy))}, even in eval mode. The audit "
            "shows one fixed draw of the model's randomness."
        )
        yield _finding("nondeterministic", text, "error")
    if wrong := [t.check_error or 0 for t in tangents if t.gradient_mismatch]:
        text = (
            f"Autograd is {percent(max(wrong))} off the model's real response (a detach, no_grad "
            "or a kink at this state), so the audit uses finite differences."
        )
        yield _warning("gradient_mismatch", text)
    unsure = max(t.check_uncertainty or 0 for t in tangents)
    if report.differentiation.method == "finite_differences" and unsure > 1e-3:
        text = f"Finite differences leave the model's Jacobian about {percent(unsure)} uncertain."
        yield _warning("imprecise_jacobian", text)
    elif unsure > GOOD:
        text = f"Finite differences confirm autograd's Jacobian only to {percent(unsure)}."
        yield _warning("weak_gradient_check", text)
    if floor := _HALF_PRECISION.get(dtype := report.differentiation.dtype):
        text = f"The model runs in {dtype}: errors of about {percent(floor)} are its rounding."
        yield _warning("low_precision", text)


def _setting(report: Report, card: ModelCard) -> Iterator[Finding]:
    request, equation = report.request, get_equation(report.request.equation)
    if card.trained_range:
        (low, high), eta = card.trained_range, np.asarray(request.eta)
        if np.any((eta < low) | (eta > high)):
            shown = ", ".join(f"{value:g}" for value in eta.flat)
            text = (
                f"{equation.parameter.name} = {shown} is outside the trained range, "
                f"{low:g} to {high:g}."
            )
            yield _warning("eta_outside_training", text)
    if request.corruption and card.uses_prompt:
        text = (
            f"The prompt is corrupted ({request.corruption_kind}, level {request.corruption:g}); "
            "the truth is the clean equation's."
        )
        yield _finding("corrupted_prompt", text, "info")
    # An operator that is linear by construction has no training states to stay near.
    if card.bandwidth and not card.has_decoder:
        if request.bandwidth > card.bandwidth and card.uses_prompt:
            text = f"The demos have {request.bandwidth} modes; training had {card.bandwidth}."
            yield _warning("prompt_outside_training", text)
        state = np.array(report.base, dtype=float)
        yield from _state(state, card.bandwidth, equation.amplitude, card.source != "code")


def _state(state: State, bandwidth: int, amplitude: float, ours: bool) -> Iterator[Finding]:
    """The mean and size of the training states are known only for our own recipes."""
    energy = fourier.mode_energy(state)
    typical = amplitude * np.sqrt(np.sum(1.0 / np.arange(1, bandwidth + 1) ** 2))
    if ours and abs(state.mean()) > GOOD * typical:
        text = f"The state has mean {state.mean():.3g}; the model was trained on zero-mean states."
        yield _warning("state_mean_outside_training", text)
    # Fewer than one training state in a thousand lies outside these bounds.
    if ours and not typical / 3.2 < (rms := state.std()) < 2.3 * typical:
        text = (
            f"The state's amplitude (RMS {rms:.2g}) is outside what the model was trained on "
            f"(about {typical:.2g})."
        )
        yield _finding(
            "state_amplitude_outside_training", text, "warning" if rms > typical else "info"
        )
    if (beyond := energy[bandwidth + 1 :].sum()) > max(1e-3 * energy.sum(), 1e-20):
        text = (
            f"{percent(beyond / energy.sum())} of the state's energy is above mode {bandwidth}, "
            "the training bandwidth."
        )
        yield _warning("state_bandwidth_outside_training", text)
