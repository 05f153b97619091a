"""What a response to one perturbation says, and why it may differ from the verdict."""

from typing import Any

import numpy as np

from ...diagnostics.report import Report
from ...diagnostics.sections import Response
from ...diagnostics.wording import percent
from ...plots.charts import numbers
from ..client import Api, Fields

# Shares of the perturbation's size: of a response that has all but died out, and of a part of
# the perturbation that is worth a word.
_DIED_OUT, _NOTABLE = 0.05, 1e-3


def response_sentences(report: Report, response: Response, name: str) -> str:
    is_alike = report.request.horizon or report.request.equation
    if not (is_alike and report.spaces.input.kind == "grid"):  # plain RMS sizes would not compare
        if response.error is None:
            return f"The true response to {name} is zero, so there is no relative error."
        return f"The model's response to {name} is {_share(response.error)} off the true one."
    cause, true = _size(report, response.direction), _size(report, response.true)
    if not cause:
        return "This perturbation is zero everywhere, so nothing responds."
    gap = _size(report, numbers(response.model) - numbers(response.true)) / cause
    apart = f"The two responses differ by {_share(gap)} of the perturbation's size."
    if response.error is None:
        return f"The true response to {name} is zero, so there is no relative error. {apart}"
    text = f"The model's response to {name} is {_share(response.error)} off the true one."
    if response.error >= 10:
        times = f"{float(f'{response.error:.2g}'):,.15g}"
        text = f"The model's response to {name} is off by {times} times the size of the true one."
    if true < _DIED_OUT * cause and response.error > _DIED_OUT:
        text += (
            f" But the true response is only {_share(true / cause)} of the perturbation, and "
            f"the error is relative to that. {apart}"
        )
    return text


async def outside_the_maps(api: Api, report: Report, response: Response, fields: Fields) -> str:
    """Sentences on what the mean and the modes beyond the maps add to the error on a line."""
    values, modes = numbers(response.direction), report.request.modes
    coefficients = np.fft.rfft(values)
    k, least = np.arange(len(coefficients)), _NOTABLE * _size(report, values)
    inside = np.fft.irfft(coefficients * ((k > 0) & (k <= modes)), len(values))
    outside = {"a mean": values.mean(), f"modes above {modes}": values - values.mean() - inside}
    if not (found := [name for name, part in outside.items() if _size(report, part) > least]):
        return ""
    text = f" This perturbation has {' and '.join(found)}, which the maps below leave out."
    if _size(report, inside) > least:
        error = (await api.jvp(fields | {"direction": inside.tolist()})).error
        text += f" The response to its modes 1 to {modes} alone is {_share(error)} off."
    return text


def _size(report: Report, values: Any) -> float:
    """The RMS, with each channel in units of its own."""
    values = numbers(values)
    if report.channels:
        values = values.T / [rms or 1 for rms in report.channels.rms]
    return float(np.sqrt(np.nanmean(values**2)))


def _share(value: float | None) -> str:
    """Always with its unit."""
    text = percent(value)
    return text if value is None or text.endswith("%") else f"{100 * value:.2g}%"
