"""Train a small network on a mesh with a hole, and audit its response to each of two inputs.

The map takes a log-conductivity a and a source f to the temperature u, where −∇·(eᵃ ∇u) = f, and
u = 0 on the plate's edge and around the hole. The truth is scikit-fem's.
"""

import argparse

import numpy as np
import skfem
import torch
from scipy.spatial import Delaunay
from skfem.helpers import dot, grad
from skfem.models.poisson import mass
from torch import nn

import tangentscope as ts


def plate(around=56, rings=10):
    """Rings of nodes that turn from the hole's circle into a square."""
    angles = 2 * np.pi * np.arange(around) / around
    circle = np.c_[np.cos(angles), np.sin(angles)]
    square = circle / np.abs(circle).max(axis=1, keepdims=True)
    shares = np.linspace(0, 1, rings)[:, None, None] ** 1.4
    points = ((1 - shares) * 0.35 * circle + shares * square).reshape(-1, 2)
    cells = Delaunay(points).simplices
    return points, cells[(cells >= around).any(axis=1)]


POINTS, CELLS = plate()
MESH = ts.Mesh(POINTS, CELLS)
ELEMENTS = skfem.Basis(skfem.MeshTri(POINTS.T.copy(), CELLS.T.copy()), skfem.ElementTriP1())
MASS = mass.assemble(ELEMENTS)
EDGE = ELEMENTS.get_dofs()


@skfem.BilinearForm
def conduction(u, v, w):
    return np.exp(w.a) * dot(grad(u), grad(v))


def solver(a, f):
    matrix = conduction.assemble(ELEMENTS, a=ELEMENTS.interpolate(np.asarray(a)))
    return skfem.solve(*skfem.condense(matrix, MASS @ np.asarray(f), D=EDGE))


def random_inputs(seed, count):
    """Smooth fields, each a sum of random plane waves."""
    rng = np.random.default_rng(seed)
    phases = rng.normal(0, 2, (2, count, 8, 2)) @ POINTS.T + rng.uniform(0, 7, (2, count, 8, 1))
    a, f = np.cos(phases).sum(axis=2) / 2
    return {"a": 0.3 * a, "f": 20 + 20 * f}


class Network(nn.Module):
    """An FNO's layers, with the mesh's own smoothest modes in place of Fourier's."""

    def __init__(self, modes=32, width=16, layers=3):
        super().__init__()
        columns = MESH.physical(MESH.basis().columns(np.arange(modes)))
        self.register_buffer("modes", torch.tensor(columns).float())
        self.register_buffer("dual", torch.tensor(columns * MESH.weights).float())
        self.register_buffer("xy", torch.tensor(POINTS).float())
        self.lift = nn.Linear(5, width)
        self.project = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1))
        self.mix = nn.Parameter(torch.randn(layers, modes, width, width) / (4 * width))
        self.local = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))

    def forward(self, a, f):
        """Takes one pair of fields, or a batch."""
        places = torch.cat([self.xy, self.xy.norm(dim=1, keepdim=True)], 1).expand(*a.shape, 3)
        h = self.lift(torch.cat([torch.stack([a / 0.3, f / 20], -1), places], -1))
        for mix, local in zip(self.mix, self.local, strict=True):
            mixed = torch.einsum("...ki,kij->...kj", self.dual @ h, mix)
            h = h + nn.functional.gelu(local(h) + self.modes.T @ mixed)
        return self.project(h)[..., 0]


def train(steps):
    torch.manual_seed(0)
    a, f = random_inputs(0, min(1500, 2 * steps)).values()
    u = np.array([solver(*pair) for pair in zip(a, f, strict=True)])
    a, f, u = (torch.tensor(fields).float() for fields in (a, f, u))
    network = Network()
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(u), (8,))
        optimizer.zero_grad()
        (network(a[batch], f[batch]) - u[batch]).square().mean().sqrt().backward()
        optimizer.step()
        schedule.step()
    return network


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--inputs", type=int, default=8)
    options = parser.parse_args()
    model = ts.FixedOperator(train(options.steps), name="network")
    report = ts.audit(model, truth=solver, inputs=random_inputs(1, options.inputs), space=MESH)
    print(report, report.scalars(), sep="\n")
    report.figure().savefig("mesh_with_a_hole.png", dpi=80)
