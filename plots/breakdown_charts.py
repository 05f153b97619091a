"""Gains and errors by the direction of a wave, by channel and by named input."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..diagnostics.report import Report
from .charts import MODEL, OTHER, Chart, Picture, Series, bars, defined, drawable, numbers
from .field_charts import channel_names, largest


def plane(report: Report, channel: int) -> list[Chart]:
    """The gains and their error over the plane of waves (k_x, k_y).

    A volume is cut at its lowest k_z, and a sphere has the order and the degree as its axes. A
    basis that is only ranked has no such plane.
    """
    columns, basis = report.columns, report.spaces.input.basis
    waves, radius = np.array(columns.wave), report.request.modes
    if waves.shape[1] == 1:
        return []
    channel = min(channel, max(columns.channel))
    kept = (np.array(columns.channel) == channel) & (
        waves[:, 2:] == np.abs(waves[:, 2:]).min(initial=9)
    ).all(axis=1)
    labels, first = ("k_x", "k_y"), np.full(2, -radius if basis == "fourier" else 0)
    if basis == "harmonic":
        labels, first, waves = ("order m", "degree l"), np.array([-radius, 1]), waves[:, ::-1]

    def laid_out(values: Any) -> Array:
        squares, counts = np.zeros((2, *(radius - first + 1)[::-1]))
        for sign in (1, -1) if basis == "fourier" else (1,):  # k and −k are one real wave
            across, up = (sign * waves[kept, :2] - first).T
            np.add.at(squares, (up, across), numbers(values)[kept] ** 2)
            np.add.at(counts, (up, across), 1)
        return np.asarray(np.sqrt(squares / np.where(counts, counts, np.nan)))

    model, true, error = map(laid_out, (columns.gain.model, columns.gain.true, columns.error))
    extent, top = (first[0] - 0.5, radius + 0.5, first[1] - 0.5, radius + 0.5), largest(model, true)
    gains = min(np.nanmin([model, true], initial=top), 0.99 * top), top
    return drawable(
        Picture(title, *labels, values, extent, limits, caption)
        for title, values, limits, caption in (
            ("Model's gain", model, gains, "How much each wave is amplified."),
            ("True gain", true, gains, "The same for the truth, in the same colours."),
            ("Error by wave", error, (0, largest(error)), "How far apart the two responses are."),
        )
    )


def channel_blocks(report: Report) -> list[Chart]:
    if not report.channels:
        return []
    model, true, error = (numbers(getattr(report.channels, s)) for s in ("model", "true", "error"))
    extent = (-0.5, model.shape[1] - 0.5, -0.5, len(model) - 0.5)
    return drawable(
        Picture(title, "input channel", "output channel", values, extent, (0, limit), caption, True)
        for title, values, limit, caption in (
            ("Model's channels", model, largest(model, true), "The gain from channel to channel."),
            ("True channels", true, largest(model, true), "Each is in units of its own scale."),
            ("Error by channel", error, largest(error), "Each block's error over the map's norm."),
        )
    )


def channel_errors(report: Report) -> list[Chart]:
    errors, space = report.by_channel, report.spaces.output
    if not errors or len(errors.anomaly_error) < 2:
        return []
    names = [name.removeprefix("channel ").removeprefix("number ") for name in channel_names(space)]
    sides = [
        Series("tangent error", [], errors.tangent_error),
        Series("anomaly error", [], errors.anomaly_error, OTHER),
    ]
    caption = "The worst channel decides the verdict."
    title = "Errors of each channel"
    return drawable(
        [bars(title, "output channel", "relative error", names, defined(sides), caption)]
    )


def input_errors(report: Report) -> list[Chart]:
    """Bars of the errors for each named input, and for the state of a step in time."""
    inputs = report.by_input or {}
    if inputs and report.request.horizon:
        inputs = {"the state": report.metrics} | inputs
    if len(inputs) < 2:
        return []
    sides = [
        Series("tangent error", [], [each.tangent_error for each in inputs.values()], MODEL),
        Series("map error", [], [each.map_error for each in inputs.values()], OTHER),
    ]
    caption = "How wrongly the output follows a change of each input, with the others held fixed."
    return drawable([bars("Errors by input", "input", "relative error", [*inputs], sides, caption)])
