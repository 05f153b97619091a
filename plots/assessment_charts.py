"""The figure of an assessment: for each grade, the plot that explains it."""

import numpy as np

from ..diagnostics.assessment.card import Assessment
from ..diagnostics.studies.rollout import VALID_ERROR
from .audit_charts import gains
from .charts import MODEL, NEUTRAL, OTHER, TRUE, Band, Curves, Series, Sheet, in_rows, numbers


def explaining(card: Assessment, *, log_gains: bool = False) -> dict[str, list[Curves]]:
    """By use. What was not measured has no chart."""
    charts = {
        "forecast": [_forecast(card), gains(card.audit, log=log_gains) if card.audit else None],
        "stability": [_free_run(card), _growing(card)],
        "statistics": [_spectrum(card)],
        "gradients": [_gradient(card)],
    }
    return {use: [c for c in charts[use] if c and not c.is_empty] for use in card.uses}


def assessment_sheet(card: Assessment, *, log_gains: bool = False) -> Sheet:
    charts = explaining(card, log_gains=log_gains).values()
    leading, further = [own[0] for own in charts if own], [c for own in charts for c in own[1:]]
    return Sheet(card.title, in_rows([*leading, *further]))


def _title(card: Assessment, use: str) -> str:
    return f"{use.capitalize()}: {card.grades[use] or 'no grade'}"


def _level(ends: list[int], height: float) -> Series:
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
            _level([1, steps], card.settings.get("threshold", VALID_ERROR)),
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
        "size over the largest true one",
        [
            Series("largest run", run.step, run.largest, MODEL),
            Series("mean", run.step, run.mean, MODEL, "dashed"),
            _level([1, card.settings["free_steps"]], run.limit),
        ],
        "The model runs alone. It has blown up where it crosses the dotted line.",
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
        "Time-averaged spectra. They can only agree if the true runs have settled.",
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
