"""A user's maps and a stepper on a mesh, for commands and services to import."""

import numpy as np
import torch
from scipy.spatial import Delaunay

import tangentscope as ts

OPTIONS = ("--truth", "plate=own_maps:plate", "--model", "plate-net=own_maps:plate_net")
OPTIONS += ("--truth", "cooling=own_maps:cooling", "--model", "cooling-net=own_maps:cooling_net")
OPTIONS += ("--truth", "drag=own_maps:drag", "--model", "drag-net=own_maps:drag_net")

POINTS = np.random.default_rng(0).random((60, 2))
MESH = ts.Mesh(POINTS, Delaunay(POINTS).simplices)
A, F = 2 + np.sin(np.random.default_rng(1).normal(0, 3, (2, 3, 2)) @ POINTS.T)


def plate(a, f):
    return 2 * a + f


def plate_net():
    """It follows a 1% wrongly, and f 30%."""
    return ts.FixedOperator(lambda a, f: 2.02 * a + 1.3 * f, space=MESH, horizon=0)


def cooling(u):
    return u / 2


def cooling_net():
    return ts.FixedOperator(lambda u: 0.55 * u, space=MESH)


def drag(a):
    return torch.stack([a.mean(), (a**2).mean()])


def drag_net():
    return ts.FixedOperator(lambda a: 1.05 * drag(a), horizon=0)


def plate_anywhere():
    return ts.FixedOperator(plate_net().function)


def with_inputs(u, nu):
    return nu * u


def net_with_inputs():
    return ts.FixedOperator(lambda u, nu: 1.1 * nu * u)
