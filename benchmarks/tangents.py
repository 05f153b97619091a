"""Our chaotic and 2-D tangents, against exponax at its cheapest setting that is as accurate.

exponax runs ETDRK4 under `jax.jit`, and its compilation is not counted. Our times include the
solver's own checks of its resolution. The exponents take the better of two runs each, in turns.
"""

from functools import partial
from itertools import product

import exponax
import jax
import numpy as np

import tangentscope as ts
from tangentscope.core.arrays import relative_distance
from tangentscope.formats.resampling import resampled

from .timing import median_seconds, seconds


def pusher(stepper, steps):
    """A state's next value, and its response to each of a stack of directions."""
    advance = exponax.repeat(stepper, steps)

    def push(state, directions):
        return jax.vmap(lambda d: jax.jvp(advance, [state], [d]), out_axes=(None, 0))(directions)

    return push


def lyapunov_run():
    jax.config.update("jax_enable_x64", True)
    equation, count = ts.get_equation("kuramoto_sivashinsky"), 2000
    grid = equation.default_grid
    first = equation.named_state("attractor", grid, 1.0)[None]
    start = np.linalg.qr(np.random.default_rng(0).standard_normal((64, 10))).Q.T
    samples = []

    def ours():
        solver, u, d = equation.operator(grid, 1.0, 1.0), first, start
        for step in range(count):
            v, pushed = solver.push_forward(u, d[None])
            samples.extend([(u, d, pushed[0])] * (step % 100 == 90))
            u, d = v, np.linalg.qr(pushed[0].T).Q.T

    def theirs(steps):
        stepper = exponax.stepper.KuramotoSivashinskyConservative(1, 22.0, 64, 1 / steps, order=4)
        return pusher(stepper, steps)

    ours()
    finest = equation.operator(grid, 1.0, 1.0, 1e-9)
    exact = np.array([finest.linearize(u[0]).push(d) for u, d, _ in samples])
    own_error = relative_distance(np.array([pushed for *_, pushed in samples]), exact)
    for steps in range(32, 200, 4):
        push = jax.jit(theirs(steps))
        found = np.array([push(u, d[:, None])[1][:, 0] for u, d, _ in samples])
        if relative_distance(found, exact) <= max(own_error, 3e-7):
            break

    def step(carried, _):
        u, pushed = push(*carried)
        q, r = jax.numpy.linalg.qr(pushed[:, 0].T)
        return (u, q.T[:, None]), r.diagonal()

    whole = jax.jit(lambda: jax.lax.scan(step, (first, start[:, None]), length=count)[1])
    whole().block_until_ready()
    # In turns, and the best of each, because a shared machine's speed drifts by half.
    rounds = [(seconds(ours), seconds(lambda: whole().block_until_ready())) for _ in range(2)]
    own_time, their_time = np.min(rounds, axis=0)
    return (
        "Ten true Kuramoto–Sivashinsky exponents over 2,000 steps, against exponax",
        f"{own_time:.1f} s (error {own_error:.0e}) against {their_time:.1f} s ({steps} substeps): "
        f"{their_time / own_time:.1f}×",
        "1×",
        their_time >= own_time,
    )


def flow_tangents():
    jax.config.update("jax_enable_x64", False)
    equation = ts.get_equation("navier_stokes")
    grid, basis = equation.default_grid, ts.Basis.on(equation.default_grid)
    state = equation.draw_states(np.random.default_rng(0), 1, grid, 0.02, 8)[0]
    columns = basis.columns(basis.up_to(6))
    exact = equation.operator(grid, 0.02, 0.25, 1e-6).linearize(state).push(columns)

    def ours():
        return equation.operator(grid, 0.02, 0.25).linearize(state).push(columns)

    own_error, own_time = relative_distance(ours(), exact), median_seconds(ours, 5)
    settings = []
    for points, dealiasing in product((64, 80, 96, 128), (2 / 3, 0.85)):
        # exponax's vorticity has the other sign.
        fine = [resampled(u, (points, points))[..., None, :, :] for u in (-state, columns)]
        for steps in (6, 8, 10, 12, 16):
            stepper = exponax.stepper.NavierStokesVorticity(
                2,
                2 * np.pi,
                points,
                0.25 / steps,
                diffusivity=0.02,
                order=4,
                dealiasing_fraction=dealiasing,
            )
            push = jax.jit(pusher(stepper, steps))
            some = np.asarray(push(fine[0], fine[1][::14])[1][:, 0], dtype=float)
            if relative_distance(resampled(some, (640, 640))[:, ::20, ::20], exact[::14]) <= 1e-4:
                call = partial(lambda push, fine: push(*fine)[1].block_until_ready(), push, fine)
                call()
                settings.append((median_seconds(call, 3), points, steps))
                break
        if settings and points > settings[0][1]:
            break
    their_time, points, steps = min(settings)
    return (
        "112 true Navier–Stokes tangents within 1e-4, against exponax",
        f"{1000 * own_time:.0f} ms (error {own_error:.0e}) against {1000 * their_time:.0f} ms "
        f"({points}² points, {steps} steps): {their_time / own_time:.1f}×",
        "1×; aim 3×",
        their_time >= own_time,
    )


def run():
    yield lyapunov_run()
    yield flow_tangents()
