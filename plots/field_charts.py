"""States as curves or pictures, and what depends on direction or channel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..diagnostics.report import Report
from .charts import Chart, Picture, numbers


def one_channel(values: Any, channels: int | None, channel: int) -> Array:
    return numbers(values[min(channel, channels - 1)] if channels else values)


def largest(*arrays: Array) -> float:
    return max(float(np.nan_to_num(np.abs(values)).max(initial=0)) for values in arrays) or 1.0


def edges(positions: Sequence[Any]) -> tuple[float, float]:
    half = (positions[1] - positions[0]) / 2 if len(positions) > 1 else 0.5
    return positions[0] - half, positions[-1] + half


def pictures(
    fields: Mapping[str, tuple[Array, str]], axes: Sequence[Any], limit: float | None = None
) -> list[Chart]:
    """Titled states with their captions, in one scale of colours. A volume is cut in the middle."""
    middle = len(axes[-1]) // 2
    cut = f" Cut at z = {axes[2][middle]:.3g}." if len(axes) == 3 else ""
    planes = {title: u[..., middle] if cut else u for title, (u, _) in fields.items()}
    low, high = min(map(np.min, planes.values())), max(map(np.max, planes.values()))
    # A field far from zero, such as a density, would be one flat colour on a signed scale.
    limits = (low, high) if limit is None and low * high > 0 and low < high else None
    limit = limit or largest(*planes.values())
    extent = (*edges(axes[0]), *edges(axes[1]))
    return [
        Picture(title, "x", "y", planes[title].T, extent, limits or (-limit, limit), caption + cut)
        for title, (_, caption) in fields.items()
    ]


def compared(
    model: Array, true: Array, axes: Sequence[Any], what: str, limit: float | None = None
) -> list[Chart]:
    sides = {
        f"Model's {what}": (model, "In the same colours as the true one."),
        f"True {what}": (true, "What the reference solver gives."),
    }
    difference = {"Difference": (model - true, "Model minus true, on a scale of its own.")}
    return [*pictures(sides, axes, limit), *pictures(difference, axes, largest(model - true))]


def predictions(report: Report, channel: int) -> list[Chart]:
    base, model, true = (
        one_channel(values, report.request.channels, channel)
        for values in (report.base, report.prediction.model, report.prediction.true)
    )
    start = pictures({"Base state": (base, "The state at which both are audited.")}, report.axes)
    return [*start, *compared(model, true, report.axes, "prediction")]


def plane(report: Report, channel: int) -> list[Chart]:
    """Over (k_x, k_y), at k_z = 0 in a volume; between walls, at the first k_z."""
    columns, periodic = report.columns, report.request.basis == "fourier"
    waves, radius = np.array(columns.wave), report.request.modes
    channel = min(channel, max(columns.channel))
    kept = (np.array(columns.channel) == channel) & (
        waves[:, 2:] == np.abs(waves[:, 2:]).min(initial=9)
    ).all(axis=1)
    first = -radius if periodic else 0

    def laid_out(values: Any) -> Array:
        squares, counts = np.zeros((2, radius - first + 1, radius - first + 1))
        for sign in (1, -1)[: 1 + periodic]:  # k and −k are one real wave
            kx, ky = sign * waves[kept, :2].T - first
            np.add.at(squares, (ky, kx), numbers(values)[kept] ** 2)
            np.add.at(counts, (ky, kx), 1)
        return np.asarray(np.sqrt(squares / np.where(counts, counts, np.nan)))

    model, true, error = map(laid_out, (columns.gain.model, columns.gain.true, columns.error))
    extent, top = (first - 0.5, radius + 0.5) * 2, largest(model, true)
    gains = min(np.nanmin([model, true], initial=top), 0.99 * top), top
    return [
        Picture(title, "k_x", "k_y", values, extent, limits, caption)
        for title, values, limits, caption in (
            ("Model's gain", model, gains, "How much each wave is amplified."),
            ("True gain", true, gains, "The same for the truth, in the same colours."),
            ("Error by wave", error, (0, largest(error)), "How far apart the two responses are."),
        )
    ]


def channel_blocks(report: Report) -> list[Chart]:
    if not report.channels:
        return []
    model, true, error = (numbers(getattr(report.channels, s)) for s in ("model", "true", "error"))
    extent = (-0.5, len(true) - 0.5) * 2
    return [
        Picture(title, "input channel", "output channel", values, extent, (0, limit), caption, True)
        for title, values, limit, caption in (
            ("Model's channels", model, largest(model, true), "The gain from channel to channel."),
            ("True channels", true, largest(model, true), "Each is in units of its own RMS."),
            ("Error by channel", error, largest(error), "Each block's error over the map's norm."),
        )
    ]
