"""A black box's calls on two workers against one, from the start of the processes.

The solver is NumPy's, takes about 30 ms a call, and is asked about six states of 64 points. Each
figure is the median of three rounds.
"""

import statistics

import numpy as np

import tangentscope as ts

from .timing import seconds

ROUNDS = 3


def run():
    def solver(u):
        """About 30 ms of work on one core."""
        for _ in range(1500):
            u = u + 1e-4 * (np.roll(u, 1) - 2 * u + np.roll(u, -1) - u * (u - np.roll(u, 1)))
        return u

    truth, states = ts.FixedOperator(solver, arrays="numpy"), ts.random_states(0, 6, 64)
    model = ts.FixedOperator(lambda u: 0.9 * u + 0.1 * u.roll(1))
    work = {
        "A reference": lambda workers: ts.reference(
            truth, states=states, steps=10, gradients=False, workers=workers, on_progress=max
        ),
        "An audit": lambda workers: ts.audit(
            model=model, truth=truth, states=states, workers=workers
        ),
    }
    ts.audit(model=model, truth=model, states=states[:1])
    for name, call in work.items():
        rounds = [[seconds(call, workers) for workers in (1, 2)] for _ in range(ROUNDS)]
        one, two = map(statistics.median, zip(*rounds, strict=True))
        measured = f"{two:.1f} s against {one:.1f} s: {one / two:.2f}×"
        yield (
            f"{name} of a black box, on two workers against one",
            measured,
            "1.7×",
            one / two >= 1.7,
        )
