"""Findings for a model that first recovers the equation, and then solves it."""

from ...models.architectures import RichardsonOptions
from ..report import Report
from ..sections import Finding

_NEGLIGIBLE = 1e-8


def decoder_findings(report: Report) -> list[Finding]:
    encoder, decoder, budget = report.encoder, report.decoder, report.budget
    if not (encoder and decoder and budget):
        return []
    options, found = RichardsonOptions.model_validate(report.request.model_extra), []
    components, rows = len(encoder.z_true), len(encoder.leverage)
    if hidden := sum((value or 0) <= options.ridge for value in encoder.spectrum):
        text = (
            f"{hidden} of the {components} directions of z are invisible to the prompt's {rows} "
            "weak equations, or drowned by the ridge. Add demos or tests, or lower the ridge."
        )
        found.append(Finding(code="invisible_directions", severity="warning", text=text))
    if min(value or 0 for value in encoder.a_estimate) <= 0:
        text = "The recovered a(x) is not positive everywhere, so its equation is not elliptic."
        found.append(Finding(code="coefficient_not_positive", severity="error", text=text))
    if (decoder.contraction or 0) >= 1:
        text = (
            f"The decoder diverges: with the {options.preconditioner} preconditioner each layer "
            f"multiplies some error by {decoder.contraction:.3g}."
        )
        if budget.total is not None and None in decoder.errors:
            text += f" It was stopped after {decoder.errors.index(None)} layers."
        found.append(Finding(code="decoder_diverges", severity="error", text=text))
    if budget.encoder is not None and budget.decoder is not None:
        found.append(_bottleneck(budget.encoder, budget.decoder))
    return found


def _bottleneck(encoder: float, decoder: float) -> Finding:
    if encoder >= decoder:
        code = "encoder_bottleneck"
        text = (
            f"The encoder is the bottleneck: identifying the equation costs {encoder:.2g} and "
            f"solving it {decoder:.2g}. More layers cannot help."
        )
    else:
        code = "decoder_bottleneck"
        text = (
            f"The decoder is the bottleneck: solving the equation costs {decoder:.2g} and "
            f"identifying it {encoder:.2g}. More demos cannot help."
        )
    if max(encoder, decoder) < _NEGLIGIBLE:
        text += " Both are negligible."
    return Finding(code=code, severity="info", text=text)
