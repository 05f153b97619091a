"""The perturbation that the model amplifies most: which waves it holds, and where it lies."""

import numpy as np

from ...core.arrays import Array, State
from ...core.growth import Growth, most_pushes
from ...core.mesh import Mesh
from ...core.stepping import chained
from ...core.trees import Tree
from ...problems.problem import Problem
from ...problems.surrogate import Surrogate
from ..audit.shown import axes_of
from .true_runs import UNSEEN, TrueRuns

# It is local if half of its energy lies on this share of the domain.
_LOCAL = 0.05


def growing(
    surrogate: Surrogate,
    true: TrueRuns,
    case: int,
    step: int,
    window: State,
    suspect: State,
) -> Tree:
    """The leading perturbation at `window`. Among those that grow alike, `suspect` decides."""
    problem = surrogate.problem
    framing, space, basis = surrogate.framing, problem.domain, problem.weighting.basis
    read = window[framing.read_index] if framing.has_window else window
    fed_back = chained(*framing.cycle(read, surrogate.step([case], step).linearize(read)))
    if fed_back.output.size <= most_pushes(fed_back.output.size):
        fed_back.dense()  # one batch of directions, and the iteration then needs no more
    factor, vector = Growth(fed_back, dense=False).leading(space.anomalies(suspect))
    parts = np.array([vector.real, vector.imag]).reshape(2, *fed_back.input_shape)
    parts = framing.present(parts, len(space.state_shape))
    parts /= np.linalg.norm(parts) or 1
    energy = (basis.coefficients(parts) ** 2).sum(axis=0)
    share = np.bincount(basis.shells, energy)
    # What lies beyond a basis that is cut short counts as its last shell.
    share[-1] += max(0, 1 - share.sum())
    amplitudes = true.amplitudes
    first, last = np.searchsorted(share.cumsum(), [0.15, 0.85]).clip(0, len(share) - 1)
    density = space.by_channel(parts**2).sum(axis=0)
    return {
        "factor": factor ** (1 / framing.writes),
        "step": step,
        "is_cut_short": len(basis) < space.size,
        "k": np.arange(len(share)),
        "share": share,
        "modes": (int(first), int(last)),
        "is_beyond_data": bool(energy[amplitudes >= UNSEEN * amplitudes.max()].sum() < 0.5),
        "channel": int(density.sum(axis=1).argmax()) if len(density) > 1 else None,
        "place": _place(problem, density.sum(axis=0)),
    }


def _place(problem: Problem, energy: Array) -> list[float] | None:
    space = problem.domain.with_channels(None)
    weights = np.broadcast_to(space.weights, space.shape).ravel()
    order = np.argsort(-energy / np.where(weights > 0, weights, np.inf))
    half = order[: np.searchsorted(energy[order].cumsum(), energy.sum() / 2) + 1]
    if weights[half].sum() > _LOCAL * weights.sum():
        return None
    if isinstance(space, Mesh):
        return space.nodes[order[0]].tolist()
    axes = axes_of(space, problem.weighting.basis_name)
    return [
        float(axis[i])
        for axis, i in zip(axes, np.unravel_index(order[0], space.shape), strict=True)
    ]
