"""The figure of an assessment: for each grade, the plot that explains it."""

from dataclasses import replace

import numpy as np

from ..diagnostics.assessment.card import Assessment, Fields
from ..diagnostics.grades.scale import FAIR
from . import rollout_charts
from .audit_charts import gains
from .card_summary import full_title
from .charts import (
    MODEL,
    NEUTRAL,
    OTHER,
    TRUE,
    Band,
    Chart,
    Curves,
    Series,
    Sheet,
    in_rows,
    numbers,
)
from .field_charts import both, with_axis_names

_MOST_INPUTS = 6
# An exact run would otherwise fall off the logarithmic axis.
_LEAST_DRAWN = 1e-4


def explaining(card: Assessment, *, log_gains: bool = False) -> dict[str, list[Chart]]:
    """The charts of each use. What was not measured has no chart."""
    curves, fields = curves_of(card, log_gains), fields_of(card)
    return {use: [*curves[use][:1], *fields.get(use, []), *curves[use][1:]] for use in card.uses}


def assessment_sheet(card: Assessment, *, log_gains: bool = False) -> Sheet:
    curves = curves_of(card, log_gains).values()
    leading, further = [own[0] for own in curves if own], [c for own in curves for c in own[1:]]
    rows = [row for row in fields_of(card).values() if row]
    return Sheet(card.marked(full_title(card)), [*in_rows([*leading, *further]), *rows])


def curves_of(card: Assessment, log_gains: bool = False) -> dict[str, list[Curves]]:
    """The curves that explain each use."""
    audited = gains(card.audit, log=log_gains) if card.audit else None
    charts = {
        "forecast": [_forecast(card), *_by_input(card), audited],
        "stability": [_free_run(card), _growing(card)],
        "statistics": [_spectrum(card)],
        "gradients": [_gradient(card)],
    }
    return {use: [c for c in charts.get(use, []) if c and not c.is_empty] for use in card.uses}


def fields_of(card: Assessment) -> dict[str, list[Chart]]:
    """The model's fields beside the true ones, for the uses that have any."""
    fields = {
        "forecast": _worst_run(card) or _both(card.worst_output, "worst output"),
        "statistics": _both(card.time_means, "time mean"),
    }
    return {use: with_axis_names(charts, card.axis_names) for use, charts in fields.items()}


def _worst_run(card: Assessment) -> list[Chart]:
    if not ((shown := card.shown) and card.rollout and (frames := card.rollout.fields)):
        return []
    frame = int(np.abs(np.array(frames.step) - shown.step).argmin())
    where, began = f"run {shown.run}", f"Time counts from frame {shown.start} of that run."
    if (rollout_charts.channels_of(card.rollout) or 1) > 1:
        space = frames.space
        where += f", {space.channel_label(shown.channel) if space else f'channel {shown.channel}'}"
    charts = rollout_charts.runs(card.rollout, shown.channel, frame)
    if shown.start:
        charts = [replace(c, caption=f"{c.caption} {began}") for c in charts]
    return [replace(c, title=f"{c.title} ({where})", name=c.name or c.title) for c in charts]


def _both(fields: Fields | None, what: str) -> list[Chart]:
    if not fields:
        return []
    space = fields.space.model_copy(update={"axes": fields.axes})
    *sides, difference = both(space, numbers(fields.model), numbers(fields.true), what)
    charts = [*sides, replace(difference, title=f"Error of the {what}")]
    if (space.channels or 1) == 1 or space.kind == "numbers":
        return charts
    label = space.channel_label(fields.channel)
    return [replace(c, title=f"{c.title} ({label})", name=c.title) for c in charts]


