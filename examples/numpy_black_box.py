"""Audit a model with no gradients: a first-order upwind scheme for advection, in NumPy."""

import numpy as np

import tangentscope as ts


def upwind(u, c, horizon=0.5, steps=200):
    courant = c * horizon / steps * len(u)
    for _ in range(steps):
        u = u - courant * (u - np.roll(u, 1))
    return u


def make():
    """Also for `tangentscope serve --model upwind=numpy_black_box:make`."""
    return ts.FixedOperator(upwind, equation="advection", arrays="numpy", n=128)


if __name__ == "__main__":
    report = ts.audit(make(), "advection", c=0.8)
    print(report)
    print("Differentiated by", report.differentiation.method)
