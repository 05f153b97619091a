"""The true Burgers Jacobian, against exponax at its cheapest setting that reaches 1e-6.

It is the whole Jacobian at the `smooth` state. exponax runs ETDRK4 under `jax.jit` and `jacfwd` in
float64, and its compilation is not counted.
"""

from itertools import product

import exponax
import jax
import numpy as np

import tangentscope
from tangentscope.core.arrays import relative_distance
from tangentscope.solvers import fourier

from .timing import median_seconds

VISCOSITY, HORIZON, ACCURACY = 0.005, 0.25, 1e-6
STEPS = [round(16 * 1.25**power) for power in range(22)]


def exponax_jacobian(points, steps, dealiasing):
    stepper = exponax.stepper.Burgers(
        1,
        1.0,
        points,
        HORIZON / steps,
        diffusivity=VISCOSITY,
        order=4,
        conservative=True,
        dealiasing_fraction=dealiasing,
    )
    refine = fourier.resample(np.eye(100), points)

    def solve(state):
        return exponax.repeat(stepper, steps)((state @ refine)[None])[0, :: points // 100]

    return jax.jit(jax.jacfwd(solve))


def run():
    jax.config.update("jax_enable_x64", True)
    burgers = tangentscope.get_equation("burgers")
    state = burgers.base_states["smooth"](fourier.grid(100))
    exact = burgers.linearize(state, VISCOSITY, HORIZON).jacobian
    ours = median_seconds(lambda: burgers.linearize(state, VISCOSITY, HORIZON), 50)

    settings = []
    for points, dealiasing in product((300, 400, 500, 600, 800), (1.0, 2 / 3)):
        previous = np.inf
        for steps in STEPS:
            jacobian = exponax_jacobian(points, steps, dealiasing)
            error = relative_distance(np.asarray(jacobian(state)), exact)
            if error <= ACCURACY:
                time = median_seconds(lambda j=jacobian: j(state).block_until_ready(), 5)
                settings.append((time, points, steps))
            if error <= ACCURACY or 0.9 * previous < error < 1e-2:  # the grid is the limit
                break
            previous = error
    theirs, points, steps = min(settings)
    yield (
        "True Burgers Jacobian at c = 0.005, against exponax",
        f"{1000 * ours:.1f} ms against {1000 * theirs:.0f} ms ({points} points, {steps} steps): "
        f"{theirs / ours:.0f}×",
        "25×",
        theirs / ours >= 25,
    )