def _by_input(card: Assessment) -> list[Curves]:
    if not (runs := card.runs):
        return []
    errors, charts = runs.column("anomaly_error"), []
    blows_up = np.array([row.get("blew_up_at") is not None for row in runs.rows])
    # A forecast that is not finite is drawn above all the others.
    errors = np.where(blows_up & np.isnan(errors), 10 * np.nanmax([*errors, 1]), errors)
    errors = np.maximum(errors, _LEAST_DRAWN)
    for name in [name for name in card.inputs if np.ptp(runs.column(name))][:_MOST_INPUTS]:
        x = runs.column(name)
        series = [Series("model", x[~blows_up], errors[~blows_up], MODEL, "points")]
        series.append(Series("blows up", x[blows_up], errors[blows_up], OTHER, "points"))
        series.append(_level([x.min(), x.max()], FAIR))
        charts.append(
            Curves(
                f"Error against {name}",
                name,
                "largest anomaly error",
                [each for each in series if len(each.x)],
                "A point for each run or case, no lower than 0.01%. Above the line it is poor.",
                log_x=bool(0 < 30 * x.min() < x.max()),
                log_y=True,
                decades=14,
            )
        )
    return charts


def _title(card: Assessment, use: str) -> str:
    return f"{use.capitalize()}: {card.grades[use] or 'no grade'}"


def _level(ends: list[float], height: float) -> Series:
    return Series("limit", ends, [height] * 2, NEUTRAL, "dotted", legend="")


def _forecast(card: Assessment) -> Curves | None:
    if not card.rollout:
        return None
    run, steps, valid = card.rollout, len(card.persistence), card.scores.valid_steps
    return Curves(
        _title(card, "forecast"),
        "step",
        "anomaly error",
        [
            Series("model", run.column("step"), run.column("anomaly_error"), MODEL),
            Series(
                "first state repeated", np.arange(1, steps + 1), card.persistence, NEUTRAL, "dashed"
            ),
            _level([1, steps], card.settings.get("threshold", FAIR)),
        ],
        "The forecast is valid until it crosses the dotted line.",
        Band("valid steps", 0, valid) if valid else None,
        log_y=True,
        y_includes=[1],
    )


def _free_run(card: Assessment) -> Curves | None:
    if not (run := card.free_run):
        return None
    return Curves(
        _title(card, "stability"),
        "step",
        "size over the data's largest" if card.has_older_rules else "extreme, in half ranges",
        [
            Series("largest run", run.step, run.largest, MODEL),
            Series("mean", run.step, run.mean, MODEL, "dashed"),
            _level([1, card.settings["free_steps"]], run.limit),
        ],
        "The model runs alone. The data stays under 1, and the dotted line is a blow-up.",
        log_x=True,
        log_y=True,
        decades=6,
    )


def _growing(card: Assessment) -> Curves | None:
    if not (found := card.growing) or found.factor <= 1:
        return None
    series = [Series("perturbation", found.k, found.share, OTHER, "marked")]
    if card.spectrum:
        series.append(Series("data", card.spectrum.k, card.spectrum.energy.true, TRUE))
    caption = "The perturbation that the model amplifies most, beside the data's spectrum."
    title = f"What grows by {found.factor:.3g} a step"
    labels = "mode k", "share of the energy"
    return Curves(title, *labels, series, caption, log_y=True, decades=8, name="growing")


def _spectrum(card: Assessment) -> Curves | None:
    if not card.spectrum:
        return None
    k, energy = card.spectrum.k, card.spectrum.energy
    return Curves(
        _title(card, "statistics"),
        "mode k",
        "energy",
        [
            Series("true runs", k, energy.true, TRUE),
            Series("free run", k, energy.model, MODEL, "dashed"),
        ],
        "The spectra of the anomalies, over the steps that the statistics compare.",
        log_y=True,
        decades=10,
    )


def _gradient(card: Assessment) -> Curves | None:
    if not (found := card.gradient):
        return None
    series = [
        Series("true gradient", found.k, found.amplitude.true, TRUE),
        Series("model's gradient", found.k, found.amplitude.model, MODEL, "dashed"),
        Series("data", found.k, found.data, NEUTRAL, "dotted"),
    ]
    return Curves(
        _title(card, "gradients"),
        "mode k",
        "amplitude",
        [each for each in series if np.isfinite(numbers(each.y)).any()],
        "Where the gradient lies. A model has no reason to be right where the data has no energy.",
        log_y=True,
        decades=5,
    )
