"""The error budget of the encoder–decoder model: did it fail to identify, or to solve?"""

from typing import Any, get_args

import numpy as np

from ..models.card import RichardsonOptions
from ..models.differentiation import to_array
from ..models.loading import NetworkSubject
from ..models.prompts import Prompt
from ..models.richardson import RichardsonModel
from ..models.subject import Subject
from ..models.weak_form import Ridge, weak_form
from ..solvers import elliptic
from ..solvers.arrays import Array, Eta, State
from .report import Budget, Decoder, Encoder, Finding, plain
from .spectral import Tree, combine, mean, ratio
from .stability import spectral_radius

PRECONDITIONERS = get_args(RichardsonOptions.model_fields["preconditioner"].annotation)
_NEGLIGIBLE = 1e-8


def budget_sections(
    subject: Subject, options: Any, prompts: list[Prompt], eta: Eta, source: State, true: State
) -> tuple[dict[str, Any], list[Finding]]:
    """Errors are means over the prompts; the rest is the first prompt's."""
    assert isinstance(subject, NetworkSubject)
    z = np.asarray(eta)
    encoders = [_encoder(prompt, options, z) for prompt in prompts]
    solves = [_solve(subject, options, e["a_estimate"], source, true) for e in encoders]
    averaged = combine(solves, mean)
    first, x = prompts[0], encoders[0]["x"]
    growing = [
        _estimate(first.u[:count], first.v[:count], options, len(z))[1]
        for count in range(1, len(first.u) + 1)
    ]
    encoder = encoders[0] | {
        "a_by_demos": elliptic.coefficient(np.array(growing), x),
        "z_error": np.mean([e["z_error"] for e in encoders]),
    }
    parts = {part: solves[0]["budget"][part] for part in ("encoder_part", "decoder_part")}
    sections: dict[str, Any] = {
        "encoder": Encoder(**plain(encoder)),
        "decoder": Decoder(**plain(averaged["decoder"])),
        "budget": Budget(**plain(averaged["budget"] | parts)),
    }
    return sections, _findings(options=options, **sections)


def _estimate(
    f: Array, u: Array, options: RichardsonOptions, components: int
) -> tuple[Ridge, Array]:
    rows, right_side = weak_form(f, u, components, options.tests)
    ridge = Ridge.of(rows, options.ridge)
    return ridge, ridge.estimate(right_side)


def _encoder(prompt: Prompt, options: RichardsonOptions, z: Array) -> Tree:
    ridge, estimate = _estimate(prompt.u, prompt.v, options, len(z))
    # The bias–variance split takes G as exact, so it is made with the noiseless G.
    exact, exact_estimate = _estimate(prompt.noiseless_u, prompt.noiseless_v, options, len(z))
    _, noisy_side = weak_form(prompt.u, prompt.v, len(z), options.tests)
    bias, variance = exact.bias(z), exact.estimate(noisy_side) - exact_estimate
    x, spectrum = elliptic.midpoints(prompt.u.shape[1]), ridge.spectrum
    return {
        "z_true": z,
        "z_estimate": estimate,
        "z_error": np.linalg.norm(estimate - z),
        "x": x,
        "a_true": elliptic.coefficient(z, x),
        "a_estimate": elliptic.coefficient(estimate, x),
        "spectrum": spectrum,
        "leverage": ridge.leverage,
        "condition": spectrum[0] / spectrum[-1] if spectrum[-1] else np.nan,
        "effective_dimension": ridge.kept.sum(),
        "bias": bias,
        "variance": variance,
        "remainder": estimate - z - bias - variance,
    }


def _solve(
    subject: NetworkSubject, options: RichardsonOptions, a: State, source: State, true: State
) -> Tree:
    network, size = subject.network, np.linalg.norm(true)
    assert isinstance(network, RichardsonModel)
    encoded = np.linalg.solve(elliptic.operator(a), source)
    runs, outputs = {}, {}
    for name in PRECONDITIONERS:
        iterates = np.full((options.layers, len(source)), np.nan)
        for layer, decoder in enumerate(network.decoders(subject.tensor(a), name, options.layers)):
            iterates[layer] = outputs[name] = to_array(decoder) @ source
        runs[name] = {
            "errors": ratio(np.linalg.norm(iterates - encoded, axis=1), size),
            "totals": ratio(np.linalg.norm(iterates - true, axis=1), size),
            "contraction": spectral_radius(to_array(network.iteration(subject.tensor(a), name)[1])),
        }
    output = outputs[options.preconditioner]
    floor = ratio(np.linalg.norm(encoded - true), size)
    return {
        "decoder": runs[options.preconditioner] | {"preconditioners": runs},
        "budget": {
            "encoder": floor,
            "decoder": ratio(np.linalg.norm(output - encoded), size),
            "total": ratio(np.linalg.norm(output - true), size),
            "encoded_floor": floor,
            "encoder_part": encoded - true,
            "decoder_part": output - encoded,
        },
    }


def _findings(
    encoder: Encoder, decoder: Decoder, budget: Budget, options: RichardsonOptions
) -> list[Finding]:
    found = []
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
