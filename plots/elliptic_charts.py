"""The charts of an encoder–decoder model: what it identified, and how well it solved."""

import numpy as np

from ..diagnostics.report import Report
from ..diagnostics.sections import Budget, Decoder, Encoder
from .charts import MODEL, NEUTRAL, TRUE, Chart, Curves, Series, colour, numbers


def budget_charts(report: Report) -> list[Chart]:
    """The charts of the error budget. Other models than an encoder–decoder have none."""
    if not (report.encoder and report.decoder and report.budget):
        return []
    return [
        coefficient(report.encoder),
        solution(report),
        budget(report.budget),
        spectrum(report.encoder),
        leverage(report.encoder),
        layers(report.decoder, report.budget),
    ]


def coefficient(encoder: Encoder) -> Curves:
    count = len(encoder.a_by_demos)
    return Curves(
        "Coefficient from 1 demo" if count == 1 else f"Coefficient from {count} demos",
        "x",
        "a(x)",
        [
            Series("true", encoder.x, encoder.a_true, TRUE),
            Series("recovered", encoder.x, encoder.a_by_demos[-1], MODEL, "dashed"),
        ],
        "The a(x) that the encoder reads from the prompt, against the true one.",
        name="coefficient",
    )


def coefficient_error(encoder: Encoder) -> Curves:
    first, last = (
        numbers(encoder.a_by_demos[index]) - numbers(encoder.a_true) for index in (0, -1)
    )
    return Curves(
        "Error of the coefficient",
        "x",
        "recovered − true",
        [
            Series("from one demo", encoder.x, first, NEUTRAL, "dotted"),
            Series("from all the demos", encoder.x, last, MODEL),
        ],
        "What the plot of the coefficient is too coarse to show. More demos average noise away.",
    )


def solution(report: Report) -> Curves:
    return Curves(
        "Solution of the query",
        "x",
        "u",
        [
            Series("true", report.x, report.prediction.true, TRUE),
            Series("model", report.x, report.prediction.model, MODEL, "dashed"),
        ],
        "The decoder's answer for the query's source, against the exact solution.",
    )


def budget(errors: Budget) -> Curves:
    parts = {"encoder": errors.encoder, "decoder": errors.decoder, "total": errors.total}
    return Curves(
        "Error budget",
        "",
        "relative error",
        [
            Series(name, [index], [value], colour(index), "bar", legend="")
            for index, (name, value) in enumerate(parts.items())
        ],
        "The taller of encoder and decoder is the bottleneck: identifying, or solving.",
        log_y=True,
        x_ticks=list(enumerate(parts)),
        y_includes=[min(value or 1 for value in parts.values()) / 10],
    )


def spectrum(encoder: Encoder) -> Curves:
    rank = np.arange(1, len(encoder.spectrum) + 1)
    return Curves(
        "Spectrum of the prompt",
        "direction of z",
        "eigenvalue of GᵀG",
        [Series("eigenvalue", rank, encoder.spectrum, MODEL, "marked")],
        "How strongly the prompt sees each direction of z; small values amplify noise.",
        log_y=True,
    )


def leverage(encoder: Encoder) -> Curves:
    rows = np.arange(1, len(encoder.leverage) + 1)
    return Curves(
        "Leverage",
        "weak equation, demo by demo",
        "leverage",
        [Series("leverage", rows, encoder.leverage, MODEL, "points")],
        "How much the estimate leans on each weak equation; a few high ones make it fragile.",
        y_includes=[0],
    )


def layers(decoder: Decoder, errors: Budget) -> Curves:
    layer = np.arange(1, len(decoder.errors) + 1)
    floor = [errors.encoded_floor] * len(layer)
    return Curves(
        "Error by layer",
        "layer",
        "distance from the true solution",
        [
            *(
                Series(name, layer, run.totals, colour(index), "marked")
                for index, (name, run) in enumerate(decoder.preconditioners.items())
            ),
            Series("encoded floor", layer, floor, NEUTRAL, "dashed"),
        ],
        "A good preconditioner soon meets the encoded floor, which only a better prompt lowers.",
        log_y=True,
    )
