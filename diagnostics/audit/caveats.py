"""Findings about the audit itself: how sure its numbers are, and whether it is fair."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import State
from ...core.basis import Basis
from ...core.operator import Derivation
from ...models.metadata import ModelMetadata
from ...solvers.registry import get_equation
from ..report import Report
from ..sections import Finding, Severity
from ..wording import finding, percent
from .responses import GOOD

_HALF_PRECISION = {"float16": 2**-10, "bfloat16": 2**-7}


@dataclass
class Doubts:
    """The worst that the checks found, over all of the model's or the truth's tangents."""

    repeats: float = 0.0
    gradient: float = 0.0
    differenced: float = 0.0
    check: float = 0.0
    dtype: str = ""

    def add(self, made: Derivation) -> None:
        self.dtype, unsure = made.dtype, made.check_uncertainty or 0
        if made.nondeterministic:
            self.repeats = max(self.repeats, made.repeat_error or 0)
        if made.gradient_mismatch:
            self.gradient = max(self.gradient, made.check_error or 0)
        if made.method == "finite_differences":
            self.differenced = max(self.differenced, unsure)
        else:
            self.check = max(self.check, unsure)

    def findings(self, role: str) -> Iterator[Finding]:
        prefix = "truth_" if role == "truth" else ""
        if self.repeats:
            text = (
                f"Two equal calls differ by {percent(self.repeats)}, even in eval mode. The audit "
                f"shows one fixed draw of the {role}'s randomness."
            )
            yield finding(f"{prefix}nondeterministic", text, "error")
        if self.gradient:
            text = (
                f"Autograd is {percent(self.gradient)} off the {role}'s real response (a detach, "
                "no_grad or a kink at this state), so the audit uses finite differences."
            )
            yield finding(f"{prefix}gradient_mismatch", text)
        if self.differenced > 1e-3:
            unsure = percent(self.differenced)
            text = f"Finite differences leave the {role}'s Jacobian about {unsure} uncertain."
            if role == "truth":
                text += " If it adapts its steps, tighten its tolerances."
            yield finding(f"{prefix}imprecise_jacobian", text)
        elif self.check > GOOD:
            text = (
                f"Finite differences confirm the {role}'s Jacobian only to {percent(self.check)}."
            )
            yield finding(f"{prefix}weak_gradient_check", text)
        if floor := _HALF_PRECISION.get(self.dtype):
            text = (
                f"The {role} runs in {self.dtype}: errors of about {percent(floor)} are rounding."
            )
            yield finding(f"{prefix}low_precision", text)


def of_units(report: Report, unscored_error: float) -> Iterator[Finding]:
    spaces = report.spaces
    sides = (
        {"": spaces.input}
        if report.request.horizon
        else {"input ": spaces.input, "output ": spaces.output}
    )
    for side, space in sides.items():
        names = space.names or map(str, range(len(space.scale)))
        constant = [name for name, scale in zip(names, space.scale, strict=True) if scale is None]
        if 0 < len(constant) < len(space.scale):
            text = (
                f"The {side}channel {', '.join(constant)} is constant, so it has no scale, and is "
                "neither perturbed nor scored."
            )
            is_off = unscored_error > 0 and side != "input "
            if is_off:
                text += f" The model is up to {unscored_error:.2g} off there, in its own units."
            yield finding("constant_channel", text, "warning" if is_off else "info")
    sizes = zip(spaces.output.centre, spaces.output.scale, strict=True)
    far = max((abs(centre or 0) / scale for centre, scale in sizes if scale), default=0)
    dtype = report.differentiation.dtype
    if dtype == "float32" and (floor := far * 2**-24) > 1e-3:
        text = (
            f"The output's mean is {far:.2g} times its variation, so {dtype} rounds it by about "
            f"{percent(floor)}. Subtract the mean outside the model, or run it in float64."
        )
        yield finding("low_precision", text)


def of_solver(report: Report) -> Iterator[Finding]:
    name, error = report.request.equation, report.truth_error or 0
    if name and error > get_equation(name).promised_accuracy:
        text = f"This state is too rough for the reference solver: the truth is {error:.1g} off."
        yield finding("truth_inexact", text)


def of_setting(report: Report, model: ModelMetadata) -> Iterator[Finding]:
    request = report.request
    equation = get_equation(name) if (name := request.equation or model.equation) else None
    if model.hidden:
        text = (
            "The audit holds the hidden state fixed, at the None with which a run starts, so it "
            "speaks only for the first step. Forecasts, free runs and gradients carry that state."
        )
        yield finding("hidden_state_fixed", text, "info")
    if model.trained_range and request.eta is not None:
        (low, high), eta = model.trained_range, np.asarray(request.eta)
        if np.any((eta < low) | (eta > high)):
            shown = ", ".join(f"{value:g}" for value in eta.flat)
            text = (
                f"{equation.parameter.name if equation else 'η'} = {shown} is outside the trained "
                f"range, {low:g} to {high:g}."
            )
            yield finding("eta_outside_training", text)
    if request.corruption and model.uses_prompt:
        text = (
            f"The prompt is corrupted ({request.corruption_kind}, level {request.corruption:g}); "
            "the truth is the clean equation's."
        )
        yield finding("corrupted_prompt", text, "info")
    # An operator that is linear by construction has no training states to stay near.
    if not model.bandwidth or model.has_decoder:
        return
    if request.bandwidth > model.bandwidth and model.uses_prompt and not request.prompt:
        text = f"The demos have {request.bandwidth} modes; training had {model.bandwidth}."
        yield finding("prompt_outside_training", text)
    if request.basis not in ("fourier", "sine", "cosine") or not request.n:
        return
    state, grid = np.array(report.base, dtype=float), request.grid
    basis, anomaly = Basis.on(grid), grid.fitted([state]).anomalies(state)
    # The mean and size of the training states are known only for our own recipes.
    if equation and model.source != "code":
        usual = equation.parameter.default
        typical = equation.typical_states(request.grid, usual, model.bandwidth).std()
        yield from _size(state, float(typical))
    energy = basis.coefficients(anomaly[None])[0] ** 2
    beyond = energy[basis.shells > model.bandwidth].sum()
    if request.basis == "fourier" and beyond > max(1e-3 * energy.sum(), 1e-20):
        text = (
            f"{percent(beyond / energy.sum())} of the state's energy is above mode "
            f"{model.bandwidth}, the training bandwidth."
        )
        yield finding("state_bandwidth_outside_training", text)


def _size(state: State, typical: float) -> Iterator[Finding]:
    if abs(state.mean()) > GOOD * typical:
        text = f"The state has mean {state.mean():.3g}; the model was trained on zero-mean states."
        yield finding("state_mean_outside_training", text)
    # Fewer than one training state in a thousand lies outside these bounds.
    if not typical / 3.2 < (rms := state.std()) < 2.3 * typical:
        text = (
            f"The state's amplitude (RMS {rms:.2g}) is outside what the model was trained on "
            f"(about {typical:.2g})."
        )
        severity: Severity = "warning" if rms > typical else "info"
        yield finding("state_amplitude_outside_training", text, severity)
