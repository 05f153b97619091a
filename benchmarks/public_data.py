"""The solvers against the solutions published in github.com/maziarraissi/PINNs (MIT).

Run `python -m benchmarks.public_data burgers_shock.mat KdV.mat` on your own copies. Their
domain has length 2, so u is halved, a viscosity quartered and a dispersion divided by 8.
"""

import sys

import numpy as np
from scipy.io import loadmat

import tangentscope
from tangentscope.core.arrays import relative_distance

burgers, kdv = map(loadmat, sys.argv[1:3])
cases = {
    "burgers": (0.01 / np.pi / 4, burgers["t"].ravel(), burgers["usol"][:-1].T),
    "kdv": (0.0025 / 8, kdv["tt"].ravel(), kdv["uu"].T),
}
for name, (eta, times, published) in cases.items():
    [ours] = tangentscope.get_equation(name).solve(published[:1] / 2, eta, times[-1]).states
    distance = relative_distance(2 * ours, published[-1])
    print(f"{name} at t = {times[-1]:.2f}: relative distance {distance:.1e}")
