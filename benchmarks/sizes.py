"""Time and peak memory as test sets, runs and grids grow. Each case has a process of its own.

Times are one thread's processor time. The rollout and the Lyapunov study are of the
Kuramoto–Sivashinsky model, and the adjoint is of the advection model. The torch function is a cheap
stencil, whose runs have 1,024 points. The grids hold the same stencil at a white-noise state.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

import tangentscope as ts


def diffusion(rate):
    def step(u):
        axes = range(u.ndim)
        return u + rate * sum(u.roll(1, a) + u.roll(-1, a) - 2 * u for a in axes) - 0.05 * u**3

    return step


def test_set(count):
    ts.audit("burgers", states=ts.random_states(count, count, 100))


def rollout(steps):
    ts.rollout("kuramoto_sivashinsky", steps=steps)


def lyapunov(steps):
    ts.lyapunov("kuramoto_sivashinsky", steps=steps)


def adjoint(steps):
    ts.adjoint("advection", steps=steps)


def own_runs(count, steps=5):
    model, states = ts.FixedOperator(diffusion(0.11)), ts.random_states(0, count, 1024)
    ts.rollout(model=model, truth=diffusion(0.1), states=states, steps=steps)


def long_own_runs(steps):
    own_runs(16, steps)


def grid(shape, modes=None):
    state = np.random.default_rng(0).standard_normal(shape) / 2
    model = ts.FixedOperator(diffusion(0.11))
    ts.audit(model=model, truth=diffusion(0.1), base=state, modes=modes, max_mode=modes)


def weather_card(shape):
    """Two runs of 21 frames in float32, and a model that costs almost nothing."""
    first = torch.randn(2, *shape)
    runs = torch.stack([first.roll(step, -1) for step in range(21)], dim=1)
    ts.assess(lambda u: 0.99 * u.roll(1, -1), data=runs, channels=shape[0], free_steps=100)


def states_of_a_black_box(points):
    """How many states a NumPy model is asked for, in a default card from 16 runs."""
    first, count = np.random.default_rng(0).standard_normal((16, points, points)), 0

    def model(u):
        nonlocal count
        count += np.size(u) // points**2
        return np.roll(np.asarray(u), 1, -1) + 1e-3 * np.tanh(np.asarray(u))

    ts.assess(model, data=np.stack([np.roll(first, step, -1) for step in range(51)], axis=1))
    return count


def _timed(case, warm, arguments):
    torch.set_num_threads(1)
    case(*warm)
    start = time.process_time()
    case(*arguments)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def measured(case, warm, *arguments):
    """Seconds of one core, and the peak of resident memory in MiB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_timed, case, warm, arguments).result()


def run():
    coarse, fine = map(states_of_a_black_box, (24, 48))
    yield (
        "States that a black box is asked for in a card, on 24² and on 48²",
        f"{coarse:,} and {fine:,}",
        "under 25,000",
        max(coarse, fine) < 25_000,
    )
    taken, peak = measured(weather_card, [(2, 16, 16)], (70, 121, 240))
    yield (
        "A card of 70 channels on 121 × 240 points",
        f"{taken:.0f} s; peak {peak / 2**10:.2f} GiB",
        "under 4 GiB",
        peak < 4 * 2**10,
    )
    for what, case, size in (
        ("states in a Burgers audit", test_set, 100),
        ("steps of a rollout", rollout, 200),
        ("steps of a Lyapunov study", lyapunov, 200),
        ("steps of an adjoint study", adjoint, 200),
        ("runs of a torch function, with tangents", own_runs, 256),
        ("steps of 16 such runs", long_own_runs, 200),
    ):
        (few, before), (many, after) = (measured(case, [3], n) for n in (size, 10 * size))
        yield (
            f"{10 * size:,} {what}, against {size}",
            f"{many:.0f} s: {many / few:.1f}× the time; {after:.0f} MiB against {before:.0f}",
            "11×, flat memory",
            many / few <= 11 and after < 1.1 * before,
        )
    for shape, quarter in (
        ((8192,), (2048,)),
        ((256, 256), (128, 128)),
        ((64, 64, 64), (40, 40, 41)),
    ):
        (whole, peak), (part, _) = (measured(grid, [(16,)], each) for each in (shape, quarter))
        yield (
            f"An audit on {' × '.join(map(str, shape))} points, against a quarter as many",
            f"{whole:.1f} s: {whole / part:.1f}× the time; peak {peak / 2**10:.2f} GiB",
            "far under 16×; under 3 GB",
            whole / part < 8 and peak < 3e9 / 2**20,
        )
    few, many = (measured(grid, [(16,)], (256, 256), modes)[0] for modes in (6, 12))
    yield (
        "440 columns on 256 × 256 points, against 112",
        f"{many / few:.1f}× the time",
        "4× or less",
        many <= 4 * few,
    )
