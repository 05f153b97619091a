"""The tangent error of the worst channel, taken apart into its causes."""

import numpy as np

from ...core.arrays import Array, norms, ratio
from ...core.trees import Tree
from .comparison import Comparison

_OF_THE_WAVES = ("phase", "angle", "coupling", "model_coupling", "true_coupling", "mean")


def causes(comparison: Comparison) -> Tree:
    """The size of each cause, weighted by the data and on the tangent error's own scale."""
    probes, responses = comparison.probes, comparison.responses
    channel = responses.worst[1]
    scale = responses.scale.norm[-1, channel]

    def part(values: Array) -> float:
        return float(ratio(np.sqrt(np.nansum(values**2)), scale))

    gap = np.abs(responses.sizes.model - responses.sizes.true)[:, -1, channel]
    found = {
        "prediction": comparison.change_errors()[channel],
        "gain": part(probes.weighted(gap).norm),
    }
    if not probes.is_square:
        return found | dict.fromkeys(_OF_THE_WAVES, 0.0)
    mapped, blocks, basis = probes.mapped, comparison.blocks, probes.basis
    # A column of a pod basis lies in every channel at once.
    in_channel = (basis.channel == channel) | (not basis.channel.any())
    rows, weights = in_channel[mapped.indices], probes.weights[mapped.indices]
    turned = blocks.true_size * (weights * rows)[:: mapped.block]
    model, true = (np.where(mapped.same_wave, 0, side)[rows] * weights for side in comparison.maps)
    constant = np.flatnonzero(in_channel & (basis.shells == 0))
    all_weights = probes.weights[: probes.count]
    model_mean, true_mean = (
        side[constant, : probes.count] * all_weights for side in responses.projected
    )
    kept = (constant[:, None] == np.arange(probes.count)) * all_weights
    is_conserved = (norms(true_mean - kept) < 1e-3 * scale) & comparison.problem.is_stepper
    return found | {
        "phase": part(turned * 2 * np.sin(blocks.angle / 2)),
        "angle": ratio(np.sqrt(np.nansum((turned * blocks.angle) ** 2)), np.linalg.norm(turned)),
        "coupling": part(model - true),
        "model_coupling": part(model),
        "true_coupling": part(true),
        "mean": part((model_mean - true_mean)[is_conserved]),
    }
