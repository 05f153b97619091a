"""Time and peak memory of an audit and its figure on 100,000 nodes. Each has its own process.

The mesh is a regular one of the unit square or cube, and the model and the truth are a cheap step
along its edges. Times are one thread's processor time for three states, with the building of the
mesh and of its basis.
"""

import io

import numpy as np
import skfem
import torch

import tangentscope as ts

from .sizes import measured


def audit_on(side, dimensions, drawn=False):
    """A step that averages along the cells' edges, at three smooth states."""
    kind = skfem.MeshTri if dimensions == 2 else skfem.MeshTet
    made = kind.init_tensor(*[np.linspace(0, 1, side)] * dimensions)
    mesh, neighbour = ts.Mesh(made.p.T, made.t.T), np.arange(made.nvertices)
    neighbour[made.t[0]] = made.t[1]
    del made

    def step(rate):
        return lambda u: u + rate * (u[torch.from_numpy(neighbour)] - u) - rate * u**3

    states = np.sin(np.random.default_rng(0).normal(0, 4, (3, dimensions)) @ mesh.nodes.T)
    report = ts.audit(
        model=ts.FixedOperator(step(0.11)), truth=step(0.1), states=states, space=mesh
    )
    assert abs(report.metrics.tangent_error - 0.1) < 1e-3
    if drawn:
        report.figure().savefig(io.BytesIO())


def run():
    for what, side, dimensions in (("triangles", 317, 2), ("tetrahedra", 47, 3)):
        seconds, peak = measured(audit_on, (5, dimensions), side, dimensions, True)
        yield (
            f"An audit of 3 states and its figure, on {side**dimensions:,} nodes of {what}",
            f"{seconds:.0f} s; peak {peak / 2**10:.2f} GiB",
            "under 3 GB",
            peak < 3e9 / 2**20,
        )
