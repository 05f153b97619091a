"""The sections of a report that are drawn, which belong to one state."""

import numpy as np

from ...core.arrays import Array, ratio
from ...core.grid import Grid
from ...core.mesh import Mesh
from ...core.space import Space
from ...core.sphere import Sphere
from ...core.trees import Tree
from . import spectral
from .comparison import Comparison
from .stability import stability


def axes_of(space: Space, basis: str) -> list[Array]:
    """The positions along each axis. Between walls they are the centres of the cells."""
    if isinstance(space, Sphere):
        return [space.lon, space.lat] if space.lon_first else [space.lat, space.lon]
    if not isinstance(space, Grid):
        return [np.arange(space.state_shape[-1], dtype=float)]
    if basis in ("sine", "cosine"):
        return [axis + axis[1:2].sum() / 2 for axis in space.axes()]
    return list(space.axes())


def geometry_of(space: Space, basis: str) -> Tree:
    is_mesh = isinstance(space, Mesh)
    return {
        "kind": space.kind,
        "shape": list(space.shape),
        "channels": space.channels,
        "is_complex": space.is_complex,
        "names": space.channel_names,
        "basis": basis,
        "centre": space.centre,
        "scale": np.where(space.has_scale, space.scale, np.nan),
        "axes": None if is_mesh else [axis.tolist() for axis in axes_of(space, basis)],
        "lon_first": isinstance(space, Sphere) and space.lon_first,
        "points": space.nodes if isinstance(space, Mesh) else None,
        "triangles": space.cells if isinstance(space, Mesh) and space.cells.shape[1] == 3 else None,
        "cut": _cut(space) if isinstance(space, Mesh) and space.cells.shape[1] == 4 else None,
    }


def _cut(mesh: Mesh) -> Tree:
    """A level plane through the centre of the cell nearest to half way up, so it is never empty."""
    heights = mesh.nodes[mesh.cells, 2]
    centres = heights.mean(axis=1)
    z = centres[np.abs(centres - (heights.min() + heights.max()) / 2).argmin()]
    reaches = (heights.min(axis=1) <= z) & (z <= heights.max(axis=1))
    return {"z": z, "tetrahedra": mesh.cells[reaches]}


def shown_sections(first: Comparison, means: Tree) -> Tree:
    """The drawn sections, from the first prompt and the `means` over all. Masked values are NaN."""
    problem, probes, unit = first.problem, first.probes, first.gain_unit
    mapped, sizes = probes.mapped, first.sizes
    model, true = first.maps
    domain, codomain, at = problem.domain, problem.codomain, mapped.indices
    axes = axes_of(domain, problem.weighting.basis_name)
    sections = {
        "x": axes[0],
        "axes": [axis.tolist() for axis in axes],
        "base": domain.filled(first.truth.state, np.nan),
        "prediction": {
            "model": codomain.filled(first.model.output, np.nan),
            "true": codomain.filled(first.truth.outputs[-1], np.nan),
        },
        "gains": means["gains"]
        | {
            "k": np.arange(1, probes.plotted.radius + 1),
            "data": spectral.amplitudes(probes.plotted, probes.weights),
        },
        "map": {
            "model": unit * model,
            "true": unit * true,
            "error": ratio(abs(model - true), np.linalg.norm(true)),
        },
        "phase": {
            "k": np.arange(1, mapped.radius + 1),
            "error": np.arctan2(means["angle"]["sin"], means["angle"]["cos"]),
            "block_error": means["block_error"],
        },
        "columns": {
            "wave": mapped.waves,
            "channel": mapped.channel,
            "is_sine": mapped.is_sine,
            "gain": {"model": unit * sizes.model[at], "true": unit * sizes.true[at]},
            "error": unit * sizes.error[at],
            "phase_error": np.repeat(first.blocks.angle, mapped.block),
            "weight": probes.weights[at],
        },
        "stability": stability(first),
    }
    if (domain.channels or codomain.channels) and problem.weighting.basis_name != "pod":
        blocks = spectral.channel_blocks(probes.output_mapped, mapped, first.maps)
        # From norms to RMS values, which differ where the two sides have other numbers of points.
        per_point = domain.typical_norm / codomain.typical_norm
        gains = {side: per_point * blocks[side] for side in ("model", "true")}
        sections["channels"] = blocks | gains | {"rms": codomain.scale}
    return sections
