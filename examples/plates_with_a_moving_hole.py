"""A point network on plates whose hot hole moves, judged by the heat that leaves on the left.

Each plate has its own mesh, and scikit-fem gives the true temperature and the flux.
"""

import argparse

import numpy as np
import skfem
import torch
from scipy.spatial import Delaunay
from skfem.models.poisson import laplace
from torch import nn

import tangentscope as ts

RADIUS = 0.12


def plate(centre):
    """The nodes and the triangles of a unit square with a round hole."""
    lattice = np.stack(np.meshgrid(*[np.linspace(0, 1, 17)] * 2), axis=-1).reshape(-1, 2)
    outside = lattice[np.linalg.norm(lattice - centre, axis=1) > 1.3 * RADIUS]
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    nodes = np.concatenate([outside, centre + RADIUS * np.c_[np.cos(angles), np.sin(angles)]])
    cells = Delaunay(nodes).simplices
    is_in_the_hole = (cells >= len(outside)).all(axis=1)
    return nodes, cells[~is_in_the_hole]


def stiffness(pos, cells):
    mesh = skfem.MeshTri(np.asarray(pos).T.copy(), np.asarray(cells).T.copy())
    return laplace.assemble(skfem.Basis(mesh, skfem.ElementTriP1())), mesh.boundary_nodes()


def temperature(pos, cells, centre):
    """It is 1 on the hole and 0 on the outer walls."""
    matrix, walls = stiffness(pos, cells)
    on_the_hole = np.isclose(np.linalg.norm(pos - centre, axis=1), RADIUS).astype(float)
    return skfem.solve(*skfem.condense(matrix, x=on_the_hole, D=walls))


def flux(u, pos, cells):
    """The heat that leaves through the left wall."""
    residual = stiffness(pos, cells)[0] @ np.asarray(u)
    return -residual[np.asarray(pos)[:, 0] == 0].sum()


class PointNetwork(nn.Module):
    def __init__(self, width=48):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(5, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1)
        )

    def forward(self, pos, centre, cells=None):
        offset = pos - centre
        features = [2 * pos - 1, 2 * offset, offset.norm(dim=-1, keepdim=True).log() + 1]
        return self.layers(torch.cat(features, dim=-1))[..., 0]


def cases(count, seed):
    centres = np.random.default_rng(seed).uniform(0.3, 0.7, (count, 2))
    pos, cells = map(list, zip(*map(plate, centres), strict=True))
    outputs = list(map(temperature, pos, cells, centres))
    return {"pos": pos, "centre": centres, "cells": cells}, outputs


def train(steps):
    inputs, outputs = cases(32, seed=0)
    centres = np.repeat(inputs["centre"], [len(each) for each in outputs], axis=0)
    arrays = np.concatenate(inputs["pos"]), centres, np.concatenate(outputs)
    pos, centre, true = (torch.tensor(each, dtype=torch.float32) for each in arrays)
    torch.manual_seed(0)
    net = PointNetwork()
    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        batch = torch.randint(len(pos), (512,))
        optimizer.zero_grad()
        (net(pos[batch], centre[batch]) - true[batch]).square().mean().backward()
        optimizer.step()
        schedule.step()
    return net


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="of training")
    parser.add_argument("--plates", type=int, default=24, help="to judge the network on")
    arguments = parser.parse_args()

    net = train(arguments.steps)
    inputs, outputs = cases(arguments.plates, seed=1)
    meshes = list(map(ts.Mesh, inputs["pos"], inputs["cells"]))
    card = ts.assess(net, inputs=inputs, outputs=outputs, space=meshes, quantities={"flux": flux})
    print(card)
    card.figure().savefig("plates.png")
