"""The error budget of the encoder–decoder model: did it fail to identify, or to solve?"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args

import numpy as np

from ...core.arrays import Array, State, ratio
from ...core.device import to_array
from ...core.trees import Tree, combine, mean
from ...solvers import elliptic
from ..architectures import RichardsonOptions
from ..prompts import Prompt
from .weak_form import Ridge, weak_form

if TYPE_CHECKING:
    from .richardson import RichardsonModel

PRECONDITIONERS = get_args(RichardsonOptions.model_fields["preconditioner"].annotation)


def error_budget(
    network: "RichardsonModel",
    options: RichardsonOptions,
    prompts: Sequence[Prompt],
    z: Array,
    source: State,
    true: State,
) -> Tree:
    """The report's sections on the encoder, the decoder and their shares of the error.

    Errors are means over the prompts, and the rest is the first prompt's.
    """
    encoders = [_encoder(prompt, options, z) for prompt in prompts]
    solves = [_solve(network, options, e["a_estimate"], source, true) for e in encoders]
    averaged = combine(solves, mean)
    first = prompts[0]
    growing = [
        _estimate(first.u[:count], first.v[:count], options, len(z))[1]
        for count in range(1, len(first.u) + 1)
    ]
    encoder = encoders[0] | {
        "a_by_demos": elliptic.coefficient(np.array(growing), encoders[0]["x"]),
        "z_error": np.mean([e["z_error"] for e in encoders]),
    }
    parts = {part: solves[0]["budget"][part] for part in ("encoder_part", "decoder_part")}
    return {**averaged, "encoder": encoder, "budget": averaged["budget"] | parts}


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
    bias = exact.bias(z)
    variance = exact.estimate(noisy_side) - exact_estimate
    x = elliptic.midpoints(prompt.u.shape[1])
    spectrum = ridge.spectrum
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
    network: "RichardsonModel", options: RichardsonOptions, a: State, source: State, true: State
) -> Tree:
    size = np.linalg.norm(true)
    encoded = np.linalg.solve(elliptic.operator(a), source)
    runs, outputs = {}, {}
    for name in PRECONDITIONERS:
        iterates = np.full((options.layers, len(source)), np.nan)
        for layer, decoder in enumerate(network.decoders(network.tensor(a), name, options.layers)):
            iterates[layer] = outputs[name] = to_array(decoder) @ source
        iteration = to_array(network.iteration(network.tensor(a), name)[1])
        runs[name] = {
            "errors": ratio(np.linalg.norm(iterates - encoded, axis=1), size),
            "totals": ratio(np.linalg.norm(iterates - true, axis=1), size),
            "contraction": np.abs(np.linalg.eigvals(iteration)).max(),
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
