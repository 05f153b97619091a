"""The solvers against the solutions published in github.com/maziarraissi/PINNs (MIT).

Run `python -m benchmarks.public_data burgers_shock.mat KdV.mat` on your own copies. Their
domain has length 2, so u is halved, a viscosity quartered and a dispersion divided by 8.
"""

import sys

import numpy as np
from scipy.io import loadmat

import tangentscope
from tangentscope.solvers.equation import relative_distance

burgers, kdv = map(loadmat, sys.argv[1:3])
cases = {
    "burgers": (0.01 / np.pi / 4, burgers["t"].ravel(), burgers["usol"][:-1].T, 99),
    "kdv": (0.0025 / 8, kdv["tt"].ravel(), kdv["uu"].T, 10),
}
for name, (eta, times, published, stride) in cases.items():
    state = published[:1] / 2
    for frame in range(stride, len(times), stride):  # each leg starts from our own last state
        leg = times[frame] - times[frame - stride]
        state = tangentscope.get_equation(name).solve(state, eta, leg).states
    distance = relative_distance(2 * state[0], published[frame])
    print(f"{name} at t = {times[frame]:.2f}: relative distance {distance:.1e}")
